"""The audit trail's page, its check, and the exports."""

from dataclasses import replace
from itertools import islice

from fastapi import Response

from psitrial.service.access.reach import IN_TRIALS, UNBLINDED
from psitrial.service.access.roles import Action
from psitrial.service.trials.reading.exports import EXPORTS, Export
from psitrial.service.trials.reading.trail_reading import read_trail
from psitrial.service.trials.running.turning_away import TURNED_AWAY
from psitrial.service.trials.stored import participants
from psitrial.service.trials.stored.events import DEVIATIONS, VIEWS, Wanted
from psitrial.service.trials.stored.integrity import check_audit
from psitrial.service.web.frame.routing import Pages
from psitrial.service.web.frame.visit import Visit, download
from psitrial.service.web.trial.base import TRIAL, heading, trial_page
from psitrial.service.web.trial.events import told

pages = Pages()
_PAGE = 50
_KINDS = {
    "": ("Changes", Wanted(without=VIEWS)),
    "values": ("Values and corrections", Wanted(["outcomes.recorded"])),
    "enrolment": (
        "Enrolment",
        Wanted(["participants.enrolled", TURNED_AWAY, "participant.withdrawn", "participant.voided"]),
    ),
    "deviations": ("Protocol deviations", Wanted(DEVIATIONS)),
    "conduct": (
        "Arms, looks and decisions",
        Wanted(
            without=[
                *VIEWS,
                *IN_TRIALS,
                *DEVIATIONS,
                "outcomes.recorded",
                "participants.enrolled",
                "participant.withdrawn",
                "participant.voided",
                "participant.unblinded",
            ]
        ),
    ),
    "unblinding": ("Unblinding", Wanted(["participant.unblinded", "arms.read", UNBLINDED])),
    "access": ("Who was given access", Wanted(IN_TRIALS)),
    "views": ("Who read what", Wanted(VIEWS)),
    "all": ("Everything", Wanted()),
}


@pages.get(f"{TRIAL}/audit", Action.READ_AUDIT)
def audit_page(visit: Visit) -> Response:
    kind, typed = visit.asked("kind") if visit.asked("kind") in _KINDS else "", visit.asked("participant")
    ids = [typed] if typed else []
    head, known = visit.view(lambda trial: (heading(trial), participants.by_id(trial, ids)))
    participant = known[typed].id if known else typed or None
    wanted = replace(_KINDS[kind][1], participant=participant)
    after, before = visit.number("after"), visit.number("before")
    place = {"after": after} if after else {"before": before or 2**31 - 1}
    with_arms = head["finished"] or not head["definition"].blinded
    found = read_trail(
        visit.service,
        visit.permit,
        lambda events: list(islice(events, _PAGE + 1)),
        wanted=wanted,
        shows_arms=with_arms,
        **place,
    )
    has_more = len(found) > _PAGE
    shown = sorted(found[:_PAGE], key=lambda event: -event["number"])
    return visit.page(
        "trial/audit.html",
        **head,
        kinds={name: label for name, (label, _) in _KINDS.items()},
        query={"kind": kind, "participant": typed},
        events=[told(event, participant, head["definition"], with_arms=with_arms) for event in shown],
        newer=has_more if after else bool(before),
        older=bool(after) or has_more,
    )


@pages.get(f"{TRIAL}/audit/check", Action.READ_AUDIT)
def check_page(visit: Visit) -> Response:
    return trial_page(visit, "trial/audit_check.html", check=visit.view(check_audit))


def _offer(export: Export) -> None:
    @pages.get(f"{TRIAL}/{export.file}", export.action)
    def exported(visit: Visit) -> Response:
        return download(export.read(visit.service, visit.permit), "text/csv", export.file)


for each in EXPORTS:
    _offer(each)
