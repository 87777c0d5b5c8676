"""The inputs through which one value is typed, and the way from their text to the value."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from psitrial.definition.columns import Column
from psitrial.definition.covariates import SITE, Covariate
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.families.base import Value
from psitrial.definition.families.registry import family_of
from psitrial.definition.fields import folded
from psitrial.definition.parts.endpoint import Endpoint
from psitrial.definition.values import columns_of, value_text
from psitrial.definition.visits import in_visit_order
from psitrial.errors import Fault, Invalid
from psitrial.numerals import typed_number, written
from psitrial.service.trials.reading.roster import sites_of
from psitrial.service.trials.stored.live import LiveTrial

MISSING, TAKEN_BACK = "missing", "taken-back"


class CellInput(NamedTuple):
    name: str
    column: Column

    @property
    def keypad(self) -> str:
        """A phone's number pad has no minus sign and no `<`."""
        is_positive = self.column.time_unit or (
            self.column.log and not any(self.column.assay_limits.values())
        )
        return "decimal" if is_positive else "text"

    def parsed(self, text: str) -> Any:
        """Text that is no number, such as `<10`, stays as it is."""
        if self.column.levels or self.column.is_category:
            return text
        if self.column.choices and self.column.key and text not in self.column.choices:
            raise self.unanswered()
        try:
            return typed_number(text) if written(text) else text
        except ValueError as error:
            raise Invalid(Fault(str(error), self.name)) from None

    def unanswered(self) -> Invalid:
        return Invalid(Fault(f"{'say' if self.column.choices else 'give'} {self.column.noun}", self.name))


@dataclass(frozen=True)
class ValueInput:
    """An input for each of a value's columns."""

    measured: Endpoint | Covariate
    place: int

    @property
    def label(self) -> str:
        return self.measured.heading if isinstance(self.measured, Endpoint) else self.measured.name

    @property
    def part(self) -> str:
        """Of an outcome, as the API takes it."""
        return "values" if isinstance(self.measured, Endpoint) else "baseline"

    @property
    def name(self) -> str:
        return f"value.{self.place}"

    @property
    def cells(self) -> list[CellInput]:
        first, *others = columns_of(self.measured)
        return [CellInput(self.name, first), *(CellInput(f"{self.name}.{c.key}", c) for c in others)]

    def shown(self, value: Value) -> str:
        return self.cells[0].column.choices.get(value_text(value)) or value_text(value)

    def is_filled(self, fields: Mapping[str, str]) -> bool:
        return self._has_value(fields) or f"{self.name}.{TAKEN_BACK}" in fields

    def is_taken_back(self, fields: Mapping[str, str]) -> bool:
        if (is_ticked := f"{self.name}.{TAKEN_BACK}" in fields) and self._has_value(fields):
            raise Invalid(Fault("give the right value or take it back, not both", self.name))
        return is_ticked

    def _has_value(self, fields: Mapping[str, str]) -> bool:
        return bool(self._texts(fields) or fields.get(f"{self.name}.{MISSING}"))

    def _texts(self, fields: Mapping[str, str]) -> list[tuple[CellInput, str]]:
        return [(cell, text) for cell in self.cells if (text := fields.get(cell.name, "").strip())]

    def read(self, fields: Mapping[str, str]) -> Any:
        """As the API takes it, which then checks it."""
        texts = self._texts(fields)
        if f"{self.name}.{MISSING}" in fields:
            if texts:
                raise Invalid(Fault("give a value or tick that it is missing, not both", self.name))
            return None
        typed = {cell.column.key: cell.parsed(text) for cell, text in texts}
        if isinstance(self.measured, Covariate) or not (family := family_of(self.measured)).columns:
            return typed.get("", "")
        if not family.is_whole(typed):
            raise next(cell for cell in self.cells if cell.column.key not in typed).unanswered()
        return family.from_inputs(typed)


def inputs_of(definition: TrialDefinition) -> list[ValueInput]:
    endpoints = [ValueInput(endpoint, place) for place, endpoint in enumerate(in_visit_order(definition))]
    return [*endpoints, *baseline_inputs(definition)]


def site_choices(trial: LiveTrial) -> dict[str, Any]:
    """For the macro `site_input`: the sites that are in use, and those to which the choice is limited."""
    declared = next((each.levels for each in trial.definition.baseline if each.name == SITE), None)
    return {"sites": sites_of(trial), "only_sites": trial.actor.sites or declared}


def site_typed(fields: Mapping[str, str], known: list[str]) -> str | None:
    """In the spelling that is in use."""
    typed = fields.get("site", "").strip()
    return next((site for site in known if folded(site) == folded(typed)), typed or None)


def baseline_inputs(definition: TrialDefinition) -> list[ValueInput]:
    places = enumerate(definition.baseline, start=len(definition.endpoints))
    return [ValueInput(covariate, place) for place, covariate in places]
