"""What an externally allocated trial would conclude from one upload, with nothing stored."""

from collections.abc import Callable, Iterable

import numpy as np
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
from psitrial.definition.secondary import awaited_names
from psitrial.definition.translate import translate
from psitrial.engine.advice import kept_in_fact
from psitrial.engine.looks import Ending, acted_on, advance, with_closures
from psitrial.engine.parts import Look
from psitrial.engine.safety import watched_arms
from psitrial.errors import Invalid, quoted
from psitrial.intake.rows import Intake
from psitrial.records.backlog import Backlog, external_backlog
from psitrial.records.final.finished import Finished
from psitrial.records.following import deviators_of, followed_of, imputed_of, late_values
from psitrial.records.participant import Participant
from psitrial.records.reconcile import reconcile
from psitrial.records.register import Register
from psitrial.records.safety import open_alarms, safety_closures

# They say how psitrial would have allocated, or whom it would have asked.
_OF_A_LIVE_TRIAL = ("control_share", "equal_share", "randomisation", "blinded", "stops")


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
    if found.faults:
        raise Invalid(found.faults)
    for change in found.changes:
        change.apply(definition.baseline_names)
    register.people = people = sorted(found.newcomers, key=lambda participant: participant.sequence)
    if not people:
        raise Invalid("the data have no participant with an arm; name the column of arms in a mapping")
    backlog = external_backlog(definition, design, people, 0, people[-1].sequence)

    look, closures, departures = _last_look(register, backlog, ended)
    analysed = look.tally.participants
    later = Backlog.of(definition, people[analysed:], 0)
    register.analysed_sequence = people[analysed - 1].sequence if analysed else 0
    conduct = Conduct(
        later.rows,
        [*late_values(register), *later.awaited(definition)],
        imputed=imputed_of(register),
        deviators=deviators_of(register),
        followed=followed_of(register),
        closures=closures,
        allocated=allocated_in(backlog.rows.between(0, analysed), [each.site for each in people[:analysed]]),
    )
    account = account_of(definition, design, look, conduct)
    result = result_of(definition, design, look, account, backlog.rows.between(0, analysed))
    tripped = open_alarms(register, look, later.rows)
    numbered = sum("in_enrolment_order" in participant.timing for participant in people)
    case = FinalCase(definition, design, look, result, account, tripped, (), backlog.rows, numbered)
    unused = [] if look.finished else _not_analysed(definition, later.people, backlog.first_gap)
    analysis = Analysed(
        **dict(result),
        enrolled=len(people),
        warnings=[*intake.warnings, *found.warnings, *unused, *departures, *final_warnings(case)],
        assumptions=assumptions(case),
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
    reported = np.isin(np.arange(design.arms), rows.arm[~np.isnan(rows.values).all(axis=1)])
    arrived = look.tally.adding(design, rows.arm, rows.values)
    records = safety_closures(register, look, arrived, reported & watched_arms(design, look))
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
