"""One participant's page: the allocation, the values and their history, and what a site does to them."""

import json
import math
import re
from typing import Any

from fastapi import Response

from psitrial.definition.covariates import SITE
from psitrial.definition.phrases import listed
from psitrial.definition.windows import left_within
from psitrial.errors import Conflict, Fault, Invalid, NotFound
from psitrial.service.access.roles import Action
from psitrial.service.trials.reading.record import Record, read_record, record_of
from psitrial.service.trials.running import conduct, leaving
from psitrial.service.trials.running.allocation import Allocation
from psitrial.service.trials.running.conduct import ParticipantRequest
from psitrial.service.trials.running.leaving import WithdrawalRequest
from psitrial.service.trials.running.outcomes import UploadOptions, record_submission
from psitrial.service.trials.running.submissions import Submission
from psitrial.service.trials.stored import participants
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.trials.stored.participants import Participant
from psitrial.service.web.display.events import Told, entry_text, title_of, value_text
from psitrial.service.web.display.presenting import Facts, moment, sentence
from psitrial.service.web.frame.confirming import Question, confirm
from psitrial.service.web.frame.routing import Pages
from psitrial.service.web.frame.visit import Visit
from psitrial.service.web.trial.base import PARTICIPANTS, heading, trial_page
from psitrial.service.web.trial.roster import roster_page
from psitrial.service.web.trial.value_inputs import inputs_of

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
    recorded = (record.baseline or {}) | (record.values or {})
    # The site stands with the allocation, unless it has yet to come.
    inputs = [each for each in inputs_of(head["definition"]) if each.label != SITE or SITE not in recorded]
    shown: dict[str, Any] = {
        "record": record,
        "facts": allocation_facts(record),
        "history": history,
        "inputs": inputs,
        "recorded": recorded,
    }
    return visit.page("trial/participant.html", **head, **shown, address=_address(visit))


@pages.get(f"{PARTICIPANT}/slip", Action.READ_ALLOCATIONS)
def slip_page(visit: Visit) -> Response:
    head, record = visit.view(lambda trial: (heading(trial), record_of(trial, _named(visit, trial))))
    return visit.page("trial/slip.html", **head, record=record, facts=allocation_facts(record))


def allocation_facts(record: Record) -> Facts:
    facts = [("Site", record.site or "–")]
    if levels := [f"{name} {level}" for name, level in (record.stratum or {}).items() if name != SITE]:
        facts.append(("Stratum", ", ".join(levels)))
    facts.append(("Number", f"{record.sequence:,}"))
    return facts + [("Enrolled", f"{moment(step.at)}, by {step.by}") for step in record.history[:1]]


@pages.post(f"{PARTICIPANT}/baseline", Action.RECORD, form=participant_page)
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
        filled = [each for each in inputs_of(trial.definition) if each.is_filled(visit.fields)]
        if not filled:
            raise Invalid("give a value, or tick that it is missing")
        outcome = {"participant": participant.id, **correction}
        for each in filled:
            outcome.setdefault(each.part, {})[each.label] = each.read(visit.fields)
        try:
            reply = record_submission(trial, visit.sent(Submission, outcomes=[outcome]), UploadOptions())
        except (Invalid, Conflict) as error:
            names = {f"outcomes[0].{each.part}.{each.label}": each.name for each in filled}
            placed = [
                Fault(fault.message, names.get(fault.field or "", fault.field)) for fault in error.faults
            ]
            raise type(error)(placed or error.detail) from None
        stored = _named(visit, trial).recorded
        facts = [
            (each.label, each.shown(stored[each.label]) if each.label in stored else "still followed")
            for each in filled
        ]
        warnings = [sentence(warning) for warning in reply.warnings]
        if reply.corrected and finished:
            warnings.append(_NEW_VERSION)
        if reply.corrected and any(each.label in participant.stratum for each in filled):
            warnings.append(
                "They were allocated by the old level. That allocation stands, and both are kept."
            )
        if warnings:
            title = f"Record this for {participant.id}?"
            confirm(visit, Question(title, "Record it", trial.row.name, facts, warnings))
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
        change = leaving.departure(trial, participant, request)
        pending = [name for name, value in change.values.items() if value is None]
        lost = f" What is still pending ({listed(pending)}) becomes missing." if pending else ""
        warnings = [f"A withdrawal cannot be undone.{lost} What was recorded is kept."]
        warnings += [
            f"For {name}, this records {value_text(value)}." for name, value in change.values.items() if value
        ]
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
