"""What a method, such as planned looks, does with a definition. Each has its own under `methods/`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.method_words import MethodWords
from psitrial.definition.parts.arm import Arm
from psitrial.engine.parts import Algorithm, Design, Look, Schedule
from psitrial.errors import Fault, Message

# New values for some of a definition's fields.
Update = dict[str, Any]
# Of an event in the audit trail.
Details = dict[str, Any]


class Method(ABC):
    words: MethodWords
    # Its guarantee rests on each endpoint's `sd`. Otherwise it estimates the SD, and `sd` is for planning.
    uses_declared_sd: bool

    @abstractmethod
    def faults(self, definition: TrialDefinition) -> Iterator[Fault]:
        """What it needs and lacks, and what it cannot honour. No default is spelt out yet."""

    @abstractmethod
    def defaults(self, definition: TrialDefinition) -> Update:
        """The fields whose default depends on others."""

    @abstractmethod
    def algorithm(self, definition: TrialDefinition) -> Algorithm: ...

    @abstractmethod
    def schedule(self, definition: TrialDefinition) -> Schedule: ...

    @abstractmethod
    def warnings(self, definition: TrialDefinition, design: Design) -> Iterator[str]:
        """What the design can show at its size, and where it is weak."""

    def old_rule_warnings(self, definition: TrialDefinition, design: Design) -> Iterator[str]:
        """Where its tests can err under an earlier version of the rules. A certificate has these too."""
        return iter(())

    @abstractmethod
    def most_cohorts(self, definition: TrialDefinition) -> int:
        """About how many a trial has if it runs to its cap."""

    def planned_size(self, definition: TrialDefinition, arm: Arm) -> int | None:
        """The most participants that an arm is to have, if that is fixed."""
        return arm.max_participants

    @abstractmethod
    def resized(self, definition: TrialDefinition, size: int) -> Update:
        """For the same design with another cap."""

    @abstractmethod
    def equally_allocated(self, definition: TrialDefinition, design: Design) -> Update:
        """For the benchmark that gives every arm the same share."""

    @abstractmethod
    def calibration_objection(self, design: Design) -> str | None:
        """Why no threshold can be calibrated for this design."""

    def search_objection(self) -> str | None:
        """Why no search can be made for a better design of this kind."""
        return Message(
            "chooses among planned looks, and this design has none; search for its size instead, or give it "
            "stopping {'staged'}",
            code="nothing_to_search",
        )

    @abstractmethod
    def why_not_amendable(self, definition: TrialDefinition, field: str) -> str:
        """Of `max_participants` or `looks`, where the stopping rule does not let it change."""

    def is_platform(self, definition: TrialDefinition) -> bool:
        """Whether late arms have stages of their own, so that no sequence number gives a stage."""
        return False

    def joining_objection(self, definition: TrialDefinition) -> str | None:
        """Why the arms that were just added to this definition could not be studied."""
        return None

    def closure_details(self, cohort: int) -> Details:
        """What to record of an arm that closes while this cohort is being enrolled."""
        return {}

    def reopening_objection(
        self, name: str, arm: int, look: Look, closures: list[Details], now: Details
    ) -> str | None:
        """Given the details of the arm's closures, the latest first, and those that one would have `now`."""
        return None
