"""Allocating one participant: the form, the question, and on to the slip."""

from fastapi import Response

from app.access.roles import Action
from app.design.fields import folded
from app.errors import Conflict, Fault, Forbidden, Invalid
from app.trials.reading.roster import sites_of
from app.trials.running import identities
from app.trials.running.allocation import AllocationRequest, allocate
from app.trials.running.enrolment import enrolment_of
from app.trials.stored import participants
from app.trials.stored.live import LiveTrial
from app.web.display.presenting import sentence
from app.web.frame.confirming import Question, confirm
from app.web.frame.routing import Pages
from app.web.frame.visit import Visit
from app.web.trial.base import NO_PLACE, TRIAL, heading

pages = Pages()


@pages.get(f"{TRIAL}/allocate", Action.ALLOCATE)
def allocation_page(visit: Visit) -> Response:
    head, sites = visit.view(lambda trial: (heading(trial), sites_of(trial)))
    return visit.page("trial/allocate.html", **head, sites=sites, no_place=NO_PLACE.get(head["enrolment"]))


@pages.post(f"{TRIAL}/allocate", Action.ALLOCATE, form=allocation_page)
def allocate_participant(visit: Visit) -> Response:
    try:
        sequence, notice = visit.once(tuple[int, str], lambda trial: _allocate(visit, trial))
    except (Invalid, Conflict, Forbidden) as error:
        kind = Conflict if isinstance(error, Conflict) else Invalid
        raise kind([Fault(f.message, _input(f.field)) for f in error.faults] or error.detail) from None
    if not sequence:
        raise Conflict(notice)
    return visit.done(f"{visit.trial_page}/participants/{sequence}/slip", notice)


def _allocate(visit: Visit, trial: LiveTrial) -> tuple[int, str]:
    """The participant's number and a notice; or 0, and why there is no place."""
    typed, known_sites = visit.fields.get("site", "").strip(), sites_of(trial)
    site = next((known for known in known_sites if folded(known) == folded(typed)), typed or None)
    request = visit.sent(AllocationRequest, participants=[visit.fields.get("participant", "")], site=site)
    (participant,) = request.ids
    if participants.by_id(trial, [participant]):
        (allocation,) = allocate(trial, request).allocations
        return allocation.sequence, f"{allocation.participant} was allocated before. This is that allocation."

    if (enrolment := enrolment_of(trial)) != "open":
        return 0, NO_PLACE[enrolment]
    # The question comes before the slot is drawn, so that nothing in it can depend on the arm.
    site = identities.admit(trial, request.ids, request.site)
    twins = [sentence(warning) for warning in identities.twin_warnings(trial, request.ids).values()]
    new_site = bool(site and known_sites and site not in known_sites and not trial.actor.sites)
    question = Question(
        f"Allocate {participant}?",
        "Allocate",
        trial.row.name,
        facts=[
            ("Participant", participant),
            ("Site", f"{site}{' (a new site)' * new_site}" if site else "None"),
        ],
        warnings=twins,
        notes=["An allocation cannot be undone or drawn again. Check these against the participant's notes."],
        tick="I have checked, and this is a different person" if twins else "",
        is_grave=False,
    )
    confirm(visit, question)
    reply = allocate(trial, request)
    if not reply.allocations:
        return 0, NO_PLACE[reply.reason or "finished"]
    return reply.allocations[0].sequence, f"{participant} is allocated."


def _input(path: str | None) -> str | None:
    return "participant" if path and path.startswith("participants") else path
