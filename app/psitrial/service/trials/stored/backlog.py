"""The participants whom no look has analysed yet, and the cohort that is being issued."""

from collections.abc import Sequence
from itertools import takewhile

import numpy as np

from psitrial.definition.secondary import awaited_names
from psitrial.engine.cohorts import kept_slots
from psitrial.engine.compiled import Ints
from psitrial.records.backlog import Backlog, external_backlog
from psitrial.records.participant import Participant
from psitrial.service.storage.tables import Cohort
from psitrial.service.trials.stored import participants
from psitrial.service.trials.stored.live import LiveTrial

SLOT = np.dtype("<i2")


def backlog_of(trial: LiveTrial, *, whole: bool = True, newcomers: Sequence[Participant] = ()) -> Backlog:
    """Unless it must be `whole`, it may end anywhere after the first participant who holds up a look.

    `newcomers` have just been stored, so those with whom it starts are not read back.
    """
    start = trial.row.analysed_sequence
    in_a_row = takewhile(lambda pair: pair[0] == pair[1].sequence, enumerate(newcomers, start + 1))
    everyone = [participant for _, participant in in_a_row]
    # One late value must not make every upload read all who enrolled since.
    while (last := everyone[-1].sequence if everyone else start) < trial.row.last_sequence and (
        whole or not _held_up(trial, everyone)
    ):
        more = participants.after(trial, last, None if whole else max(4 * len(everyone), participants.BATCH))
        if not more:
            break
        everyone += more
    if trial.is_external:
        return external_backlog(trial.definition, trial.design, everyone, start, trial.row.last_sequence)
    cohort = current_cohort(trial)
    return Backlog.of(
        trial.definition, everyone, trial.row.last_cohort - bool(cohort and unissued(trial, cohort))
    )


def _held_up(trial: LiveTrial, first: list[Participant]) -> bool:
    awaited = awaited_names(trial.definition)
    return any(
        not participant.is_void and (participant.sequence != sequence or participant.lacks(awaited))
        for sequence, participant in enumerate(first, start=trial.row.analysed_sequence + 1)
    )


def current_cohort(trial: LiveTrial) -> Cohort | None:
    session, key = trial.session, (trial.row.id, trial.row.last_cohort)
    # A session forgets a row that no one holds, and would read it again each time.
    cohort = session.info["cohort"] = session.get(Cohort, key)
    return cohort


def queued(trial: LiveTrial, cohort: Cohort) -> Ints:
    """The arms of the slots that are drawn and not yet issued."""
    return np.frombuffer(cohort.slots, SLOT)[issued(trial, cohort) :].astype(np.int64)


def issued(trial: LiveTrial, cohort: Cohort) -> int:
    return trial.row.last_sequence - cohort.after_sequence


def unissued(trial: LiveTrial, cohort: Cohort) -> int:
    return cohort.size - issued(trial, cohort)


def discard_unissued(trial: LiveTrial) -> None:
    """The next allocation redraws them, unless the rule keeps those of the open arms."""
    if cohort := current_cohort(trial):
        kept = kept_slots(trial.design, trial.look, queued(trial, cohort)).astype(SLOT)
        cohort.slots = cohort.slots[: issued(trial, cohort) * SLOT.itemsize] + kept.tobytes()
        if len(kept):
            cohort.size = issued(trial, cohort) + len(kept)
