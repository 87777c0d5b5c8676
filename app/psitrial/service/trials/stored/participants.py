"""Participants: reading and writing them, and handing them to the engine."""

import json
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any, TypeVar

import numpy as np
import orjson
from pydantic_core import from_json
from sqlalchemy import ColumnElement, bindparam, insert, select, update

from psitrial.certificates.data import engine_values
from psitrial.clock import timestamp
from psitrial.definition.covariates import Baseline, coded_baselines
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.families.base import Value
from psitrial.definition.ids import exact, likeness, loose
from psitrial.definition.times import days_since
from psitrial.definition.windows import as_counted, days_of
from psitrial.engine.tally import Rows, Tally
from psitrial.errors import Fault, Invalid, quoted
from psitrial.service.storage.tables import Participant as Stored
from psitrial.service.trials.stored.live import LiveTrial

T = TypeVar("T")
Columns = dict[str, list[Any]]
# Under every database's limit on parameters, and a size of audit event that is still readable.
BATCH = 500
# Crockford's alphabet: nothing to mistake when it is read over the phone.
_CODE_LETTERS = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"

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
)
_TABLE = Stored.metadata.tables[Stored.__tablename__]
_OF_TRIAL = select(*(_TABLE.c[name] for name in _FIELDS)).where(_TABLE.c.trial_id == bindparam("trial"))
_BY_LIKENESS = _OF_TRIAL.where(_TABLE.c.likeness.in_(bindparam("keys", expanding=True)))
_BY_SEQUENCE = _OF_TRIAL.where(_TABLE.c.sequence.in_(bindparam("keys", expanding=True)))
_AFTER = _OF_TRIAL.where(_TABLE.c.sequence > bindparam("after")).order_by(_TABLE.c.sequence)
_UPDATE = update(_TABLE).where(_TABLE.c.trial_id == bindparam("trial"), _TABLE.c.sequence == bindparam("key"))


@dataclass(slots=True)
class Participant:
    sequence: int
    id: str
    likeness: str  # of the id
    arm: int
    cohort: int
    site: str | None
    code: str | None
    state: str
    values: dict[str, Value]  # an absent endpoint is pending
    baseline: Baseline  # and so is an absent covariate
    stratum: Baseline  # the levels by which they were allocated
    # Where known and needed: enrolled_at; in_enrolment_order, if an upload's order gave their sequence;
    # event_free, by endpoint; left_after and last_contact, in days; and because_of_event.
    timing: dict[str, Any]

    @property
    def is_void(self) -> bool:
        return self.state == "void"

    def days_followed(self) -> float | None:
        """Until now, or until they left."""
        if "left_after" in self.timing:
            return float(self.timing["left_after"])
        return days_since(self.timing["enrolled_at"]) if "enrolled_at" in self.timing else None

    def counted(self, definition: TrialDefinition) -> dict[str, Value]:
        """Their values as a look takes them."""
        if "left_after" not in self.timing:
            return self.values
        because = bool(self.timing.get("because_of_event"))
        return as_counted(definition, self.values, self.timing["left_after"], because)

    @property
    def recorded(self) -> dict[str, Value]:
        """By endpoint or covariate."""
        return self.baseline | self.values if self.baseline else self.values

    def is_restratified(self, definition: TrialDefinition) -> bool:
        """Whether a level by which they were allocated has been corrected."""
        levels = zip(definition.factors, self.stratum.values(), strict=False)
        return not all(factor.same(level, self.baseline[factor.name]) for factor, level in levels)

    def record(self, values: dict[str, Any], covariates: Iterable[str]) -> None:
        self.values |= values
        for name in covariates:
            if name in values:
                self.baseline[name] = values[name]
                del self.values[name]

    def pending(self, definition: TrialDefinition) -> list[str]:
        """The endpoints, and the covariates that the analysis needs."""
        outcomes = [endpoint.name for endpoint in definition.endpoints if endpoint.name not in self.values]
        return outcomes + [name for name in definition.adjusted_for if name not in self.baseline]


def batches(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + BATCH] for start in range(0, len(items), BATCH))


