"""What happened in a trial beyond what its latest look holds. Whoever has the records gathers it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from psitrial.certificates.documents.account import Approval, ArmEvent, Pause, Unlocking
from psitrial.certificates.documents.certificate import ClosureRecord, DecisionRecord, LookRecord
from psitrial.definition.values import Value
from psitrial.engine.compiled import Floats
from psitrial.engine.tally import Rows
from psitrial.engine.windows import Followed, Imputed


class Leaver(NamedTuple):
    """A participant who was withdrawn or voided."""

    arm: int
    cohort: int
    voided: bool
    analysed: bool  # in the data of a look
    recorded: Mapping[str, Value]
    counted: Mapping[str, Value]  # as a look takes them
    days: float | None  # from enrolment to leaving, in a trial with a window


class Deviator(NamedTuple):
    """A participant of a per-protocol trial who has had a major deviation."""

    arm: int
    cohort: int
    excluded: bool  # it has not been undone
    analysed: bool  # in the data of a look
    late: bool  # their outcome was known when that was settled
    recorded: Floats  # by endpoint, on the engine's scale


class Awaited(NamedTuple):
    """A participant's values that are still to come."""

    arm: int
    names: Sequence[str]  # endpoints, and the covariates that the analysis needs
    analysed_in: int | None = None  # their cohort, if a look has gone ahead without these values


class Allocated(NamedTuple):
    """So many participants whom another system gave one arm."""

    site: str | None
    cohort: int
    arm: int
    participants: int = 1
    barred: int = 0  # as in `Rows`


def allocated_in(rows: Rows, sites: Sequence[str | None]) -> list[Allocated]:
    barred = [0] * len(sites) if rows.barred is None else rows.barred.tolist()
    people = zip(sites, rows.cohort.tolist(), rows.arm.tolist(), barred, strict=True)
    return [Allocated(site, cohort, arm, 1, bits) for site, cohort, arm, bits in people]


@dataclass(frozen=True)
class Conduct:
    """By default, nothing happened but the looks."""

    later: Rows | None = None  # those who enrolled after the data of the latest look, without the voided
    awaited: Sequence[Awaited] = ()
    imputed: Sequence[Imputed] = ()
    leavers: Sequence[Leaver] = ()
    deviators: Sequence[Deviator] = ()
    unlockings: Sequence[Unlocking] = ()
    pauses: Sequence[Pause] = ()
    approvals: Sequence[Approval] = ()
    followed: Followed | None = None  # a harm with a window or a horizon cannot be counted without it
    looks: Sequence[LookRecord] = ()
    closures: Sequence[ClosureRecord] = ()
    decisions: Sequence[DecisionRecord] = ()
    superseded: Sequence[ArmEvent] = ()  # closures by looks that a correction has taken out of the analysis
    allocated: Sequence[Allocated] = ()  # in an external trial: those in the data of the latest look
    replayed: bool = False
    readers: Sequence[str] | None = None
