"""Giving a stage's or a cohort's next slots their arms, once it is known whose they are."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
from pydantic_core import from_json
from sqlalchemy import ColumnElement, func, select

from psitrial.definition.covariates import coded_baselines
from psitrial.definition.eligibility import Barred, barred_bits
from psitrial.engine.barring import has_no_choice, offered_arms
from psitrial.engine.sampling.cohort_strata import CohortStrata, has_blocks
from psitrial.engine.sampling.strata import Entering, Stratum, assign, stratum_of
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
    if (entering := _entering(trial, newcomers)).keep_their_slots:
        return
    memory = load_memory(cohort.memory)
    if trial.design.rule.within_cohorts:
        arms = note_blocks(trial, newcomers).arms(trial.look, memory, row.seed, entering)
    else:
        since = trial.design.schedule.balanced_from(cohort.number)
        enrolled = _counted(trial, (Stored.state != "void") & (Stored.cohort >= since))
        arms = assign(trial.design, trial.look, memory, row.seed, enrolled, entering)
    for participant, arm in zip(newcomers, arms.tolist(), strict=True):
        participant.arm = arm
    start, drawn = issued(trial, cohort) * SLOT.itemsize, arms.astype(SLOT).tobytes()
    cohort.slots = cohort.slots[:start] + drawn + cohort.slots[start + len(drawn) :]


def without_choice(trial: LiveTrial, barred: Sequence[Barred]) -> list[bool]:
    """For each of some newcomers, whether the current cohort has fewer than two arms for them."""
    if not any(barred) or (cohort := current_cohort(trial)) is None:
        return [False] * len(barred)
    offered = offered_arms(trial.design, trial.look, load_memory(cohort.memory), cohort.number)
    return list(has_no_choice(barred_bits(trial.definition, barred), offered).tolist())


def note_blocks(trial: LiveTrial, newcomers: Sequence[Participant]) -> CohortStrata:
    """Record whose stratum is a block of its own in the current cohort. Gives the counts that decide it."""
    # The voided still count, so that nothing can move a block's chances once its cohort is open.
    counts = _counted(trial, Stored.cohort < trial.row.last_cohort) if has_blocks(trial.design) else []
    earlier = CohortStrata(trial.design, counts)
    for participant in compress(newcomers, earlier.own_block(_entering(trial, newcomers).strata)):
        participant.timing[OWN_BLOCK] = True
    return earlier


def _entering(trial: LiveTrial, newcomers: Sequence[Participant]) -> Entering:
    return Entering(
        trial.row.last_sequence,
        trial.row.last_cohort,
        np.array([participant.arm for participant in newcomers], np.int64),
        coded_baselines(trial.definition.factors, [participant.stratum for participant in newcomers]),
        barred_bits(trial.definition, [participant.barred for participant in newcomers]),
    )


def _counted(trial: LiveTrial, among: ColumnElement[bool]) -> list[tuple[Stratum, int, int]]:
    """As (stratum, arm, how many)."""
    alike = Stored.stratum, Stored.barred, Stored.arm
    counted = trial.session.execute(
        select(*alike, func.count()).where(Stored.trial_id == trial.row.id, among).group_by(*alike)
    ).all()
    # Each is read once, though it has a row for every arm.
    groups = list(dict.fromkeys((stratum, barred) for stratum, barred, _, _ in counted))
    levels = coded_baselines(trial.definition.factors, [from_json(each or "{}") for each, _ in groups])
    bits = barred_bits(trial.definition, [from_json(each or "{}") for _, each in groups])
    strata = dict(zip(groups, map(stratum_of, levels.tolist(), bits.tolist()), strict=True))
    return [(strata[stratum, barred], arm, n) for stratum, barred, arm, n in counted]
