"""What the assumptions and warnings of a result are drawn from."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from psitrial.certificates.conduct import Leaver
from psitrial.certificates.documents.account import Account
from psitrial.certificates.documents.result import Result
from psitrial.certificates.restores import Restore
from psitrial.definition.definition import TrialDefinition
from psitrial.engine.parts import Design, Look
from psitrial.engine.safety import Alarm
from psitrial.engine.tally import Rows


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
    account: Account
    alarms: Sequence[Alarm]  # of open arms, on all the data that has arrived
    leavers: Sequence[Leaver]
    restores: Sequence[Restore] = field(default=(), kw_only=True)


@dataclass(frozen=True)
class FinalCase(Case):
    """With what is gathered only for a certificate."""

    everyone: Rows  # analysed or not, without the voided
    in_enrolment_order: int  # how many have their sequence from their place in an upload
    amendments: int = 0
    restratified: int = 0  # participants whose stratum was corrected after their allocation
    barred_otherwise: int = 0  # and those whose corrected levels would have barred other arms
