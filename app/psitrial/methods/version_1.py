"""What serves only the trials that were locked under version 1 of the rules."""

from dataclasses import replace

from numpy.random import Generator

from psitrial.engine.compiled import Ints
from psitrial.engine.parts import Design, Opening, Rule, Rulebook
from psitrial.methods.anytime.schedule import Cohorts, equal_share, owed_to_control
from psitrial.methods.version_2 import second_rulebook


class _FirstCohorts(Cohorts):
    """Blocks end with the cohort, and the control's share comes on top of what the algorithm gives it."""

    def hides_blocks(self, design: Design) -> bool:
        return False

    def reserved(
        self, design: Design, opening: Opening, room: Ints, size: int, rng: Generator
    ) -> Ints | None:
        if not (design.equal_share or design.control_share):
            return None
        controls = owed_to_control(design, room, size, opening.issued)
        return equal_share(design, opening.arrived.enrolled, room, size, rng, controls)


def first_rulebook(rules: list[Rule]) -> Rulebook:
    return replace(
        second_rulebook(rules),
        version=1,
        cohorts=_FirstCohorts(),
        widens_for_limits=False,
        own_sd=False,
        has_windows=False,
        weighs_sparingly=False,
    )
