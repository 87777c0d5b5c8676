"""Finding participants by the code on their slip, however it is typed."""

from itertools import islice

from sqlalchemy import ColumnElement, func, or_

from psitrial.definition.ids import exact
from psitrial.errors import Fault, Invalid, quoted
from psitrial.records.participant import Participant, unknown_participant
from psitrial.service.storage.tables import Participant as Stored
from psitrial.service.trials.stored import participants
from psitrial.service.trials.stored.live import LiveTrial

_STORED = func.upper(func.replace(Stored.code, "-", ""))
# No code that psitrial makes has these letters, which are mistaken for digits.
_MISREAD = str.maketrans("OIL", "011")
# Anything shorter must be typed exactly, or a search for an id would find other people's codes by chance.
_LONG_ENOUGH = 6


def _spellings(typed: str) -> set[str]:
    bare = "".join(filter(str.isalnum, exact(typed))).upper()
    return {bare, bare.translate(_MISREAD)} - {""}


def code_contains(typed: str) -> ColumnElement[bool]:
    loosely = (_STORED.contains(bare) for bare in _spellings(typed) if len(bare) >= _LONG_ENOUGH)
    return or_(Stored.code.icontains(typed, autoescape=True), *loosely)


def by_id_or_code(trial: LiveTrial, typed: str) -> Participant:
    """A code must be whole, and one person's, so that no one else is unblinded."""
    known = participants.by_id(trial, [typed]).get(typed)
    if not trial.definition.blinded or (known and trial.actor.reaches(known.site)):
        return participants.one(trial, typed)
    coded = participants.where(trial, [_STORED.in_(_spellings(typed))])
    found = list(islice((each for each in coded if trial.actor.reaches(each.site)), 2))
    if len(found) == 1:
        return found[0]
    message = (
        f"several participants have the code {quoted(typed)}; use the id"
        if found
        else f"{unknown_participant(typed)}, or the whole code on the slip"
    )
    raise Invalid(Fault(message, "participant"))
