"""Gathering a stored trial's conduct: what its account, its assumptions and its warnings are drawn from."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from psitrial.certificates.account import account_of
from psitrial.certificates.case import Case
from psitrial.certificates.conduct import Conduct
from psitrial.certificates.documents.account import Account, ArmEvent
from psitrial.certificates.documents.result import Result
from psitrial.certificates.harms import needs_follow_up_times
from psitrial.certificates.history import closed_by_look
from psitrial.records.backlog import Backlog
from psitrial.records.following import deviators_of, followed_of, imputed_of, late_values, leavers_of
from psitrial.records.safety import open_alarms
from psitrial.service.storage.tables import Participant as Stored
from psitrial.service.trials.running.advice import decisions
from psitrial.service.trials.stored import participants
from psitrial.service.trials.stored.approvals import approvals_of
from psitrial.service.trials.stored.backlog import backlog_of
from psitrial.service.trials.stored.data_lock import unlockings
from psitrial.service.trials.stored.events import Wanted, search
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.trials.stored.participants import StoredRegister
from psitrial.service.trials.stored.pauses import pauses_of
from psitrial.service.trials.stored.restores import restores_of

_BY_CORRECTIONS = Wanted(("looks.replayed", "arm.reopened", "arm.restored"))
_READINGS = ("analysis.read", "outcomes.read", "data.exported")


def account_now(trial: LiveTrial, backlog: Backlog | None = None) -> Account:
    return account_of(trial.definition, trial.design, trial.look, conduct_of(trial, backlog))


def conduct_of(trial: LiveTrial, backlog: Backlog | None = None) -> Conduct:
    definition, backlog, closures = trial.definition, backlog or backlog_of(trial), trial.closures()
    corrections = list(search(trial.session, trial.row.id, _BY_CORRECTIONS))
    register = StoredRegister(trial)
    return Conduct(
        later=backlog.rows,
        awaited=[*late_values(register), *backlog.awaited(definition)],
        imputed=imputed_of(register),
        leavers=leavers_of(register, participants.where(trial, [Stored.state != "enrolled"])),
        deviators=deviators_of(register),
        unlockings=unlockings(trial.session, trial.row),
        pauses=pauses_of(trial.row),
        approvals=approvals_of(trial.row),
        followed=followed_of(register) if needs_follow_up_times(definition, trial.design) else None,
        # They add only what a look did to an arm that has been reopened.
        looks=trial.looks() if any(closure.action == "reopened" for closure in closures) else (),
        closures=closures,
        decisions=decisions(trial),
        superseded=_superseded([event["details"] for event in corrections]),
        allocated=participants.allocated_externally(trial),
        replayed=any(event["action"] == "looks.replayed" for event in corrections),
    )


def final_conduct(trial: LiveTrial, backlog: Backlog) -> Conduct:
    return replace(conduct_of(trial, backlog), readers=_interim_readers(trial))


def case_of(trial: LiveTrial, result: Result, account: Account, conduct: Conduct) -> Case:
    tripped = open_alarms(StoredRegister(trial), trial.look, conduct.later)
    return Case(
        trial.definition,
        trial.design,
        trial.look,
        result,
        account,
        tripped,
        conduct.leavers,
        restores=restores_of(trial.row),
    )


def _superseded(corrections: Sequence[dict[str, Any]]) -> list[ArmEvent]:
    return [
        closed_by_look(details["arm"], details["closed_at_look"], details["closed_for"], in_result=False)
        for details in corrections
        if "closed_at_look" in details
    ]


def _interim_readers(trial: LiveTrial) -> list[str]:
    """Everyone who read outcomes by arm, from the first outcome to the end of enrolment."""
    session, chain = trial.session, trial.row.id
    first = next(search(session, chain, Wanted(("outcomes.recorded",))), None)
    if first is None:
        return []
    names: dict[str, None] = {}
    for event in search(session, chain, Wanted((*_READINGS, "enrolment.closed")), after=first["number"]):
        if event["action"] == "enrolment.closed":
            break
        # Only the trail has everyone's values. Whoever reads back a participant's own sees no result.
        if event["action"] != "outcomes.read" or "from_event" in event["details"]:
            names[f"{event['by']['name']} ({event['by']['role']})"] = None
    return list(names)
