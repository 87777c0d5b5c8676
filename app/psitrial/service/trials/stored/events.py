"""Finding events in a chain by what they did, and to whom."""

import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, false, not_, or_, select
from sqlalchemy.orm import Session

from psitrial.service.storage.tables import AuditEvent

# The events that record a reading, and change nothing.
VIEWS = ("analysis.read", "arms.read", "data.exported", "outcomes.read", "trial.viewed")
DEVIATIONS = ("deviation.recorded", "deviation.undone")
_PAGE = 100


@dataclass(frozen=True)
class Wanted:
    actions: Collection[str] = ()  # none: any
    without: Collection[str] = ()
    participant: str | None = None

    @property
    def conditions(self) -> Iterator[ColumnElement[bool]]:
        if self.actions:
            yield _has_action(self.actions)
        if self.without:
            yield not_(_has_action(self.without))
        if self.participant is not None:
            yield AuditEvent.body.contains(json.dumps(self.participant, ensure_ascii=False), autoescape=True)


EVERYTHING = Wanted()


def search(
    session: Session, chain: str, wanted: Wanted, after: int = 0, before: int | None = None
) -> Iterator[dict[str, Any]]:
    """As they are stored: oldest first from `after`, or newest first from `before` if that is given."""
    number, backwards = AuditEvent.number, before is not None
    query = select(number, AuditEvent.body, AuditEvent.hash).where(
        AuditEvent.chain == chain, *wanted.conditions
    )
    query, last = query.order_by(number.desc() if backwards else number).limit(_PAGE), before or after
    while rows := session.execute(query.where(number < last if backwards else number > last)).all():
        for row in rows:
            event = json.loads(row.body) | {"hash": row.hash}
            if wanted.participant is None or entries_of(event["details"], wanted.participant):
                yield event
        last = rows[-1].number


def entries_of(details: Mapping[str, Any], participant: str | None = None) -> list[Mapping[str, Any]]:
    """What an event says of each participant that it names, or of that one."""
    lists = (details.get(name) for name in ("changes", "enrolled", "participants"))
    alone = [details] if "participant" in details else []
    found = next((each for each in lists if isinstance(each, list)), alone)
    entries = ({"participant": entry} if isinstance(entry, str) else entry for entry in found)
    return [entry for entry in entries if participant in (None, entry["participant"])]


def _has_action(actions: Collection[str]) -> ColumnElement[bool]:
    # In canonical JSON, `action` is an event's first field.
    starts = (f'{{"action":{json.dumps(action)},' for action in actions)
    return or_(false(), *(AuditEvent.body.startswith(start, autoescape=True) for start in starts))
