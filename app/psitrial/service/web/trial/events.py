"""Audit events in words."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from psitrial.certificates.decisions import advice_text, kept_text, outcome_text
from psitrial.definition.amendments import changes_in_words
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.phrases import after_look, counted, listed, no_event_by, number, pending_text
from psitrial.definition.values import value_text
from psitrial.definition.visits import by_headings
from psitrial.reports.presenting import COURSES, moment
from psitrial.service.audit.chain import signed
from psitrial.service.trials.stored.events import entries_of

_TITLES = {
    "access.unblinded": "Unblinded access given",
    "advice.decided": "A look's advice decided",
    "analysis.read": "Interim results read",
    "arm.retired": "Arm enrols no more",
    "arms.read": "Arms of a blinded trial read",
    "board.recommended": "The board's recommendation",
    "deviation.recorded": "Protocol deviation",
    "enrolment.awaits_arm": "Enrolment awaits a new arm",
    "enrolment.closed": "Enrolment ended",
    "looks.replayed": "Looks taken again",
    "outcomes.read": "Values read",
    "outcomes.recorded": "Values recorded",
    "participant.unblinded": "Unblinded",
    "participant.voided": "Voided",
    "participant.withdrawn": "Withdrawn",
    "participants.enrolled": "Enrolled",
    "participants.turned_away": "Turned away, with too few open arms",
    "sign_in.began": "Signed in",
    "sign_in.ended": "Signed out",
    "sign_in.failed": "Sign-in failed",
    "sign_in.rechecked": "Proved again who they are",
    "trial.replaced": "Design changed",
    "trial.viewed": "Viewed by the board",
}
_NAMED = 3
# What an entry has besides them is shown by name.
_TOLD_APART = (
    "participant",
    "values",
    "previous",
    "arm",
    "previous_arm",
    "cohort",
    "code",
    "sequence",
    "timing",
    "previous_timing",
    "adherence",
    "previous_site",
    "stratum",
    "barred",
    "previous_barred",
)


class Told(NamedTuple):
    number: int | None
    at: str
    by: str
    title: str
    gist: str
    lines: list[str]  # one for each participant, the corrections first
    reason: str | None
    participants: Sequence[str] = ()

    def in_brief(self) -> "Told":
        """Without its participants' values, the reading of which is an event."""
        ids = self.participants
        gist = counted(len(ids), "participant") if len(ids) > _NAMED else listed(ids)
        return self._replace(gist=gist, lines=[]) if ids else self


def title_of(action: str, entries: list[Mapping[str, Any]]) -> str:
    if any(map(_corrects, entries)):
        return "Corrected" if all(map(_corrects, entries)) else "Values recorded and corrected"
    return _TITLES.get(action) or action.replace(".", " ").replace("_", " ").capitalize()


def told(
    event: Mapping[str, Any],
    participant: str | None = None,
    definition: TrialDefinition | None = None,
    *,
    with_arms: bool = True,
) -> Told:
    """Of everyone that it names, or of that one participant."""
    details = event["details"]
    found = details.get("turned_away") or entries_of(details, participant)
    entries = sorted(found, key=lambda entry: not _corrects(entry))
    texts = ((e["participant"], entry_text(e, definition, with_arms=with_arms)) for e in entries)
    lines = [": ".join(filter(None, each)) for each in texts]
    gist = counted(len(entries), "participant") if len(entries) > 1 else "" if entries else _gist(details)
    title, ids = title_of(event["action"], entries), [e["participant"] for e in entries if e["participant"]]
    return Told(event["number"], event["at"], signed(event["by"]), title, gist, lines, event["reason"], ids)


