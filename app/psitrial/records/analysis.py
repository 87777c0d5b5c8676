"""What an externally allocated trial would conclude from one upload, with nothing stored."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

from pydantic import Field

from psitrial.certificates.account import account_of
from psitrial.certificates.assumptions import assumptions
from psitrial.certificates.case import FinalCase
from psitrial.certificates.conduct import Conduct, allocated_in
from psitrial.certificates.data import engine_closures
from psitrial.certificates.documents.account import Account
from psitrial.certificates.documents.certificate import ClosureRecord
from psitrial.certificates.documents.result import Result
from psitrial.certificates.results import result_of
from psitrial.certificates.warnings import final_warnings
from psitrial.definition.checks import parse_definition
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.phrases import counted, listed
from psitrial.definition.randomisation import randomisation_of
from psitrial.definition.secondary import awaited_names
from psitrial.definition.translate import method_of, translate
from psitrial.engine.looks import Ending, advance, with_closures
from psitrial.engine.parts import Design, Look
from psitrial.errors import Invalid, quoted
from psitrial.intake.rows import Intake
from psitrial.records.backlog import Backlog, external_backlog
from psitrial.records.final.finished import Finished
from psitrial.records.following import deviators_of, followed_of, imputed_of, late_values, leavers_of
from psitrial.records.given_stages import given_assumptions, keeping_as_in_the_data, last_look_in_stages
from psitrial.records.participant import Participant
from psitrial.records.reconcile import reconcile
from psitrial.records.register import Register
from psitrial.records.safety import closures_on_all_data, open_alarms
from psitrial.records.stages import (
    check_arms_are_dated,
    check_external_cohorts,
    check_first_stages,
    place_in_stages,
)

# They say how psitrial would have allocated, or whom it would have asked.
_OF_A_LIVE_TRIAL = ("control_share", "equal_share", "randomisation", "blinded", "stops", "criteria")


class Analysed(Result):
    enrolled: int
    warnings: list[str] = Field(
        description="What the reading passed over, and what casts doubt on the result."
    )
    assumptions: list[str]
    account: Account
    ignored_columns: list[str]


class _Uploaded(Register):
    people: Iterable[Participant] = ()

    def everyone(self) -> Iterable[Participant]:
        return self.people


def as_external(definition: TrialDefinition) -> TrialDefinition:
    if method_of(definition).is_platform(definition):
        # No trial may be locked so, since it could not know the stages. Here the file gives them.
        as_run = {
            "allocation": "external",
            "stops": "automatic",
            "randomisation": randomisation_of(definition),
        }
        return definition.model_copy(update=as_run)
    document = {field: value for field, value in definition.plain().items() if field not in _OF_A_LIVE_TRIAL}
    for arm in document["arms"]:
        arm.pop("max_participants", None)
    return parse_definition(document | {"allocation": "external"})


def analyse_upload(
    definition: TrialDefinition,
    intake: Intake,
    *,
    ended: bool,
    absent_is_missing: bool,
    censored_is_final: bool,
    was_external: bool = False,
    when_finished: Callable[[Finished], None] | None = None,
) -> Analysed:
    design = translate(definition)
    register = _Uploaded(definition, design)
    states = {row.participant: row.state for row in intake.rows if row.state}
    register.voided = list(states.values()).count("void")
    found = reconcile(
        register,
        intake,
        may_correct=False,
        in_enrolment_order=True,
        absent_is_missing=absent_is_missing,
        censored_is_final=censored_is_final,
    )
    if is_platform := method_of(definition).is_platform(definition):
        check_arms_are_dated(definition, intake)
    if found.faults:
        raise Invalid(found.faults)
    for change in found.changes:
        change.apply(definition.baseline_names)
    register.people = everyone = sorted(found.newcomers, key=lambda participant: participant.sequence)
    if not everyone:
        raise Invalid("the data have no participant with an arm; name the column of arms in a mapping")
    for participant in everyone:
        participant.state = states.get(participant.id, participant.state)
    # Where psitrial allocated, a cohort need not have had its planned size, so only the file can say.
    has_cohorts = is_platform or (not was_external and any(row.stage for row in intake.rows))
    if has_cohorts:
        place_in_stages(definition, replace(design, external=False), everyone, intake.rows)
    else:
        check_external_cohorts(everyone, intake.rows)
    backlog = external_backlog(definition, design, everyone, 0, everyone[-1].sequence)
    if has_cohorts:
        backlog = replace(backlog, whole_cohorts=_whole_cohorts(design, everyone))
    if not (people := backlog.people):
        raise Invalid("every participant in the data is voided")
    if is_platform:
        check_first_stages(definition, design, backlog.rows)

    last_look = last_look_in_stages if has_cohorts and design.schedule.shrinks else _last_look
    look, closures, departures = last_look(register, backlog, ended)
    analysed = look.tally.participants
    later = Backlog.of(definition, people[analysed:], 0)
    register.analysed_sequence = people[analysed - 1].sequence if analysed else 0
    conduct = Conduct(
        later.rows,
        [*late_values(register), *later.awaited(definition)],
        imputed=imputed_of(register),
        leavers=leavers_of(register, everyone),
        deviators=deviators_of(register),
        followed=followed_of(register),
        closures=closures,
        allocated=allocated_in(backlog.rows.between(0, analysed), [each.site for each in people[:analysed]]),
    )
    account = account_of(definition, design, look, conduct)
    result = result_of(definition, design, look, account, backlog.rows.between(0, analysed))
    tripped = open_alarms(register, look, later.rows)
    numbered = sum("in_enrolment_order" in participant.timing for participant in people)
    case = FinalCase(
        definition, design, look, result, account, tripped, conduct.leavers, backlog.rows, numbered
    )
    unused = [] if look.finished else _not_analysed(definition, later.people, backlog.first_gap)
    analysis = Analysed(
        **dict(result),
        enrolled=len(people),
        warnings=[*intake.warnings, *found.warnings, *unused, *departures, *final_warnings(case)],
        assumptions=[*assumptions(case), *(given_assumptions(definition, design) if has_cohorts else ())],
        account=account,
        ignored_columns=intake.ignored_columns,
    )
    if when_finished and look.finished:
        told = analysis.assumptions, analysis.warnings
        when_finished(Finished(definition, design, look, result, account, *told, people))
    return analysis


def _whole_cohorts(design: Design, everyone: list[Participant]) -> int:
    """Of those that a file gives. The last may be short only because the trial is full."""
    last = everyone[-1].cohort
    size = sum(participant.cohort == last for participant in everyone)
    is_full = sum(not participant.is_void for participant in everyone) >= design.max_participants
    return last - (size < design.schedule.cohort_size(replace(design, external=False), last) and not is_full)


def _last_look(
    register: Register, backlog: Backlog, ended: bool
) -> tuple[Look, list[ClosureRecord], list[str]]:
    """With the safety rules' closures, and a warning for each selection that the data show to be another."""
    design, rows, look = register.design, backlog.rows, Look.start(register.design)
    records = closures_on_all_data(register, look, rows)
    closures = engine_closures(register.definition, records)
    ending: Ending = "await-outcomes" if ended and backlog.first_gap is None else "open"
    departures = list[str]()
    for taken in advance(
        design,
        look,
        rows,
        backlog.whole_cohorts,
        seed=b"",
        closures=closures,
        ending=ending,
        decide=partial(keeping_as_in_the_data, register, rows, departures),
    ):
        look = taken
    return look if look.finished else with_closures(look, closures), records, departures


def _not_analysed(definition: TrialDefinition, later: list[Participant], gap: int | None) -> list[str]:
    if not later:
        return []
    awaited = awaited_names(definition)
    if gap is not None:
        why = f"no one has the sequence number {gap:,}"
    elif pending := [participant for participant in later if participant.lacks(awaited)]:
        who = listed([quoted(participant.id) for participant in pending])
        why = f"a value is pending for {who}. Write NA for one that will never come"
    else:
        why = "the next look needs more. If enrolment has ended, say so"
    return [f"No look has used the last {counted(len(later), 'participant')}: {why}."]
