"""Someone who is still followed for an event. Their time so far is noted, and their value stays pending."""

from collections.abc import Mapping
from dataclasses import replace

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.families.base import Value
from psitrial.definition.families.registry import family_of
from psitrial.definition.phrases import counted, listed, no_event_by
from psitrial.definition.windows import must_be_censored
from psitrial.errors import Fault, Message, quoted
from psitrial.intake.rows import OutcomeRow
from psitrial.records.changes import Change
from psitrial.records.participant import Participant

STILL_PENDING = "with no event and short of the horizon, and so still pending"
_FINAL = Message('send "final": true or pass censored=final', code="end_follow_up")
_LAST_CONTACT = "the last time known to be free of the event, as final. It is 0 if they were never seen"


def noted_times(participant: Participant) -> dict[str, float]:
    """For each pending time to an event, how long they are known to have been free of it."""
    noted = participant.timing.get("event_free", {})
    return {name: time for name, time in noted.items() if name not in participant.values}


class Unfinished:
    """Those of one upload."""

    def __init__(self, definition: TrialDefinition, are_final: bool, may_correct: bool) -> None:
        self._families = {endpoint.name: family_of(endpoint) for endpoint in definition.endpoints}
        self._are_final, self._may_correct = are_final, may_correct
        self._pending: list[str] = []
        self._backdated: list[str] = []
        self._definition, self._untimed = definition, list[str]()

    def set_aside(self, row: OutcomeRow, change: Change, conflicts: list[Fault]) -> OutcomeRow:
        """The row without them. What is to be noted goes into `change`."""
        participant = change.participant
        if participant.state == "withdrawn":
            try:
                cut = exposures_cut(self._definition, row.values, participant.timing.get("last_contact"))
                row = replace(row, values=row.values | cut)
            except ValueError as error:
                conflicts.append(row.fault(f"{quoted(row.participant)} has withdrawn, and {error}"))
        for name, family in self._families.items():
            value, stored = row.values.get(name), participant.values
            if name in row.values and value is None and row.path is None and self._is_cut_off(name, stored):
                row = replace(row, values=row.values | {name: stored[name]})
            if not (followed := family.follow_up(value)) or stored.get(name) == value:
                continue
            whose, noted = f"{quoted(name)} of {quoted(row.participant)}", noted_times(participant).get(name)
            is_shorter = noted is not None and followed.time < noted
            if is_shorter and followed.ended_in_event:
                # An event is often learnt of late, and must never be held up.
                self._backdated.append(row.participant)
            elif is_shorter and not self._may_correct:
                so_far = no_event_by(noted or 0)
                conflicts.append(row.fault(f"{whose} is noted as {so_far}; give a reason to shorten that"))
            is_final = self._are_final or name in row.final or participant.state == "withdrawn"
            if is_final or not family.is_unfinished(value):
                continue
            row = replace(row, values={other: each for other, each in row.values.items() if other != name})
            if name not in stored:
                self._note(change, name, followed.time, is_shorter)
            elif self._may_correct and name in (row.previous or {}):
                # Only by naming what it replaces, so that an old export cannot undo an event.
                row = replace(row, taken_back=(*row.taken_back, name))
                self._note(change, name, followed.time, False)
            else:
                message = Message(
                    "{whose} is recorded, and cannot be pending again unless it is taken back; if "
                    "follow-up ended then, give a reason, and {remedy}",
                    code="recorded_already",
                    whose=whose,
                    remedy=_FINAL,
                )
                conflicts.append(row.fault(message))
        return row

    def _is_cut_off(self, name: str, stored: Mapping[str, Value]) -> bool:
        """Whether it was censored already. The file may well go on saying that the time is missing."""
        return name in must_be_censored(self._definition) and self._families[name].is_unfinished(
            stored.get(name)
        )

    def keep_missing_times(self, row: OutcomeRow, change: Change, invalid: list[Fault]) -> None:
        """A time that must be censored is never made missing. In a file, one such cell refuses no other."""
        for name in lost_times(self._definition, change):
            whose = f"{quoted(name)} of {quoted(row.participant)}"
            if row.path is not None:
                invalid.append(row.fault(f"{whose} cannot be missing; give {_LAST_CONTACT}"))
                continue
            self._untimed.append(whose)
            del change.values[name]
            if self._are_final:
                change.values[name] = self._families[name].censored(
                    noted_times(change.participant).get(name, 0)
                )

    def _note(self, change: Change, name: str, time: float, is_shorter: bool) -> None:
        self._pending.append(change.participant.id)
        noted = change.timing.get("event_free", change.participant.timing.get("event_free", {}))
        if is_shorter:
            change.previous_timing.setdefault("event_free", {})[name] = noted[name]
        if noted.get(name) != time:
            change.timing["event_free"] = noted | {name: time}

    def warnings(self) -> list[str]:
        found: list[str] = []
        if self._pending:
            found.append(
                Message(
                    "{still_pending}: {pending}, first of {first!r}. If follow-up has ended, {remedy}, "
                    "or withdraw them",
                    still_pending=STILL_PENDING,
                    pending=counted(len(self._pending), "value"),
                    first=self._pending[0],
                    remedy=_FINAL,
                )
            )
        if self._untimed:
            then = "is censored at the last time noted, or else at 0" if self._are_final else "stays pending"
            found.append(f"a time that is missing {then}: {listed(self._untimed)}. Give {_LAST_CONTACT}")
        if self._backdated:
            found.append(
                "events that are earlier than a time that was noted as free of them: "
                f"{len(self._backdated):,}, first of {quoted(self._backdated[0])}"
            )
        return found


