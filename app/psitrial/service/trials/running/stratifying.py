"""Giving a stage's next slots their arms, once it is known whose they are."""

import json
from collections.abc import Sequence

from sqlalchemy import func, select

from psitrial.definition.covariates import coded_baselines
from psitrial.engine.sampling.strata import assign
from psitrial.records.participant import Participant
from psitrial.service.storage.tables import Participant as Stored
from psitrial.service.trials.stored.backlog import SLOT, current_cohort, issued
from psitrial.service.trials.stored.live import LiveTrial


def assign_arms(trial: LiveTrial, newcomers: Sequence[Participant]) -> None:
    """The counts are read afresh under the trial's lock, so no race, retry or voiding can leave one stale."""
    definition, row, cohort = trial.definition, trial.row, current_cohort(trial)
    assert cohort is not None, "they have its slots"
    for participant in newcomers:
        participant.stratum = {name: participant.baseline[name] for name in definition.strata}
    counted = trial.session.execute(
        select(Stored.stratum, Stored.arm, func.count())
        .where(Stored.trial_id == row.id, Stored.state != "void")
        .group_by(Stored.stratum, Stored.arm)
    ).all()
    strata = [*(json.loads(stratum or "{}") for stratum, _, _ in counted), *(p.stratum for p in newcomers)]
    levels = coded_baselines(definition.factors, strata)
    earlier = zip(levels.tolist(), (arm for _, arm, _ in counted), (n for _, _, n in counted), strict=False)
    arms = assign(trial.design, trial.look, row.seed, earlier, levels[len(counted) :], row.last_sequence)
    for participant, arm in zip(newcomers, arms.tolist(), strict=True):
        participant.arm = arm
    start, drawn = issued(trial, cohort) * SLOT.itemsize, arms.astype(SLOT).tobytes()
    cohort.slots = cohort.slots[:start] + drawn + cohort.slots[start + len(drawn) :]
