"""Giving the next participants their arms."""

from itertools import compress
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from psitrial import limits
from psitrial.certificates.documents.result import Result
from psitrial.definition.covariates import Baseline
from psitrial.definition.fields import Model, Name
from psitrial.definition.phrases import listed
from psitrial.definition.secondary import awaited_names
from psitrial.engine.cohorts import may_open_cohort
from psitrial.engine.compiled import Ints
from psitrial.engine.tally import Rows
from psitrial.errors import Conflict, Fault, Invalid, quoted
from psitrial.records import identities
from psitrial.records.participant import Participant, engine_rows, newcomer
from psitrial.service.audit.trail import SYSTEM
from psitrial.service.storage.tables import Cohort
from psitrial.service.trials.running.baselines import GENERATED, Arrival, Named, arrivals
from psitrial.service.trials.running.certification import certificate_of
from psitrial.service.trials.running.cohorts import fill_cohort, open_cohort
from psitrial.service.trials.running.enrolment import enrolment_of
from psitrial.service.trials.running.idling import note_idleness
from psitrial.service.trials.running.progress import catch_up
from psitrial.service.trials.running.stratifying import assign_arms, on_offer, without_choice
from psitrial.service.trials.running.turning_away import note_turned_away
from psitrial.service.trials.stored import participants
from psitrial.service.trials.stored.backlog import backlog_of, current_cohort, queued, unissued
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.trials.stored.notifying import notify
from psitrial.service.trials.stored.participants import StoredRegister
from psitrial.service.trials.stored.pauses import in_force, is_paused
from psitrial.service.trials.stored.restores import HELD, is_held


class AllocationRequest(Model):
    participants: list[Named] | None = Field(
        None,
        min_length=1,
        max_length=limits.IDS_PER_ALLOCATION,
        description="Served in order. Without them: the rest of the next cohort, with generated ids; "
        "or one slot, where the cohort's size is hidden.",
    )
    site: Name | None = None
    eligible: bool | None = Field(
        None, description="Confirms that everyone new meets all the trial's `criteria`. Needed if it has any."
    )

    @property
    def ids(self) -> list[str]:
        return [each if isinstance(each, str) else each.participant for each in self.participants or []]

    @property
    def entrants(self) -> dict[str, Named]:
        return dict(zip(self.ids, self.participants or [], strict=True))


class Allocation(BaseModel):
    participant: str
    arm: str | None = Field(None, description="Absent for the EDC of a blinded trial.")
    code: str | None = Field(None, description="In a blinded trial.")
    cohort: int = Field(description="0 for a blinded EDC, where a cohort's size depends on the results.")
    sequence: int
    site: str | None
    state: str = Field(description="`enrolled`, `withdrawn` or `void`.")
    stratum: Baseline | None = Field(None, description="The levels by which the arm was given. They stand.")
    baseline: Baseline | None = Field(None, description="As now recorded. Absent for a pharmacist.")
    barred_arms: list[str] | None = Field(None, description="Those that they could not have been given.")


class AllocationReply(BaseModel):
    status: Literal["allocated", "waiting", "finished"]
    allocations: list[Allocation] = []
    unallocated: list[str] = []
    reason: Literal["outcomes", "decision", "arms", "approval", "paused", "enrolment_ended"] | None = None
    pending: int | None = Field(None, description="Participants whose outcomes are awaited.")
    result: Result | None = Field(None, description="Absent for the EDC of a blinded trial.")
    rehearsal: bool = Field(False, description="The trial is for training. Treat no one on its word.")
    warnings: list[str] = Field([], description="If a new id looks like another, such as `ab-04` and `AB-4`.")


def allocate(trial: LiveTrial, request: AllocationRequest, *, unbarred: bool = False) -> AllocationReply:
    """`unbarred` draws among all the open arms, so it is only for a dry run."""
    reply = _allocate(trial, request, unbarred)
    if trial.definition.rehearsal:
        reply.rehearsal = True
    return reply


