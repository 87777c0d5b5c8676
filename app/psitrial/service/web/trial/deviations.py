"""Recording a protocol deviation on a participant's page, and undoing it."""

from collections.abc import Callable

from fastapi import Response

from psitrial.records.participant import Participant
from psitrial.reports.presenting import sentence
from psitrial.service.access.roles import Action
from psitrial.service.trials.running import deviations
from psitrial.service.trials.running.deviations import DeviationRequest, Deviations, UndoRequest
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.web.frame.confirming import Question, confirm
from psitrial.service.web.frame.routing import Pages
from psitrial.service.web.frame.visit import Visit
from psitrial.service.web.trial.finishing import MAY_FINISH, NEW_VERSION
from psitrial.service.web.trial.participant import PARTICIPANT, address_of, named, participant_page

pages = Pages()


@pages.post(f"{PARTICIPANT}/deviation", Action.RECORD, form=participant_page)
def record_deviation(visit: Visit) -> Response:
    def record(trial: LiveTrial, participant: Participant) -> Deviations:
        return deviations.record(trial, visit.sent(DeviationRequest, participant=participant.id))

    return _confirmed(visit, record, "Record", "The deviation is recorded.")


@pages.post(f"{PARTICIPANT}/undo-deviation-{{number}}", Action.RECORD, form=participant_page)
def undo_deviation(visit: Visit) -> Response:
    def undo(trial: LiveTrial, participant: Participant) -> Deviations:
        text = visit.request.path_params["number"]
        number = int(text) if text.isdecimal() and len(text) < 10 else 0
        return deviations.undo(trial, visit.sent(UndoRequest, participant=participant.id, number=number))

    return _confirmed(visit, undo, "Undo", "The deviation is undone.")


def _confirmed(
    visit: Visit, step: Callable[[LiveTrial, Participant], Deviations], verb: str, notice: str
) -> Response:
    def work(trial: LiveTrial) -> str:
        before, finished = named(visit, trial), trial.row.finished
        warnings = [sentence(warning) for warning in step(trial, before).warnings]
        is_excluded = named(visit, trial).is_excluded(trial.definition)
        if is_excluded != before.is_excluded(trial.definition):
            moves = "leave" if is_excluded else "return to"
            warnings.append(f"This trial is analysed per protocol, so they {moves} the analysis.")
            if not finished:
                warnings.append(MAY_FINISH)
            elif before.sequence <= trial.row.analysed_sequence:
                warnings.append(NEW_VERSION)
        if warnings:
            title, facts = f"{verb} this deviation of {before.id}?", [("Reason", visit.fields["reason"])]
            confirm(visit, Question(title, f"{verb} it", trial.row.name, facts, warnings))
        return notice

    return visit.done(address_of(visit), visit.once(str, work))
