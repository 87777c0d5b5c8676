"""How a trial is randomised where its definition does not say."""

from psitrial.definition.definition import TrialDefinition
from psitrial.methods.registry import RULEBOOKS


def randomisation_of(definition: TrialDefinition) -> str:
    """Blocks can be guessed by whoever sees the arms, so only a blinded trial has them by default."""
    is_seen = not definition.blinded and definition.allocation != "external"
    is_simple = is_seen and RULEBOOKS[definition.rules_version].simple_when_open
    return definition.randomisation or ("simple" if is_simple else "blocks")
