"""What a design's selections do in a run: which arms go on, and what is given up of the others."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from psitrial.engine.compiled import Bools, Ints
from psitrial.engine.looks import makes_selection
from psitrial.engine.parts import Design, Look
from psitrial.engine.statuses import Status
from psitrial.engine.truth import Truth


class Selections:
    """Of one run."""

    def __init__(self, design: Design, see: Callable[[list[Look]], None]) -> None:
        """It passes each look on to `see`."""
        self._design, self._see = design, see
        self._latest: Look | None = None  # the last look that selected

    def see(self, looks: list[Look]) -> None:
        self._see(looks)
        for look in looks:
            if makes_selection(self._design, look):
                self._latest = look

    def kept(self, last: Look) -> Bools:
        """An arm that is acceptable by then counts as kept, even if the trial ended before it selected."""
        return last.selected if self._latest is None else ~self._latest.closed | self._latest.selected


def selection_columns(
    design: Design, looks: Sequence[Look], kept: Sequence[Bools], truths: Sequence[Truth], enrolled: Ints
) -> dict[str, Any]:
    """For the records of the runs that ended at these `looks`."""
    dropped = np.zeros(enrolled.shape, np.bool_)
    for run, look in enumerate(looks):
        dropped[run, [a for a, why in look.retired.items() if why.status == Status.NOT_SELECTED]] = True
    good = np.array([truth.good for truth in truths]) & (np.arange(design.arms) != design.problem.control)
    analysed = np.array([design.rule.analysed(design, look).enrolled for look in looks])
    return {
        "kept": kept,
        "good_dropped": (good & dropped).sum(axis=1),
        "good_shown": (good & [look.selected for look in looks]).sum(axis=1),
        "no_good_kept": good.any(axis=1) & ~(good & kept).any(axis=1),
        "follow_up": ((enrolled - analysed) * dropped).sum(axis=1),
    }
