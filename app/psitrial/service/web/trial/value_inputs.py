"""The inputs through which one value is typed, and the way from their text to the value."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from psitrial.definition.covariates import SITE, Covariate
from psitrial.definition.definition import Endpoint, TrialDefinition
from psitrial.definition.families.base import Value
from psitrial.definition.families.registry import family_of
from psitrial.definition.fields import folded
from psitrial.errors import Fault, Invalid
from psitrial.numerals import typed_number, written
from psitrial.service.trials.reading.roster import sites_of
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.web.trial.events import value_text

MISSING, TAKEN_BACK = "missing", "taken-back"


@dataclass(frozen=True)
class ValueInput:
    """For a plain number, unless a subclass says otherwise."""

    part: ClassVar[str]  # of an outcome, as the API takes it
    endings: ClassVar[dict[str, str]] = {}  # a second choice, which says what a time is of
    label: str  # the endpoint's or the covariate's name
    place: int

    @property
    def name(self) -> str:
        return f"value.{self.place}"

    @property
    def choices(self) -> dict[str, str]:
        """Their words, by the text that the form sends. Empty for a number."""
        return {}

    @property
    def keypad(self) -> str:
        """A phone's number pad has no minus sign and no `<`."""
        return "text"

    @property
    def hint(self) -> str:
        return ""

    def shown(self, value: Value) -> str:
        return self.choices.get(value_text(value)) or value_text(value)

    def is_filled(self, fields: Mapping[str, str]) -> bool:
        return self._has_value(fields) or f"{self.name}.{TAKEN_BACK}" in fields

    def is_taken_back(self, fields: Mapping[str, str]) -> bool:
        if (is_ticked := f"{self.name}.{TAKEN_BACK}" in fields) and self._has_value(fields):
            raise Invalid(Fault("give the right value or take it back, not both", self.name))
        return is_ticked

    def _has_value(self, fields: Mapping[str, str]) -> bool:
        return bool(fields.get(self.name, "").strip() or fields.get(f"{self.name}.{MISSING}"))

    def read(self, fields: Mapping[str, str]) -> Any:
        """As the API takes it, which then checks it."""
        text = fields.get(self.name, "").strip()
        if f"{self.name}.{MISSING}" not in fields:
            return self.parsed(text)
        if text:
            raise Invalid(Fault("give a value or tick that it is missing, not both", self.name))
        return None

    def parsed(self, text: str) -> Any:
        """Text that is no number, such as `<10`, stays as it is."""
        try:
            return typed_number(text) if written(text) else text
        except ValueError as error:
            raise Invalid(Fault(str(error), self.name)) from None


@dataclass(frozen=True)
class EndpointInput(ValueInput):
    part = "values"
    endpoint: Endpoint

    @property
    def choices(self) -> dict[str, str]:
        return {"1": "Yes", "0": "No"} if family_of(self.endpoint).takes_booleans else {}

    @property
    def keypad(self) -> str:
        return "decimal" if family_of(self.endpoint).log and not self.hint else "text"

    @property
    def hint(self) -> str:
        limits = (("Below", "<", self.endpoint.lower_limit), ("Above", ">", self.endpoint.upper_limit))
        return " ".join(f"{side} the assay's limit, type {sign}{at:g}." for side, sign, at in limits if at)


class LevelInput(EndpointInput):
    @property
    def choices(self) -> dict[str, str]:
        return {level: level for level in family_of(self.endpoint).levels}

    def parsed(self, text: str) -> Any:
        return text


class TimeInput(EndpointInput):
    endings: ClassVar[dict[str, str]] = {
        "event": "The event happened",
        "none": "No event so far",
        "final": "No event, and follow-up has ended",
    }

    @property
    def keypad(self) -> str:
        return "decimal"

    @property
    def hint(self) -> str:
        unit, horizon = self.endpoint.time_unit.capitalize(), self.endpoint.horizon
        return f"{unit} from enrolment to the event, or to the last contact. The horizon is {horizon:g}."

    def is_filled(self, fields: Mapping[str, str]) -> bool:
        return super().is_filled(fields) or bool(fields.get(f"{self.name}.ending"))

    def read(self, fields: Mapping[str, str]) -> Any:
        if (time := super().read(fields)) is None:
            return None
        if (ending := fields.get(field := f"{self.name}.ending")) not in self.endings:
            raise Invalid(Fault("say whether the event happened then", field))
        return {"time": time, "event": ending == "event", "final": ending == "final"}


@dataclass(frozen=True)
class CovariateInput(ValueInput):
    part = "baseline"
    covariate: Covariate

    @property
    def choices(self) -> dict[str, str]:
        return {level: level for level in self.covariate.levels or ()}

    def parsed(self, text: str) -> Any:
        return text if self.covariate.is_category else super().parsed(text)


def inputs_of(definition: TrialDefinition) -> list[ValueInput]:
    endpoints = [_input_for(each)(each.name, place, each) for place, each in enumerate(definition.endpoints)]
    return [*endpoints, *baseline_inputs(definition)]


def _input_for(endpoint: Endpoint) -> type[EndpointInput]:
    family = family_of(endpoint)
    return TimeInput if family.is_timed else LevelInput if family.levels else EndpointInput


def site_choices(trial: LiveTrial) -> dict[str, Any]:
    """For the macro `site_input`: the sites that are in use, and those to which the choice is limited."""
    declared = next((each.levels for each in trial.definition.baseline if each.name == SITE), None)
    return {"sites": sites_of(trial), "only_sites": trial.actor.sites or declared}


def site_typed(fields: Mapping[str, str], known: list[str]) -> str | None:
    """In the spelling that is in use."""
    typed = fields.get("site", "").strip()
    return next((site for site in known if folded(site) == folded(typed)), typed or None)


def baseline_inputs(definition: TrialDefinition) -> list[CovariateInput]:
    places = enumerate(definition.baseline, start=len(definition.endpoints))
    return [CovariateInput(covariate.name, place, covariate) for place, covariate in places]
