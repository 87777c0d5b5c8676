"""What a dry run shows of an upload, and the fingerprint by which the real one does that or nothing."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from pydantic import BaseModel, Field

from psitrial import limits
from psitrial.definition.covariates import SITE
from psitrial.definition.population import DEVIATION
from psitrial.definition.values import Value
from psitrial.records.changes import Change
from psitrial.records.reconcile import Reconciliation
from psitrial.service.trials.stored.live import LiveTrial

ARM = "arm"  # no endpoint may have this name
ENROLLED_AT = "enrolled_at"


class ValueChange(BaseModel):
    participant: str
    endpoint: str = Field(description=f"Or a covariate, `{ARM}`, `{SITE}` or `{ENROLLED_AT}`.")
    value: Value
    previous: Value = Field(None, description="Present for a correction.")
    pending: bool = Field(
        False, description="The endpoint stays or becomes pending. `value` is the time followed, or null."
    )

    @property
    def is_correction(self) -> bool:
        return "previous" in self.model_fields_set


def listed_changes(changes: Sequence[Change], arms: list[str]) -> list[ValueChange]:
    """Every correction, with the rarest kind first; then new values, while the list is short."""
    found = [each for change in changes for each in _corrections(change, arms)]
    counts = Counter(each.endpoint for each in found)
    found.sort(key=lambda each: (counts[each.endpoint], each.endpoint))
    fresh = (each for change in changes for each in _news(change))
    return [*found, *islice(fresh, max(limits.LISTED_FAULTS - len(found), 0))]


def _corrections(change: Change, arms: list[str]) -> Iterator[ValueChange]:
    if change.arm is not None:
        yield _corrected(change, ARM, arms[change.arm], arms[change.participant.arm])
    for name, old in change.previous.items():
        if name in change.values:
            yield _corrected(change, name, change.values[name], old)
        else:
            noted = (change.participant.timing | change.timing).get("event_free", {})
            yield _corrected(change, name, _so_far(noted[name]) if name in noted else None, old, pending=True)
    yield from corrected_details(change)


def corrected_details(change: Change) -> Iterator[ValueChange]:
    """What is corrected and is no value: a site, a time of enrolment, or a time without an event."""
    times, earlier = change.timing, change.previous_timing
    if change.site and change.participant.site and SITE not in change.previous:
        yield _corrected(change, SITE, change.site, change.participant.site)
    if ENROLLED_AT in earlier:
        yield _corrected(change, ENROLLED_AT, times[ENROLLED_AT], earlier[ENROLLED_AT])
    for name, time in earlier.get("event_free", {}).items():
        yield _corrected(change, name, _so_far(times["event_free"][name]), _so_far(time), pending=True)


def _corrected(change: Change, what: str, value: Value, previous: Value, **more: bool) -> ValueChange:
    participant = change.participant.id
    return ValueChange(participant=participant, endpoint=what, value=value, previous=previous, **more)


def _news(change: Change) -> Iterator[ValueChange]:
    for name, value in change.values.items():
        if name not in change.previous:
            yield ValueChange(participant=change.participant.id, endpoint=name, value=value)
    yield from new_details(change)
    if change.adherence:
        kind = change.adherence["deviations"][-1]["kind"]
        yield ValueChange(participant=change.participant.id, endpoint=DEVIATION, value=kind)


def new_details(change: Change) -> Iterator[ValueChange]:
    """What is new and is no value: a site, a time of enrolment, or a longer time without an event."""
    participant = change.participant
    if change.site and not participant.site and SITE not in change.values:
        yield ValueChange(participant=participant.id, endpoint=SITE, value=change.site)
    if ENROLLED_AT in change.timing and ENROLLED_AT not in change.previous_timing:
        yield ValueChange(participant=participant.id, endpoint=ENROLLED_AT, value=change.timing[ENROLLED_AT])
    for name, time in change.timing.get("event_free", {}).items():
        if name not in change.previous and time > participant.timing.get("event_free", {}).get(name, -1):
            yield ValueChange(participant=participant.id, endpoint=name, value=_so_far(time), pending=True)


def _so_far(time: float) -> Value:
    return {"time": time, "event": False}


def fingerprint(trial: LiveTrial, found: Reconciliation) -> str:
    """Of all that the upload would write, and all that it would replace."""
    names, row = trial.definition.arm_names, trial.row
    newcomers = [(new.id, new.arm, new.sequence, new.site, new.barred) for new in found.newcomers]
    whole = [
        row.id,
        row.definition,
        row.amendments,
        row.finished,
        newcomers,
        [change.entry(names) for change in found.changes],
    ]
    return hashlib.sha256(json.dumps(whole).encode()).hexdigest()
