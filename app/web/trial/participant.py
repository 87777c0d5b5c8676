"""One participant's page: the allocation, the values and their history, and what a site does to them."""

import json
import math
import re
from typing import Any

from fastapi import Response

from app.access.roles import Action
from app.design.phrases import listed
from app.design.windows import left_within
from app.errors import Conflict, Fault, Invalid, NotFound
from app.trials.reading.record import Record, read_record, record_of
from app.trials.running import conduct, leaving
from app.trials.running.allocation import Allocation
from app.trials.running.conduct import ParticipantRequest
from app.trials.running.leaving import WithdrawalRequest
from app.trials.running.outcomes import UploadOptions, record_submission
from app.trials.running.submissions import Submission
from app.trials.stored import participants
from app.trials.stored.live import LiveTrial
from app.trials.stored.participants import Participant
from app.web.display.events import Told, entry_text, title_of
from app.web.display.presenting import Facts, moment, sentence
from app.web.frame.confirming import Question, confirm
from app.web.frame.routing import Pages
from app.web.frame.visit import Visit
from app.web.trial.base import PARTICIPANTS, heading, trial_page
from app.web.trial.roster import roster_page
from app.web.trial.value_inputs import ValueInput

pages = Pages()
PARTICIPANT = f"{PARTICIPANTS}/{{sequence}}"
_NEW_VERSION = "The trial has finished, so this issues a new version of its certificate."


@pages.post(f"{PARTICIPANTS}/unblind", Action.UNBLIND, form=roster_page)
def unblind(visit: Visit) -> Response:
    request = visit.sent(ParticipantRequest)
    allocation = visit.once(Allocation, lambda trial: conduct.unblind(trial, request))
    return trial_page(visit, "trial/unblinded.html", allocation=allocation)


@pages.get(PARTICIPANT, Action.READ_ALLOCATIONS)
def participant_page(visit: Visit) -> Response:
    head, record = visit.change(lambda trial: (heading(trial), read_record(trial, _named(visit, trial))))
    history = [
        Told(None, s.at, s.by, title_of(s.action, [s.details]), entry_text(s.details), [], s.reason)
        for s in reversed(record.history)
    ]
    inputs = [ValueInput(endpoint, place) for place, endpoint in enumerate(head["definition"].endpoints)]
    shown: dict[str, Any] = {
        "record": record,
        "facts": allocation_facts(record),
        "history": history,
        "inputs": inputs,
    }
    return visit.page("trial/participant.html", **head, **shown, address=_address(visit))


@pages.get(f"{PARTICIPANT}/slip", Action.READ_ALLOCATIONS)
def slip_page(visit: Visit) -> Response:
    head, record = visit.view(lambda trial: (heading(trial), record_of(trial, _named(visit, trial))))
    return visit.page("trial/slip.html", **head, record=record, facts=allocation_facts(record))


def allocation_facts(record: Record) -> Facts:
    facts = [("Site", record.site or "–"), ("Number", f"{record.sequence:,}, in cohort {record.cohort:,}")]
    return facts + [("Enrolled", f"{moment(step.at)}, by {step.by}") for step in record.history[:1]]


@pages.post(f"{PARTICIPANT}/values", Action.RECORD, form=participant_page)
def enter_values(visit: Visit) -> Response:
    return _record(visit, {})


@pages.post(f"{PARTICIPANT}/correct-{{place}}", Action.RECORD, form=participant_page)
def correct_value(visit: Visit) -> Response:
    """It replaces the value that the page showed, or nothing."""
    try:
        previous = json.loads(visit.fields.get("previous", ""))
    except (ValueError, RecursionError):
        raise Invalid("this form is not whole; reload the page") from None
    return _record(visit, {"previous": previous})


