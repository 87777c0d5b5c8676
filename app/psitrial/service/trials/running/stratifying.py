"""Giving a stage's or a cohort's next slots their arms, once it is known whose they are."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from psitrial.definition.covariates import coded_baselines
from psitrial.definition.eligibility import Barred, barred_bits
from psitrial.engine.barring import has_no_choice, offered_arms
from psitrial.engine.compiled import Bools
from psitrial.engine.sampling.cohort_strata import CohortStrata, has_blocks
from psitrial.engine.sampling.strata import Entering, assign
from psitrial.records.participant import OWN_BLOCK, Participant
from psitrial.service.storage.tables import Cohort
from psitrial.service.trials.stored.backlog import SLOT, current_cohort, issued
from psitrial.service.trials.stored.counts import counts_for_draw
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.trials.stored.state import load_memory


def assign_arms(trial: LiveTrial, newcomers: Sequence[Participant]) -> None:
    definition, row, cohort = trial.definition, trial.row, current_cohort(trial)
    assert cohort is not None, "they have its slots"
    for participant in newcomers:
        participant.stratum = {name: participant.baseline[name] for name in definition.strata}
    if (entering := _entering(trial, newcomers)).keep_their_slots:
        return
    memory = load_memory(cohort.memory)
    if trial.design.rule.within_cohorts:
        arms = note_blocks(trial, cohort, newcomers).arms(trial.look, memory, row.seed, entering)
    else:
        enrolled = counts_for_draw(trial, cohort, entering.strata)
        arms = assign(trial.design, trial.look, memory, row.seed, enrolled, entering)
    for participant, arm in zip(newcomers, arms.tolist(), strict=True):
        participant.arm = arm
    start, drawn = issued(trial, cohort) * SLOT.itemsize, arms.astype(SLOT).tobytes()
    cohort.slots = cohort.slots[:start] + drawn + cohort.slots[start + len(drawn) :]


def without_choice(trial: LiveTrial, barred: Sequence[Barred]) -> list[bool]:
    """For each of some newcomers, whether the current cohort has fewer than two arms for them."""
    if not any(barred) or (cohort := current_cohort(trial)) is None:
        return [False] * len(barred)
    return list(has_no_choice(barred_bits(trial.definition, barred), on_offer(trial, cohort)).tolist())


def on_offer(trial: LiveTrial, cohort: Cohort) -> Bools:
    return offered_arms(trial.design, trial.look, load_memory(cohort.memory), cohort.number)


def note_blocks(trial: LiveTrial, cohort: Cohort, newcomers: Sequence[Participant]) -> CohortStrata:
    """Record whose stratum is a block of its own in the current cohort. Gives the counts that decide it."""
    design, strata = trial.design, _entering(trial, newcomers).strata
    earlier = CohortStrata(design, counts_for_draw(trial, cohort, strata) if has_blocks(design) else [])
    for participant in compress(newcomers, earlier.own_block(strata)):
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
