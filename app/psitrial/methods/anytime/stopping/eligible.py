"""A limit on one arm under `concurrent`, where arms are barred (docs/eligibility.md).

The usual e-value is given the arm's standardised mean, and the number of values that it is worth.
"""

import numpy as np

from psitrial.engine.compiled import Floats
from psitrial.engine.parts import Design, Look, Memory
from psitrial.engine.standardising import SetSums, Standardised
from psitrial.engine.tally import Rows, Tally


def count_sets(design: Design, look: Look, cohort: Rows) -> Memory:
    """The sums by set, for a look that has its new tally. None are kept until they could be needed."""
    if design.problem.versus.all() or not design.rulebook.bars_arms:
        return {}
    sums = SetSums.stored(design, look.memory)
    # Who came before a late arm could not be told afterwards.
    if sums is None and not (cohort.has_barred or look.tally.enrolled[design.late].any()):
        return {}
    if sums is None:
        earlier = _less(look.tally, Tally.empty(design).adding(design, cohort.arm, cohort.values))
        sums = SetSums.unbarred(earlier, np.where(design.late, 0.0, earlier.participants))
    return _adding(design, sums, cohort, look).as_memory()


def follow_sets(design: Design, memory: Memory, later: Rows) -> Memory:
    if (sums := SetSums.stored(design, memory)) is None:
        return memory
    return {**memory, **_adding(design, sums, later, None).as_memory()}


def _adding(design: Design, sums: SetSums, rows: Rows, look: Look | None) -> SetSums:
    is_given = rows.arm[:, None] == np.arange(design.arms)
    has_begun = ~design.late | sums.enrolled.any(axis=0) | np.logical_or.accumulate(is_given)
    is_open = is_given.any(axis=0) | (look is not None and ~look.closed)
    barred = np.zeros(len(rows.arm), np.int64) if rows.barred is None else rows.barred
    return sums.adding(design, rows.arm, rows.values, barred, has_begun & is_open)


def _less(whole: Tally, part: Tally) -> Tally:
    rest = Tally._make(ours - theirs for ours, theirs in zip(whole, part, strict=True))
    weight = rest.observed * part.observed / np.maximum(whole.observed, 1)
    return rest._replace(squares=np.maximum(rest.squares - weight * (rest.means - part.means) ** 2, 0.0))


def has_mixed_arm(design: Design, memory: Memory) -> bool:
    sums = SetSums.stored(design, memory)
    return sums is not None and bool(sums.is_mixed.any())


def standardised_at(design: Design, memory: Memory) -> Standardised | None:
    sums = SetSums.stored(design, memory)
    return Standardised.of(design.problem, sums) if sums and sums.is_mixed.any() else None


def as_tested(tally: Tally, found: Standardised) -> Tally:
    """Two arms' claims take only σ from this, and an arm's own SD is never lowered."""
    own = tally.squares / np.maximum(tally.observed - 1, 1)
    squares = np.maximum(found.n * found.variances, np.maximum(found.n - 1, 0) * own)
    sums = zip((found.n, found.n * found.means, squares), tally[1:], strict=True)
    return Tally(tally.enrolled, *(np.where(found.applies, new, old) for new, old in sums))


def as_steered(look: Look, found: Standardised, arrived: Tally, expected: Floats) -> tuple[Tally, Floats]:
    """For a sampler: the values since the look are taken to be worth what the look's were."""
    worth = np.where(found.applies, np.maximum(found.n, 1) / np.maximum(look.tally.observed, 1), 1.0)
    shift = np.where(found.applies, found.means - look.tally.means, 0.0)
    total = arrived.total + shift * look.tally.observed
    steered = Tally(arrived.enrolled, worth * arrived.observed, worth * total, worth * arrived.squares)
    return steered, worth * expected
