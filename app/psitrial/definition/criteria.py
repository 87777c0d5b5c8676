"""The statements that a site confirms of each participant before they are allocated."""

from collections.abc import Iterator

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.fields import folded
from psitrial.errors import Fault, quoted


def criteria_faults(definition: TrialDefinition) -> Iterator[Fault]:
    if definition.criteria and definition.allocation == "external":
        yield Fault("another system enrols, so no one could confirm these here; remove them", "criteria")
    statements = [folded(statement) for statement in definition.criteria]
    for index, statement in enumerate(definition.criteria):
        if statements[index] in statements[:index]:
            yield Fault(f"{quoted(statement)} is there twice; state it once", f"criteria[{index}]")
