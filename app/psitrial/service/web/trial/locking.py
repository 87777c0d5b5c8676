"""Locking a finished trial's data on its page, and unlocking them."""

from fastapi import Response

from psitrial.definition.phrases import counted, listed
from psitrial.reports.blocks import Part, Section
from psitrial.service.access.roles import Action
from psitrial.service.trials.running import locking
from psitrial.service.trials.running.locking import LockRequest
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.web.frame.confirming import Question, confirm
from psitrial.service.web.frame.routing import Pages
from psitrial.service.web.frame.visit import Visit
from psitrial.service.web.trial.base import TRIAL, trial_page
from psitrial.service.web.trial.seen import Seen

pages = Pages()
_FORM = Section("Data lock", [Part("trial/data_lock.html")], "data-lock", half=True)
_PENDING_SHOWN = 20


def data_lock(seen: Seen) -> Section | None:
    is_of_note = seen.trial.data_locked_at or seen.may(Action.LOCK_DATA)
    return _FORM if seen.trial.state == "finished" and is_of_note else None


def lock_page(visit: Visit) -> Response:
    return trial_page(visit, "trial/sections.html", title="Data lock", sections=[_FORM])


@pages.post(f"{TRIAL}/lock-data", Action.LOCK_DATA, form=lock_page)
def lock_data(visit: Visit) -> Response:
    request = visit.sent(LockRequest)

    def work(trial: LiveTrial) -> str:
        lock = locking.lock_data(trial, request)
        warnings = [
            "Nothing can then be recorded, corrected or voided, unless a statistician unlocks the data."
        ]
        if lock.pending_count:
            warnings.append(
                f"Values are still pending for {counted(lock.pending_count, 'participant')}. The final "
                "report will count them as missing."
            )
        shown = lock.pending[:_PENDING_SHOWN]
        facts = [("Reason", request.reason)]
        facts += [(each.participant, f"{listed(each.values)} pending") for each in shown]
        notes = [f"The first {len(shown)} are listed."] if 0 < len(shown) < lock.pending_count else []
        confirm(visit, Question("Lock the data?", "Lock them", trial.row.name, facts, warnings, notes))
        return "The data are locked."

    return visit.done(visit.trial_page, visit.once(str, work))


@pages.post(f"{TRIAL}/unlock-data", Action.STEER, form=lock_page)
def unlock_data(visit: Visit) -> Response:
    request = visit.sent(LockRequest)

    def work(trial: LiveTrial) -> str:
        locking.unlock_data(trial, request)
        warning = "The final report, and every later certificate, will give your name and this reason."
        facts = [("Reason", request.reason)]
        confirm(visit, Question("Unlock the data?", "Unlock them", trial.row.name, facts, [warning]))
        return "The data are unlocked."

    return visit.done(visit.trial_page, visit.once(str, work))
