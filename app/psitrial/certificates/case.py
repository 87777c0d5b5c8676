"""What the assumptions and warnings of a result are drawn from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from psitrial.certificates.documents import ArmFlow, ClosureRecord, Result
from psitrial.certificates.restores import Restore
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.values import Value
from psitrial.engine.parts import Design, Look
from psitrial.engine.safety import Alarm
from psitrial.engine.tally import Rows


class Leaver(NamedTuple):
    """A participant who was withdrawn or voided."""

    arm: int
    voided: bool
    analysed: bool
    recorded: Mapping[str, Value]
    counted: Mapping[str, Value]  # as a look takes them
    days: float | None  # from enrolment to leaving, in a trial with a window


@dataclass(frozen=True)
class Outset:
    """A trial as its protocol knows it, before any data."""

    definition: TrialDefinition
    design: Design


@dataclass(frozen=True)
class Case(Outset):
    """A trial at any look. It is cheap to gather, however large the trial."""

    look: Look
    result: Result
    closures: Sequence[ClosureRecord]
    alarms: Sequence[Alarm]  # of open arms, on all the data that has arrived
    leavers: Sequence[Leaver]
    restores: Sequence[Restore] = field(default=(), kw_only=True)


@dataclass(frozen=True)
class FinalCase(Case):
    """With what is gathered only for a certificate."""

    flow: Sequence[ArmFlow]
    everyone: Rows  # analysed or not, without the voided
    in_enrolment_order: int  # how many have their sequence from their place in an upload
    readers: Sequence[str]  # who could have seen interim results before enrolment ended
    restratified: int = 0  # participants whose stratum was corrected after their allocation
