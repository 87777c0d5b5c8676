"""The page that recovers a trial after a restore."""

from fastapi import Response

from psitrial.certificates.restores import restore_text
from psitrial.definition.phrases import counted, listed
from psitrial.errors import Fault, Invalid
from psitrial.service.access.roles import Action
from psitrial.service.trials.running import lost_allocations, restoring
from psitrial.service.trials.running.lost_allocations import Entered
from psitrial.service.trials.running.restoring import Recovery, Resumption
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.web.frame.confirming import Question, confirm
from psitrial.service.web.frame.routing import Pages
from psitrial.service.web.frame.visit import Visit
from psitrial.service.web.trial.base import TRIAL, trial_page
from psitrial.service.web.trial.kept_files import sent_file

pages = Pages()


@pages.get(f"{TRIAL}/restore", Action.READ_ANALYSIS)
def restore_page(visit: Visit) -> Response:
    recovery = visit.view(restoring.recovery_of)
    told = [restore_text(restore) for restore in recovery.restores]
    return trial_page(visit, "trial/restore.html", recovery=recovery, told=told)


@pages.post(f"{TRIAL}/restore/allocations", Action.STEER, form=restore_page)
def enter_allocations(visit: Visit) -> Response:
    file, reason = sent_file(visit, "the EDC's list"), visit.fields.get("reason")
    # The same list again changes nothing, so a reload is safe.
    done: Entered = visit.change(
        lambda trial: lost_allocations.enter_file(trial, file.body, file.content_type, reason)
    )
    notice = f"{counted(done.entered, 'allocation')} entered again, and {done.unchanged:,} there already."
    if done.ignored_columns:
        notice += f" Columns that were ignored: {listed(done.ignored_columns)}."
    return visit.done(f"{visit.trial_page}/restore", notice)


@pages.post(f"{TRIAL}/restore/resume", Action.STEER, form=restore_page)
def resume(visit: Visit) -> Response:
    typed = visit.fields.get("allocated", "").strip().replace(",", "")
    if not (typed.isdecimal() and len(typed) < 10):
        raise Invalid(Fault("must be a whole number", "allocated"))
    if "closures" not in visit.fields:
        raise Invalid(Fault("check the closed arms, and tick this", "closures"))

    def work(trial: LiveTrial) -> Recovery:
        names = trial.definition.arm_names
        closed = [name for arm, name in enumerate(names) if f"closed-{arm}" in visit.fields]
        ended = {"yes": True, "no": False}.get(visit.fields.get("ended", ""))
        request = visit.sent(Resumption, allocated=int(typed), closed_arms=closed, ended=ended)
        before, after = restoring.recovery_of(trial), restoring.resume(trial, request)
        if (after.ended, after.state == "finished") != (before.ended, before.state == "finished"):
            facts = [
                ("Closed arms", listed(after.closed_arms, len(names)) or "None"),
                ("Reason", request.reason),
            ]
            warning = "The trial finishes at once" if after.state == "finished" else "Enrolment ends"
            question = Question(
                "Resume the trial?", "Resume and end it", trial.row.name, facts, [f"{warning}, for good."]
            )
            confirm(visit, question)
        return after

    has_ended = visit.once(Recovery, work).ended
    return visit.done(
        visit.trial_page, "The trial is resumed." + (" Its enrolment has ended." if has_ended else "")
    )
