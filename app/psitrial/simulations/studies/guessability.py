"""How often someone who sees every arm could guess the next, where allocation ignores the outcomes."""

import numpy as np

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.translate import translate
from psitrial.engine.cohorts import plan_cohort
from psitrial.engine.compiled import Ints
from psitrial.engine.parts import Design, Look, Memory
from psitrial.engine.sampling.guessing import guesses
from psitrial.engine.tally import Rows
from psitrial.simulations.report import Guessability

# Enough for a figure within a few points, in a few hundredths of a second.
_TRIALS, _COHORTS_OF_A_TRIAL, _SLOTS = 12, 25, 10_000


def guessability(definition: TrialDefinition) -> Guessability | None:
    design = translate(definition)
    ratios = design.schedule.fixed_ratios(design)
    if design.external or definition.strata or design.restricted or ratios is None:
        return None
    right, at_end, shares = [], list[float](), np.zeros(design.arms)
    for number in range(_TRIALS):
        arms, cohorts = _allocations(design, seed=bytes([number]))
        counts = np.bincount(arms, minlength=design.arms)
        # Independent draws may leave an arm out of a cohort, which no one knows beforehand.
        right.append(guesses(arms, cohorts * (not design.schedule.independent), ratios))
        at_end += right[-1][np.diff(cohorts, append=-1) != 0].tolist()
        shares += counts
    return Guessability(
        rate=float(np.concatenate(right).mean()),
        at_cohort_end=float(np.mean(at_end)),
        chance=float(shares.max() / shares.sum()),
    )


def _allocations(design: Design, seed: bytes) -> tuple[Ints, Ints]:
    """The first arms and their cohorts, with every arm open and no value in yet."""
    look, rows = Look.start(design), Rows.none(design)
    memory: Memory = {}
    for cohort in range(1, _COHORTS_OF_A_TRIAL + 1):
        arms, memory = plan_cohort(design, look, rows, memory, cohort, seed=seed)
        blank = np.full((len(arms), design.endpoints), np.nan)
        rows = rows.followed_by(Rows(arms, np.full(len(arms), cohort), blank, np.isnan(blank)))
        if not len(arms) or len(rows.arm) > _SLOTS:
            break
    return rows.arm, rows.cohort
