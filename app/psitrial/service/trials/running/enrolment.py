"""Whether a trial has a place for the next participant, and if not, why not."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from psitrial.engine.cohorts import may_open_cohort
from psitrial.engine.looks import can_enrol
from psitrial.service.trials.stored.backlog import backlog_of, current_cohort, unissued
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.trials.stored.pauses import is_paused
from psitrial.service.trials.stored.restores import is_held

Enrolment = Literal[
    "open", "outcomes", "decision", "arms", "restore", "approval", "paused", "enrolment_ended", "finished"
]


def enrolment_of(trial: LiveTrial, sites: Sequence[str | None] = ()) -> Enrolment:
    """It is `paused` if all the `sites` are. By default they are the reader's own."""
    places = places_of(trial)
    if places not in ("open", "outcomes", "decision", "arms"):
        return places
    if all(is_paused(trial.row, site) for site in sites or trial.actor.sites or [None]):
        return "paused"
    # Those whom another system has randomised since an amendment must still be taken.
    is_binding = not (trial.is_external and trial.row.locked_at)
    return "approval" if is_binding and trial.awaits_approval else places


def places_of(trial: LiveTrial) -> Enrolment:
    """As it would be with no pause, and no need of approval, and as far as the reader may know it."""
    places = true_places(trial)
    if trial.knowledge.course or places in ("open", "restore", "finished"):
        return places
    # Any other reason would tell what a look did, or the arm of whoever was last enrolled or reported.
    return "enrolment_ended" if _has_ended(trial) else "outcomes"


def true_places(trial: LiveTrial) -> Enrolment:
    """Not for a blinded reader.

    A trial's `state` says only whether someone has ended enrolment. A cap or a closure can end it too.
    """
    if trial.row.finished:
        return "finished"
    if is_held(trial.row):
        return "restore"
    if trial.awaits_decision:
        return "decision"
    return "enrolment_ended" if _has_ended(trial) else _by_places(trial)


def _has_ended(trial: LiveTrial) -> bool:
    return trial.ending != "open" or trial.row.enrolled >= trial.design.max_participants


def _by_places(trial: LiveTrial) -> Enrolment:
    design, look, rows = trial.design, trial.look, backlog_of(trial).rows
    enrolled = look.tally.enrolled + np.bincount(rows.arm, minlength=design.arms)
    cohort, last, may_enrol = current_cohort(trial), trial.row.last_cohort, can_enrol(design, look, enrolled)
    is_within = may_enrol and cohort is not None and unissued(trial, cohort) > 0
    if not is_within and design.schedule.is_idle(design, look, last + 1):
        return "arms"
    if not may_enrol or (design.schedule.is_last(last) and not is_within):
        return "enrolment_ended"
    has_place = trial.is_external or is_within or may_open_cohort(design, rows)
    return "open" if has_place else "outcomes"
