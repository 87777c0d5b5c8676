"""One participant's page: the allocation, the values and their history, and what a site does to them."""

import json
import math
import re
from dataclasses import replace
from typing import Any, get_args

from fastapi import Response

from psitrial.definition.covariates import SITE
from psitrial.definition.fields import folded
from psitrial.definition.phrases import listed, no_event_by, pending_text
from psitrial.definition.population import DeviationCategory, withdrawal_reasons
from psitrial.definition.values import value_text
from psitrial.definition.visits import by_headings, headings
from psitrial.definition.windows import as_failure, left_within
from psitrial.errors import Conflict, Fault, Invalid, NotFound
from psitrial.records.participant import Participant
from psitrial.records.submissions import Submission
from psitrial.records.unfinished import STILL_PENDING, noted_times, outlasting_withdrawal
from psitrial.reports.presenting import Facts, moment, sentence
from psitrial.service.access.roles import Action
from psitrial.service.trials.reading.record import Record, read_record, record_of
from psitrial.service.trials.reading.roster import sites_of
from psitrial.service.trials.running import conduct, leaving
from psitrial.service.trials.running.allocation import Allocation
from psitrial.service.trials.running.conduct import ParticipantRequest
from psitrial.service.trials.running.leaving import WithdrawalRequest
from psitrial.service.trials.running.outcomes import UploadOptions, UploadReply, record_submission
from psitrial.service.trials.stored import participants
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.web.frame.confirming import Question, confirm
from psitrial.service.web.frame.routing import Pages
from psitrial.service.web.frame.visit import Visit
from psitrial.service.web.trial.base import PARTICIPANTS, heading, trial_page
from psitrial.service.web.trial.events import Told, entry_text, title_of
from psitrial.service.web.trial.finishing import MAY_FINISH, NEW_VERSION, may_bring_a_look
from psitrial.service.web.trial.roster import roster_page
from psitrial.service.web.trial.value_inputs import ValueInput, inputs_of, site_choices, site_typed

pages = Pages()
PARTICIPANT = f"{PARTICIPANTS}/{{sequence}}"
_FOLLOWED = (
    "They are still followed, so the value stays pending. If follow-up has ended, go back and say so, or "
    "withdraw them."
)
_RESTRATIFIED = "They were allocated by the old level. That allocation stands, and both are kept."


@pages.post(f"{PARTICIPANTS}/unblind", Action.UNBLIND, form=roster_page)
def unblind(visit: Visit) -> Response:
    request = visit.sent(ParticipantRequest)
    allocation = visit.once(Allocation, lambda trial: conduct.unblind(trial, request))
    return trial_page(visit, "trial/unblinded.html", allocation=allocation)


@pages.get(PARTICIPANT, Action.READ_ALLOCATIONS)
def participant_page(visit: Visit) -> Response:
    def read(trial: LiveTrial) -> tuple[dict[str, Any], Record, dict[str, Any]]:
        participant = named(visit, trial)
        more = {"so_far": _so_far(participant), **site_choices(trial)}
        record = read_record(trial, participant)
        values = {} if record.values is None else by_headings(trial.definition, participant.values)
        return heading(trial) | more, record, values

    head, record, values = visit.change(read)
    definition = head["definition"]
    history = [
        Told(
            None, s.at, s.by, title_of(s.action, [s.details]), entry_text(s.details, definition), [], s.reason
        )
        for s in reversed(record.history)
    ]
    recorded = (record.baseline or {}) | values
    # The site stands with the allocation, unless the analysis has another or none.
    is_told = record.site and folded(str(recorded.get(SITE) or "")) == folded(record.site)
    inputs = [each for each in inputs_of(definition) if not (each.label == SITE and is_told)]
    shown: dict[str, Any] = {
        "record": record,
        "facts": allocation_facts(record),
        "history": history,
        "inputs": inputs,
        "recorded": recorded,
        "outlasting": outlasting_withdrawal(definition),
        "deviation_categories": {each: each.capitalize() for each in get_args(DeviationCategory)},
        "withdrawal_reasons": withdrawal_reasons(definition),
    }
    return visit.page("trial/participant.html", **head, **shown, address=address_of(visit))


@pages.get(f"{PARTICIPANT}/slip", Action.READ_ALLOCATIONS)
def slip_page(visit: Visit) -> Response:
    head, record = visit.view(lambda trial: (heading(trial), record_of(trial, named(visit, trial))))
    return visit.page("trial/slip.html", **head, record=record, facts=allocation_facts(record))


