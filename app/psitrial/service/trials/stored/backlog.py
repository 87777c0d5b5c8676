"""The participants whom no look has analysed yet, and the cohort that is being issued."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from psitrial.engine.cohorts import kept_slots
from psitrial.engine.compiled import Ints
from psitrial.engine.tally import Rows
from psitrial.service.storage.tables import Cohort
from psitrial.service.trials.stored import participants
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.trials.stored.participants import Participant

SLOT = np.dtype("<i2")


@dataclass(frozen=True)
class Backlog:
    everyone: list[Participant]
    people: list[Participant]  # without the voided
    rows: Rows
    whole_cohorts: int
    first_gap: int | None  # a sequence number that no one has come with, though a later one is taken

    @property
    def pending(self) -> int:
        return int(self.rows.pending.any(axis=1).sum())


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
    people = [participant for participant in everyone if not participant.is_void]
    rows = participants.engine_rows(trial.definition, people)
    if not trial.is_external:
        cohort = current_cohort(trial)
        whole_cohorts = trial.row.last_cohort - bool(cohort and unissued(trial, cohort))
        return Backlog(everyone, people, rows, whole_cohorts, None)

    expected = enumerate(everyone, start=trial.row.analysed_sequence + 1)
    gap = next((sequence for sequence, participant in expected if participant.sequence != sequence), None)
    if gap is not None:
        # A look must wait at a gap as it does at a pending value.
        before = sum(participant.sequence < gap for participant in people)
        rows.pending[before : before + 1] = True
    unbroken = trial.row.last_sequence if gap is None else gap - 1
    return Backlog(everyone, people, rows, trial.design.schedule.whole_cohorts(trial.design, unbroken), gap)


def _held_up(trial: LiveTrial, first: list[Participant]) -> bool:
    endpoints = trial.design.endpoints
    return any(
        not participant.is_void and (participant.sequence != sequence or len(participant.values) < endpoints)
        for sequence, participant in enumerate(first, start=trial.row.analysed_sequence + 1)
    )


def current_cohort(trial: LiveTrial) -> Cohort | None:
    return trial.session.get(Cohort, (trial.row.id, trial.row.last_cohort))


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
