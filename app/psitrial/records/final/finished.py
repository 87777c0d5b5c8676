"""A finished trial, as a final report is given it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from psitrial.certificates.account import left_out
from psitrial.certificates.documents.account import Account
from psitrial.certificates.documents.result import Result
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.families.base import Value
from psitrial.definition.secondary import in_claims
from psitrial.definition.wording import Quantity, quantities
from psitrial.engine.parts import Design, Look
from psitrial.records.participant import Participant
from psitrial.records.unfinished import on_leaving


@dataclass(frozen=True)
class Finished:
    definition: TrialDefinition
    design: Design
    look: Look
    result: Result
    account: Account
    assumptions: Sequence[str]
    warnings: Sequence[str]
    enrolled: Sequence[Participant]  # in order, without the voided

    @cached_property
    def people(self) -> list[Participant]:
        """As if follow-up ended now: a pending value is missing, and a time to an event is censored."""
        return [replace(p, values=p.values | self._never_came(p)) for p in self.enrolled]

    def _never_came(self, participant: Participant) -> dict[str, Value]:
        lacking = on_leaving(self.definition, participant, None)
        return {name: value for name, value in lacking.items() if name not in self.definition.baseline_names}

    @cached_property
    def concluded_on(self) -> list[Participant]:
        passed = left_out(self.design, self.look)
        return [
            p
            for p in self.enrolled[: self.look.tally.participants]
            if (p.arm, p.cohort) not in passed and not p.is_excluded(self.definition)
        ]

    @cached_property
    def measures(self) -> list[Quantity]:
        return quantities(self.definition)

    @cached_property
    def primary(self) -> list[int]:
        """The measures that claims read."""
        endpoints = (self.definition.endpoint_names.index(e.name) for e in in_claims(self.definition))
        return [*endpoints, *range(self.design.endpoints, len(self.measures))]