def _allocate(trial: LiveTrial, request: AllocationRequest, unbarred: bool) -> AllocationReply:
    ids, warnings, register = request.ids, [], StoredRegister(trial)
    served = register.by_id(ids)
    identities.refuse_repeats(register, ids, served)
    identities.refuse_other_sites(register, ids, served, request.site)
    wanted = [participant for participant in ids if participant not in served]
    sent = request.entrants
    if wanted or not ids:
        if trial.is_external:
            raise Conflict(
                "this trial is allocated externally; post each participant's arm with the outcomes"
            )
        if is_held(trial.row) and not trial.row.finished:
            raise Conflict(HELD)
        identities.check_ids(register, ids, served)
    # Once no one can be allocated, asking only finds that out.
    enrols = not trial.row.finished and trial.ending == "open"
    coming = arrivals(trial, sent or {GENERATED: GENERATED}, request.site, served, needs_strata=enrols)
    sites = [arrival.site for arrival in coming.values()]
    if enrols and coming:
        _check_eligibility(trial, request)
        coming = {} if trial.awaits_approval else _not_paused(trial, coming)
        wanted = [participant for participant in wanted if participant in coming]
    if coming:
        twins = identities.twin_warnings(register, identities.likenesses(wanted))
        issued = _unbarred(trial, coming, wanted) if unbarred else _Issuer(trial, coming).issue(wanted)
        served |= {participant.id: participant for participant in issued}
        _tell_of(trial, issued)
        note_idleness(trial)
        warnings = [warning for participant, warning in twins.items() if participant in served]

    if served:
        allocations = [
            allocation_of(trial, served[participant])
            for participant in ids or served
            if participant in served
        ]
        unallocated = [participant for participant in ids if participant not in served]
        reply = AllocationReply(status="allocated", allocations=allocations, unallocated=unallocated)
        if warnings:
            reply.warnings = warnings
        return reply
    if trial.row.finished and trial.hides_arms:
        return AllocationReply(status="finished")
    if trial.row.finished:
        return AllocationReply(status="finished", result=certificate_of(trial).result)
    enrolment = enrolment_of(trial, sites)
    reason = (
        enrolment
        if enrolment in ("decision", "arms", "approval", "paused", "enrolment_ended")
        else "outcomes"
    )
    return AllocationReply(status="waiting", reason=reason, pending=_awaited(trial))


def _unbarred(trial: LiveTrial, coming: dict[str, Arrival], ids: list[str]) -> list[Participant]:
    """The reply still lists their barred arms, which follow from the definition and the request alone."""
    issued = _Issuer(trial, {name: each._replace(barred={}) for name, each in coming.items()}).issue(ids)
    for participant in issued:
        participant.barred = coming[participant.id if ids else GENERATED].barred
    return issued


def _check_eligibility(trial: LiveTrial, request: AllocationRequest) -> None:
    if request.eligible is False:
        raise Invalid(Fault("only someone who is eligible can be allocated", "eligible"))
    if trial.definition.criteria and not request.eligible:
        raise Invalid(Fault("confirm that each participant meets all this trial's criteria", "eligible"))
    if trial.definition.criteria and not request.ids:
        raise Invalid(
            Fault("this trial has criteria, so name each participant who meets them", "participants")
        )


def _not_paused(trial: LiveTrial, coming: dict[str, Arrival]) -> dict[str, Arrival]:
    if not in_force(trial.row):
        return coming
    if not is_paused(trial.row) and any(arrival.site is None for arrival in coming.values()):
        raise Invalid(Fault("enrolment is paused at some sites, so say which site this is", "site"))
    paused = {site for site in {arrival.site for arrival in coming.values()} if is_paused(trial.row, site)}
    return {name: arrival for name, arrival in coming.items() if arrival.site not in paused}


def _tell_of(trial: LiveTrial, issued: list[Participant]) -> None:
    """By site, and not by cohort, whose end would show what a look did."""
    by_site: dict[str | None, list[str]] = {}
    for participant in issued:
        by_site.setdefault(participant.site, []).append(participant.id)
    for site, ids in by_site.items():
        notify(trial, "participant.randomised", site, participants=ids)


def _awaited(trial: LiveTrial) -> int:
    """At the reader's own sites. Elsewhere, who is no longer awaited may be who has had an event."""
    awaited = awaited_names(trial.definition)
    return sum(
        bool(participant.lacks(awaited)) and trial.actor.reaches(participant.site)
        for participant in backlog_of(trial).people
    )


def allocation_of(trial: LiveTrial, participant: Participant, *, sealed: bool = False) -> Allocation:
    """All that an allocation shows goes through here, so that blinding has one place.

    If it is `sealed`, a blinded trial's arm is left out whoever asks.
    """
    knows = trial.knowledge
    allocation = Allocation(
        participant=participant.id,
        cohort=participant.cohort if knows.cohorts else 0,
        sequence=participant.sequence,
        site=participant.site,
        state=participant.state,
    )
    if knows.arms and not (sealed and trial.definition.blinded):
        allocation.arm = trial.definition.arms[participant.arm].name
    if participant.code is not None:
        allocation.code = participant.code
    if participant.stratum:
        allocation.stratum = participant.stratum
    if participant.barred:
        allocation.barred_arms = list(participant.barred)
    if trial.definition.baseline and knows.values:
        allocation.baseline = participant.baseline
    return allocation


