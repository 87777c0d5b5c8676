"""What a dry run shows of an upload, and the fingerprint by which the real one does that or nothing."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from itertools import islice

from pydantic import BaseModel, Field

from psitrial import limits
from psitrial.definition.values import Value
from psitrial.service.trials.running.reconcile import Change, Reconciliation
from psitrial.service.trials.stored.live import LiveTrial

ARM = "arm"  # no endpoint may have this name


class ValueChange(BaseModel):
    participant: str
    endpoint: str = Field(description=f"Or `{ARM}`, where the participant's arm is corrected.")
    value: Value
    previous: Value = Field(None, description="Present for a correction.")


def listed_changes(changes: Sequence[Change], arms: list[str]) -> list[ValueChange]:
    """Every correction, those of arms first; then new values, while the list is short."""
    found = [
        ValueChange(
            participant=c.participant.id, endpoint=ARM, value=arms[c.arm], previous=arms[c.participant.arm]
        )
        for c in changes
        if c.arm is not None
    ]
    found += [
        ValueChange(participant=change.participant.id, endpoint=name, value=change.values[name], previous=old)
        for change in changes
        for name, old in change.previous.items()
    ]
    return [*found, *islice(_new_values(changes), max(limits.LISTED_FAULTS - len(found), 0))]


def _new_values(changes: Sequence[Change]) -> Iterator[ValueChange]:
    for change in changes:
        for name, value in change.values.items():
            if name not in change.previous:
                yield ValueChange(participant=change.participant.id, endpoint=name, value=value)


def fingerprint(trial: LiveTrial, found: Reconciliation) -> str:
    """Of all that the upload would write, and all that it would replace."""
    names, row = trial.definition.arm_names, trial.row
    newcomers = [(new.id, new.arm, new.sequence, new.site) for new in found.newcomers]
    whole = [
        row.id,
        row.definition,
        row.amendments,
        row.finished,
        newcomers,
        [change.entry(names) for change in found.changes],
    ]
    return hashlib.sha256(json.dumps(whole).encode()).hexdigest()
