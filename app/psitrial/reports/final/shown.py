"""A final report with its definition, and what its sections share."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from psitrial.definition.definition import Population, TrialDefinition
from psitrial.definition.wording import Quantity, quantities
from psitrial.records.final.documents import FinalReport
from psitrial.reports.blocks import Entry, Table
from psitrial.reports.final.figures import Figures
from psitrial.reports.presenting import Standing

T = TypeVar("T")
POPULATIONS: dict[Population, str] = {"as-randomised": "as randomised", "per-protocol": "per protocol"}
Row = Sequence[str | Entry]


@dataclass(frozen=True)
class Shown:
    definition: TrialDefinition
    report: FinalReport

    @cached_property
    def standing(self) -> Standing:
        return Standing.of(self.definition, self.report.result, self.report.account)

    @cached_property
    def on_all_data(self) -> Standing:
        """For the plots of a result, with the estimates of all the data in the trial's own population."""
        result, found = self.report.result, self.report.all_data[self.definition.population]
        arms = [
            arm.model_copy(update={"estimates": own.estimates})
            for arm, own in zip(result.arms, found.arms, strict=True)
        ]
        return Standing.of(self.definition, result.model_copy(update={"arms": arms}))

    @cached_property
    def measures(self) -> dict[str, Quantity]:
        return {quantity.name: quantity for quantity in quantities(self.definition)}

    @cached_property
    def figures(self) -> dict[str, Figures]:
        arms = self.report.all_data["as-randomised"].arms
        return {
            name: Figures.of(quantity, (arm.estimates[name] for arm in arms))
            for name, quantity in self.measures.items()
        }

    def heading(self, name: str) -> str:
        """A measure's name, with its primary visit if it has several."""
        visits = (e.primary for e in self.definition.endpoints if e.name == name and e.visits)
        return " at ".join([name, *map(str, visits)])

    @property
    def populations(self) -> list[Population]:
        """The trial's own first."""
        return sorted(POPULATIONS, key=lambda each: each != self.definition.population)

    @property
    def analyses_head(self) -> list[str]:
        """Over the conclusion's figures, and then those of all the data in each population."""
        own = f"{self.conclusion.capitalize()}, {POPULATIONS[self.definition.population]}"
        return [own, *(f"All data, {POPULATIONS[each]}" for each in self.populations)]

    @property
    def conclusion(self) -> str:
        """Where the conclusion stands. An analysis of a file has no certificate."""
        return "certificate" if self.report.filing else "last look"


class _SideBySide(Table):
    @property
    def stacks(self) -> bool:
        """An estimate with its interval needs most of a phone's width."""
        return len(self.head) > 2


def tables(head: Sequence[str], rows: Sequence[Row], most: int = 6) -> Iterator[Table]:
    """With the first column in each, if there are too many others to stand side by side."""
    for part in evenly(range(1, len(head)), most):
        cut = [[row[0], *(row[n] for n in part)] for row in rows]
        yield _SideBySide([head[0], *(head[n] for n in part)], cut, shares=[most / 3, *[1] * len(part)])


def evenly(items: Sequence[T], most: int) -> Iterator[Sequence[T]]:
    """In as few parts as there can be, of about one size."""
    size = math.ceil(len(items) / math.ceil(len(items) / most))
    return (items[first : first + size] for first in range(0, len(items), size))
