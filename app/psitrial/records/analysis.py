"""What an externally allocated trial would conclude from one upload, with nothing stored."""

from collections.abc import Callable, Iterable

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
from psitrial.engine.advice import kept_in_fact
from psitrial.engine.looks import Ending, acted_on, advance, with_closures
from psitrial.engine.parts import Look
from psitrial.errors import Invalid, quoted
from psitrial.intake.rows import Intake
from psitrial.records.backlog import Backlog, external_backlog
from psitrial.records.final.finished import Finished
from psitrial.records.following import deviators_of, followed_of, imputed_of, late_values, leavers_of
from psitrial.records.participant import Participant
from psitrial.records.platform import last_look_of_platform, platform_assumptions
from psitrial.records.reconcile import reconcile
from psitrial.records.register import Register
from psitrial.records.safety import closures_on_all_data, open_alarms
from psitrial.records.stages import check_arms_are_dated, check_first_stages, place_in_stages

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
    when_finished: Callable[[Finished], None] | None = None,
) -> Analysed:
    design = translate(definition)
    register = _Uploaded(definition, design)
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
    if is_platform:
        place_in_stages(definition, design, everyone, intake.rows)
    backlog = external_backlog(definition, design, everyone, 0, everyone[-1].sequence)
    if not (people := backlog.people):
        raise Invalid("every participant in the data is voided")
    if is_platform:
        check_first_stages(definition, design, backlog.rows)

    last_look = last_look_of_platform if is_platform else _last_look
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
        assumptions=[*assumptions(case), *(platform_assumptions(definition) if is_platform else ())],
        account=account,
        ignored_columns=intake.ignored_columns,
    )
    if when_finished and look.finished:
        told = analysis.assumptions, analysis.warnings
        when_finished(Finished(definition, design, look, result, account, *told, people))
    return analysis


def _last_look(
    register: Register, backlog: Backlog, ended: bool
) -> tuple[Look, list[ClosureRecord], list[str]]:
    """With the safety rules' closures, and a warning for each selection that the data show to be another."""
    design, rows, look = register.design, backlog.rows, Look.start(register.design)
    records = closures_on_all_data(register, look, rows)
    closures = engine_closures(register.definition, records)
    ending: Ending = "await-outcomes" if ended and backlog.first_gap is None else "open"
    departures = []

    def as_in_the_data(held: Look) -> Look:
        kept = kept_in_fact(design, held, rows)
        if kept and kept != acted_on(design, held).kept.get(held.number, kept):
            names = listed([register.definition.arm_names[arm] for arm in kept], len(kept))
            departures.append(f"Look {held.number} would keep other arms, but the data go on with {names}.")
        return held.keeping(kept)

    for taken in advance(
        design,
        look,
        rows,
        backlog.whole_cohorts,
        seed=b"",
        closures=closures,
        ending=ending,
        decide=as_in_the_data,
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