def by_id(trial: LiveTrial, ids: Sequence[str]) -> dict[str, Participant]:
    """By each id as it was asked for, which may not be how it is stored. Whatever their sites."""
    spelt, candidates = spelling(trial), alike(trial, map(likeness, ids))
    stored = {participant.id: participant for participant in candidates}
    found = {name: stored[name] for name in ids if name in stored}
    if candidates and (others := [name for name in ids if name not in found]):
        near = {spelt(participant.id): participant for participant in reversed(candidates)}
        found |= {name: near[key] for name in others if (key := spelt(name)) in near}
    return found


def spelling(trial: LiveTrial) -> Callable[[str], str]:
    """It is equal for two ids that are one person's in this trial."""
    return loose if trial.definition.ids == "loose" else exact


def alike(trial: LiveTrial, likenesses: Iterable[str]) -> list[Participant]:
    """Everyone whose id has one of these, in enrolment order."""
    found = _matching(trial, _BY_LIKENESS, list(dict.fromkeys(likenesses)) if trial.row.last_sequence else [])
    return sorted(found, key=lambda participant: participant.sequence)


def by_sequence(trial: LiveTrial, sequences: Sequence[int]) -> dict[int, Participant]:
    return {participant.sequence: participant for participant in _matching(trial, _BY_SEQUENCE, sequences)}


def one(trial: LiveTrial, participant_id: str) -> Participant:
    found = by_id(trial, [participant_id]).get(participant_id)
    if found is None or not trial.actor.reaches(found.site):
        raise Invalid(Fault(unknown_participant(participant_id), "participant"))
    return found


def unknown_participant(participant_id: str) -> str:
    return (
        f"unknown participant {quoted(participant_id)}; use the id that was allocated, leading zeros included"
    )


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


def new(
    definition: TrialDefinition, sequence: int, participant_id: str, arm: int, cohort: int, site: str | None
) -> Participant:
    code = None
    if definition.blinded:
        letters = "".join(_CODE_LETTERS[byte % 32] for byte in secrets.token_bytes(12))
        code = f"K{letters[:4]}-{letters[4:8]}-{letters[8:]}"
    is_timed = definition.allocation != "external" and any(map(days_of, definition.endpoints))
    timing = {"enrolled_at": timestamp()} if is_timed else {}
    alike = likeness(participant_id)
    return Participant(
        sequence, participant_id, alike, arm, cohort, site, code, "enrolled", {}, {}, {}, timing
    )


def enrol(trial: LiveTrial, newcomers: Sequence[Participant]) -> None:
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
        trial.audit("participants.enrolled", {"enrolled": [audit_entry(p, names, p.baseline) for p in batch]})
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
    if participant.timing != {}:
        entry["timing"] = participant.timing
    return entry


def save(trial: LiveTrial, changed: Sequence[Participant]) -> None:
    for batch in batches(changed):
        keys: Columns = {"trial": [trial.row.id] * len(batch), "key": [p.sequence for p in batch]}
        trial.session.connection().execute(_UPDATE, _rows(_changeable(batch) | keys))


def engine_rows(definition: TrialDefinition, participants: Sequence[Participant]) -> Rows:
    names = definition.endpoint_names
    counted = [participant.counted(definition) for participant in participants]
    pending = np.empty((len(participants), len(names)), np.bool_)
    for column, endpoint in enumerate(definition.endpoints):
        name, needed = endpoint.name, set(endpoint.adjust_for)
        pending[:, column] = [name not in p.values for p in participants]
        if needed:
            pending[:, column] |= np.array([not p.baseline.keys() >= needed for p in participants], np.bool_)
    baseline = None
    if definition.adjusted_for:
        baseline = coded_baselines(definition.baseline, [p.baseline for p in participants])
    return Rows(
        np.array([participant.arm for participant in participants], np.int64),
        np.array([participant.cohort for participant in participants], np.int64),
        engine_values(definition, [[values.get(name) for values in counted] for name in names]),
        pending,
        baseline,
    )


def analysed_among(trial: LiveTrial, everyone: Sequence[Participant]) -> list[Participant]:
    last = trial.row.analysed_sequence
    return [p for p in everyone if p.sequence <= last and not p.is_void]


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
        "timing": [json.dumps(p.timing) if p.timing else None for p in batch],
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
    for sequence, name, alike, arm, cohort, site, code, state, outcomes, baseline, stratum, timing in rows:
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
        )