def _record(visit: Visit, correction: dict[str, Any]) -> Response:
    def work(trial: LiveTrial) -> str:
        participant, finished = _named(visit, trial), trial.row.finished
        inputs = [ValueInput(endpoint, place) for place, endpoint in enumerate(trial.definition.endpoints)]
        filled = {each.endpoint.name: each for each in inputs if each.is_filled(visit.fields)}
        if not filled:
            raise Invalid("give a value, or tick that it is missing")
        values = {name: each.read(visit.fields) for name, each in filled.items()}
        submission = visit.sent(
            Submission, outcomes=[{"participant": participant.id, "values": values, **correction}]
        )
        try:
            reply = record_submission(trial, submission, UploadOptions())
        except (Invalid, Conflict) as error:
            names = {f"outcomes[0].values.{name}": each.name for name, each in filled.items()}
            placed = [Fault(fault.message, names.get(fault.field or "")) for fault in error.faults]
            raise type(error)(placed or error.detail) from None
        stored = _named(visit, trial).values
        facts = [(name, each.shown(stored[name])) for name, each in filled.items()]
        if warnings := [*map(sentence, reply.warnings), *[_NEW_VERSION] * (finished and reply.corrected > 0)]:
            confirm(
                visit,
                Question(f"Record this for {participant.id}?", "Record it", trial.row.name, facts, warnings),
            )
        said = "Corrected" if reply.corrected else "Recorded" if reply.recorded else "Already recorded"
        return f"{said}: {'; '.join(f'{name}, {value}' for name, value in facts)}."

    return visit.done(_address(visit), visit.once(str, work))


@pages.post(f"{PARTICIPANT}/withdraw", Action.RECORD, form=participant_page)
def withdraw(visit: Visit) -> Response:
    def work(trial: LiveTrial) -> str:
        participant, definition = _named(visit, trial), trial.definition
        days = visit.fields.get("after_days", "").strip()
        if days and not re.fullmatch(r"\d{1,5}(\.\d+)?", days):
            raise Invalid(Fault("give a number of days, such as 12", "after_days"))
        request = visit.sent(
            WithdrawalRequest,
            participant=participant.id,
            after_days=float(days) if days else None,
            because_of_event={"yes": True, "no": False}.get(visit.fields.get("because_of_event", "")),
        )
        change, pending = leaving.departure(trial, participant, request), participant.pending(definition)
        lost = f" What is still pending ({listed(pending)}) becomes missing." if pending else ""
        warnings = [f"A withdrawal cannot be undone.{lost} What was recorded is kept."]
        left_after = (participant.timing | change.timing).get("left_after", math.inf)
        if early := [endpoint.name for endpoint in left_within(definition, left_after)]:
            warnings.append(
                f"They leave within the window of {listed(early)}, so the design's rule counts them."
            )
        if change.recounts and trial.row.finished:
            warnings.append(_NEW_VERSION)
        _confirm_leaving(visit, trial, f"Withdraw {participant.id}", request.reason, warnings)
        leaving.withdraw(trial, request)
        return "The participant is withdrawn."

    return visit.done(_address(visit), visit.once(str, work))


@pages.post(f"{PARTICIPANT}/void", Action.RECORD, form=participant_page)
def void(visit: Visit) -> Response:
    def warnings(trial: LiveTrial, participant: Participant) -> list[str]:
        found = [
            "Voiding cannot be undone. It is for someone who was never enrolled, such as a mistyped id. "
            "They leave the analysis, and their id cannot be used again."
        ]
        if participant.values:
            found.append(
                "Values are recorded. Voiding someone because of an outcome breaks the trial's guarantee."
            )
        if trial.row.finished and participant.sequence <= trial.row.analysed_sequence:
            found.append(_NEW_VERSION)
        return found

    def work(trial: LiveTrial) -> str:
        participant = _named(visit, trial)
        request = visit.sent(ParticipantRequest, participant=participant.id)
        _confirm_leaving(visit, trial, f"Void {participant.id}", request.reason, warnings(trial, participant))
        conduct.void(trial, request)
        return "The participant is voided."

    return visit.done(_address(visit), visit.once(str, work))


def _confirm_leaving(visit: Visit, trial: LiveTrial, step: str, reason: str, warnings: list[str]) -> None:
    confirm(visit, Question(f"{step}?", f"{step} for good", trial.row.name, [("Reason", reason)], warnings))


def _named(visit: Visit, trial: LiveTrial) -> Participant:
    """An id can be any text, so the address has the sequence number."""
    text = visit.request.path_params["sequence"]
    sequence = int(text) if text.isdecimal() and len(text) < 10 else 0
    found = participants.by_sequence(trial, [sequence]).get(sequence)
    if found is None or not trial.actor.reaches(found.site):
        raise NotFound("there is no such participant, or this token does not reach their site")
    return found


def _address(visit: Visit) -> str:
    return f"{visit.trial_page}/participants/{visit.request.path_params['sequence']}"
