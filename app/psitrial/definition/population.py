"""Who is analysed: the analysis population, its subgroups, and the reasons for which people leave it."""

from collections.abc import Iterator
from typing import Literal

from psitrial.definition.baseline import category_faults
from psitrial.definition.definition import Population, TrialDefinition
from psitrial.definition.fields import folded
from psitrial.errors import Fault, quoted

DeviationKind = Literal["major", "minor"]
DeviationCategory = Literal["eligibility", "treatment", "other medication", "assessment", "consent", "other"]
DEVIATION = "deviation"  # its column in a file
WITHDRAWAL_REASONS = (
    "adverse event",
    "lack of efficacy",
    "withdrew consent",
    "lost to follow-up",
    "physician's decision",
    "death",
    "other",
)
_FIRST_RULES_VERSION = 3


def is_per_protocol(definition: TrialDefinition) -> bool:
    return definition.population == "per-protocol"


def in_population(definition: TrialDefinition, population: Population) -> TrialDefinition:
    """The same trial, analysed in another population."""
    return definition.model_copy(update={"population": population})


def withdrawal_reasons(definition: TrialDefinition) -> list[str]:
    return definition.withdrawal_reasons or list(WITHDRAWAL_REASONS)


def population_text(population: Population) -> str:
    if population == "per-protocol":
        return "those with no major protocol deviation (per protocol)"
    return "everyone as randomised (intention to treat)"


def population_faults(definition: TrialDefinition) -> Iterator[Fault]:
    if is_per_protocol(definition) and definition.rules_version < _FIRST_RULES_VERSION:
        message = f"rules version {definition.rules_version} analyses everyone as randomised; use the latest"
        yield Fault(message, "population")
    yield from category_faults(definition, definition.subgroups, "subgroups", "divide")
    reasons = definition.withdrawal_reasons or []
    for index, reason in enumerate(reasons):
        if folded(reason) in map(folded, reasons[:index]):
            yield Fault(f"{quoted(reason)} is there twice; name it once", f"withdrawal_reasons[{index}]")
