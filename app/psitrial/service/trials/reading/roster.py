"""The list of participants: choosing among them, and whose values are pending or overdue."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate, islice
from typing import Literal

from sqlalchemy import ColumnElement, or_, select

from psitrial.definition.fields import folded
from psitrial.definition.ids import likeness
from psitrial.definition.secondary import awaited_names
from psitrial.definition.windows import days_of
from psitrial.errors import Forbidden
from psitrial.records.participant import Participant
from psitrial.service.access.blind import Knowledge, has_fixed_cohorts
from psitrial.service.access.roles import Permit
from psitrial.service.storage.tables import Participant as Stored
from psitrial.service.trials.running.allocation import Allocation, allocation_of
from psitrial.service.trials.running.enrolment import places_of
from psitrial.service.trials.stored import participants
from psitrial.service.trials.stored.backlog import backlog_of
from psitrial.service.trials.stored.codes import code_contains
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.trials.stored.service import Service
from psitrial.service.trials.stored.unblinding import breaks_the_blind, note_arms_read

Show = Literal["all", "pending", "overdue", "withdrawn", "void"]
BY_VALUES = ("pending", "overdue")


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


def overdue_values(trial: LiveTrial, knows: Knowledge | None = None) -> Callable[[Participant], list[str]]:
    """A pending value is overdue once a look waits for nothing else than such values, or, if it has a
    window, once that has passed. By default it goes by what the reader `knows`."""
    awaited = _awaited_by_a_look(trial, knows or trial.knowledge)
    needed = awaited_names(trial.definition)
    windows = {e.name: days for e in trial.definition.endpoints if (days := days_of(e))}

    def overdue(participant: Participant) -> list[str]:
        is_due, days = awaited(participant), participant.days_followed()
        return [
            name
            for name in ([] if participant.is_void else participant.pending(trial.definition))
            if (days > windows[name] if days is not None and name in windows else is_due and name in needed)
        ]

    return overdue


def _awaited_by_a_look(trial: LiveTrial, knows: Knowledge) -> Callable[[Participant], bool]:
    row = trial.row
    if row.finished or trial.ending != "open":
        return lambda _: True
    if knows.course or has_fixed_cohorts(trial.design):
        whole = backlog_of(trial, whole=False).whole_cohorts
        return lambda participant: participant.cohort <= whole
    if places_of(trial) != "open":
        return lambda _: True
    # As if no arm had closed, so that who becomes overdue does not tell where a cohort ended.
    ends = accumulate(
        trial.design.schedule.cohort_size(trial.design, number) for number in range(1, row.last_cohort + 1)
    )
    last = max((end for end in ends if end <= row.last_sequence), default=0)
    return lambda participant: participant.sequence <= last


def selected(
    trial: LiveTrial, selection: Selection, after: int = 0, before: int | None = None
) -> Iterator[Participant]:
    """Among those whom the reader reaches: onwards from `after`, or else backwards from `before`."""
    if selection.show in BY_VALUES and not trial.knowledge.pending:
        raise Forbidden(
            f"the role {trial.actor.role!r} may not see whose values are pending in this trial, since that "
            "would tell who has had an event"
        )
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
            code_contains(text),
            Stored.likeness == likeness(text),
        )
    if selection.show in BY_VALUES:
        if not trial.design.secondary:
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
        shown = {allocation.participant: allocation.sequence for allocation in allocations[:limit]}
        service.change(permit, lambda trial: note_arms_read(trial, shown))
    return allocations
