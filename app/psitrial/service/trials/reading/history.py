"""How a trial got to where it is, thinned to a size that can be drawn."""

from dataclasses import dataclass

import numpy as np
from sqlalchemy import func, or_, select

from psitrial.certificates.documents.certificate import LookRecord
from psitrial.engine.compiled import Ints
from psitrial.service.storage import tables
from psitrial.service.trials.stored.live import LiveTrial

POINTS = 120


@dataclass(frozen=True)
class History:
    looks: list[LookRecord]  # evenly spaced, with the first and the latest
    allocated: Ints  # [group of cohorts, arm], without the voided
    cohorts: int
    cohorts_per_group: int


def history_of(trial: LiveTrial) -> History:
    """It tells as much as an interim analysis, so it needs that permit."""
    look, person, latest = tables.Look, tables.Participant, trial.look.number
    kept = or_((look.number - 1) % _step(latest) == 0, look.number == latest)
    records = trial.session.scalars(
        select(look.record).where(look.trial_id == trial.row.id, kept).order_by(look.number)
    )
    looks = [LookRecord.model_validate_json(record) for record in records]

    ours = (person.trial_id == trial.row.id, person.state != "void")
    cohorts = trial.session.scalar(select(func.max(person.cohort)).where(*ours)) or 0
    step = _step(cohorts)
    group = ((person.cohort - 1) // step).label("cohorts")
    allocated = np.zeros((-(-cohorts // step), trial.design.arms), np.int64)
    for row, arm, count in trial.session.execute(
        select(group, person.arm, func.count()).where(*ours).group_by(group, person.arm)
    ):
        allocated[row, arm] = count
    return History(looks, allocated, cohorts, step)


def _step(count: int) -> int:
    return max(-(-count // POINTS), 1)
