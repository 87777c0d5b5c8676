"""A fixed budget spent in rounds, each of which classes the arms with the largest observed gaps.

A round ends when the trial has analysed a set number of participants, whatever their arms and whether or
not their values are missing. So the budget holds, and a correction replays to the same boundaries.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from psitrial.engine.compiled import Bools, Floats, Ints
from psitrial.engine.geometry.gaps import gaps_from, leads
from psitrial.engine.parts import Design, Interim, Memory, Situation, Verdict
from psitrial.engine.problem import NOBODY
from psitrial.engine.tally import Tally


class Schedule(NamedTuple):
    """By round: the participants in the whole trial when it ends, and the arms that stay active."""

    ends: tuple[int, ...]
    keeps: tuple[int, ...]


class Progress(NamedTuple):
    rounds: int  # finished
    start: Ints  # by arm: participants when this round began
    end: int  # participants in the whole trial when it ends
    contender: Bools  # the arms among which the classes hold
    accepted: Bools
    rejected: Bools
    active: Bools  # the arms that this round is for
    final: bool = False

    def stored(self) -> Memory:
        return {name: np.asarray(value) for name, value in self._asdict().items()}

    def verdict(self) -> Verdict:
        return Verdict(self.accepted, self.rejected, self.final)

    def wanted(self, design: Design) -> Bools:
        """The active arms, and in the first round the control."""
        control = design.problem.control if self.rounds == 0 else NOBODY
        return np.asarray(self.active | (np.arange(design.arms) == control))

    def places(self, situation: Situation, size: int) -> int:
        """How many of a cohort's slots the round still has, counting participants who await outcomes."""
        return 0 if self.final else max(min(size, self.end - situation.arrived.participants), 0)


def restored(memory: Memory) -> Progress:
    fields: dict[str, Any] = {name: value if value.ndim else value.item() for name, value in memory.items()}
    return Progress(**fields)


def opening(design: Design, contender: Bools, end: int) -> Progress:
    nobody = np.zeros(design.arms, np.bool_)
    return Progress(0, np.zeros(design.arms, np.int64), end, contender, nobody, nobody, contender)


def short_budget(design: Design, needed: int) -> tuple[str, str] | None:
    if design.max_participants >= needed:
        return None
    return "max_participants", f"the first round needs at least {needed:,}; raise it, or use 'weakest-link'"


@dataclass(frozen=True)
class Elimination:
    schedule: Callable[[Design], Schedule]
    # [arm, compared endpoint] in SDs; NaN where the data say nothing.
    means: Callable[[Design, Tally], Floats]

    def observe(self, design: Design, interim: Interim, memory: Memory) -> tuple[Verdict, Memory]:
        progress = self.progress(design, interim.tally, interim.contender, memory)
        return progress.verdict(), progress.stored()

    def progress(self, design: Design, tally: Tally, contender: Bools, memory: Memory) -> Progress:
        ends, keeps = self.schedule(design)
        # One arm's class may rest on another, so a closure or a reopening takes all the rounds again.
        same = bool(memory) and np.array_equal(memory["contender"], contender)
        now = restored(memory) if same else opening(design, contender, ends[0])
        while now.rounds < len(ends) and not now.final and _is_over(design, now, tally):
            now = _eliminate(design, now, self.means(design, tally), keeps[now.rounds])
            now = now._replace(
                rounds=now.rounds + 1, start=tally.enrolled, end=ends[min(now.rounds + 1, len(ends) - 1)]
            )
        alone = not now.final and np.count_nonzero(now.active) == 1
        if alone and not np.isnan(self.means(design, tally)[now.active]).any():
            return now._replace(accepted=now.accepted | now.active, final=True)
        return now


def _is_over(design: Design, now: Progress, tally: Tally) -> bool:
    return tally.participants >= now.end or not (now.active & (tally.enrolled < design.arm_caps)).any()


def _eliminate(design: Design, now: Progress, means: Floats, keep: int) -> Progress:
    # An arm without a value on some endpoint cannot be classed, so it stays.
    known = np.flatnonzero(now.active & ~np.isnan(means).any(axis=1))
    leaving = min(int(np.count_nonzero(now.active)) - keep, len(known))
    if leaving <= 0:
        return now
    lead = leads(means[known])
    beaten = lead.min(axis=1) < 0
    # On a tie the optimal arm stays: it may be all that shows the other to be dominated.
    out = np.lexsort((beaten, gaps_from(lead)))[-leaving:]
    accepted, rejected = now.accepted.copy(), now.rejected.copy()
    accepted[known[out]], rejected[known[out]] = ~beaten[out], beaten[out]
    enough = 0 < design.problem.shortlist_size <= accepted.sum()
    return now._replace(
        accepted=accepted, rejected=rejected, active=now.active & ~accepted & ~rejected, final=bool(enough)
    )
