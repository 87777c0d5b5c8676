"""Advised stops: a look that would stop the trial or close an arm is held until someone decides.

A held look has its data and its statuses, and has done nothing. A decision never changes what a look
shows, only whether the trial goes on, and so costs no error (docs/statistics.md).
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from psitrial.engine.looks import Closure, Decide, acted_on, going_on, with_closures
from psitrial.engine.parts import Design, Look


class Advice(NamedTuple):
    stop: bool
    close: tuple[int, ...]  # arms


class Decision(NamedTuple):
    look: int
    closures: int  # how many of the trial's closures had been made by then
    advice: Advice
    follow: bool
    keep: tuple[int, ...] | None = None  # at a look that selects: the arms to keep, in place of the leaders


NOTHING = Advice(False, ())
# Whether to follow advice on which no decision is recorded. None leaves the look held.
Otherwise = Callable[[Look, Advice], bool | None]


def advice_of(design: Design, held: Look) -> Advice:
    """Under the closures that it has seen, which may have left nothing to advise."""
    acted = acted_on(design, held)
    return Advice(acted.met, tuple(np.flatnonzero(acted.closed & ~held.closed).tolist()))


def decided(design: Design, held: Look, follow: bool) -> Look:
    return acted_on(design, held) if follow else going_on(design, held)


def by_record(
    design: Design, closures: Sequence[Closure], decisions: Sequence[Decision], otherwise: Otherwise
) -> Decide:
    """A decision counts only for the advice that it was made on, which corrected data can change."""

    def decide(look: Look) -> Look:
        for decision in reversed(decisions):
            if decision.look != look.number or decision.closures < look.closures:
                continue
            # Where the arms to keep are already settled, a decision that left them to the ranking is void.
            if decision.keep is None and look.number in look.kept:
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