def redraw_unissued(trial: LiveTrial) -> None:
    """As the next request would. A cohort that has no more slots to give ends, and its look is taken."""
    cohort = current_cohort(trial)
    if _is_issuing(trial) and cohort and unissued(trial, cohort) and not len(queued(trial, cohort)):
        _Issuer(trial, {}).redraw(cohort, backlog_of(trial).rows)


def _is_issuing(trial: LiveTrial) -> bool:
    return not trial.row.finished and trial.ending == "open" and not trial.awaits_decision


class _Issuer:
    """Issues slots in order, and plans cohorts as they are needed."""

    def __init__(self, trial: LiveTrial, coming: dict[str, Arrival]) -> None:
        self._trial, self._coming = trial, coming
        self._backlog: Rows | None = None
        self._turned_away: dict[str, Arrival] = {}
        self._open_arms: list[str] = []  # when the last of them was

    def issue(self, ids: list[str]) -> list[Participant]:
        """Slots for as many of `ids` as can have one now; without ids, the rest of a cohort.

        A reader who may not know where the cohort ends gets one slot instead of the rest.
        """
        trial, done = self._trial, list[Participant]()
        while (len(done) < len(ids) or not done) and len(arms := self._next_arms()):
            rest = len(arms) if trial.knowledge.cohorts else 1
            names = ids[len(done) : len(done) + len(arms)] if ids else self._generated_ids(rest)
            if passed_over := self._without_choice(names if ids else [GENERATED]):
                if not (ids := [name for name in ids if name not in passed_over]):
                    break
                continue
            coming = [self._coming[name if ids else GENERATED] for name in names]
            batch = [
                newcomer(
                    trial.definition,
                    trial.row.last_sequence + 1 + index,
                    name,
                    int(arms[index]),
                    trial.row.last_cohort,
                    coming[index].site,
                )
                for index, name in enumerate(names)
            ]
            for participant, arrival in zip(batch, coming, strict=True):
                participant.baseline, participant.barred = arrival.baseline, arrival.barred
            assign_arms(trial, batch)
            participants.enrol(trial, batch, confirmed=bool(trial.definition.criteria))
            done += batch
            if self._backlog is not None:
                self._backlog = self._backlog.followed_by(engine_rows(trial.definition, batch))
        if self._turned_away:
            note_turned_away(trial, self._turned_away, self._open_arms)
        return done

    def _without_choice(self, names: list[str]) -> set[str]:
        """Those with fewer than two open arms. A blinded reader is not told why they have to wait."""
        trial = self._trial
        found = list(compress(names, without_choice(trial, [self._coming[name].barred for name in names])))
        if found and trial.knowledge.course:
            who = "these participants" if found == [GENERATED] else listed([quoted(name) for name in found])
            message = f"fewer than two of the arms that are enrolling can be given to {who}; leave them out"
            raise Conflict(Fault(message, "participants"))
        if found and (cohort := current_cohort(trial)):
            self._turned_away |= {name: self._coming[name] for name in found}
            self._open_arms = list(compress(trial.definition.arm_names, on_offer(trial, cohort)))
        return set(found)

    def _next_arms(self) -> Ints:
        trial = self._trial
        while _is_issuing(trial):
            cohort = current_cohort(trial)
            if cohort is not None and len(arms := queued(trial, cohort)):
                return arms
            if self._backlog is None:
                self._backlog = backlog_of(trial).rows
            if cohort is not None and unissued(trial, cohort):
                self.redraw(cohort, self._backlog)
            elif not (may_open_cohort(trial.design, self._backlog) and self._open_next(self._backlog)):
                break
        return np.zeros(0, np.int64)

    def redraw(self, cohort: Cohort, backlog: Rows) -> None:
        if not fill_cohort(self._trial, cohort, backlog):
            # The cohort ends short, which may make a look due.
            catch_up(self._trial)
            self._backlog = None

    def _open_next(self, backlog: Rows) -> bool:
        trial, row = self._trial, self._trial.row
        cohort = open_cohort(trial, backlog)
        if cohort is None and not (
            backlog.pending.any()
            or trial.design.schedule.is_idle(trial.design, trial.look, row.last_cohort + 1)
        ):
            row.ending, row.ending_reason = "await-outcomes", "the algorithm has no more slots to give"
            trial.audit("enrolment.closed", {"wait": True}, row.ending_reason, by=SYSTEM)
            catch_up(trial)
        return cohort is not None

    def _generated_ids(self, count: int) -> list[str]:
        first = self._trial.row.last_sequence + 1
        names = [f"P{sequence:06d}" for sequence in range(first, first + count)]
        # An EDC may have used one of these for its own participant.
        while taken := participants.by_id(self._trial, names):
            names = [f"{name}x" if name in taken else name for name in names]
        return names
