"""A Dask cluster that cannot do the work says so."""

import importlib.metadata
import threading

import pytest

from psitrial.errors import Unavailable
from psitrial.simulations.runs import cluster as clusters
from psitrial.simulations.runs.workers import open_executor

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.drill


@pytest.fixture
def cluster(monkeypatch):
    monkeypatch.setattr(clusters, "PATIENCE_SECONDS", 0.5)
    options = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=0, threads_per_worker=1, **options) as cluster:
        yield cluster


def scale(cluster, workers):
    cluster.scale(workers)
    while len(cluster.scheduler.workers) != workers:
        threading.Event().wait(0.02)


def test_a_job_fails_if_there_are_no_workers_or_they_all_leave(cluster):
    with pytest.raises(Unavailable, match="no workers"), open_executor(scheduler=cluster.scheduler_address):
        pass
    scale(cluster, 1)
    with (
        pytest.raises(Unavailable, match="no workers"),
        open_executor(scheduler=cluster.scheduler_address) as pool,
    ):
        assert pool.submit(abs, -1).result(30) == 1
        scale(cluster, 0)
        pool.submit(abs, -2).result(30)


def test_workers_with_another_psitrial_are_refused_at_the_start_and_at_each_task(cluster, monkeypatch):
    scale(cluster, 1)
    monkeypatch.setattr(clusters, "_this_release", lambda: "0.0.1 (older)")
    with (
        pytest.raises(Unavailable, match=r"and this is 0\.0\.1"),
        open_executor(scheduler=cluster.scheduler_address),
    ):
        pass
    with pytest.raises(Unavailable, match="install the same"):
        clusters._run_if("0.0.2 (newer)", abs, -1)


@pytest.mark.parametrize("library", ["numpy", "scipy", "numba"])
def test_a_worker_with_another_version_of_a_library_is_refused(cluster, monkeypatch, library):
    scale(cluster, 1)
    real = importlib.metadata.version
    assert f"{library} {real(library)}" in clusters._this_release()
    # The worker is a thread of this process, which has noted its own versions by now.
    monkeypatch.setattr(importlib.metadata, "version", lambda name: "0.0" if name == library else real(name))
    with (
        pytest.raises(
            Unavailable, match=f"worker has .*{library} 0.0.* and this is .*{library} {real(library)}"
        ),
        open_executor(scheduler=cluster.scheduler_address),
    ):
        pass