def allocation_facts(record: Record) -> Facts:
    facts = [("Site", record.site or "–")]
    if levels := [f"{name} {level}" for name, level in (record.stratum or {}).items() if name != SITE]:
        facts.append(("Stratum", ", ".join(levels)))
    if record.barred_arms:
        facts.append(("Could not have", listed(record.barred_arms, len(record.barred_arms), "or")))
    facts.append(("Number", f"{record.sequence:,}"))
    if record.withdrawal_reason:
        facts.append(("Why they left", record.withdrawal_reason))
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
        participant, finished, look = named(visit, trial), trial.row.finished, trial.look.number
        filled = [each for each in inputs_of(trial.definition) if each.is_filled(visit.fields)]
        if not filled:
            raise Invalid("give a value, or tick that it is missing")
        reply = _submit(visit, trial, {"participant": participant.id, **correction}, filled)
        after, names = named(visit, trial), [each.measured.name for each in filled]
        corrects = bool(reply.corrected or reply.details_corrected)
        facts = [(each.label, _told(each, participant, after)) for each in filled]
        warnings = [
            _FOLLOWED if each.startswith(STILL_PENDING) else sentence(each) for each in reply.warnings
        ]
        if reply.corrected and finished:
            warnings.append(NEW_VERSION)
        elif not finished and (
            reply.corrected or (reply.recorded and may_bring_a_look(trial, after, names, look))
        ):
            warnings.append(MAY_FINISH)
        if reply.corrected and any(name in participant.stratum for name in names):
            warnings.append(_RESTRATIFIED)
        if warnings:
            title = f"Record this for {participant.id}?"
            confirm(visit, Question(title, "Record it", trial.row.name, facts, warnings))
        is_new = reply.recorded or reply.details_noted
        said = "Corrected" if corrects else "Recorded" if is_new else "Already recorded"
        return f"{said}: {'; '.join(f'{name}, {value}' for name, value in facts)}."

    return visit.done(address_of(visit), visit.once(str, work))


def _submit(visit: Visit, trial: LiveTrial, outcome: dict[str, Any], filled: list[ValueInput]) -> UploadReply:
    for each in filled:
        if each.is_taken_back(visit.fields):
            outcome.setdefault("take_back", []).append(each.label)
        else:
            outcome.setdefault(each.part, {})[each.label] = each.read(visit.fields)
    try:
        return record_submission(trial, visit.sent(Submission, outcomes=[outcome]), UploadOptions())
    except (Invalid, Conflict) as error:
        names = {f"outcomes[0].{each.part}.{each.label}": each.name for each in filled}
        placed = [Fault(fault.message, names.get(fault.field or "", fault.field)) for fault in error.faults]
        raise type(error)(placed or error.detail) from None


def _so_far(participant: Participant) -> dict[str, str]:
    """For each event for which they are still followed."""
    noted = noted_times(participant).items()
    return {name: pending_text(no_event_by(time)) for name, time in noted}


def _told(entered: ValueInput, before: Participant, after: Participant) -> str:
    was, now = (
        entered.shown(each.recorded[entered.measured.name])
        if entered.measured.name in each.recorded
        else _so_far(each).get(entered.label)
        for each in (before, after)
    )
    return f"{now or pending_text(None)} (was {was})" if was and was != now else now or pending_text(None)


@pages.post(f"{PARTICIPANT}/site", Action.RECORD, form=participant_page)
def correct_site(visit: Visit) -> Response:
    def work(trial: LiveTrial) -> str:
        participant, finished, known = named(visit, trial), trial.row.finished, sites_of(trial)
        site = site_typed(visit.fields, known)
        if site is None or folded(site) == folded(participant.site or ""):
            raise Invalid(Fault("give the site that it should be", "site"))
        reply = _submit(visit, trial, {"participant": participant.id, "site": site}, [])
        warnings = [*map(sentence, reply.warnings), *[_RESTRATIFIED] * (SITE in participant.stratum)]
        if SITE in trial.definition.adjusted_for:
            warnings.append(NEW_VERSION if finished else MAY_FINISH)
        facts = [
            ("From", participant.site or "None"),
            ("To", site if site in known else f"{site} (a new site)"),
        ]
        notes = ["Someone who is limited to the old site will no longer see them."]
        title = f"Correct the site of {participant.id}?"
        confirm(visit, Question(title, "Correct it", trial.row.name, facts, warnings, notes, is_grave=False))
        return f"The site is now {site}."

    return visit.done(address_of(visit), visit.once(str, work))


