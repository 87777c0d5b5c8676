"""Drawing a live trial's slots: opening a cohort, and drawing the rest of one again."""

from collections.abc import Callable
from functools import partial

import numpy as np

from psitrial.engine.cohorts import plan_cohort
from psitrial.engine.compiled import Ints
from psitrial.engine.parts import Memory
from psitrial.engine.tally import Rows
from psitrial.service.storage.tables import Cohort
from psitrial.service.trials.stored.backlog import SLOT, current_cohort
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.trials.stored.state import dump_memory, load_memory


def open_cohort(trial: LiveTrial, backlog: Rows, *, restoring: bool = False) -> Cohort | None:
    """The next one, unless the schedule has no slots to give.

    When `restoring`, the EDC's list shows that the trial did open it, whatever today's data would plan.
    """
    row, before = trial.row, current_cohort(trial)
    cohort = Cohort(trial_id=row.id, number=row.last_cohort + 1, after_sequence=row.last_sequence, slots=b"")
    cohort.memory = before.memory if before else "{}"
    if restoring:
        # A list may span many cohorts, and no one else is served meanwhile, so the lock is kept.
        slots, memory = planning(trial, cohort, backlog)()
        # The sizes that a stage drew are lost: it drew them after looks that are yet to be taken again.
        _add_slots(cohort, slots, {} if trial.design.schedule.shrinks else memory)
        if not len(slots):
            # Nor was there room for it until those looks had closed some arms.
            room = trial.design.max_participants - row.enrolled
            cohort.size = min(trial.design.schedule.cohort_size(trial.design, cohort.number), room)
    elif not fill_cohort(trial, cohort, backlog):
        return None
    row.last_cohort = cohort.number
    trial.session.add(cohort)
    return cohort


def fill_cohort(trial: LiveTrial, cohort: Cohort, backlog: Rows) -> bool:
    """Draw the slots that follow those that it has, without the lock. False if there are none."""
    key = (trial.revision, cohort.number, len(cohort.slots))
    slots, memory = trial.without_lock(key, planning(trial, cohort, backlog))
    _add_slots(cohort, slots, memory)
    return bool(len(slots))


def _add_slots(cohort: Cohort, slots: Ints, memory: Memory) -> None:
    cohort.slots, cohort.memory = cohort.slots + slots.astype(SLOT).tobytes(), dump_memory(memory)
    cohort.size = len(cohort.slots) // SLOT.itemsize


def planning(trial: LiveTrial, cohort: Cohort, backlog: Rows) -> Callable[[], tuple[Ints, Memory]]:
    """The slow part, which needs no database."""
    memory, issued = load_memory(cohort.memory), np.frombuffer(cohort.slots, SLOT).astype(np.int64)
    return partial(
        plan_cohort,
        trial.design,
        trial.look,
        backlog,
        memory,
        cohort.number,
        seed=trial.row.seed,
        issued=issued,
    )
