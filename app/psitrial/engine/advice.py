"""Advised stops: a look that would stop the trial or close an arm is held until someone decides.

A held look has its data and its statuses, and has done nothing. A decision never changes what a look
shows, only whether the trial goes on, and so costs no error (docs/statistics.md).
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from psitrial.engine.looks import Closure, Decide, acted_on, going_on, with_closures
from psitrial.engine.parts import Design, Look
from psitrial.engine.tally import Rows


class Advice(NamedTuple):
    stop: bool
    close: tuple[int, ...]  # arms


class Decision(NamedTuple):
    look: int
    closures: int  # how many of the trial's closures had been made by then
    advice: Advice
    follow: bool
    keep: tuple[int, ...] | None = None  # at a look that selects: the arms to keep, in place of the leaders


# Enrolment that ran on past a selection would hardly give so many participants to the kept arms alone.
_TELLING = 20
NOTHING = Advice(False, ())
# Whether to follow advice on which no decision is recorded. None leaves the look held.
Otherwise = Callable[[Look, Advice], bool | None]


def advice_of(design: Design, held: Look) -> Advice:
    """Under the closures that it has seen, which may have left nothing to advise."""
    acted = acted_on(design, held)
    return Advice(acted.met, tuple(np.flatnonzero(acted.closed & ~held.closed).tolist()))


def decided(design: Design, held: Look, follow: bool) -> Look:
    return acted_on(design, held) if follow else going_on(design, held)


def kept_in_fact(design: Design, held: Look, later: Rows) -> tuple[int, ...] | None:
    """The candidates that went on after a look, if its next cohort is enrolled already and shows which.

    That happens after a restore, or if another system did not wait. The leaders fill any places left.
    """
    most, arms = design.schedule.keeps(held.cohorts), later.arm[later.cohort == held.cohorts + 1]
    given = sorted(set(arms.tolist()) - {design.problem.control})
    size = design.schedule.cohort_end(design, held.cohorts + 1) - design.schedule.cohort_end(
        design, held.cohorts
    )
    has_waited = design.max_open_cohorts == 1 and not design.external
    if most is None or not 0 < len(given) <= most or not (has_waited or len(arms) >= min(_TELLING, size)):
        return None
    leaders = acted_on(design, held).kept.get(held.number, ())
    return tuple(sorted([*dict.fromkeys([*given, *leaders])][:most]))


def by_record(
    design: Design, closures: Sequence[Closure], decisions: Sequence[Decision], otherwise: Otherwise
) -> Decide:
    """A decision counts only for the advice that it was made on, which corrected data can change."""

    def decide(look: Look) -> Look:
        for decision in reversed(decisions):
            if decision.look != look.number or decision.closures < look.closures:
                continue
            # Where the arms to keep are already settled, only a decision that names them counts.
            if look.kept.get(look.number, decision.keep) != decision.keep:
                continue
            then = with_closures(look, closures[: decision.closures], look.number)
            named = then.keeping(decision.keep)
            if advice_of(design, then) == decision.advice or (
                named is not then and advice_of(design, named) == decision.advice
            ):
                return decided(design, named, decision.follow)
        now = with_closures(look, closures, look.number)
        follow = otherwise(now, advice_of(design, now))
        return look if follow is None else decided(design, now, follow)

    return decide
