"""Numbers, differences and constraints as a clinician reads them, in the endpoints' own units."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from app.design.definition import Constraint, TrialDefinition
from app.design.scales import Scale, measure_scales


def number(value: float, digits: int = 3) -> str:
    if value == 0 or not 1e-4 <= abs(value) < 1e12:
        return f"{value + 0.0:.{digits}g}"
    text = f"{value:,.{max(digits - 1 - math.floor(math.log10(abs(value))), 0)}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def percent(share: float, digits: int = 3) -> str:
    return f"{number(100 * share, digits)}%"


def listed(items: Sequence[str], most: int = 6, word: str = "and") -> str:
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1} others"]
    return f"{', '.join(items[:-1])} {word} {items[-1]}" if len(items) > 1 else "".join(items)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


class Quantity(NamedTuple):
    """An endpoint or a weighted sum. Its methods take values in the users' units."""

    name: str
    scale: Scale
    is_rate: bool

    @property
    def average(self) -> str:
        return "rate" if self.is_rate else "geometric mean" if self.scale.log else "mean"

    def level(self, value: float, digits: int = 3) -> str:
        return percent(value, digits) if self.is_rate else number(value, digits)

    def size(self, value: float, digits: int = 3) -> str:
        """A margin or a distance: "25", "10 percentage points" or "1.5-fold"."""
        if self.scale.log:
            return f"{number(max(value, 1 / value), digits)}-fold"
        return (
            f"{number(100 * abs(value), digits)} percentage points"
            if self.is_rate
            else number(abs(value), digits)
        )

    def is_higher(self, difference: float) -> bool:
        return difference > (1 if self.scale.log else 0)

    def difference(self, value: float, digits: int = 3) -> str:
        """One arm less another, or their ratio: "25 higher" or "1.5-fold lower"."""
        if value == (1 if self.scale.log else 0):
            return "level"
        return f"{self.size(value, digits)} {'higher' if self.is_higher(value) else 'lower'}"


def quantities(definition: TrialDefinition) -> list[Quantity]:
    """By measure: the endpoints, then the weighted sums."""
    names = definition.endpoint_names + [
        _sum_name(definition, c) for c in definition.constraints if c.weights
    ]
    rates = {endpoint.name for endpoint in definition.endpoints if endpoint.type == "binary"}
    return [
        Quantity(name, scale, name in rates)
        for name, scale in zip(names, measure_scales(definition), strict=True)
    ]


def _sum_name(definition: TrialDefinition, constraint: Constraint) -> str:
    terms = []
    for endpoint in definition.endpoints:
        if weight := (constraint.weights or {}).get(endpoint.name):
            name = f"ln({endpoint.name})" if endpoint.type == "lognormal" else endpoint.name
            terms.append(f"{'−' if weight < 0 else '+'} {number(abs(weight), 6)} × {name}")
    return " ".join(terms).removeprefix("+ ")


def constraint_text(constraint: Constraint, quantity: Quantity) -> str:
    """Such as "event at most 30%"."""
    bound = "at least" if constraint.side > 0 else "at most"
    if not constraint.versus:
        return f"{quantity.name} {bound} {quantity.level(constraint.limit, 6)}"
    if quantity.scale.log:
        return f"{quantity.name} {bound} {number(constraint.limit, 6)} times the control's"
    if constraint.limit == 0:
        return f"{quantity.name} {bound} the control's"
    bound = "at least" if (constraint.side > 0) == (constraint.limit > 0) else "at most"
    return f"{quantity.name} {bound} {quantity.difference(constraint.limit, 6)} than the control's"
