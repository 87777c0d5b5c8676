"""Outcomes sent as JSON."""

from functools import cache
from typing import Annotated, Any

from pydantic import AfterValidator, Field, ValidationError, WithJsonSchema

from psitrial import limits
from psitrial.definition.baseline import read_baseline
from psitrial.definition.covariates import SITE
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.families.base import Value
from psitrial.definition.fields import MOST_FAULTS, Id, Model, Name, Reason, faults_of, few_faults, folded
from psitrial.definition.parts.endpoint import Endpoint
from psitrial.definition.population import DeviationKind
from psitrial.definition.times import moment_of
from psitrial.definition.values import accepted
from psitrial.definition.visits import by_their_visits, in_visit_order, repeated
from psitrial.errors import Fault, Invalid, quoted, unknown
from psitrial.intake.meaning.arm_lists import ARM_LISTS
from psitrial.intake.rows import Intake, OutcomeRow

# Checked against its endpoint, which gives a better message than a union's.
Reported = Annotated[Any, WithJsonSchema({"type": ["number", "boolean", "string", "object", "null"]})]
Values = Annotated[dict[str, Reported], Field(max_length=100)]
ArmNames = Annotated[list[Name], Field(max_length=limits.BARRING_ARMS)]


class Outcome(Model):
    participant: Id
    values: Values = Field(
        {},
        description="By endpoint. An absent one is pending; null is missing for good. "
        'A time to an event is `{"time": 412, "event": true}`, and may be `"final": true`. '
        'Visits are `{"w2": 30}`, and each is pending or missing by itself.',
    )
    baseline: Values = Field({}, description="By covariate, in the same way.")
    take_back: Annotated[list[Name], Field(max_length=100)] = Field(
        [], description="Endpoints that are to be pending again, as after an entry for the wrong person."
    )
    site: Name | None = Field(None, description="To correct their site, and the covariate `site` with it.")
    deviation: DeviationKind | None = Field(
        None, description="Records a protocol deviation, unless they have one of this kind."
    )
    arm: Name | None = None
    sequence: Annotated[int, Field(ge=1, le=2 * limits.PARTICIPANTS)] | None = None
    enrolled_at: Annotated[str, Field(max_length=50), AfterValidator(moment_of)] | None = Field(
        None,
        description="In an external trial with a window: a date or time, in ISO 8601. Default zone: UTC.",
    )
    exclude_arms: ArmNames | None = Field(
        None, description="In an external trial: the arms that were excluded for them before the draw."
    )
    barred_arms: ArmNames | None = Field(
        None, description="The same with those that `eligible` barred then. Default: those that it bars now."
    )
    previous: Values | None = Field(
        None, description="For a correction: the values that it expects to replace."
    )


class Submission(Model):
    outcomes: Annotated[list[Outcome], Field(max_length=limits.PARTICIPANTS), few_faults(limits.PARTICIPANTS)]
    reason: Reason | None = Field(None, description="Needed to change a value that is recorded.")


def parse_submission(document: Any) -> Submission:
    try:
        return Submission.model_validate(document)
    except ValidationError as error:
        raise Invalid(faults_of(error.errors())) from None


