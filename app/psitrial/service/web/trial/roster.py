"""The list of participants. In a blinded trial it shows arms only when asked, and that is an event."""

from collections.abc import Mapping
from itertools import islice
from typing import Any, cast

from fastapi import Response

from psitrial.definition.phrases import listed
from psitrial.definition.visits import headings
from psitrial.records.participant import Participant
from psitrial.reports.blocks import Entry, Table
from psitrial.service.access.roles import Action
from psitrial.service.trials.reading import roster
from psitrial.service.trials.reading.roster import BY_VALUES, Selection, Show
from psitrial.service.trials.running.allocation import Allocation, allocation_of
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.trials.stored.unblinding import note_arms_read
from psitrial.service.web.frame.routing import Pages
from psitrial.service.web.frame.visit import Visit
from psitrial.service.web.trial.base import PARTICIPANTS, heading

pages = Pages()
_PAGE = 50
_SHOWN: dict[Show, str] = {
    "all": "Everyone",
    "pending": "Pending",
    "overdue": "Overdue",
    "withdrawn": "Withdrawn",
    "void": "Voided",
}
_STATES = {"enrolled": "Enrolled", "withdrawn": "Withdrawn", "void": "Voided"}


@pages.get(PARTICIPANTS, Action.READ_ALLOCATIONS)
def roster_page(visit: Visit) -> Response:
    return visit.page("trial/participants.html", **visit.view(lambda trial: _listing(visit, trial, {})))


@pages.post(f"{PARTICIPANTS}/arms", Action.READ_ARMS)
def show_arms(visit: Visit) -> Response:
    def read(trial: LiveTrial) -> list[Allocation]:
        shown = [allocation_of(trial, participant) for participant in _page(visit, trial)[0]]
        note_arms_read(trial, {allocation.participant: allocation.sequence for allocation in shown})
        return shown

    arms = {allocation.participant: allocation.arm for allocation in visit.once(list[Allocation], read)}
    return visit.page("trial/participants.html", **visit.view(lambda trial: _listing(visit, trial, arms)))


def _selection(visit: Visit) -> Selection:
    show = cast(Show, visit.asked("show"))
    return Selection(visit.asked("search"), visit.asked("site"), show if show in _SHOWN else "all")


def _page(visit: Visit, trial: LiveTrial) -> tuple[list[Participant], bool, bool]:
    """Its participants, and whether there are earlier ones and later ones."""
    after, before = visit.number("after"), visit.number("before")
    found = list(islice(roster.selected(trial, _selection(visit), after or 0, before), _PAGE + 1))
    shown, has_more = found[:_PAGE], len(found) > _PAGE
    return (shown[::-1], has_more, True) if before else (shown, bool(after), has_more)


def _listing(visit: Visit, trial: LiveTrial, arms: Mapping[str, str | None]) -> dict[str, Any]:
    (people, earlier, later), overdue = _page(visit, trial), roster.overdue_values(trial)
    rows, shows_pending = [], trial.knowledge.pending
    for participant in people:
        allocation = allocation_of(trial, participant, sealed=True)
        address, arm = f"{visit.trial_page}/participants/{participant.sequence}", arms.get(participant.id)
        rows.append(
            [
                Entry(participant.id, f"No. {participant.sequence:,}", link=address),
                Entry(participant.site or "–"),
                Entry(arm, allocation.code or "") if arm else Entry(allocation.code or allocation.arm or ""),
                _values(
                    headings(trial.definition, participant.pending(trial.definition)), overdue(participant)
                )
                if shows_pending and participant.state == "enrolled"
                else Entry(_STATES[participant.state]),
            ]
        )
    given = "Code" if trial.definition.blinded and not arms else "Arm"
    return heading(trial) | {
        "table": Table(
            ["Participant", "Site", given, "Values" if shows_pending else "State"], rows, worded=range(4)
        ),
        "people": people,
        "earlier": earlier,
        "later": later,
        "query": vars(_selection(visit)),
        "asked": visit.request.url.query,
        "sites": roster.sites_of(trial),
        "shows": {name: words for name, words in _SHOWN.items() if shows_pending or name not in BY_VALUES},
        "has_arms": bool(arms),
    }


def _values(pending: list[str], overdue: list[str]) -> Entry:
    if overdue:
        return Entry("Overdue", listed(overdue, 3), alarming=True)
    return Entry("Pending", listed(pending, 3)) if pending else Entry("Complete")
