"""Who is enrolled, which is what an upload or a new id is held against."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.ids import exact, likeness, loose
from psitrial.engine.parts import Design
from psitrial.records.participant import Participant


class Register:
    """No one, as before a trial's first upload. The service extends it with those that it has stored."""

    last_sequence = analysed_sequence = voided = 0
    # Of whoever asks.
    hides_arms = False
    sites: tuple[str, ...] | None = None  # None: every site

    def __init__(self, definition: TrialDefinition, design: Design) -> None:
        self.definition, self.design = definition, design

    def reaches(self, site: str | None) -> bool:
        """Whether whoever asks may see and change a participant of this site."""
        return True

    def has_analysed(self, participant: Participant) -> bool:
        return participant.sequence <= self.analysed_sequence and not participant.is_void

    def alike(self, likenesses: Iterable[str]) -> list[Participant]:
        """Everyone whose id has one of these, in enrolment order."""
        return []

    def by_sequence(self, sequences: Sequence[int]) -> dict[int, Participant]:
        return {}

    def everyone(self) -> Iterable[Participant]:
        return ()

    def with_missing_values(self) -> Iterable[Participant]:
        """Everyone who has one, and perhaps others."""
        return self.everyone()

    def with_deviations(self) -> Iterable[Participant]:
        """Everyone who has had one, and perhaps others."""
        return self.everyone()

    def latest_with_values(self) -> Iterable[Participant]:
        """The last to enrol comes first."""
        return ()

    @cached_property
    def settled_sequence(self) -> int:
        """The last whose values a look may have used. A blind site must not learn when one was taken, so
        for it that is the last before its own first pending value, which no look can have passed."""
        if not self.hides_arms:
            return self.analysed_sequence
        own = (p for p in self.everyone() if not p.is_void and self.reaches(p.site))
        return next((p.sequence - 1 for p in own if p.pending(self.definition)), self.last_sequence)

    @property
    def spelling(self) -> Callable[[str], str]:
        """It is equal for two ids that are one person's in this trial."""
        return loose if self.definition.ids == "loose" else exact

    def by_id(self, ids: Sequence[str]) -> dict[str, Participant]:
        """By each id as it was asked for, which may not be how it is stored. Whatever their sites."""
        spelt, candidates = self.spelling, self.alike(map(likeness, ids))
        stored = {participant.id: participant for participant in candidates}
        found = {name: stored[name] for name in ids if name in stored}
        if candidates and (others := [name for name in ids if name not in found]):
            near = {spelt(participant.id): participant for participant in reversed(candidates)}
            found |= {name: near[key] for name in others if (key := spelt(name)) in near}
        return found
