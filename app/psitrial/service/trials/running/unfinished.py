"""Someone who is still followed for an event. Their time so far is noted, and their value stays pending."""

from dataclasses import replace
from typing import Any

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.families.base import Value
from psitrial.definition.families.registry import family_of
from psitrial.definition.phrases import counted
from psitrial.errors import Fault, quoted
from psitrial.intake.rows import OutcomeRow
from psitrial.service.trials.stored.participants import Participant

_REMEDY = 'If follow-up has ended, send "final": true, pass censored=final, or withdraw them'


class Unfinished:
    """Those of one upload."""

    def __init__(self, definition: TrialDefinition, are_final: bool) -> None:
        families = {endpoint.name: family_of(endpoint) for endpoint in definition.endpoints}
        self._timed = {name: family for name, family in families.items() if family.is_timed and not are_final}
        self._who: list[str] = []

    def set_aside(
        self, row: OutcomeRow, participant: Participant, timing: dict[str, Any], conflicts: list[Fault]
    ) -> OutcomeRow:
        """The row without them. What is to be noted goes into `timing`."""
        for name, family in self._timed.items():
            value, stored = row.values.get(name), participant.values
            is_final = name in row.final or participant.state == "withdrawn" or stored.get(name) == value
            if is_final or not (isinstance(value, dict) and family.is_unfinished(value)):
                continue
            row = replace(row, values={other: each for other, each in row.values.items() if other != name})
            if name in stored:
                message = (
                    f"{quoted(name)} of {quoted(row.participant)} is recorded, and cannot be pending "
                    "again; if "
                    'this is right, give a reason, and send "final": true or pass censored=final'
                )
                conflicts.append(row.fault(message))
                continue
            self._who.append(row.participant)
            noted = timing.get("event_free", participant.timing.get("event_free", {}))
            if noted.get(name) != value["time"]:
                timing["event_free"] = noted | {name: value["time"]}
        return row

    def warnings(self) -> list[str]:
        if not self._who:
            return []
        return [
            "with no event and short of the horizon, and so still pending: "
            f"{counted(len(self._who), 'value')}, first of {quoted(self._who[0])}. {_REMEDY}"
        ]


def on_leaving(definition: TrialDefinition, participant: Participant, days: float | None) -> dict[str, Value]:
    """What their pending values become. The clock is no witness: someone lost may have had the event."""
    values: dict[str, Value] = dict.fromkeys(participant.pending(definition))
    for endpoint in definition.endpoints:
        if endpoint.name in values and (family := family_of(endpoint)).is_timed:
            noted = participant.timing.get("event_free", {}).get(endpoint.name)
            if (time := noted if days is None else days / family.days_in_unit) is not None:
                values[endpoint.name] = {"time": time, "event": False}
    return values
