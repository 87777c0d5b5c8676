"""The inputs through which one value is typed, and the way from their text to the value."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from app.design.definition import Endpoint
from app.design.families.registry import family_of
from app.design.values import Value
from app.errors import Fault, Invalid, quoted
from app.intake.meaning.numbers import written
from app.web.display.events import value_text

MISSING = "missing"


@dataclass(frozen=True)
class ValueInput:
    endpoint: Endpoint
    place: int

    @property
    def name(self) -> str:
        return f"value.{self.place}"

    @property
    def choices(self) -> dict[str, str]:
        """By the value as JSON. Empty for a number."""
        return {"1": "Yes", "0": "No"} if family_of(self.endpoint).takes_booleans else {}

    @property
    def keypad(self) -> str:
        """A phone's number pad has no minus sign and no `<`."""
        return "decimal" if family_of(self.endpoint).log and not self.hint else "text"

    @property
    def hint(self) -> str:
        limits = (("Below", "<", self.endpoint.lower_limit), ("Above", ">", self.endpoint.upper_limit))
        return " ".join(f"{side} the assay's limit, type {sign}{at:g}." for side, sign, at in limits if at)

    def shown(self, value: Value) -> str:
        return self.choices.get(value_text(value)) or value_text(value)

    def is_filled(self, fields: Mapping[str, str]) -> bool:
        return bool(fields.get(self.name, "").strip() or fields.get(f"{self.name}.{MISSING}"))

    def read(self, fields: Mapping[str, str]) -> Any:
        """As the API takes it, which then checks it against the endpoint."""
        text = fields.get(self.name, "").strip()
        if f"{self.name}.{MISSING}" in fields:
            if text:
                raise Invalid(Fault("give a value or tick that it is missing, not both", self.name))
            return None
        if self.choices:
            return json.loads(text) if text in self.choices else text
        return typed_number(text, self.name)


def typed_number(text: str, field: str) -> float | str:
    """A point is always decimal, and so is a comma unless it could be for thousands. Other text stays."""
    if (number := written(text)) is None:
        return text
    if number.is_ambiguous and number.decimal == ",":
        small, large = number.value(","), number.value(None)
        raise Invalid(
            Fault(f"{quoted(text)} could be {small:g} or {large:g}; type the one that you mean", field)
        )
    return number.value(number.decimal)
