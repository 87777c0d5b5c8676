"""Reading a trial's events in full. They hold every arm and outcome, so that may be an event too."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from psitrial.service.access.roles import Permit
from psitrial.service.trials.stored.events import EVERYTHING, Wanted, entries_of, search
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
    shows_arms: bool = True,
) -> T:
    """What `read` makes of the events. Only those with outcomes or arms count, so that paging ends."""
    with_outcomes: list[int] = []
    with_arms: list[int] = []

    def noted(trial: LiveTrial) -> Iterator[dict[str, Any]]:
        unblinds = shows_arms and trial.definition.blinded
        for event in search(trial.session, trial.row.id, wanted, after, before):
            if event["action"] == "outcomes.recorded" and not trial.row.finished:
                with_outcomes.append(event["number"])
            if unblinds and any("arm" in entry for entry in entries_of(event["details"])):
                with_arms.append(event["number"])
            yield event

    def note(trial: LiveTrial) -> None:
        if with_outcomes:
            trial.audit("outcomes.read", _span(with_outcomes))
        if with_arms:
            trial.audit("arms.read", {**_span(with_arms), "through": "the audit trail"})

    found = service.view(permit, lambda trial: read(noted(trial)))
    if with_outcomes or with_arms:
        service.change(permit, note)
    return found


def _span(numbers: list[int]) -> dict[str, int]:
    return {"from_event": min(numbers), "to_event": max(numbers)}
