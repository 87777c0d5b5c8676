"""Closing and reopening arms, and ending enrolment."""

from typing import Literal

from fastapi import Response

from psitrial.certificates.account import arm_states
from psitrial.definition.phrases import counted
from psitrial.definition.translate import method_words
from psitrial.reports.blocks import Part, Section
from psitrial.service.access.roles import Action
from psitrial.service.trials.running import conduct
from psitrial.service.trials.running.conduct import ArmRequest, CloseRequest
from psitrial.service.trials.running.enrolment import enrolment_of
from psitrial.service.trials.stored.backlog import backlog_of
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.web.frame.confirming import Question, confirm
from psitrial.service.web.frame.routing import Pages
from psitrial.service.web.frame.visit import Visit
from psitrial.service.web.trial.base import TRIAL, trial_page
from psitrial.service.web.trial.finishing import FINISHES

pages = Pages()


def steering_section(closed: list[str]) -> Section:
    return Section("Steer the trial", [Part("trial/steer_forms.html", closed=closed)], "steer", half=True)


def steering_page(visit: Visit) -> Response:
    states = visit.view(lambda trial: zip(trial.definition.arm_names, arm_states(trial.look), strict=True))
    section = steering_section([name for name, state in states if state == "closed"])
    return trial_page(visit, "trial/sections.html", title="Steer", sections=[section])


@pages.post(f"{TRIAL}/arms/close", Action.STEER, form=steering_page)
def close_arm(visit: Visit) -> Response:
    return visit.done(visit.trial_page, visit.once(str, lambda trial: _set_arm(visit, trial, "closed")))


@pages.post(f"{TRIAL}/arms/reopen", Action.STEER, form=steering_page)
def reopen_arm(visit: Visit) -> Response:
    return visit.done(visit.trial_page, visit.once(str, lambda trial: _set_arm(visit, trial, "reopened")))


def _set_arm(visit: Visit, trial: LiveTrial, action: Literal["closed", "reopened"]) -> str:
    request, before = visit.sent(ArmRequest), enrolment_of(trial)
    arm, after = conduct.set_arm(trial, request, action).arm, enrolment_of(trial)
    verb, ending = "Close" if action == "closed" else "Reopen", " and end the trial"
    if after == "finished":
        warning = FINISHES
    elif after == "enrolment_ended" != before:
        warning = (
            "This ends enrolment, since the trial can learn nothing more without the arm. When the last "
            "pending value comes, the trial finishes for good. Until then, reopening the arm undoes this."
        )
    elif action == "closed":
        warning, ending = method_words(trial.definition).closing_warning, ""
    else:
        warning = ""
    if warning:
        facts = [("Reason", request.reason)]
        confirm(visit, Question(f"{verb} {arm}?", f"{verb} it{ending}", trial.row.name, facts, [warning]))
    return f"{arm} is {'closed' if action == 'closed' else 'open again'}."


@pages.post(f"{TRIAL}/close", Action.STEER, form=steering_page)
def end_enrolment(visit: Visit) -> Response:
    request = visit.sent(CloseRequest, wait="now" not in visit.fields)

    def work(trial: LiveTrial) -> str:
        conduct.close_trial(trial, request)
        left = backlog_of(trial)
        awaited, left_out = counted(left.pending, "participant"), counted(len(left.people), "participant")
        warnings = (
            [FINISHES]
            if trial.row.finished
            else [f"Enrolment ends for good. The trial finishes when the values of {awaited} have come."]
        )
        if trial.row.finished and left.people:
            warnings.append(f"The last look leaves out {left_out}, since some values are pending.")
        confirm(
            visit,
            Question(
                "End enrolment?", "End it for good", trial.row.name, [("Reason", request.reason)], warnings
            ),
        )
        return "Enrolment has ended."

    return visit.done(visit.trial_page, visit.once(str, work))
