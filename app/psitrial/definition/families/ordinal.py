"""Ordered levels such as a symptom's grade, compared with the control's by the chance of being higher."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from psitrial.definition.families.base import EndpointFamily, Objections, Value
from psitrial.definition.fields import folded
from psitrial.definition.parts.endpoint import Endpoint
from psitrial.definition.parts.requirements import Constraint
from psitrial.definition.phrases import listed
from psitrial.engine.compiled import Floats
from psitrial.engine.families.ordinal import Ordinal as Statistics
from psitrial.errors import Message, quoted

_EXAMPLE = "such as 0.1 for a chance of 60% where 50% is level"


class Ordinal(EndpointFamily):
    name = "ordinal"
    title = "Ordered scale"
    statistics: Statistics
    own_fields = ("levels",)
    mirror = 1.0
    has_sd = False
    is_number = False
    is_transitive = False
    fewest, fewest_with_margin = 20, 50
    stated_means, usual_means = (0.01, 0.99), (0.2, 0.8)
    average = "chance above control"
    method = ("Brunner and Munzel's test", "brunner")
    in_percent = True
    unlike_gaussian = "An ordinal endpoint is taken as Gaussian, with the SD of ranks that have no ties."

    def __init__(self, levels: tuple[str | float, ...] = (), better: str = "higher") -> None:
        # As they are stored: a number as a float.
        self._values = [level if isinstance(level, str) else float(level) for level in levels]
        self.levels = tuple(map(_text, levels))
        self._places = {_key(level): place for place, level in enumerate(levels)}
        self._is_turned = better == "lower"
        self.statistics = Statistics(len(levels))
        self.expected = f"one of its levels, {listed(list(map(quoted, self.levels)), 12, word='or')}"
        self.words = dict(zip(map(str.lower, self.levels), self._values, strict=True))

    def of(self, endpoint: Endpoint) -> "Ordinal":
        return _with_levels(tuple(endpoint.levels or ()), endpoint.better)

    def planning_sd(self, endpoint: Endpoint) -> float:
        return math.sqrt(1 / 12)

    def objections(self, endpoint: Endpoint) -> Objections:
        yield from self.needless(endpoint)
        if endpoint.levels is None:
            yield "levels", 'required: list them from lowest to highest, such as ["none", "mild", "severe"]'
        elif len(self._places) < len(self.levels):
            yield "levels", "one is there twice; levels must differ by more than letter case or spacing"
        elif "na" in self._places:
            yield "levels", "NA means missing, and has no place in the order; remove it, or name it otherwise"

    def cautions(self, endpoints: list[Endpoint]) -> Iterator[str]:
        for endpoint in endpoints:
            numbers = [key for key in map(_key, endpoint.levels or ()) if isinstance(key, float)]
            if numbers != sorted(numbers):
                yield Message(
                    "The levels of {name} do not rise with their numbers. “Higher” means later in the "
                    "list, in {`better`} and in every {constraint}.",
                    name=endpoint.name,
                )

    def margin_objection(self, margin: float) -> str | None:
        return None if margin < 0.5 else f"is below 0.5 on an ordinal endpoint, {_EXAMPLE}"

    def limit_objections(self, constraint: Constraint) -> Objections:
        if not constraint.versus:
            yield (
                "versus",
                Message(
                    "levels have no mean to limit; set it to 'control', or give {`from_level`} to limit the "
                    "share that reaches some level",
                    code="levels_need_control",
                ),
            )
        elif abs(constraint.limit) >= 0.5:
            yield constraint.limit_field, f"must lie strictly between -0.5 and 0.5, {_EXAMPLE}"
        elif abs(constraint.limit - constraint.side * (constraint.tolerance or 0)) >= 0.5:
            yield "tolerance", "the limit with its tolerance must lie between -0.5 and 0.5; use a smaller one"

    def accepted(self, reported: Any) -> Value:
        return self._values[self._place(reported)]

    def coded(self, value: Value) -> float:
        return self._place(value) / (len(self.levels) - 1)

    def in_engine_order(self, by_level: list[float]) -> list[float]:
        return by_level[::-1] if self._is_turned else by_level

    def details(self, values: Floats) -> dict[str, Any]:
        counts = self.in_engine_order(self.statistics.counts(values).tolist())
        return {"counts": [round(count) for count in counts]}

    def facts(self) -> list[str]:
        return [f"levels {' < '.join(self.levels)}"]

    def assumptions(self, name: str) -> Iterator[str]:
        yield (
            f"A figure for {name} is the chance that an arm's participant has a higher level than the "
            "control's, with ties counting half; a difference is that less 50%. It does not rank the "
            "candidates among themselves."
        )

    def doubts(self, name: str, arms: dict[str, Floats]) -> Iterator[str]:
        counts = {arm: self.statistics.counts(values) for arm, values in arms.items()}
        if alike := [arm for arm, own in counts.items() if own.sum() - own.max() < self.few]:
            yield (
                f"Fewer than {self.few} values of {name} differ from the commonest level in {listed(alike)}. "
                "A large-sample test may then err more often than it says."
            )

    def mean_objection(self, mean: float) -> str | None:
        if 0 < mean < 1:
            return None
        return "is the chance of being higher than the control, such as 0.6; 0.5 is level"

    def drift_objection(self, mean: float, change: float, arm: str) -> str | None:
        return None if 0 < mean + change < 1 else f"takes {quoted(arm)} outside 0 to 1; use less"

    def _place(self, reported: Any) -> int:
        is_plain = isinstance(reported, str | int | float) and not isinstance(reported, bool)
        if not is_plain or (place := self._places.get(_key(reported))) is None:
            raise ValueError(f"must be {self.expected}")
        return place


@lru_cache(maxsize=256)
def _with_levels(levels: tuple[str | float, ...], better: str) -> Ordinal:
    return Ordinal(levels, better)


def _text(level: str | float) -> str:
    return level if isinstance(level, str) else f"{level:.15g}"


def _key(level: str | float) -> str | float:
    """The same for 2, 2.0 and "2"."""
    with suppress(ValueError, OverflowError):
        if math.isfinite(number := float(level)):
            return number
    return folded(str(level))
