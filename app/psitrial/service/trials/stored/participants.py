"""Reading and writing participants."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, repeat
from typing import Any, TypeVar

import numpy as np
import orjson
from pydantic_core import from_json
from sqlalchemy import ColumnElement, bindparam, func, insert, select, update

from psitrial.certificates.conduct import Allocated
from psitrial.definition.eligibility import barred_bits
from psitrial.engine.tally import Tally
from psitrial.errors import Fault, Invalid
from psitrial.records.participant import Participant, engine_rows, unknown_participant
from psitrial.records.register import Register
from psitrial.service.storage.tables import Participant as Stored
from psitrial.service.trials.stored.live import LiveTrial

T = TypeVar("T")
Columns = dict[str, list[Any]]
# Under every database's limit on parameters, and a size of audit event that is still readable.
BATCH = 500


_FIELDS = (
    "sequence",
    "participant",
    "likeness",
    "arm",
    "cohort",
    "site",
    "code",
    "state",
    "outcomes",
    "baseline",
    "stratum",
    "timing",
    "adherence",
    "barred",
)
_TABLE = Stored.metadata.tables[Stored.__tablename__]
_OF_TRIAL = select(*(_TABLE.c[name] for name in _FIELDS)).where(_TABLE.c.trial_id == bindparam("trial"))
_BY_LIKENESS = _OF_TRIAL.where(_TABLE.c.likeness.in_(bindparam("keys", expanding=True)))
_BY_SEQUENCE = _OF_TRIAL.where(_TABLE.c.sequence.in_(bindparam("keys", expanding=True)))
_AFTER = _OF_TRIAL.where(_TABLE.c.sequence > bindparam("after")).order_by(_TABLE.c.sequence)
_UPDATE = update(_TABLE).where(_TABLE.c.trial_id == bindparam("trial"), _TABLE.c.sequence == bindparam("key"))


def batches(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + BATCH] for start in range(0, len(items), BATCH))


class StoredRegister(Register):
    """As the one who has opened the trial may see it."""

    def __init__(self, trial: LiveTrial) -> None:
        super().__init__(trial.definition, trial.design)
        self._trial, self.sites, self.hides_arms = trial, trial.actor.sites, trial.hides_arms
        row = trial.row
        self.last_sequence, self.analysed_sequence, self.voided = (
            row.last_sequence,
            row.analysed_sequence,
            row.voided,
        )
        self._absent: set[str] = set()  # likenesses that no one had, as of `last_sequence`

    def reaches(self, site: str | None) -> bool:
        return self._trial.actor.reaches(site)

    def alike(self, likenesses: Iterable[str]) -> list[Participant]:
        keys = list(dict.fromkeys(likenesses)) if self.last_sequence else []
        if self._trial.row.last_sequence == self.last_sequence:
            keys = [key for key in keys if key not in self._absent]
        found = list(_matching(self._trial, _BY_LIKENESS, keys))
        self._absent |= set(keys) - {participant.likeness for participant in found}
        return sorted(found, key=lambda participant: participant.sequence)

    def by_sequence(self, sequences: Sequence[int]) -> dict[int, Participant]:
        return by_sequence(self._trial, sequences)

    def everyone(self) -> Iterable[Participant]:
        return where(self._trial, [])

    def with_missing_values(self) -> Iterable[Participant]:
        return where(self._trial, [Stored.outcomes.contains("null")])

    def with_deviations(self) -> Iterable[Participant]:
        return where(self._trial, [Stored.adherence.is_not(None)])

    def latest_with_values(self) -> Iterable[Participant]:
        return where(self._trial, [Stored.outcomes != "{}"], before=self.last_sequence + 1)


def by_id(trial: LiveTrial, ids: Sequence[str]) -> dict[str, Participant]:
    return StoredRegister(trial).by_id(ids)


def by_sequence(trial: LiveTrial, sequences: Sequence[int]) -> dict[int, Participant]:
    return {participant.sequence: participant for participant in _matching(trial, _BY_SEQUENCE, sequences)}


def one(trial: LiveTrial, participant_id: str) -> Participant:
    found = by_id(trial, [participant_id]).get(participant_id)
    if found is None or not trial.actor.reaches(found.site):
        raise Invalid(Fault(unknown_participant(participant_id), "participant"))
    return found


def after(trial: LiveTrial, sequence: int, limit: int | None = None) -> list[Participant]:
    """In enrolment order, the voided included."""
    query = _AFTER if limit is None else _AFTER.limit(limit)
    return list(
        _loaded(trial.session.connection().execute(query, {"trial": trial.row.id, "after": sequence}))
    )


def where(
    trial: LiveTrial, conditions: Sequence[ColumnElement[bool]], after: int = 0, before: int | None = None
) -> Iterator[Participant]:
    """A batch at a time: onwards from `after`, or backwards from `before` if that is given."""
    sequence, backwards, last = _TABLE.c.sequence, before is not None, before or after
    query = _OF_TRIAL.where(*conditions).order_by(sequence.desc() if backwards else sequence).limit(BATCH)
    while True:
        rest = query.where(sequence < last if backwards else sequence > last)
        batch = list(_loaded(trial.session.connection().execute(rest, {"trial": trial.row.id})))
        yield from batch
        if len(batch) < BATCH:
            return
        last = batch[-1].sequence


def everyone(trial: LiveTrial, at_hand: Sequence[Participant] = ()) -> list[Participant]:
    """`at_hand` are some in a row, who are as they are stored and are not read again."""
    if not at_hand:
        return after(trial, 0)
    earlier = where(trial, [_TABLE.c.sequence < at_hand[0].sequence])
    return [*earlier, *at_hand, *after(trial, at_hand[-1].sequence)]


def enrol(trial: LiveTrial, newcomers: Sequence[Participant], *, confirmed: bool = False) -> None:
    """`confirmed` is whether the one who enrols them has said that they meet the criteria."""
    row, names = trial.row, trial.definition.arm_names
    for batch in batches(newcomers):
        trial.lock_definition()
        columns: Columns = {
            **_changeable(batch),
            "trial_id": [row.id] * len(batch),
            "sequence": [p.sequence for p in batch],
            "participant": [p.id for p in batch],
            "likeness": [p.likeness for p in batch],
            "cohort": [p.cohort for p in batch],
            "code": [p.code for p in batch],
            "stratum": [json.dumps(p.stratum) if p.stratum else None for p in batch],
        }
        # A null costs the drivers more to send than a value does.
        filled = {name: cells for name, cells in columns.items() if cells.count(None) < len(cells)}
        trial.session.connection().execute(insert(_TABLE), _rows(filled))
        entries = [audit_entry(p, names, p.baseline) for p in batch]
        trial.audit(
            "participants.enrolled", {"enrolled": entries} | ({"eligible": True} if confirmed else {})
        )
        row.enrolled += len(batch)
        row.last_sequence = max(row.last_sequence, *columns["sequence"])


def audit_entry(participant: Participant, arm_names: Sequence[str], values: dict[str, Any]) -> dict[str, Any]:
    """As the trail tells of them, which leaves out a part that is empty."""
    entry: dict[str, Any] = {
        "participant": participant.id,
        "arm": arm_names[participant.arm],
        "sequence": participant.sequence,
        "cohort": participant.cohort,
        "site": participant.site,
        "code": participant.code,
    }
    # Not by truth, so that the check also sees a part that was edited to null.
    if values != {}:
        entry["values"] = values
    if participant.stratum != {}:
        entry["stratum"] = participant.stratum
    if participant.barred != {}:
        entry["barred"] = participant.barred
    if participant.timing != {}:
        entry["timing"] = participant.timing
    if participant.adherence != {}:
        entry["adherence"] = participant.adherence
    return entry


def save(trial: LiveTrial, changed: Sequence[Participant]) -> None:
    for batch in batches(changed):
        keys: Columns = {"trial": [trial.row.id] * len(batch), "key": [p.sequence for p in batch]}
        trial.session.connection().execute(_UPDATE, _rows(_changeable(batch) | keys))


def analysed_among(trial: LiveTrial, everyone: Sequence[Participant]) -> list[Participant]:
    last = trial.row.analysed_sequence
    return [p for p in everyone if p.sequence <= last and not p.is_void]


def allocated_externally(trial: LiveTrial) -> list[Allocated]:
    """Those in the data of the latest look, counted by the database, in order of first enrolment."""
    if not trial.is_external:
        return []
    alike = Stored.site, Stored.cohort, Stored.arm, Stored.barred
    counted = trial.session.execute(
        select(*alike, func.count())
        .where(Stored.trial_id == trial.row.id, Stored.state != "void")
        .where(Stored.sequence <= trial.row.analysed_sequence)
        .group_by(*alike)
        .order_by(func.min(Stored.sequence))
    )
    rows = counted.all()
    barred = barred_bits(trial.definition, [json.loads(row.barred or "{}") for row in rows]).tolist()
    return [
        Allocated(site, cohort, arm, n, bits)
        for (site, cohort, arm, _, n), bits in zip(rows, barred, strict=True)
    ]


def agree_with_look(trial: LiveTrial, analysed: Sequence[Participant]) -> bool:
    """Whether the stored running sums are those of the stored participants."""
    rows, stored = engine_rows(trial.definition, analysed), trial.look.tally
    tally = Tally.empty(trial.design).adding(trial.design, rows.arm, rows.values)
    # Logarithms differ in their last digits between machines.
    slack = 1e-9 * np.minimum(trial.design.problem.sd, 1)
    return (
        not rows.pending.any()
        and np.array_equal(tally.enrolled, stored.enrolled)
        and all(
            np.allclose(ours, theirs, rtol=1e-9, atol=slack)
            for ours, theirs in zip(tally[1:], stored[1:], strict=True)
        )
    )


def _changeable(batch: Sequence[Participant]) -> Columns:
    return {
        "arm": [p.arm for p in batch],
        "site": [p.site for p in batch],
        "state": [p.state for p in batch],
        "outcomes": [orjson.dumps(p.values).decode() for p in batch],
        "barred": [json.dumps(p.barred) if p.barred else None for p in batch],
        "timing": [json.dumps(p.timing) if p.timing else None for p in batch],
        "adherence": [json.dumps(p.adherence) if p.adherence else None for p in batch],
        "baseline": [json.dumps(p.baseline) if p.baseline else None for p in batch],
    }


def _rows(columns: Columns) -> list[dict[str, Any]]:
    return list(map(dict, map(zip, repeat(columns), zip(*columns.values(), strict=True))))


def _matching(trial: LiveTrial, query: Any, keys: Sequence[Any]) -> Iterator[Participant]:
    for batch in batches(keys) if trial.row.last_sequence else ():
        yield from _loaded(
            trial.session.connection().execute(query, {"trial": trial.row.id, "keys": list(batch)})
        )


def _loaded(result: Any) -> Iterator[Participant]:
    rows = chain.from_iterable(result.partitions(BATCH))
    for row in rows:
        sequence, name, alike, arm, cohort, site, code, state, outcomes, baseline, stratum = row[:11]
        timing, notes, barred = row[11:]
        yield Participant(
            sequence,
            name,
            alike,
            arm,
            cohort,
            site,
            code,
            state,
            from_json(outcomes),
            from_json(baseline) if baseline else {},
            from_json(stratum) if stratum else {},
            from_json(timing) if timing else {},
            from_json(notes) if notes else {},
            from_json(barred) if barred else {},
        )
