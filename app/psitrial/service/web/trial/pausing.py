"""Pausing enrolment on a trial's page, and resuming it."""

from fastapi import Response

from psitrial.reports.blocks import Part, Section
from psitrial.reports.pauses import pauses_section
from psitrial.service.access.roles import Action
from psitrial.service.trials.running import pausing
from psitrial.service.trials.running.pausing import PauseRequest, at_site
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.trials.stored.pauses import in_force, pauses_of, place
from psitrial.service.web.frame.confirming import Question, confirm
from psitrial.service.web.frame.routing import Pages
from psitrial.service.web.frame.visit import Visit
from psitrial.service.web.trial.base import TRIAL, trial_page
from psitrial.service.web.trial.seen import Seen

pages = Pages()


def _form(trial: LiveTrial) -> Section:
    part = Part("trial/pause_forms.html", sites=pausing.known_sites(trial))
    return Section("Pause or resume enrolment", [part], "pause", half=True)


def form(seen: Seen) -> Section | None:
    is_ours = seen.definition.allocation != "external" or seen.trial.paused
    may = seen.may(Action.STEER) and is_ours and seen.trial.state in ("draft", "enrolling")
    return seen.read(Action.STEER, _form) if may else None


def history(seen: Seen) -> Section | None:
    return pauses_section(seen.account.pauses) if seen.account else None


@pages.get(f"{TRIAL}/pauses", Action.STEER)
def pauses_page(visit: Visit) -> Response:
    found = visit.view(lambda trial: (_form(trial), pauses_section(pauses_of(trial.row))))
    return trial_page(visit, "trial/sections.html", title="Pauses", sections=list(filter(None, found)))


@pages.post(f"{TRIAL}/pause", Action.STEER, form=pauses_page)
def pause(visit: Visit) -> Response:
    """It asks no question, since it may be urgent and can be undone."""
    request = visit.sent(PauseRequest)
    visit.once(pausing.Pauses, lambda trial: pausing.pause(trial, request))
    return visit.done(visit.trial_page, f"Enrolment{at_site(request.site)} is paused.")


@pages.post(f"{TRIAL}/resume", Action.STEER, form=pauses_page)
def resume(visit: Visit) -> Response:
    request = visit.sent(PauseRequest)

    def work(trial: LiveTrial) -> str:
        before, left = in_force(trial.row), pausing.resume(trial, request).paused
        ended = before[place(request.site)]
        facts = [("Paused by", ended.by), ("Because", ended.reason), ("Reason to resume", request.reason)]
        notes = [f"{each.site or 'The whole trial'} stays paused." for each in left]
        title = f"Resume enrolment{at_site(ended.site)}?"
        confirm(visit, Question(title, "Resume it", trial.row.name, facts, notes=notes))
        return f"The pause{at_site(ended.site)} has ended."

    return visit.done(visit.trial_page, visit.once(str, work))
