"""Entering again, from the EDC's list, the allocations that a restore has lost. No arm is drawn here."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Annotated

import numpy as np
from pydantic import AfterValidator, BaseModel, Field, ValidationError

from psitrial import limits
from psitrial.certificates.amendments import versions_of
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.eligibility import barred_for, excluded_in
from psitrial.definition.fields import MOST_FAULTS, Id, Model, Name, Reason, faults_of, few_faults, folded
from psitrial.definition.times import moment_of
from psitrial.engine.parts import UNASSIGNED
from psitrial.engine.sampling.cohort_strata import has_blocks
from psitrial.errors import Conflict, Fault, Invalid, quoted, unknown
from psitrial.intake.allocation_lists import read_allocation_list
from psitrial.intake.meaning.arm_lists import ARM_LISTS
from psitrial.records import identities
from psitrial.records.participant import Participant, newcomer
from psitrial.service.storage.tables import Cohort
from psitrial.service.trials.running.baselines import Arrival, Entrant, arrivals
from psitrial.service.trials.running.cohorts import open_cohort
from psitrial.service.trials.running.conduct import ParticipantRequest, void
from psitrial.service.trials.running.progress import catch_up
from psitrial.service.trials.running.restoring import refuse_unless_held
from psitrial.service.trials.running.stratifying import assign_arms, note_blocks, without_choice
from psitrial.service.trials.stored import participants
from psitrial.service.trials.stored.backlog import SLOT, backlog_of, current_cohort, issued, queued, unissued
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.trials.stored.participants import StoredRegister
from psitrial.service.trials.stored.restores import keep_restores, restores_of
from psitrial.service.trials.stored.unblinding import note_arms_read

_AMEND = "if an amendment was lost, make it again first"
_ADD_IN_TURN = "enter the cohorts before its first, then add it, and then enter the rest"
_BARRED_IN_TURN = (
    "if the amendment that added it was lost, enter the rows before this one and before its first cohort, "
    "then add it, and then enter the rest"
)
Place = Annotated[int, Field(ge=1, le=2 * limits.PARTICIPANTS)]


class Listed(Entrant):
    arm: Name
    sequence: Place | None = Field(
        None, description="Without it, the list must be in the order of allocation."
    )
    cohort: Place | None = Field(
        None,
        description="Needed under `staged`. Otherwise each cohort is by default filled before the next.",
    )
    site: Name | None = None
    code: Id | None = Field(None, description="Needed in a blinded trial.")
    enrolled_at: Annotated[Name, AfterValidator(moment_of)] | None = Field(
        None, description="When they were randomised. A follow-up window starts then."
    )
    barred_arms: list[Name] | None = Field(
        None,
        max_length=limits.BARRING_ARMS,
        description="As their allocation gave them. Default: `exclude_arms`, and what `eligible` bars now.",
    )
    void: bool = Field(False, description="They were voided, and are voided again.")


class AllocationList(Model):
    allocations: Annotated[
        list[Listed], Field(max_length=limits.PARTICIPANTS), few_faults(limits.PARTICIPANTS)
    ]
    reason: Reason


class Entered(BaseModel):
    entered: int
    unchanged: int = Field(description="Those that the backup had, in the same arm.")
    ignored_columns: list[str] = Field([], description="Of a file.")


def enter_file(trial: LiveTrial, body: bytes, content_type: str, reason: str | None) -> Entered:
    rows, ignored = read_allocation_list(body, content_type, trial.definition)
    places = list(rows)

    def in_file(fault: Fault) -> Fault:
        index, _, column = (fault.field or "").removeprefix("allocations[").partition("]")
        if not index.isdecimal():
            return fault
        return replace(fault, field=None, row=places[int(index)], column=column.rpartition(".")[2] or None)

    try:
        done = enter(
            trial, AllocationList.model_validate({"allocations": list(rows.values()), "reason": reason or ""})
        )
    except ValidationError as error:
        raise Invalid([in_file(fault) for fault in faults_of(error.errors())]) from None
    except (Invalid, Conflict) as error:
        if error.faults:
            placed = [in_file(fault) for fault in error.faults]
            error.detail, error.faults = error.detail.replace(str(error.faults[0]), str(placed[0])), placed
        raise
    if ignored:
        done.ignored_columns = ignored
    return done


def enter(trial: LiveTrial, sent: AllocationList) -> Entered:
    """All or nothing. The list may be the whole trial's, or come in parts."""
    refuse_unless_held(trial)
    if trial.is_external:
        raise Conflict(
            "this trial is allocated externally; upload its participants again, with their outcomes"
        )
    ids = [listed.participant for listed in sent.allocations]
    known = participants.by_id(trial, ids)
    identities.refuse_repeats(StoredRegister(trial), ids, known)
    # Whether a list is taken or refused tells the arms of those who are known.
    note_arms_read(trial, {each.id: each.sequence for each in known.values()}, "a list of allocations")
    names = trial.definition.arm_names
    arms = {folded(name): index for index, name in enumerate(names)}
    found = chain(_respelled(trial, sent, known), _faults(trial, sent, arms, known))
    if faults := list(islice(found, MOST_FAULTS)):
        raise Conflict(faults)

    lost = [
        (f"allocations[{i}]", each)
        for i, each in enumerate(sent.allocations)
        if each.participant not in known
    ]
    lost.sort(key=lambda pair: pair[1].sequence or 0)
    restores = restores_of(trial.row)
    restores[-1].allocations_entered += len(lost)
    if lost:
        keep_restores(trial.row, restores)
        trial.audit("allocations.reentered", {"count": len(lost)}, sent.reason)
    # Each voiding comes at once, since it may have made room under the cap for those after it.
    for listed in sent.allocations:
        if listed.void and listed.participant in known:
            void(trial, ParticipantRequest(participant=listed.participant, reason=sent.reason))
    versions = versions_of(trial.definition.locked, trial.amendments)
    for place, listed in lost:
        _enrol(trial, place, listed, arms[folded(listed.arm)], versions)
        if listed.void:
            void(trial, ParticipantRequest(participant=listed.participant, reason=sent.reason))
    catch_up(trial)
    return Entered(entered=len(lost), unchanged=len(known))


