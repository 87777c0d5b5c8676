"""The list of participants: choosing among them, who is overdue, and who has seen their arms."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from sqlalchemy import ColumnElement, or_, select

from psitrial.definition.fields import folded
from psitrial.definition.ids import likeness
from psitrial.definition.windows import days_of
from psitrial.service.access.roles import Permit
from psitrial.service.storage.tables import Participant as Stored
from psitrial.service.trials.running.allocation import Allocation, allocation_of
from psitrial.service.trials.stored import participants
from psitrial.service.trials.stored.backlog import backlog_of
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.trials.stored.participants import Participant
from psitrial.service.trials.stored.service import Service

Show = Literal["all", "pending", "overdue", "withdrawn", "void"]
_NAMED_IN_EVENT = 100


@dataclass(frozen=True)
class Selection:
    search: str = ""  # a part of an id or a code
    site: str = ""
    show: Show = "all"


def sites_of(trial: LiveTrial) -> list[str]:
    """Those that have a participant and that the reader reaches, in each spelling."""
    query = select(Stored.site).where(Stored.trial_id == trial.row.id).distinct()
    found = (site for site in trial.session.scalars(query) if site and trial.actor.reaches(site))
    return sorted(found, key=lambda site: (folded(site), site))


def overdue_values(trial: LiveTrial) -> Callable[[Participant], list[str]]:
    """A pending value is overdue once a look waits for nothing else than such values, or, if it has a
    window, once that has passed."""
    whole = backlog_of(trial, whole=False).whole_cohorts
    everyone = trial.row.finished or trial.ending != "open"
    windows = {e.name: days for e in trial.definition.endpoints if (days := days_of(e))}

    def overdue(participant: Participant) -> list[str]:
        is_due, days = everyone or participant.cohort <= whole, participant.days_followed()
        return [
            name
            for name in ([] if participant.is_void else participant.pending(trial.definition))
            if (days > windows[name] if days is not None and name in windows else is_due)
        ]

    return overdue


def selected(
    trial: LiveTrial, selection: Selection, after: int = 0, before: int | None = None
) -> Iterator[Participant]:
    """Among those whom the reader reaches: onwards from `after`, or else backwards from `before`."""
    found = participants.where(trial, list(_conditions(trial, selection)), after, before)
    if selection.show == "pending":
        return (participant for participant in found if participant.pending(trial.definition))
    return filter(overdue_values(trial), found) if selection.show == "overdue" else found


def _conditions(trial: LiveTrial, selection: Selection) -> Iterator[ColumnElement[bool]]:
    if selection.site or trial.actor.sites:
        wanted = folded(selection.site)
        yield Stored.site.in_([site for site in sites_of(trial) if wanted in ("", folded(site))])
    if text := selection.search:
        yield or_(
            Stored.participant.icontains(text, autoescape=True),
            Stored.code.icontains(text, autoescape=True),
            Stored.likeness == likeness(text),
        )
    if selection.show in ("pending", "overdue"):
        yield Stored.sequence > trial.row.analysed_sequence
        yield Stored.state != "void"
    elif selection.show != "all":
        yield Stored.state == selection.show


def read_allocations(
    service: Service, permit: Permit, selection: Selection, after: int = 0, limit: int | None = None
) -> list[Allocation]:
    """In enrolment order, with one past the `limit`. Seeing a blinded trial's arms is an event."""

    def read(trial: LiveTrial) -> tuple[list[Allocation], bool]:
        found = islice(selected(trial, selection, after), limit and limit + 1)
        return [allocation_of(trial, participant) for participant in found], breaks_the_blind(trial)

    allocations, is_event = service.view(permit, read)
    if is_event and allocations:
        service.change(permit, lambda trial: note_arms_read(trial, allocations[:limit]))
    return allocations


def breaks_the_blind(trial: LiveTrial) -> bool:
    return trial.definition.blinded and not trial.hides_arms


def note_arms_read(trial: LiveTrial, shown: Sequence[Allocation]) -> None:
    if len(shown) <= _NAMED_IN_EVENT:
        trial.audit("arms.read", {"participants": [allocation.participant for allocation in shown]})
    else:
        span = {"from_sequence": shown[0].sequence, "to_sequence": shown[-1].sequence}
        trial.audit("arms.read", {"count": len(shown), **span})
