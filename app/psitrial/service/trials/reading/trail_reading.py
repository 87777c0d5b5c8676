"""Reading a trial's events in full. They hold every outcome, so before the end that is an event too."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from psitrial.service.access.roles import Permit
from psitrial.service.trials.stored.events import EVERYTHING, Wanted, search
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.trials.stored.service import Service

T = TypeVar("T")


def read_trail(
    service: Service,
    permit: Permit,
    read: Callable[[Iterator[dict[str, Any]]], T],
    after: int = 0,
    before: int | None = None,
    wanted: Wanted = EVERYTHING,
) -> T:
    """What `read` makes of the events. Only those with outcomes count, so that paging comes to an end."""
    interim: list[int] = []

    def noted(trial: LiveTrial) -> Iterator[dict[str, Any]]:
        for event in search(trial.session, trial.row.id, wanted, after, before):
            if event["action"] == "outcomes.recorded" and not trial.row.finished:
                interim.append(event["number"])
            yield event

    found = service.view(permit, lambda trial: read(noted(trial)))
    if interim:
        details = {"from_event": min(interim), "to_event": max(interim)}
        service.change(permit, lambda trial: trial.audit("outcomes.read", details))
    return found
