"""What serves only the trials that were locked under version 2 of the rules, or before."""

from psitrial.engine.parts import Rule, Rulebook
from psitrial.methods.anytime.schedule import Cohorts


def second_rulebook(rules: list[Rule]) -> Rulebook:
    """A `Rulebook`'s defaults are those of the latest version. What has changed since is set back here."""
    return Rulebook(
        version=2,
        rules=rules,
        cohorts=Cohorts(),
    )
