"""Giving a stage's or a cohort's next slots their arms, once it is known whose they are."""

import json
from collections.abc import Sequence
from itertools import compress

import numpy as np
from sqlalchemy import ColumnElement, func, select

from psitrial.definition.covariates import coded_baselines
from psitrial.engine.sampling.cohort_strata import CohortStrata, has_blocks
from psitrial.engine.sampling.strata import assign
from psitrial.records.participant import OWN_BLOCK, Participant
from psitrial.service.storage.tables import Participant as Stored
from psitrial.service.trials.stored.backlog import SLOT, current_cohort, issued
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.trials.stored.state import load_memory


def assign_arms(trial: LiveTrial, newcomers: Sequence[Participant]) -> None:
    """The counts are read afresh under the trial's lock, so no race, retry or voiding can leave one stale."""
    definition, row, cohort = trial.definition, trial.row, current_cohort(trial)
    assert cohort is not None, "they have its slots"
    for participant in newcomers:
        participant.stratum = {name: participant.baseline[name] for name in definition.strata}
    strata = coded_baselines(definition.factors, [participant.stratum for participant in newcomers])
    if has_blocks(trial.design):
        slots = np.array([participant.arm for participant in newcomers], np.int64)
        earlier = note_blocks(trial, newcomers)
        arms = earlier.arms(
            trial.look, load_memory(cohort.memory), slots, strata, row.seed, row.last_sequence
        )
    else:
        since = trial.design.schedule.balanced_from(cohort.number)
        enrolled = _counted(trial, (Stored.state != "void") & (Stored.cohort >= since))
        arms = assign(trial.design, trial.look, row.seed, enrolled, strata, row.last_sequence, cohort.number)
    for participant, arm in zip(newcomers, arms.tolist(), strict=True):
        participant.arm = arm
    start, drawn = issued(trial, cohort) * SLOT.itemsize, arms.astype(SLOT).tobytes()
    cohort.slots = cohort.slots[:start] + drawn + cohort.slots[start + len(drawn) :]


def note_blocks(trial: LiveTrial, newcomers: Sequence[Participant]) -> CohortStrata:
    """Record whose stratum is a block of its own in the current cohort. Gives the counts that decide it."""
    # The voided still count, so that nothing can move a block's chances once its cohort is open.
    earlier = CohortStrata(trial.design, _counted(trial, Stored.cohort < trial.row.last_cohort))
    strata = coded_baselines(trial.definition.factors, [participant.stratum for participant in newcomers])
    for participant in compress(newcomers, earlier.own_block(strata)):
        participant.timing[OWN_BLOCK] = True
    return earlier


def _counted(trial: LiveTrial, among: ColumnElement[bool]) -> list[tuple[list[float], int, int]]:
    """As (levels, arm, how many)."""
    counted = trial.session.execute(
        select(Stored.stratum, Stored.arm, func.count())
        .where(Stored.trial_id == trial.row.id, among)
        .group_by(Stored.stratum, Stored.arm)
    ).all()
    strata = [json.loads(stratum or "{}") for stratum, _, _ in counted]
    levels = coded_baselines(trial.definition.factors, strata).tolist()
    return [(each, arm, n) for each, (_, arm, n) in zip(levels, counted, strict=True)]
