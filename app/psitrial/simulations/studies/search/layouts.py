"""The choices that a search may change in a design with planned looks. None is part of its question."""

from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from psitrial import limits
from psitrial.definition.checks import parse_definition
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.phrases import number
from psitrial.definition.translate import method_of, translate
from psitrial.errors import Invalid
from psitrial.methods.staged.cost import boundary_cells
from psitrial.methods.staged.interface.checks import control_of
from psitrial.methods.staged.interface.method import default_spending
from psitrial.methods.staged.schedule import Spending, round_size, stage_ends

_FIELDS = ("looks", "keep", "spending", "futility", "max_participants", "max_open_cohorts")
_TIMES = ((1 / 3,), (1 / 2,), (2 / 3,), (1 / 3, 2 / 3), (1 / 2, 3 / 4))
_SHIFT, _MOST_LOOKS = 0.08, 4
# A smaller stage would leave some arm too few values to test.
FEWEST_IN_A_STAGE = 5
# Spending and futility, the likeliest to help first. None is the default of each.
_STOPPING = ((None, 0.1), (3.0, None), (1.0, 0.1), (None, 0.25), (3.0, 0.05), (1.0, None), (1.0, 0.25))
_FINE = 10**6  # participants, among whom rounding does not move a look


class Layout(NamedTuple):
    """A design at any size."""

    times: tuple[float, ...]  # each interim look's share of the largest size
    keep: tuple[int, ...]
    ratios: tuple[int, ...]
    spending: Spending | None = None
    futility: float | None = None


class Layouts:
    """Of one trial. Not every one is possible, and the definition's own checks say which are."""

    def __init__(self, trial: TrialDefinition) -> None:
        self._trial, self._control = trial, control_of(trial)
        self._candidates = sum(not arm.control for arm in trial.arms)
        ratios, keep = tuple(arm.ratio for arm in trial.arms), tuple(trial.keep or ())
        *early, last = stage_ends(trial.looks or (), ratios, self._control, keep)
        spending = tuple(trial.spending) if isinstance(trial.spending, list) else trial.spending
        self.present = Layout(tuple(end / last for end in early), keep, ratios, spending, trial.futility)

    def first(self) -> Iterator[Layout]:
        """The present one, and then the number of looks, their timing and the arms that they keep."""
        ratios, half = self.present.ratios, max((self._candidates + 1) // 2, 2)
        yield self.present
        yield Layout((), (), ratios)
        for times in _TIMES:
            keeps = [(), *((most,) * len(times) for most in sorted({1, 2, half}))]
            for keep in keeps + [(half, 1)] * (len(times) == 2):
                yield Layout(times, keep, ratios)

    def allocations(self, layout: Layout) -> Iterator[Layout]:
        """The same with other ratios, with its looks moved, or with one more."""
        times, keep, arms = layout.times, layout.keep, range(len(layout.ratios))
        # The square root of the number of candidates is best for the control, if none is dropped.
        pairs = [(1, 1), (3, 2), (2, 1), *([(3, 1)] if self._candidates > 5 else [])]
        for control, candidate in pairs if self._control in arms else pairs[:1]:
            yield layout._replace(ratios=tuple(control if a == self._control else candidate for a in arms))
        if not times:
            return
        for shift in (-_SHIFT, _SHIFT):
            yield layout._replace(times=tuple(time + shift for time in times))
        if len(times) + 1 < _MOST_LOOKS:
            later = (*times, (times[-1] + 1) / 2)
            yield layout._replace(times=later, keep=keep + keep[-1:], spending=None)
        for shift in (-_SHIFT / 2, _SHIFT / 2):
            yield layout._replace(times=tuple(time + shift for time in times))

    def stopping_rules(self, layout: Layout) -> Iterator[Layout]:
        """The same with other boundaries, for efficacy and for futility."""
        for spending, futility in _STOPPING if layout.times else ():
            yield layout._replace(spending=spending, futility=futility)

    def design(self, layout: Layout, size: int) -> TrialDefinition | None:
        """As `allowed`, and None too if its boundaries would be slow."""
        design = self.allowed(layout, size)
        is_slow = design and boundary_cells(translate(design)) > limits.SEARCHED_BOUNDARY_CELLS
        return None if is_slow else design

    def allowed(self, layout: Layout, size: int) -> TrialDefinition | None:
        """With at most `size` participants. None if that is refused."""
        stages = enumerate(pairwise((0, *layout.times, 1)), start=1)
        growth = [
            round(_FINE * (end - start) / round_size(layout.ratios, self._control, layout.keep, stage))
            for stage, (start, end) in stages
        ]
        if min(growth) < 1:
            return None
        document = self._document(layout) | {"looks": list(accumulate(growth))}
        unchecked = TrialDefinition.restored(document)
        looks = method_of(unchecked).resized(unchecked, size)["looks"]
        if min(to - since for since, to in pairwise((0, *looks))) * min(layout.ratios) < FEWEST_IN_A_STAGE:
            return None
        try:
            design = parse_definition(document | {"looks": looks}, self._trial.rules_version)
        except Invalid:
            return None
        return None if design.max_participants > size else design

    def _document(self, layout: Layout) -> dict[str, Any]:
        trial = self._trial
        document = {field: value for field, value in trial.plain().items() if field not in _FIELDS}
        pairs = zip(document["arms"], layout.ratios, strict=True)
        choices = {
            "arms": [arm | {"ratio": ratio} for arm, ratio in pairs],
            "keep": list(layout.keep),
            "spending": list(layout.spending) if isinstance(layout.spending, tuple) else layout.spending,
            "futility": layout.futility,
            "max_open_cohorts": self._open_cohorts(layout),
        }
        return document | {field: value for field, value in choices.items() if value}

    def _open_cohorts(self, layout: Layout) -> int | None:
        """Whether enrolment waits for a look follows `keep`, unless the trial has chosen otherwise."""
        trial = self._trial
        every_stage = method_of(trial).most_cohorts(trial)
        if trial.max_open_cohorts == (1 if trial.keep else every_stage):
            return None
        runs_on = trial.max_open_cohorts >= every_stage
        return (len(layout.times) + 1) * (trial.max_arms or 1) if runs_on else trial.max_open_cohorts


def choices_in(design: TrialDefinition) -> str:
    """In a line, such as “looks 20, 50; keep 2”. What is at its default is left out."""

    def each(values: Any) -> str:
        return ", ".join(map(str, values)) if isinstance(values, list) else str(values)

    looks, spending = design.looks or [], design.spending
    ratios = [arm.ratio for arm in design.arms]
    is_usual = len(looks) == 1 or spending == default_spending(selects=bool(design.keep))
    choices = {
        "looks": each(looks),
        "ratios": max(ratios) > 1 and ":".join(map(str, ratios)),
        "keep": design.keep and each(design.keep),
        "spending": not is_usual and (number(spending) if isinstance(spending, float) else each(spending)),
        "futility": design.futility,
    }
    return "; ".join(f"{field} {value}" for field, value in choices.items() if value)


def interim_looks(design: TrialDefinition) -> int:
    return len(design.looks or ()) - 1


def waits_for_looks(design: TrialDefinition) -> bool:
    return design.max_open_cohorts <= interim_looks(design)
