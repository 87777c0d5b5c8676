"""A change to what is recorded of one participant."""

from dataclasses import dataclass, field
from typing import Any

from psitrial.definition.eligibility import Barred
from psitrial.definition.families.base import Value
from psitrial.records.participant import Participant


@dataclass(slots=True)
class Change:
    participant: Participant
    values: dict[str, Value]  # by endpoint or covariate
    previous: dict[str, Value]  # of those values that are corrected or taken back
    arm: int | None = None  # a corrected arm
    site: str | None = None  # a corrected site
    barred: Barred | None = None  # as corrected, in an external trial
    timing: dict[str, Any] = field(default_factory=dict)
    previous_timing: dict[str, Any] = field(default_factory=dict)  # of those times that are corrected
    adherence: dict[str, Any] = field(default_factory=dict)
    recounts: bool = False  # a look has used a value that now counts otherwise

    @property
    def is_empty(self) -> bool:
        news = self.values or self.previous or self.timing or self.adherence or self.site
        return not news and self.arm is None and self.barred is None

    @property
    def is_correction(self) -> bool:
        return bool(self.previous) or self.arm is not None or self.barred is not None or self.recounts

    @property
    def taken_back(self) -> list[str]:
        """The endpoints that are pending again."""
        return [name for name in self.previous if name not in self.values]

    def corrects(self, names: set[str]) -> bool:
        """One of these values, the arm, or the barred arms."""
        moves = self.arm is not None or self.barred is not None
        return moves or self.recounts or not names.isdisjoint(self.previous)

    def entry(self, arm_names: list[str]) -> dict[str, Any]:
        """For the audit trail; before it is applied."""
        entry: dict[str, Any] = {"participant": self.participant.id, "values": self.values}
        if self.previous:
            entry["previous"] = self.previous
        if self.arm is not None:
            entry |= {"arm": arm_names[self.arm], "previous_arm": arm_names[self.participant.arm]}
        if self.barred is not None:
            entry |= {"barred": self.barred, "previous_barred": self.participant.barred}
        if self.site:
            entry |= {"site": self.site, "previous_site": self.participant.site}
        if self.timing:
            entry["timing"] = self.timing
        if self.previous_timing:
            entry["previous_timing"] = self.previous_timing
        if self.adherence:
            entry["adherence"] = self.adherence
        return entry

    def apply(self, covariates: list[str]) -> None:
        participant = self.participant
        participant.record(self.values, covariates)
        for name in self.taken_back:
            del participant.values[name]
        participant.timing |= self.timing
        participant.adherence |= self.adherence
        participant.barred = participant.barred if self.barred is None else self.barred
        participant.site = self.site or participant.site
        participant.arm = participant.arm if self.arm is None else self.arm
