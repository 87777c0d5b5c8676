"""Participants: reading and writing them, and handing them to the engine."""

import json
import secrets
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, TypeVar

import numpy as np
from pydantic_core import from_json, to_json
from sqlalchemy import ColumnElement, bindparam, insert, select, update

from app.certificates.data import engine_values
from app.clock import timestamp
from app.design.covariates import Baseline, coded_baselines
from app.design.definition import TrialDefinition
from app.design.families.base import Value
from app.design.ids import exact, likeness, loose
from app.design.times import days_since
from app.design.windows import as_counted, days_of
from app.engine.tally import Rows, Tally
from app.errors import Fault, Invalid, quoted
from app.storage.tables import Participant as Stored
from app.trials.stored.live import LiveTrial

T = TypeVar("T")
# Under every database's limit on parameters, and a size of audit event that is still readable.
BATCH = 500
# Crockford's alphabet: nothing to mistake when it is read over the phone.
_CODE_LETTERS = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"

_FIELDS = (
    "sequence",
    "participant",
    "arm",
    "cohort",
    "site",
    "code",
    "state",
    "outcomes",
    "timing",
    "baseline",
    "stratum",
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
    arm: int
    cohort: int
    site: str | None
    code: str | None
    state: str
    values: dict[str, Value]  # an absent endpoint is pending
    baseline: Baseline = field(default_factory=dict)  # and so is an absent covariate
    stratum: Baseline = field(default_factory=dict)  # the levels by which they were allocated
    # Where known and needed: enrolled_at; in_enrolment_order, if an upload's order gave their sequence;
    # left_after, in days; and because_of_event.
    timing: dict[str, Any] = field(default_factory=dict)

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

    def record(self, values: dict[str, Any], covariates: Container[str]) -> None:
        for name, value in values.items():
            (self.baseline if name in covariates else self.values)[name] = value

    def pending(self, definition: TrialDefinition) -> list[str]:
        """The endpoints, and the covariates that the analysis needs."""
        outcomes = [endpoint.name for endpoint in definition.endpoints if endpoint.name not in self.values]
        return outcomes + [name for name in definition.adjusted_for if name not in self.baseline]


def batches(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + BATCH] for start in range(0, len(items), BATCH))


def by_id(trial: LiveTrial, ids: Sequence[str]) -> dict[str, Participant]:
    """By each id as it was asked for, which may not be how it is stored. Whatever their sites."""
    spelt, candidates = spelling(trial), alike(trial, ids)
    stored = {participant.id: participant for participant in candidates}
    found = {name: stored[name] for name in ids if name in stored}
    if candidates and (others := [name for name in ids if name not in found]):
        near = {spelt(participant.id): participant for participant in reversed(candidates)}
        found |= {name: near[key] for name in others if (key := spelt(name)) in near}
    return found


def spelling(trial: LiveTrial) -> Callable[[str], str]:
    """It is equal for two ids that are one person's in this trial."""
    return loose if trial.definition.ids == "loose" else exact


def alike(trial: LiveTrial, ids: Sequence[str]) -> list[Participant]:
    """Everyone whose id has the likeness of one of these, in enrolment order."""
    found = _matching(trial, _BY_LIKENESS, list(set(map(likeness, ids))) if trial.row.last_sequence else [])
    return sorted(found, key=lambda participant: participant.sequence)


def misfiled(trial: LiveTrial) -> list[str]:
    """The ids whose stored likeness is not theirs."""
    query = select(Stored.participant, Stored.likeness).where(Stored.trial_id == trial.row.id)
    return [
        name for name, stored in trial.session.connection().execute(query).all() if stored != likeness(name)
    ]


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


def new(
    trial: LiveTrial, sequence: int, participant_id: str, arm: int, cohort: int, site: str | None
) -> Participant:
    code, definition = None, trial.definition
    if definition.blinded:
        letters = "".join(_CODE_LETTERS[byte % 32] for byte in secrets.token_bytes(12))
        code = f"K{letters[:4]}-{letters[4:8]}-{letters[8:]}"
    is_timed = not trial.is_external and any(map(days_of, definition.endpoints))
    timing = {"enrolled_at": timestamp()} if is_timed else {}
    return Participant(sequence, participant_id, arm, cohort, site, code, "enrolled", {}, timing=timing)


def enrol(trial: LiveTrial, newcomers: Sequence[Participant]) -> None:
    row, names = trial.row, trial.definition.arm_names
    for batch in batches(newcomers):
        trial.lock_definition()
        entries = [enrolment_entry(participant, names) for participant in batch]
        stored = [
            entry
            | _changeable(p)
            | {"trial_id": row.id, "likeness": likeness(p.id), "stratum": _text(p.stratum)}
            for entry, p in zip(entries, batch, strict=True)
        ]
        trial.session.connection().execute(insert(_TABLE), stored)
        told = [
            entry | {key: part for key, part in (("timing", p.timing), ("values", p.baseline)) if part}
            for entry, p in zip(entries, batch, strict=True)
        ]
        trial.audit("participants.enrolled", {"enrolled": told})
        row.enrolled += len(batch)
        row.last_sequence = max(row.last_sequence, *(participant.sequence for participant in batch))


def enrolment_entry(participant: Participant, arm_names: Sequence[str]) -> dict[str, Any]:
    return {
        "participant": participant.id,
        "arm": arm_names[participant.arm],
        "sequence": participant.sequence,
        "cohort": participant.cohort,
        "site": participant.site,
        "code": participant.code,
        **({"stratum": participant.stratum} if participant.stratum else {}),
    }


def save(trial: LiveTrial, changed: Sequence[Participant]) -> None:
    for batch in batches(changed):
        rows = [
            _changeable(participant) | {"trial": trial.row.id, "key": participant.sequence}
            for participant in batch
        ]
        trial.session.connection().execute(_UPDATE, rows)


def engine_rows(definition: TrialDefinition, participants: Sequence[Participant]) -> Rows:
    names = definition.endpoint_names
    counted = [participant.counted(definition) for participant in participants]
    pending = np.array([[name not in p.values for name in names] for p in participants], np.bool_)
    pending, baseline = pending.reshape(-1, len(names)), None
    if definition.adjusted_for:
        baseline = coded_baselines(
            definition.baseline, [participant.baseline for participant in participants]
        )
        for column, endpoint in enumerate(definition.endpoints):
            needed = set(endpoint.adjust_for)
            pending[:, column] |= np.array([not p.baseline.keys() >= needed for p in participants], np.bool_)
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


def _changeable(participant: Participant) -> dict[str, Any]:
    return {
        "arm": participant.arm,
        "state": participant.state,
        "outcomes": to_json(participant.values).decode(),
        "timing": json.dumps(participant.timing) if participant.timing else None,
        "baseline": _text(participant.baseline),
    }


def _text(baseline: Baseline) -> str | None:
    return json.dumps(baseline) if baseline else None


def _matching(trial: LiveTrial, query: Any, keys: Sequence[Any]) -> Iterator[Participant]:
    for batch in batches(keys) if trial.row.last_sequence else ():
        yield from _loaded(
            trial.session.connection().execute(query, {"trial": trial.row.id, "keys": list(batch)})
        )


def _loaded(result: Any) -> Iterator[Participant]:
    rows = chain.from_iterable(result.partitions(BATCH))
    for sequence, participant, arm, cohort, site, code, state, outcomes, timing, baseline, stratum in rows:
        yield Participant(
            sequence,
            participant,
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