def intake_of(submission: Submission, definition: TrialDefinition, *, with_arms: bool) -> Intake:
    endpoints = {folded(e.name): e for e in definition.endpoints} | {e.name: e for e in definition.endpoints}
    endpoints |= {folded(e.heading): e for e in repeated(definition)}
    arms = {key: name for name in definition.arm_names for key in (folded(name), name)}
    covariates = set(map(folded, definition.baseline_names))
    intake, rows = Intake(), dict[str, OutcomeRow]()

    @cache
    def endpoint_named(name: str) -> Endpoint:
        if folded(name) in covariates:
            raise ValueError("this is a covariate; send it in `baseline`, beside `values`")
        if (endpoint := endpoints.get(name) or endpoints.get(folded(name))) is None:
            raise ValueError(unknown("endpoint", name, [each.heading for each in in_visit_order(definition)]))
        return endpoint

    def is_every_visit(name: str) -> bool:
        return bool(endpoint_named(name).visits) and folded(name) == folded(endpoint_named(name).name)

    def checked(values: dict[str, Any], path: str, into: dict[str, Value]) -> dict[str, Value]:
        for name, reported in values.items():
            try:
                endpoint = endpoint_named(name)
                if is_every_visit(name):
                    for visit, value in by_their_visits(endpoint, reported):
                        checked({endpoint.heading_at(visit): value}, path, into)
                    continue
                value = accepted(endpoint, reported)
                if into.setdefault(endpoint.name, value) != value:
                    raise ValueError("this participant has two different values here; send one")
            except ValueError as error:
                intake.faults.append(Fault(str(error), f"{path}.{name[: limits.NAME_LENGTH]}"))
        return into

    for index, outcome in enumerate(submission.outcomes):
        if len(intake.faults) >= MOST_FAULTS:
            break
        path = f"outcomes[{index}]"
        row = rows.setdefault(outcome.participant, OutcomeRow(outcome.participant, {}, path=path))
        checked(outcome.values, f"{path}.values", row.values)
        for name, reported in outcome.values.items():
            if isinstance(reported, dict) and reported.get("final") and folded(name) in endpoints:
                row.final += (endpoints[folded(name)].name,)
        if outcome.baseline:
            read_baseline(definition, outcome.baseline, f"{path}.baseline", intake.faults, row.values)
        if outcome.site is not None:
            row.site = row.site or outcome.site
            if folded(row.site) != folded(outcome.site):
                intake.faults.append(Fault(f"{quoted(row.participant)} has two sites; send one", path))
            elif SITE in definition.baseline_names:
                read_baseline(definition, {SITE: row.site}, path, intake.faults, row.values)
        if outcome.deviation and row.deviation != "major":
            row.deviation = outcome.deviation
        for field in ARM_LISTS:
            if (named := getattr(outcome, field)) is None:
                continue
            named = tuple(sorted({arms.get(folded(name), name) for name in named}))
            if getattr(row, field) not in (None, named):
                intake.faults.append(
                    Fault(f"{quoted(row.participant)} has two lists; send one", f"{path}.{field}")
                )
            setattr(row, field, named)
        for name in outcome.take_back:
            try:
                if is_every_visit(name):
                    example = quoted(endpoint_named(name).heading)
                    raise ValueError(f"{quoted(name)} has several visits; name each one, as in {example}")
                row.taken_back += (endpoint_named(name).name,)
            except ValueError as error:
                intake.faults.append(Fault(str(error), f"{path}.take_back"))
        if not row.values.keys().isdisjoint(row.taken_back):
            intake.faults.append(Fault("give a value or take it back, not both", f"{path}.take_back"))
        if outcome.previous is not None:
            of_baseline = {name: old for name, old in outcome.previous.items() if folded(name) in covariates}
            of_endpoints = {name: old for name, old in outcome.previous.items() if name not in of_baseline}
            row.previous = checked(of_endpoints, f"{path}.previous", row.previous or {})
            read_baseline(definition, of_baseline, f"{path}.previous", intake.faults, row.previous)
        arm = None
        if outcome.arm is not None and not with_arms:
            intake.ignored_columns = ["arm"]
        elif (
            outcome.arm is not None
            and (arm := arms.get(outcome.arm) or arms.get(folded(outcome.arm))) is None
        ):
            intake.faults.append(Fault(unknown("arm", outcome.arm, definition.arm_names), f"{path}.arm"))
        row.arm, row.sequence = row.arm or arm, row.sequence or outcome.sequence
        row.enrolled_at = row.enrolled_at or outcome.enrolled_at
        if outcome.enrolled_at not in (None, row.enrolled_at):
            intake.faults.append(
                Fault(f"{quoted(row.participant)} has two times of enrolment; send one", path)
            )
        if arm not in (None, row.arm) or outcome.sequence not in (None, row.sequence):
            intake.faults.append(
                Fault(f"{quoted(row.participant)} has two arms or sequences; send one", path)
            )
    intake.rows = list(rows.values())
    return intake