def entry_text(
    entry: Mapping[str, Any], definition: TrialDefinition | None, *, with_arms: bool = True
) -> str:
    """What happened to one participant: "igg from 10 to 11; tox 0"."""
    values, previous, parts = entry.get("values", {}), entry.get("previous", {}), []
    if definition:
        values, previous = by_headings(definition, values), by_headings(definition, previous)
    if "sequence" in entry:
        parts.append(f"No. {entry['sequence']:,}")
    if "previous_arm" in entry:
        parts.append(f"arm from {entry['previous_arm']} to {entry['arm']}" if with_arms else "arm corrected")
    elif "arm" in entry and with_arms:
        parts.append(f"arm {entry['arm']}")
    for name, value in values.items():
        if name == "site" and value == entry.get("site"):
            continue  # the site is a baseline value too
        was = f"from {value_text(previous[name])} to " if name in previous else ""
        parts.append(f"{name} {was}{value_text(value)}")
    parts += [
        f"{name} taken back, from {value_text(value)}"
        for name, value in previous.items()
        if name not in values
    ]
    if "barred" in entry:
        was = f", in place of {_arms_text(entry['previous_barred'])}" if "previous_barred" in entry else ""
        parts.append(f"barred from {_arms_text(entry['barred'])}{was}")
    parts += _timing_texts(entry.get("timing", {}))
    if replaced := list(_timing_texts(entry.get("previous_timing", {}))):
        parts.append(f"in place of {' and '.join(replaced)}")
    parts += _adherence_texts(entry.get("adherence", {}))
    rest = {
        name: value for name, value in entry.items() if name not in _TOLD_APART and value not in (None, {})
    }
    if entry.get("previous_site"):
        rest["site"] = f"from {entry['previous_site']} to {entry['site']}"
    return "; ".join(
        [*parts, *(f"{name.replace('_', ' ')} {value_text(value)}" for name, value in rest.items())]
    )


def _arms_text(barred: Mapping[str, str]) -> str:
    return listed(list(barred), len(barred)) or "no arm"


def _timing_texts(timing: Mapping[str, Any]) -> Iterator[str]:
    if "enrolled_at" in timing:
        yield f"followed from {moment(timing['enrolled_at'])}"
    if timing.get("in_enrolment_order"):
        yield "numbered by the order of the upload"
    for name, time in timing.get("event_free", {}).items():
        yield f"{name} {pending_text(no_event_by(time))}"
    if "left_after" in timing:
        yield f"left after {number(timing['left_after'])} days"
    elif "last_contact" in timing:
        yield f"last seen after {number(timing['last_contact'])} days"
    if "because_of_event" in timing:
        yield "because of an event" if timing["because_of_event"] else "not because of an event"


def _adherence_texts(adherence: Mapping[str, Any]) -> Iterator[str]:
    if "withdrawal_reason" in adherence:
        yield adherence["withdrawal_reason"]
    if "deviations" in adherence:
        standing = [f"{d['kind']} ({d['category']})" for d in adherence["deviations"] if not d["undone"]]
        yield f"deviations now: {listed(standing) or 'none'}"


def _corrects(entry: Mapping[str, Any]) -> bool:
    return any(name.startswith("previous") for name in entry)


def _gist(details: Mapping[str, Any]) -> str:
    """The export has the details whole."""
    if "cohorts" in details and "changes" in details:
        return "; ".join(changes_in_words(details["changes"], details["previous"]))
    if "decision" in details:
        advice = advice_text(details["stop"], details["close"])
        done = outcome_text(details["decision"], details["close"], keep := details.get("keep"))
        return f"look {details['look']:,} advised {advice}, and that was {done}{kept_text(keep)}"
    if "recommendation" in details:
        return f"{COURSES[details['recommendation']].lower()}, with {details['participants']:,} enrolled"
    if "arm" in details:
        return ", ".join(
            [details["arm"], *([after_look(details["after_look"])] if "after_look" in details else [])]
        )
    if "wait" in details:
        return f"pending values are {'awaited' if details['wait'] else 'not awaited'}"
    if "to_look" in details:
        first, last = details["from_look"], details["to_look"]
        looks = f"looks {first:,} to {last:,}" if first < last else f"look {last:,}"
        return f"{looks}, with {counted(details['participants'], 'participant')} analysed"
    return ", ".join(
        f"{name.replace('_', ' ')}: {value_text(value)}"
        for name, value in details.items()
        if not isinstance(value, dict) and value not in (None, []) and not name.endswith(("hash", "sha256"))
    )
