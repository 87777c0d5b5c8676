import subprocess
import sys

import pytest

from psitrial.simulations.runs.workers import open_executor
from psitrial.simulations.studies.request import parse_request
from psitrial.simulations.studies.study import simulate
from tests.simulations.invented import study

pytestmark = pytest.mark.drill

REQUEST = parse_request(study(runs=100))


def test_two_processes_give_the_numbers_of_one():
    seen = []
    with open_executor(2) as executor:
        assert simulate(REQUEST, executor, lambda *progress: seen.append(progress)) == simulate(REQUEST)
    assert len(seen) > 2
    assert seen == sorted(seen)
    assert seen[-1] == (100, 100)


def test_a_dask_cluster_gives_the_same_numbers():
    distributed = pytest.importorskip("distributed")
    options = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        open_executor(scheduler=cluster.scheduler_address) as executor,
    ):
        assert simulate(REQUEST, executor) == simulate(REQUEST)


def test_workers_end_when_their_owner_is_killed():
    script = """
import os, time
from psitrial.simulations.runs.workers import open_executor
with open_executor(1) as executor:
    print(executor.submit(os.getpid).result(), flush=True)
    executor.submit(time.sleep, 60).result()
"""
    command = [sys.executable, "-c", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as owner:
        assert int(owner.stdout.readline()) != owner.pid
        owner.kill()
        # The pipes reach their end only when every process that inherited them has gone.
        owner.communicate(timeout=20)


@pytest.mark.parametrize(
    "ending",
    ["signal.raise_signal(signal.SIGINT)", "multiprocessing.active_children()[0].kill(); list(results)"],
    ids=["interrupted", "a worker is killed"],
)
def test_work_that_ends_early_leaves_no_traceback_and_no_hang(ending):
    script = f"""
import functools, multiprocessing, signal, sys
from concurrent.futures import BrokenExecutor
from contextlib import closing
from hashlib import pbkdf2_hmac
from psitrial.simulations.runs.workers import in_order, open_executor
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.setswitchinterval(1e-6)
# Slow, and each task is more than a pipe holds.
work, tasks = functools.partial(pbkdf2_hmac, "sha256", b"", iterations=500_000), [bytes(200_000)] * 250
try:
    with open_executor(2) as executor, closing(in_order(executor, work, tasks)) as results:
        next(results)
        {ending}
except (KeyboardInterrupt, BrokenExecutor):
    print("stopped")
"""
    run = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=30, check=True
    )
    assert (run.stdout, run.stderr) == ("stopped\n", "")
