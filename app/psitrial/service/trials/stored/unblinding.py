"""Whoever is shown the arms of a blinded trial's participants, by whatever route, leaves an event."""

from collections.abc import Mapping

from psitrial.service.trials.stored.live import LiveTrial

_NAMED_IN_EVENT = 100


def breaks_the_blind(trial: LiveTrial) -> bool:
    return trial.definition.blinded and trial.knowledge.arms


def note_arms_read(trial: LiveTrial, shown: Mapping[str, int], through: str | None = None) -> None:
    """`shown` has their sequence numbers, by id."""
    if not (shown and breaks_the_blind(trial)):
        return
    sequences = shown.values()
    span = {"count": len(shown), "from_sequence": min(sequences), "to_sequence": max(sequences)}
    whose = {"participants": list(shown)} if len(shown) <= _NAMED_IN_EVENT else span
    trial.audit_reading("arms.read", {**whose, **({"through": through} if through else {})})
