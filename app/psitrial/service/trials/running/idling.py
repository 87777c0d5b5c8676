"""Telling those who can add an arm that a platform enrols no one until they do."""

from psitrial.clock import timestamp
from psitrial.service.audit.trail import SYSTEM
from psitrial.service.trials.running.enrolment import true_places
from psitrial.service.trials.stored.backlog import current_cohort, unissued
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.trials.stored.notifying import notify


def note_idleness(trial: LiveTrial) -> None:
    """Once for each wait, whether a stage has filled or its last candidate has closed."""
    row = trial.row
    if not _lacks_candidates(trial):
        row.idle_since = None
    elif row.idle_since is None and true_places(trial) == "arms":
        row.idle_since = timestamp()
        trial.audit("enrolment.awaits_arm", {"after_stage": row.last_cohort}, by=SYSTEM)
        notify(trial, "enrolment.awaits_arm")


def _lacks_candidates(trial: LiveTrial) -> bool:
    """It is asked after every change, so it reads no participant."""
    design, schedule, last = trial.design, trial.design.schedule, trial.row.last_cohort
    if not (schedule.expects_arms(last + 1) and (cohort := current_cohort(trial))):
        return False
    is_over = not unissued(trial, cohort) or schedule.is_idle(design, trial.look, last)
    return is_over and schedule.is_idle(design, trial.look, last + 1)
