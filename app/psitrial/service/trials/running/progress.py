"""After any change: apply the safety rules, take the looks that are due, and finish if it is time."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial

import numpy as np
from sqlalchemy import select

from psitrial.certificates.data import BREACH, engine_closures, retirement_text
from psitrial.certificates.documents.certificate import ClosureRecord, LookRecord
from psitrial.certificates.results import look_record
from psitrial.engine.looks import Closure, advance, with_closures
from psitrial.engine.parts import Look
from psitrial.engine.safety import watched_arms
from psitrial.records.backlog import Backlog
from psitrial.records.participant import Participant
from psitrial.records.safety import safety_closures
from psitrial.service.audit.trail import SYSTEM
from psitrial.service.storage import tables
from psitrial.service.trials.running.advice import deciding
from psitrial.service.trials.running.certification import issue_certificate
from psitrial.service.trials.running.idling import note_idleness
from psitrial.service.trials.running.places import resize_cohort
from psitrial.service.trials.running.reopening import stage_entry
from psitrial.service.trials.stored.backlog import backlog_of, discard_unissued
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.trials.stored.notifying import notify
from psitrial.service.trials.stored.participants import StoredRegister


def catch_up(
    trial: LiveTrial,
    *,
    reported: Collection[int] = (),
    replay: bool = False,
    reason: str | None = None,
    newcomers: Sequence[Participant] = (),
) -> None:
    """`reported` are the arms whose values changed. `replay` takes every look again, after a correction."""
    row, before = trial.row, trial.look
    if row.finished and not replay:
        return
    if replay:
        row.analysed_sequence = 0
    # Only new values can close an arm, so that reopening one is not undone at once. A replay may reopen
    # an infeasible arm, which no rule has watched meanwhile.
    watched = (np.isin(np.arange(trial.design.arms), list(reported)) & watched_arms(trial.design, before)) | (
        before.infeasible & ~before.withdrawn & replay
    )
    watching = bool(trial.design.safety and not row.finished and watched.any())
    start = Look.start(trial.design) if replay else before
    backlog = backlog_of(trial, whole=watching, newcomers=newcomers)
    if watching:
        arrived = start.tally.adding(trial.design, backlog.rows.arm, backlog.rows.values)
        for closure in safety_closures(StoredRegister(trial), before, arrived, watched):
            record_closure(trial, closure)

    look = _take_looks(trial, start, backlog, replay)
    if look is not trial.look:
        trial.keep_look(look)
    _note_closures(trial, before, look)
    if trial.awaits_decision and not (before.held and before.number == look.number):
        notify(trial, "look.awaits_decision", look=look.number)
    if look.finished:
        if not row.finished:
            notify(trial, "trial.finished")
        row.finished = True
        issue_certificate(trial, reason, backlog.everyone)
    elif resize_cohort(trial):
        catch_up(trial, reason=reason)
    else:
        note_idleness(trial)


def _note_closures(trial: LiveTrial, before: Look, look: Look) -> None:
    """Audit what the looks did to each arm. Only the trail keeps a closure that a correction takes back."""
    names = trial.definition.arm_names
    for arm in np.flatnonzero(before.infeasible != look.infeasible).tolist():
        details = {"arm": names[arm], "cause": "infeasible"}
        if look.infeasible[arm]:
            trial.audit("arm.closed", details, BREACH, by=SYSTEM)
            notify(trial, "arm.closed", cause="infeasible")
        else:
            was = {"closed_at_look": before.breaches[arm].look, "closed_for": BREACH}
            trial.audit("arm.reopened", details | was, "corrected data", by=SYSTEM)
        discard_unissued(trial)
    for arm in sorted(before.retired.keys() ^ look.retired.keys()):
        details = {"arm": names[arm]} | stage_entry(trial)
        if arm in look.retired:
            trial.audit("arm.retired", details, retirement_text(look.retired[arm]), by=SYSTEM)
        else:
            was = {
                "closed_at_look": before.retired[arm].look,
                "closed_for": retirement_text(before.retired[arm]),
            }
            trial.audit("arm.restored", details | was, "corrected data", by=SYSTEM)
        discard_unissued(trial)


def _due_looks(trial: LiveTrial, start: Look, backlog: Backlog, closures: list[Closure]) -> Iterator[Look]:
    row, design, rows = trial.row, trial.design, backlog.rows
    looks = partial(advance, design, seed=row.seed, closures=closures, decide=deciding(trial, closures, rows))
    ending = "now" if row.finished and trial.ending != "open" else trial.ending
    if ending == "await-outcomes" and backlog.first_gap is not None:
        ending = "open"
    look = start
    for look in looks(start, rows, backlog.whole_cohorts, ending=ending):
        yield look
    if row.finished and not look.finished:
        # A correction has undone the stop. Enrolment never restarts, so it ends with the data that is there.
        rest = rows.between(look.tally.participants - start.tally.participants, len(rows.arm))
        yield from looks(look, *design.schedule.after_stop(rest, backlog.whole_cohorts), ending="now")


def _take_looks(trial: LiveTrial, start: Look, backlog: Backlog, replay: bool) -> Look:
    row, look, definition = trial.row, start, trial.definition
    closures = engine_closures(definition, trial.closures()) if replay or trial.look.closures else []
    records: dict[int, LookRecord] = {}
    for look in _due_looks(trial, start, backlog, closures):
        records[look.number] = look_record(definition, look)
    if newly_analysed := look.tally.participants - start.tally.participants:
        row.analysed_sequence = backlog.people[newly_analysed - 1].sequence

    if records or replay:
        first = 0 if replay else min(records)
        _store_looks(trial, records, first)
        details = {
            "from_look": max(first, 1),
            "to_look": look.number,
            "participants": look.tally.participants,
        }
        trial.audit("looks.replayed" if replay else "looks.taken", details, by=SYSTEM)
    return look if look.finished else with_closures(look, closures)


def _store_looks(trial: LiveTrial, records: dict[int, LookRecord], first: int) -> None:
    """They replace every look from `first` on."""
    table, fresh = tables.Look, {number: record.model_dump_json() for number, record in records.items()}
    for stored in trial.session.scalars(
        select(table).where(table.trial_id == trial.row.id, table.number >= first)
    ):
        if stored.number in fresh:
            stored.record = fresh.pop(stored.number)
        else:
            trial.session.delete(stored)
    trial.session.add_all(
        table(trial_id=trial.row.id, number=number, record=text) for number, text in fresh.items()
    )


def record_closure(trial: LiveTrial, record: ClosureRecord) -> None:
    closures = [*trial.closures(), record]
    trial.session.add(
        tables.Closure(trial_id=trial.row.id, number=len(closures), record=record.model_dump_json())
    )
    trial.keep_look(with_closures(trial.look, engine_closures(trial.definition, closures)))
    discard_unissued(trial)
    details = record.model_dump(include={"arm", "cause", "after_look"}) | stage_entry(trial)
    trial.audit(
        f"arm.{record.action}", details, record.reason, by=SYSTEM if record.cause == "safety-rule" else None
    )
    if record.action == "closed":
        notify(trial, "arm.closed", cause=record.cause)
