"""What Prometheus scrapes. Nothing here names a trial or counts within one, so nothing can unblind."""

import math
import os
import shutil
import time
from collections.abc import Iterator
from datetime import UTC, datetime

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.metrics_core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector
from sqlalchemy import func, select

from psitrial.clock import timestamp
from psitrial.errors import Unavailable
from psitrial.service.notices.undelivered import FAILED, OPEN
from psitrial.service.storage import tables
from psitrial.service.trials.stored.service import Service

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_OF_THIS_PROCESS = CollectorRegistry()
_REQUESTS = Counter("psitrial_requests", "Requests, by status.", ["status"], registry=_OF_THIS_PROCESS)
# Not by route: an allocation that plans a cohort, or an upload that ends a trial, would stand out.
_SECONDS = Histogram(
    "psitrial_request_seconds",
    "How long requests took.",
    buckets=(0.025, 0.1, 0.5, 2, 10, 60),
    registry=_OF_THIS_PROCESS,
)


def count_request(status: int, seconds: float) -> None:
    _REQUESTS.labels(status).inc()
    _SECONDS.observe(seconds)


def exposition(service: Service) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Stored(service))
    # `psitrial serve` sets this for several workers, so that any of them answers for all.
    if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
        MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
        return generate_latest(registry)
    return generate_latest(registry) + generate_latest(_OF_THIS_PROCESS)


class _Stored(Collector):
    def __init__(self, service: Service) -> None:
        self._service = service

    def collect(self) -> Iterator[Metric]:
        try:
            gauges = [*self._of_the_database(), _gauge("database_up", "1 if it would take a write.", 1)]
        except Unavailable:
            gauges = [_gauge("database_up", "1 if it would take a write.", 0)]
        yield from gauges
        if (folder := self._service.settings.data_dir).is_dir():
            yield _gauge("data_dir_free_bytes", "On its disk.", shutil.disk_usage(folder).free)

    def _of_the_database(self) -> Iterator[Metric]:
        database, started = self._service.database, time.perf_counter()
        database.check()
        yield _gauge("database_seconds", "How long it took to answer.", time.perf_counter() - started)
        yield _gauge("database_bytes", "Its size.", database.size())
        job, token = tables.Simulation, tables.Token
        with database.read() as session:
            queued, oldest = session.execute(
                select(func.count(), func.min(job.created_at)).where(job.state == "queued")
            ).one()
            expiry = session.scalar(
                select(func.min(token.expires_at)).where(
                    token.revoked_at.is_(None), token.expires_at > timestamp()
                )
            )
            failed = session.scalar(select(func.count(tables.Notice.id)).where(FAILED, OPEN)) or 0
        yield _gauge("notices_failed", "Those whose latest attempt failed, without the confidential.", failed)
        yield _gauge("simulations_queued", "Those not yet begun.", queued)
        yield _gauge("simulation_wait_seconds", "Of the oldest of them.", _since(oldest) if oldest else 0)
        yield _gauge(
            "token_expiry_seconds", "Until the next token expires.", -_since(expiry) if expiry else math.inf
        )


def _since(moment: str) -> float:
    return (datetime.now(UTC) - datetime.fromisoformat(moment)).total_seconds()


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"psitrial_{name}", meaning, value)
