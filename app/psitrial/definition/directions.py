"""Constraints that point against their endpoint's direction of benefit."""

from collections.abc import Iterator

from psitrial.definition.definition import TrialDefinition
from psitrial.errors import Message


def direction_warnings(definition: TrialDefinition) -> Iterator[str]:
    utility = (definition.choose_by.weights if definition.choose_by else None) or {}
    for endpoint in definition.declared_endpoints:
        wanted = {"higher": 1, "lower": -1}.get(endpoint.better, 0)
        sides = {c.side for c in definition.constraints if c.endpoint == endpoint.name}
        if sides == {-wanted}:
            yield Message(
                "A {better} {name} is better, but its {constraint} asks for the opposite, so the worse arms "
                "are the ones that pass. Turn one of the two round, unless you mean that.",
                better=endpoint.better,
                name=endpoint.name,
            )
        if utility.get(endpoint.name, 0) * wanted < 0:
            yield f"A {endpoint.better} {endpoint.name} is better, but its weight in the utility disagrees."
