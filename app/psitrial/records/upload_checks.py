"""What an upload is held against: the trial's other values, its other ids, and who has no row."""

from collections.abc import Container, Mapping, Sequence
from itertools import islice

from pydantic import BaseModel

from psitrial.definition.phrases import listed
from psitrial.definition.values import Value
from psitrial.errors import Fault, Message, quoted
from psitrial.intake.plausibility import Doubts, doubts_about
from psitrial.intake.respelling import looks_rewritten
from psitrial.intake.rows import OutcomeRow
from psitrial.records import identities
from psitrial.records.participant import Participant
from psitrial.records.register import Register

# The latest participants with values, against whom a new value is first held.
SAMPLE = 100


class Absence(BaseModel):
    participant: str
    endpoints: list[str]


def wild_values(register: Register, rows: Sequence[OutcomeRow], known: Mapping[str, Participant]) -> Doubts:
    def recorded(everyone: bool) -> dict[str, Mapping[str, Value]]:
        latest = register.latest_with_values()
        # Those in the upload are under the ids that it gives them.
        ours = {participant.id for participant in known.values()}
        others = (
            p
            for p in islice(latest, None if everyone else SAMPLE)
            if p.id not in ours and not p.is_void and register.reaches(p.site)
        )
        return {p.id: p.recorded for p in others} | {name: p.recorded for name, p in known.items()}

    return doubts_about(register.definition, rows, recorded)


def respelled(register: Register, strangers: Sequence[OutcomeRow], present: Container[str]) -> list[Fault]:
    """New ids in a file that look like enrolled ones which it lacks. `present` are those that it has."""
    rows = {row.participant: row for row in strangers if row.row is not None}
    return [
        rows[new].fault(
            Message(
                "{new!r} is new, but looks like {old!r}, who is not in the file; if a spreadsheet rewrote "
                "the ids, export them again as text. If these are two people, {pass new_ids=true}",
                code="respelled_id",
                new=new,
                old=old,
            )
        )
        for new, old in identities.respelled(register, rows, present).items()
    ]


def rewriting_warnings(strangers: Sequence[OutcomeRow]) -> list[str]:
    """With no earlier spelling to go by, such an id is enrolled as it is."""
    odd = [quoted(row.participant) for row in strangers if row.row and looks_rewritten(row.participant)]
    return (
        [f"ids are kept as text, and these new ones seem to have been taken for numbers: {listed(odd)}"]
        if odd
        else []
    )


def absence_of(row: OutcomeRow, participant: Participant) -> Absence | None:
    if participant.is_void:
        return None
    pending = [name for name in row.absent if name not in participant.recorded and name not in row.values]
    return Absence(participant=participant.id, endpoints=pending) if pending else None


def absence_warning(absences: Sequence[Absence], *, are_missing: bool) -> str:
    endpoints = dict.fromkeys(quoted(name) for absence in absences for name in absence.endpoints)
    who = listed([quoted(absence.participant) for absence in absences], 20)
    outcome = (
        "That makes it missing for good"
        if are_missing
        else Message(
            "That stays pending, and holds up any look that needs it. If they have all dropped out, "
            "{pass absent=missing}"
        )
    )
    return Message(
        "the file has no row for {endpoints} of {who}. {outcome}",
        endpoints=listed(list(endpoints), word="or"),
        who=who,
        outcome=outcome,
    )


def unsure_removals(row: OutcomeRow, participant: Participant) -> list[Fault]:
    return [
        Fault(
            f"removes part of a subject, and does not show whether the recorded {quoted(name)} of "
            f"{quoted(row.participant)} was in it; export the metadata too, or name the endpoint's "
            'FormOID, ItemGroupOID and any repeat key in its "where"',
            row=line,
            participant=row.participant,
        )
        for name, line in row.perhaps_removed
        if participant.recorded.get(name) is not None and name not in row.removed
    ]