@pages.post(f"{PARTICIPANT}/withdraw", Action.RECORD, form=participant_page)
def withdraw(visit: Visit) -> Response:
    def work(trial: LiveTrial) -> str:
        participant, definition = named(visit, trial), trial.definition
        days = visit.fields.get("after_days", "").strip()
        if days and not re.fullmatch(r"\d{1,5}(\.\d+)?", days):
            raise Invalid(Fault("give a number of days, such as 12", "after_days"))
        request = visit.sent(
            WithdrawalRequest,
            participant=participant.id,
            after_days=float(days) if days else None,
            because_of_event={"yes": True, "no": False}.get(visit.fields.get("because_of_event", "")),
        )
        change, is_again = leaving.departure(trial, participant, request), participant.state == "withdrawn"
        if is_again and change.is_empty:
            raise Conflict("they are withdrawn already, and this changes nothing")
        pending = [name for name, value in change.values.items() if value is None]
        lost = (
            f" What is still pending ({listed(headings(definition, pending))}) becomes missing."
            if pending
            else ""
        )
        warnings = [] if is_again else [f"A withdrawal cannot be undone.{lost} What was recorded is kept."]
        after = replace(
            participant, values=participant.values | change.values, timing=participant.timing | change.timing
        )
        if owed := after.pending(definition):
            warnings.append(
                f"{listed(owed)} stays pending: record the events until they left, or that it is missing."
            )
        imputed = after.imputed(definition).keys() & pending
        warnings += [
            f"The analysis counts them as {as_failure(definition, endpoint)}."
            for endpoint in definition.endpoints
            if endpoint.name in imputed
        ]
        standing = _so_far(participant) | {name: value_text(old) for name, old in change.previous.items()}
        for name, value in change.values.items():
            if value:
                was = f", in place of {standing[name]}" if name in standing else ""
                warnings.append(f"For {name}, this records {value_text(value)}{was}.")
        left_after = after.timing.get("left_after", math.inf)
        if early := [endpoint.name for endpoint in left_within(definition, left_after)]:
            warnings.append(
                f"They leave within the window of {listed(early)}, so the design's rule counts them."
            )
        if not trial.row.finished:
            warnings.append(MAY_FINISH)
        elif change.is_correction:
            warnings.append(NEW_VERSION)
        facts = [("Left after", f"{days} days")] if days else []
        facts += [("Why they left", category) for category in change.adherence.values()]
        facts.append(("Reason", request.reason))
        step = f"Correct the withdrawal of {participant.id}" if is_again else f"Withdraw {participant.id}"
        button = "Correct it" if is_again else f"{step} for good"
        confirm(visit, Question(f"{step}?", button, trial.row.name, facts, warnings))
        leaving.withdraw(trial, request)
        return "The withdrawal is corrected." if is_again else "The participant is withdrawn."

    return visit.done(address_of(visit), visit.once(str, work))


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
        if not trial.row.finished:
            found.append(MAY_FINISH)
        elif participant.sequence <= trial.row.analysed_sequence:
            found.append(NEW_VERSION)
        return found

    def work(trial: LiveTrial) -> str:
        participant = named(visit, trial)
        request = visit.sent(ParticipantRequest, participant=participant.id)
        step, facts = f"Void {participant.id}", [("Reason", request.reason)]
        warned = warnings(trial, participant)
        confirm(visit, Question(f"{step}?", f"{step} for good", trial.row.name, facts, warned))
        conduct.void(trial, request)
        return "The participant is voided."

    return visit.done(address_of(visit), visit.once(str, work))


def named(visit: Visit, trial: LiveTrial) -> Participant:
    """An id can be any text, so the address has the sequence number."""
    text = visit.request.path_params["sequence"]
    sequence = int(text) if text.isdecimal() and len(text) < 10 else 0
    found = participants.by_sequence(trial, [sequence]).get(sequence)
    if found is None or not trial.actor.reaches(found.site):
        raise NotFound("there is no such participant, or you have no access to their site")
    return found


def address_of(visit: Visit) -> str:
    return f"{visit.trial_page}/participants/{visit.request.path_params['sequence']}"
