"""The studies that belong to a trial, as its protocol and its certificate cite them."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from psitrial.certificates.documents.certificate import StudyRecord
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.fingerprint import fingerprint
from psitrial.service.storage.tables import Simulation
from psitrial.simulations.report import Comparison, Report
from psitrial.simulations.scenarios.renaming import Renaming
from psitrial.simulations.studies.calibration import calibrated
from psitrial.simulations.studies.request import SimulationRequest
from psitrial.simulations.studies.sizing import sized


@dataclass(frozen=True)
class Study:
    """A finished one."""

    id: str
    ended_at: str
    request: SimulationRequest
    report: Report

    @cached_property
    def results(self) -> list[Comparison]:
        report = self.report
        return [Comparison(design=report.design, scenarios=report.scenarios), *report.comparisons]

    @cached_property
    def designs(self) -> list[TrialDefinition]:
        """One for each of `results`: those that were asked for, then what a search found."""
        trial, sizing, search = self.request.trial, self.report.sizing, self.report.calibration
        found = [sized(trial, sizing.max_participants)] if sizing and sizing.max_participants else []
        found += [calibrated(trial, search.calibration)] if search and search.calibration else []
        for design in self.report.search.designs if self.report.search else ():
            found.append(TrialDefinition.restored(design.definition).under(trial.rules_version))
        return [*self.request.designs, *found]

    def place_of(self, definition: TrialDefinition) -> int | None:
        """Which of its designs behaves as this one does, if any. One with the same names comes first."""
        wanted = _behaviour(definition)
        renamed = (Renaming.between(design, definition).definition(design) for design in self.designs)
        for designs in (self.designs, renamed):
            for place, design in enumerate(designs):
                if _behaviour(design) == wanted:
                    return place
        return None


def _behaviour(definition: TrialDefinition) -> object:
    return fingerprint(definition), definition.stopping, definition.calibration, definition.rules_version


def _finished(session: Session, trial_id: str, until: str | None) -> list[Simulation]:
    query = select(Simulation).where(Simulation.trial_id == trial_id, Simulation.state == "finished")
    if until is not None:
        query = query.where(Simulation.ended_at <= until)
    return list(session.scalars(query.order_by(Simulation.ended_at, Simulation.id)))


def _study(row: Simulation) -> Study:
    assert row.ended_at and row.report
    request = SimulationRequest.stored(row.request)
    return Study(row.id, row.ended_at, request, Report.model_validate_json(row.report))


def studies_of(session: Session, trial_id: str, until: str | None = None) -> list[Study]:
    """Those that had finished by then, oldest first."""
    return [_study(row) for row in _finished(session, trial_id, until)]


def study_ids(session: Session, trial_id: str) -> list[str]:
    """Finished or not."""
    return list(session.scalars(select(Simulation.id).where(Simulation.trial_id == trial_id)))


def records_at_lock(
    session: Session, trial_id: str, locked_at: str, definition: TrialDefinition
) -> list[StudyRecord]:
    return [
        StudyRecord(
            id=study.id,
            finished_at=study.ended_at,
            runs=study.report.runs,
            seed=study.report.seed,
            rules_version=study.report.rules_version,
            has_this_design=study.place_of(definition) is not None,
            report_sha256=hashlib.sha256(str(row.report).encode()).hexdigest(),
        )
        for row in _finished(session, trial_id, locked_at)
        for study in [_study(row)]
    ]


def discard_studies(session: Session, trial_id: str) -> None:
    """One that found a calibration goes back to its maker, since other designs may rest on it."""
    ours = Simulation.trial_id == trial_id
    session.execute(delete(Simulation).where(ours, Simulation.calibration.is_(None)))
    session.execute(update(Simulation).where(ours).values(trial_id=None))