def on_leaving(definition: TrialDefinition, participant: Participant, days: float | None) -> dict[str, Value]:
    """What their pending values become. The clock is no witness: someone lost may have had the event."""
    values: dict[str, Value] = dict.fromkeys(participant.pending(definition))
    noted, families = noted_times(participant).items(), {e.name: family_of(e) for e in definition.endpoints}
    censored = (
        {name: families[name].censored(time) for name, time in noted}
        if days is None
        else censored_at(definition, days)
    )
    return values | {name: value for name, value in censored.items() if name in values}


def outlasting_withdrawal(definition: TrialDefinition, days: float | None = None) -> list[str]:
    """The endpoints that may be pending after a withdrawal, on this day if it is known."""
    return [each.name for each in definition.endpoints if family_of(each).is_owed_on_leaving(days)]


def exposures_cut(
    definition: TrialDefinition, values: Mapping[str, Value], days: float | None
) -> dict[str, Value]:
    """Those of the values whose exposure ends with a withdrawal after so many days. Raises ValueError."""
    cut = {}
    for endpoint in definition.endpoints:
        if (family := family_of(endpoint)).is_assumed(values.get(name := endpoint.name)):
            if days is None:
                raise ValueError(
                    f"the exposure of {name} ends when they left; give it, or the day of leaving"
                )
            try:
                cut[name] = family.cut_short(values[name], days)
            except ValueError as error:
                raise ValueError(f"{name} {error}") from None
    return cut


def censored_at(definition: TrialDefinition, days: float) -> dict[str, Value]:
    """Every time to an event, for someone who was last seen after so many days, without it."""
    families = {endpoint.name: family_of(endpoint) for endpoint in definition.endpoints}
    values = {name: family.censored(days / family.days_in_unit) for name, family in families.items()}
    return {name: value for name, value in values.items() if value is not None}


def lost_times(definition: TrialDefinition, change: Change) -> list[str]:
    """The pending times to an event that a change would make missing, where they must be censored."""
    lost = {name for name, value in change.values.items() if value is None and name not in change.previous}
    return [name for name in must_be_censored(definition) if name in lost] if lost else []
