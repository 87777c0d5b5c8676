"""How a method is put into words, for the pages, the protocol and the certificate alike."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence

from psitrial.definition.definition import TrialDefinition
from psitrial.engine.parts import Design, Look

# Given the keys of some works, the mark that cites them.
Cite = Callable[..., str]


class MethodWords(ABC):
    cohort: str  # what it calls one
    closing_warning = ""  # for someone who is about to close an arm

    @abstractmethod
    def kind_of_trial(self, definition: TrialDefinition) -> str: ...

    @abstractmethod
    def size(self, definition: TrialDefinition) -> str:
        """A sentence on the sample size and the looks."""

    @abstractmethod
    def allocation(self, definition: TrialDefinition, design: Design, cite: Cite) -> Iterable[str]:
        """For a protocol, where psitrial allocates."""

    @abstractmethod
    def allocation_in_brief(self, definition: TrialDefinition) -> str: ...

    def selection(self, definition: TrialDefinition) -> str:
        """A sentence on how many candidates go on after each look, if not all do."""
        return ""

    def added_arms(self, definition: TrialDefinition) -> Iterable[str]:
        """For a design with `max_arms`: how a later arm is enrolled and tested."""
        return ("The error is shared as if all were there from the start.",)

    def late_arms(self, definition: TrialDefinition) -> Iterable[str]:
        """For a result or a table of boundaries: how to read the figures of the arms that were added."""
        return ()

    def pause(self, definition: TrialDefinition) -> str:
        """Whether enrolment waits for outcomes."""
        if definition.max_open_cohorts == 1:
            return f"Enrolment pauses after each {self.cohort} until its outcomes are in."
        return f"Enrolment pauses only while {definition.max_open_cohorts:,} {self.cohort}s await outcomes."

    def ending_early(self, definition: TrialDefinition) -> Iterable[str]:
        """For a protocol: what follows if enrolment ends before the last look."""
        return ()

    @abstractmethod
    def outlook(self, design: Design, look: Look, distance: str, places: int) -> str:
        """A clause on when the trial will stop. It is at this `distance` from its goal, such as "near to"."""

    @abstractmethod
    def assumptions(self, definition: TrialDefinition, design: Design) -> Iterable[str]:
        """What its tests take for granted of the values."""

    def assumptions_of_the_end(
        self, design: Design, look: Look, readers: Sequence[str], unanalysed: int
    ) -> Iterable[str]:
        """Those that come of how enrolment ended. `readers` had read an interim analysis by then."""
        return ()

    @abstractmethod
    def contradictions(self, definition: TrialDefinition, design: Design, look: Look) -> Iterable[str]:
        """Warnings, where a look's data contradict its assumptions."""

    @abstractmethod
    def bounds_together(self, design: Design) -> Iterable[str]:
        """How far its bounds hold all together, if not with probability 1 − δ."""
