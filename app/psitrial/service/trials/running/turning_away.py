"""Recording those who were left with too few open arms, where the site could not be told why."""

from collections.abc import Mapping
from itertools import takewhile
from typing import Any

from psitrial.definition.ids import loose
from psitrial.service.trials.running.baselines import GENERATED, Arrival
from psitrial.service.trials.stored.events import Wanted, search
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.trials.stored.notifying import notify

TURNED_AWAY = "participants.turned_away"


def note_turned_away(trial: LiveTrial, arrivals: Mapping[str, Arrival], open_arms: list[str]) -> None:
    """While the same arms are open, a retry adds no event, and each site gives one notice."""
    earlier = _turned_away(trial, open_arms)
    entries = (
        {"participant": None if name == GENERATED else name, "site": site, "barred": barred}
        for name, (site, _, barred) in arrivals.items()
    )
    if not (new := [entry for entry in entries if entry not in earlier]):
        return
    # Under a key that `entries_of` passes over, since a blinded site reads each participant's history.
    trial.audit(TURNED_AWAY, {"turned_away": new, "open_arms": open_arms})
    told = {loose(entry["site"] or "") for entry in earlier}
    for key, site in {loose(each.site or ""): each.site for each in arrivals.values()}.items():
        if key not in told:
            notify(trial, "participant.turned_away", site)


def _turned_away(trial: LiveTrial, open_arms: list[str]) -> list[dict[str, Any]]:
    """Since the open arms last changed."""
    wanted = Wanted((TURNED_AWAY, "arm.closed", "arm.retired"))
    events = search(trial.session, trial.row.id, wanted, before=trial.row.audit_length + 1)
    alike = takewhile(lambda event: event["details"].get("open_arms") == open_arms, events)
    return [entry for event in alike for entry in event["details"]["turned_away"]]
