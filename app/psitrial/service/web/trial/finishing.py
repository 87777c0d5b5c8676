"""Saying that a step finishes the trial, or may.

Whether a value would finish it is a result. A question that came only then would let a site try out values,
go back, and so read the interim analysis. So that question says "may", and comes whatever the results are.
"""

from collections.abc import Collection

from psitrial.definition.secondary import awaited_names
from psitrial.records.participant import Participant
from psitrial.service.trials.stored.live import LiveTrial

MAY_FINISH = (
    "This may bring on a look at the data, or have one taken again. A look can finish the trial for good, "
    "and a later correction does not restart it."
)
FINISHES = "The trial finishes at once, for good, and its certificate is issued. Enrolment can never restart."
NEW_VERSION = "The trial has finished, so this issues a new version of its certificate."


def may_bring_a_look(trial: LiveTrial, participant: Participant, names: Collection[str], before: int) -> bool:
    """Whether new values, just recorded, call for the question. `before` was the latest look's number."""
    if trial.knowledge.course:
        return trial.row.finished or trial.look.number != before
    # When a look falls can tell which arms have closed, so a blinded site is asked by its own values alone.
    is_watched = any(rule.endpoint in names for rule in trial.definition.safety_rules)
    awaited = awaited_names(trial.definition)
    return is_watched or not (set(names).isdisjoint(awaited) or participant.lacks(awaited))
