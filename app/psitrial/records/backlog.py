"""The participants whom no look has analysed yet."""

from dataclasses import dataclass
from typing import Self

from psitrial.certificates.conduct import Awaited
from psitrial.definition.definition import TrialDefinition
from psitrial.engine.parts import Design
from psitrial.engine.tally import Rows
from psitrial.records.participant import Participant, engine_rows


@dataclass(frozen=True)
class Backlog:
    everyone: list[Participant]
    people: list[Participant]  # without the voided
    rows: Rows
    whole_cohorts: int
    first_gap: int | None  # a sequence number that no one has come with, though a later one is taken

    @classmethod
    def of(
        cls,
        definition: TrialDefinition,
        everyone: list[Participant],
        whole_cohorts: int,
        gap: int | None = None,
    ) -> Self:
        people = [participant for participant in everyone if not participant.is_void]
        rows = engine_rows(definition, people)
        if gap is not None:
            # A look must wait at a gap as it does at a pending value.
            before = sum(participant.sequence < gap for participant in people)
            rows.pending[before : before + 1] = True
        return cls(everyone, people, rows, whole_cohorts, gap)

    def awaited(self, definition: TrialDefinition) -> list[Awaited]:
        return [Awaited(p.arm, names) for p in self.people if (names := p.pending(definition))]

    @property
    def pending(self) -> int:
        return int(self.rows.pending.any(axis=1).sum())


def external_backlog(
    definition: TrialDefinition, design: Design, everyone: list[Participant], analysed: int, last: int
) -> Backlog:
    """`everyone` follows the sequence number `analysed`, in order. `last` is the highest that is taken."""
    expected = enumerate(everyone, start=analysed + 1)
    gap = next((sequence for sequence, participant in expected if participant.sequence != sequence), None)
    unbroken = last if gap is None else gap - 1
    return Backlog.of(definition, everyone, design.schedule.whole_cohorts(design, unbroken), gap)
