"""Who runs a job. One job runs at a time, since it takes every core, and its lease lapses unless renewed."""

import secrets
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import case, select, update

from psitrial.clock import timestamp
from psitrial.service.jobs.jobs import UNFINISHED
from psitrial.service.storage.database import Database
from psitrial.service.storage.tables import Simulation

LEASE = timedelta(seconds=15)
_FAILURES = 3
# The job that is running, if there is one, and else the oldest.
_NEXT = (
    select(Simulation.id, Simulation.state, Simulation.claimed_until)
    .where(Simulation.state.in_(UNFINISHED))
    .order_by(Simulation.state != "running", Simulation.created_at)
    .limit(1)
)


class Lease(NamedTuple):
    job_id: str
    token: str

    def write(self, database: Database, **values: Any) -> bool:
        """Change the job, unless it has ended, been cancelled or passed to someone else."""
        mine = update(Simulation).where(Simulation.id == self.job_id, Simulation.claim == self.token)
        with database.write() as session:
            return bool(session.connection().execute(mine.values(values)).rowcount)

    def renew(self, database: Database) -> bool:
        return self.write(database, claimed_until=_lease_end())

    def release(self, database: Database) -> None:
        """Put the job back. Its seed makes a fresh start give the same numbers."""
        self.write(database, state="queued", claim=None, runs_done=0)

    def fail(self, database: Database, error: str) -> None:
        """A worker may have been killed from outside, so the job gets a few tries."""
        is_last = Simulation.failures + 1 >= _FAILURES
        self.write(
            database,
            failures=Simulation.failures + 1,
            state=case((is_last, "failed"), else_="queued"),
            error=case((is_last, error)),
            ended_at=case((is_last, timestamp())),
            claim=None,
            runs_done=0,
        )


def next_lease(database: Database) -> Lease | None:
    # An idle server only reads.
    with database.read() as session:
        if not _is_free(session.execute(_NEXT).first()):
            return None
    with database.write_service() as (session, _):
        job = session.execute(_NEXT.with_for_update()).first()
        if job is None or not _is_free(job):
            return None
        lease = Lease(job.id, secrets.token_hex(8))
        values = {"state": "running", "claim": lease.token, "claimed_until": _lease_end(), "runs_done": 0}
        session.connection().execute(update(Simulation).where(Simulation.id == job.id).values(values))
    return lease


def _is_free(job: Any) -> bool:
    return job is not None and (job.state == "queued" or job.claimed_until < timestamp())


def _lease_end() -> str:
    return timestamp(datetime.now(UTC) + LEASE)
