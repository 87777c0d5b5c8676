"""How many places a trial still has, in one cohort and in all, with the arms that are open now."""

import numpy as np

from psitrial.engine.compiled import Ints
from psitrial.engine.looks import can_enrol
from psitrial.engine.tally import Rows
from psitrial.service.trials.running.cohorts import planning
from psitrial.service.trials.stored.backlog import backlog_of, current_cohort, issued, queued, unissued
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.trials.stored.restores import is_held


def resize_cohort(trial: LiveTrial) -> bool:
    """After a closure, give the current cohort the size that its redraw will have. True if that ends it.

    The slots themselves are drawn at the next allocation, from the values that have arrived by then.
    """
    cohort = current_cohort(trial)
    if not (cohort and unissued(trial, cohort)) or len(queued(trial, cohort)):
        return False
    rows = backlog_of(trial).rows
    # After a restore, allocations that were lost may yet fill it.
    if trial.awaits_decision or is_held(trial.row) or not _can_enrol(trial, rows):
        return False
    slots, _ = planning(trial, cohort, rows)()
    cohort.size = issued(trial, cohort) + len(slots)
    return not len(slots)


def places_in_cohort(trial: LiveTrial, backlog: Rows, number: int) -> int:
    design, cohort = trial.design, current_cohort(trial)
    if trial.is_external:
        places = max(design.schedule.cohort_end(design, number) - trial.row.last_sequence, 0)
    elif cohort is None or cohort.number < number:
        places = design.schedule.cohort_size(design, number, trial.look)
    else:
        places = unissued(trial, cohort) if cohort.number == number else 0
    return min(places, places_in_trial(trial, backlog))


def places_in_trial(trial: LiveTrial, backlog: Rows) -> int:
    design, look, enrolled = trial.design, trial.look, trial.row.enrolled
    if not _can_enrol(trial, backlog):
        return 0
    under_cap = design.max_participants - enrolled
    if trial.is_external:
        return under_cap
    cohort = current_cohort(trial)
    places = design.schedule.places_left(
        design, look, _by_arm(trial, backlog), trial.row.last_cohort, unissued(trial, cohort) if cohort else 0
    )
    return min(under_cap, places)


def _can_enrol(trial: LiveTrial, backlog: Rows) -> bool:
    return trial.ending == "open" and can_enrol(trial.design, trial.look, _by_arm(trial, backlog))


def _by_arm(trial: LiveTrial, backlog: Rows) -> Ints:
    return trial.look.tally.enrolled + np.bincount(backlog.arm, minlength=trial.design.arms)
