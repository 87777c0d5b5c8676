"""Simulations as stored jobs. One is its maker's, and that of every statistician on its trial."""

import json
import secrets
from datetime import UTC, datetime
from typing import Literal, cast

from pydantic import BaseModel, Field
from sqlalchemy import Select, and_, or_, select
from sqlalchemy.orm import Session

from psitrial.clock import timestamp
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.parts.stopping import Calibration
from psitrial.errors import Conflict, Fault, Invalid, NotFound
from psitrial.service.access.roles import Action, Actor
from psitrial.service.storage.tables import Simulation, Trial
from psitrial.simulations.report import Report
from psitrial.simulations.studies.request import SimulationRequest, workload

State = Literal["queued", "running", "finished", "failed", "cancelled"]
UNFINISHED = ("queued", "running")


class JobSummary(BaseModel):
    id: str
    name: str = Field(description="Of the first design.")
    state: State
    runs_done: int
    runs_expected: int = Field(description="An estimate while a search goes on.")
    created_at: str
    ended_at: str | None
    error: str | None
    trial: str | None = Field(description="The trial whose design it studies, if it was started on one.")
    seconds_left: float | None = Field(description="An estimate, while it runs.")


class Job(JobSummary):
    report: Report | None = Field(description="Once it has finished.")


def submit(
    session: Session, actor: Actor, request: SimulationRequest, trial_id: str | None = None
) -> JobSummary:
    """Queue a checked request. To attach it to a trial, hold that trial's lock."""
    row = Simulation(
        id=secrets.token_hex(8),
        owner=actor.id,
        trial_id=trial_id,
        name=request.trial.name,
        request=request.model_dump_json(exclude_unset=True),
        runs_expected=sum(runs for runs, _, _ in workload(request)),
        created_at=timestamp(),
    )
    session.add(row)
    session.flush()
    return _summary(row)


def read(session: Session, actor: Actor, job_id: str) -> Job:
    row = _find(session, _visible(actor), job_id)
    report = Report.model_validate_json(row.report) if row.report else None
    return Job(**_summary(row).model_dump(), report=report)


def request_of(session: Session, actor: Actor, job_id: str) -> SimulationRequest:
    return SimulationRequest.stored(_find(session, _visible(actor), job_id).request)


def list_jobs(
    session: Session, actor: Actor, limit: int, after: str | None = None, trial_id: str | None = None
) -> list[JobSummary]:
    """Newest first, beginning after the job `after`."""
    table = Simulation
    query = _visible(actor).order_by(table.created_at.desc(), table.id.desc()).limit(limit)
    if trial_id is not None:
        query = query.where(table.trial_id == trial_id)
    if after is not None:
        since = select(table.created_at).where(table.id == after).correlate(None).scalar_subquery()
        query = query.where(or_(table.created_at < since, and_(table.created_at == since, table.id < after)))
    return [_summary(row) for row in session.scalars(query)]


def cancel(session: Session, actor: Actor, job_id: str) -> JobSummary:
    row = _find(session, _visible(actor).with_for_update(), job_id)
    if row.state in UNFINISHED:
        row.state, row.ended_at, row.claim = "cancelled", timestamp(), None
    return _summary(row)


def remove(session: Session, actor: Actor, job_id: str) -> JobSummary:
    """Needs the service's lock. Designs may rest on a calibration, so its study goes back to its maker."""
    row = _find(session, _visible(actor), job_id)
    summary = _summary(row)
    if row.state in UNFINISHED:
        raise Conflict("this simulation has not ended; cancel it first")
    if row.trial_id is not None:
        actor.permit(Action.DESIGN, row.trial_id)
        locked_at = session.get_one(Trial, row.trial_id, with_for_update=True).locked_at
        if locked_at and row.state == "finished" and str(row.ended_at) <= locked_at:
            raise Conflict("its trial has locked, and the certificate cites this study, so it is kept")
    if row.calibration is None:
        session.delete(row)
    elif row.trial_id is None:
        raise Conflict("this study found a calibration, on which a design may rest, so it is kept")
    else:
        row.trial_id = None
    return summary


def gzipped_runs(session: Session, actor: Actor, job_id: str) -> bytes:
    """The CSV with one row for each run."""
    row = _find(session, _visible(actor), job_id)
    if row.runs_csv is None:
        raise Conflict(f"only a finished simulation has runs to read; this one is {row.state}")
    return row.runs_csv


def check_calibration(session: Session, definition: TrialDefinition) -> None:
    """Anyone can type a threshold, so a live trial takes only what this server's own study found."""
    if definition.calibration is None:
        return
    stored = session.scalar(
        select(Simulation.calibration).where(Simulation.id == definition.calibration.study)
    )
    if stored is None or Calibration.restored(json.loads(stored)) != definition.calibration:
        message = (
            "no study on this server found this; POST /simulations with `calibrate: true`, "
            "and copy `report.calibration.calibration` unchanged"
        )
        raise Invalid(Fault(message, "calibration"))


def _visible(actor: Actor) -> Select[Simulation]:
    if actor.trials is None:
        return select(Simulation)
    return select(Simulation).where(or_(Simulation.owner == actor.id, Simulation.trial_id.in_(actor.trials)))


def _find(session: Session, among: Select[Simulation], job_id: str) -> Simulation:
    row = session.scalar(among.where(Simulation.id == job_id))
    if row is None:
        raise NotFound("there is no such simulation, or this token does not reach it")
    return row


def _summary(row: Simulation) -> JobSummary:
    return JobSummary(
        id=row.id,
        name=row.name,
        state=cast(State, row.state),
        runs_done=row.runs_done,
        runs_expected=row.runs_expected,
        created_at=row.created_at,
        ended_at=row.ended_at,
        error=row.error,
        trial=row.trial_id,
        seconds_left=_seconds_left(row),
    )


def _seconds_left(row: Simulation) -> float | None:
    if row.state != "running" or not row.runs_done or not row.started_at:
        return None
    spent = max((datetime.now(UTC) - datetime.fromisoformat(row.started_at)).total_seconds(), 0)
    return round(spent * (row.runs_expected - row.runs_done) / row.runs_done, 1)