def _respelled(trial: LiveTrial, sent: AllocationList, known: dict[str, Participant]) -> Iterator[Fault]:
    """Under an id that a spreadsheet has rewritten, someone would be enrolled twice."""
    unplaced = {
        each.participant: index
        for index, each in enumerate(sent.allocations)
        if each.participant not in known and (each.sequence or 0) <= trial.row.last_sequence
    }
    present = {participant.id for participant in known.values()}
    for new, old in identities.respelled(StoredRegister(trial), unplaced, present, voided_too=True).items():
        yield Fault(
            f"{quoted(new)} looks like {quoted(old)}, who is not in the list; if a spreadsheet rewrote the "
            "ids, export them again as text. If these are two people, give each row its `sequence`",
            f"allocations[{unplaced[new]}].participant",
        )


def _faults(
    trial: LiveTrial, sent: AllocationList, arms: dict[str, int], known: dict[str, Participant]
) -> Iterator[Fault]:
    names = trial.definition.arm_names
    # When an arm is added decides which stages are its own.
    in_turn = trial.design.schedule.expects_arms(trial.row.last_cohort + 1)
    advice = f"if the amendment that added it was lost, {_ADD_IN_TURN}" if in_turn else _AMEND
    for index, listed in enumerate(sent.allocations):
        place, stored = f"allocations[{index}]", known.get(listed.participant)
        if (arm := arms.get(folded(listed.arm))) is None:
            yield Fault(f"{unknown('arm', listed.arm, names)}; {advice}", f"{place}.arm")
        elif strays := [(field, name) for field, name in _bars(listed) if folded(name) not in arms]:
            (field, name), remedy = strays[0], _BARRED_IN_TURN if in_turn else _AMEND
            yield Fault(f"{unknown('arm', name, names)}; {remedy}", f"{place}.{field}")
        elif stored is not None and stored.arm != arm:
            yield Fault(f"{quoted(stored.id)} is in another arm; check the list", f"{place}.arm")
        elif stored is not None and listed.site and folded(listed.site) != folded(stored.site or ""):
            # A site that was corrected since the backup would otherwise be lost unnoticed.
            was = f"is at {quoted(stored.site)}" if stored.site else "has no site"
            yield Fault(f"{quoted(stored.id)} {was} here; correct that first, or the list", f"{place}.site")
        elif (
            stored is not None
            and excluded_in(stored.barred)
            and not (listed.exclude_arms or listed.barred_arms)
        ):
            # The lost participants' exclusions would otherwise be lost unnoticed.
            message = f"{quoted(stored.id)} had an arm excluded; the list needs everyone's `exclude_arms`"
            yield Fault(message, f"{place}.exclude_arms")
        elif stored is None and trial.definition.blinded and listed.code is None:
            yield Fault("a blinded trial needs the code that the participant was given", f"{place}.code")
        elif stored is None and (objection := identities.id_objection(trial.definition, listed.participant)):
            yield Fault(objection, f"{place}.participant")


def _bars(listed: Listed) -> list[tuple[str, str]]:
    """Each arm that a row bars, after the field that names it."""
    return [(field, name) for field in ARM_LISTS for name in getattr(listed, field) or ()]


