"""Amending a running trial. Its definition stays as it was locked, and the amendments stand beside it."""

from typing import Any

from pydantic import Field

from psitrial import limits
from psitrial.certificates.amendments import RECORDS
from psitrial.certificates.documents.certificate import AmendmentRecord, ClosureRecord
from psitrial.clock import timestamp
from psitrial.definition.amendments import Changes, changes_in_words, check_changes, replaced_by, what_changes
from psitrial.definition.fields import Reason
from psitrial.definition.phrases import counted, listed
from psitrial.engine.looks import with_more_arms
from psitrial.errors import Conflict, Fault, Invalid
from psitrial.service.trials.running.progress import catch_up, record_closure
from psitrial.service.trials.stored.live import LiveTrial, State, state_of

_MORE_PARTICIPANTS = ("max_participants", "add_arms", "eligible", "looks")


class Amendment(Changes):
    """A reason, and any of the changes."""

    reason: Reason
    number: int | None = Field(
        None, ge=1, description="The number that it is to have. It is a 409 if another amendment came first."
    )


class Amended(AmendmentRecord):
    words: list[str] = Field(description="A phrase for each change.")
    state: State
    closed_arms: list[str] = Field(description="Those that a new safety rule closed at once.")


def amend(trial: LiveTrial, request: Amendment) -> Amended:
    row, definition, look = trial.row, trial.definition, trial.look
    changes = what_changes(definition, request)
    given, earlier = changes.plain(), trial.amendments
    _refuse_out_of_season(trial, given)
    if request.number not in (None, len(earlier) + 1):
        raise Conflict(
            f"this was to be amendment {request.number:,}, but the trial has had "
            f"{counted(len(earlier), 'amendment')}; check the design as it now stands, and amend that"
        )
    if not given:
        raise Invalid(
            f"this changes nothing; give a new value of any of {listed(list(Changes.model_fields), 10)}"
        )
    if len(earlier) >= limits.AMENDMENTS:
        raise Conflict(f"a trial may have {limits.AMENDMENTS:,} amendments")
    check_changes(definition, changes, cohorts_begun(trial))

    stored = definition.plain()
    record = AmendmentRecord(
        number=len(earlier) + 1,
        at=timestamp(),
        by=trial.actor.name,
        reason=request.reason,
        after_look=look.number,
        cohorts=cohorts_begun(trial),
        participants=row.enrolled,
        changes=given,
        previous=replaced_by(definition, changes),
    )
    row.amendments = RECORDS.dump_json([*earlier, record]).decode()
    row.name, row.max_participants = trial.definition.name, trial.definition.max_participants
    trial.audit("trial.amended", record.model_dump(exclude={"at", "by", "reason"}), record.reason)

    if changes.add_arms:
        trial.keep_look(with_more_arms(trial.design, look))
    for arm in changes.add_arms or ():
        same = record.model_dump(include={"after_look", "reason", "by", "at"})
        record_closure(trial, ClosureRecord(arm=arm.name, action="added", cause="person", **same))
    # A new safety rule looks at what has already arrived.
    closed = trial.closed_arms
    has_new_rule = any(rule not in stored["safety_rules"] for rule in given.get("safety_rules", ()))
    catch_up(trial, reported=range(trial.design.arms) if has_new_rule else ())
    newly = [name for name in trial.closed_arms if name not in closed]
    words = changes_in_words(record.changes, record.previous)
    return Amended(**dict(record), words=words, state=state_of(row), closed_arms=newly)


def cohorts_begun(trial: LiveTrial) -> int:
    if trial.is_external and trial.row.last_sequence:
        return trial.design.schedule.whole_cohorts(trial.design, trial.row.last_sequence - 1) + 1
    return trial.row.last_cohort


def _refuse_out_of_season(trial: LiveTrial, given: dict[str, Any]) -> None:
    if trial.row.finished:
        raise Conflict("the last look has been taken, so the trial can no longer be amended")
    if trial.awaits_decision:
        raise Conflict("the latest look advises a stop; decide on that first")
    if trial.row.locked_at is None:
        raise Conflict("the trial is still a draft; replace its definition instead")
    if trial.ending != "open" and (late := [field for field in given if field in _MORE_PARTICIPANTS]):
        raise Conflict(
            [Fault("enrolment was closed for good, so this cannot change", field) for field in late]
        )