def _enrol(trial: LiveTrial, place: str, listed: Listed, arm: int, versions: list[TrialDefinition]) -> None:
    row = trial.row
    if listed.sequence not in (None, row.last_sequence + 1):
        message = f"the next allocation is number {row.last_sequence + 1:,}; the list must have each one once"
        raise Conflict(Fault(message, f"{place}.sequence"))
    if row.enrolled >= trial.design.max_participants:
        raise Conflict(
            Fault(f"this is past max_participants; mark those who were voided, or {_AMEND}", place)
        )
    site, baseline, barred = arrival = _arrival(trial, place, listed)
    if objection := _lost_bar(versions, listed.participant, arrival):
        raise Conflict(Fault(objection, f"{place}.barred_arms"))
    if (name := trial.definition.arm_names[arm]) in barred:
        message = f"{quoted(name)} is barred for {quoted(listed.participant)}; check the list, or {_AMEND}"
        raise Conflict(Fault(message, f"{place}.arm"))
    cohort = _cohort_for(trial, place, listed.cohort)
    if objection := _slot_objection(trial, cohort, arm):
        raise Conflict(Fault(objection, f"{place}.cohort"))
    participant = newcomer(
        trial.definition, row.last_sequence + 1, listed.participant, arm, row.last_cohort, site
    )
    participant.code, participant.baseline = participant.code and listed.code, baseline
    participant.barred = barred
    participant.stratum = {name: baseline[name] for name in trial.definition.strata}
    if listed.enrolled_at:
        participant.timing["enrolled_at"] = listed.enrolled_at
    elif not participant.timing:
        # The time of their event in the trail is not that of their randomisation.
        participant.timing["reentered"] = True
    if has_blocks(trial.design) or barred:
        _draw_in_block(trial, cohort, participant)
    _take_slot(trial, cohort, arm)
    participants.enrol(trial, [participant])


def _arrival(trial: LiveTrial, place: str, listed: Listed) -> Arrival:
    try:
        return arrivals(trial, {listed.participant: listed}, listed.site, {}, barred=listed.barred_arms)[
            listed.participant
        ]
    except Invalid as error:
        fields = ((fault, (fault.field or "").removeprefix("participants[0].")) for fault in error.faults)
        raise Invalid([replace(fault, field=f"{place}.{field}") for fault, field in fields]) from None


def _lost_bar(versions: list[TrialDefinition], participant: str, arrival: Arrival) -> str | None:
    """If the amendment that barred an arm were not made again, the trial would go on to give that arm."""
    site, baseline, barred = arrival
    for name in (name for name, cause in barred.items() if cause == "eligible"):
        if not any(name in barred_for(version, site, baseline) for version in reversed(versions)):
            return (
                f"{quoted(name)} was barred for {quoted(participant)}, and no `eligible` here bars it; "
                f"{_AMEND}. Otherwise give their site and levels as they were at the draw, or put the arm "
                "in `exclude_arms` if the site excluded it"
            )
    return None


def _cohort_for(trial: LiveTrial, place: str, number: int | None) -> Cohort:
    row, design, cohort = trial.row, trial.design, current_cohort(trial)
    is_full = cohort is not None and not unissued(trial, cohort)
    if number is None and design.schedule.shrinks and is_full:
        message = (
            f"the list runs past stage {row.last_cohort}, and a stage's size depends on the looks before it; "
            "give each row the `cohort` that it was allocated in"
        )
        raise Conflict(Fault(message, f"{place}.cohort"))
    number = number or row.last_cohort + (cohort is None or is_full)
    if cohort is not None and number == cohort.number > trial.look.cohorts:
        return cohort
    if number != row.last_cohort + 1 or design.schedule.is_last(row.last_cohort):
        raise Conflict(
            Fault(f"cohort {number:,} cannot follow cohort {row.last_cohort:,} here", f"{place}.cohort")
        )
    if cohort is not None:
        cohort.size = issued(trial, cohort)
        cohort.slots = cohort.slots[: cohort.size * SLOT.itemsize]
    opened = open_cohort(trial, backlog_of(trial).rows, restoring=True)
    assert opened is not None
    return opened


def _slot_objection(trial: LiveTrial, cohort: Cohort, arm: int) -> str | None:
    """The trial could not have given this slot, and `verify` would refuse its certificate."""
    if issued(trial, cohort) >= (most := trial.design.schedule.cohort_size(trial.design, cohort.number)):
        return f"cohort {cohort.number:,} has at most {most:,} participants; check the list, or {_AMEND}"
    name = trial.definition.arm_names[arm]
    if cohort.number <= (begun := trial.definition.joined.get(name, 0)):
        return f"{quoted(name)} was added after cohort {begun:,} began; give a later `cohort`"
    if not trial.design.schedule.arms_in(trial.design, cohort.number)[arm]:
        return (
            f"{quoted(name)} has its last stage before this one; check the list, or if the arm was added "
            f"again too early, restore again and {_ADD_IN_TURN}"
        )
    return None


def _draw_in_block(trial: LiveTrial, cohort: Cohort, participant: Participant) -> None:
    """Note their block, and give their slot the arm that its draw gives, to compare with the list."""
    if has_blocks(trial.design):
        note_blocks(trial, cohort, [participant])
    if not any(without_choice(trial, [participant.barred])) and len(drawn := queued(trial, cohort)):
        assign_arms(trial, [replace(participant, arm=int(drawn[0]))])


def _take_slot(trial: LiveTrial, cohort: Cohort, arm: int) -> None:
    """Where the list departs from the slots that are drawn, the rest of them are drawn again."""
    drawn, taken = queued(trial, cohort), issued(trial, cohort)
    rest = drawn[1:] if drawn[:1].tolist() in ([arm], [UNASSIGNED]) else drawn[:0]
    cohort.slots = cohort.slots[: taken * SLOT.itemsize] + np.append(arm, rest).astype(SLOT).tobytes()
    cohort.size = max(cohort.size, taken + 1)
