"""The rules across a definition's fields. Every refusal says what would work."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from pydantic import ValidationError

from psitrial.definition.baseline import baseline_faults
from psitrial.definition.choice import choice_faults
from psitrial.definition.constraints import constraint_faults, unmeetable_faults
from psitrial.definition.criteria import criteria_faults
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.dose_response import dose_response_faults
from psitrial.definition.eligibility import barring_faults, eligible_faults
from psitrial.definition.estimated import estimated_faults
from psitrial.definition.families.base import Objections
from psitrial.definition.families.registry import family_of
from psitrial.definition.fields import faults_of, folded
from psitrial.definition.fingerprint import fingerprint
from psitrial.definition.parts.endpoint import Endpoint
from psitrial.definition.population import population_faults
from psitrial.definition.secondary import secondary_faults
from psitrial.definition.support import delay_faults, goal_faults
from psitrial.definition.translate import method_of, translate, with_defaults
from psitrial.definition.values import limit_objections
from psitrial.definition.visits import visit_faults
from psitrial.definition.windows import window_faults
from psitrial.engine.parts import Design
from psitrial.errors import Fault, Invalid, Message, quoted, unknown
from psitrial.methods.anytime.sampling.registry import ALGORITHMS
from psitrial.methods.anytime.schedule import control_slots
from psitrial.methods.registry import RULEBOOKS

RESERVED_COLUMNS = ("participant", "arm", "sequence")


def parse_definition(document: Any, rules_version: int | None = None) -> TrialDefinition:
    """A checked definition from parsed JSON."""
    try:
        return checked(TrialDefinition.model_validate(document).under(rules_version))
    except ValidationError as error:
        raise Invalid(faults_of(error.errors())) from None


def checked(definition: TrialDefinition) -> TrialDefinition:
    """Admit a new definition, and spell out its defaults. Raises Invalid."""
    check_version(definition)
    if faults := list(visit_faults(definition)):
        raise Invalid(faults)
    faults = [
        *_name_faults(definition),
        *_arm_faults(definition),
        *_endpoint_faults(definition),
        *estimated_faults(definition),
        *secondary_faults(definition),
        *window_faults(definition),
        *constraint_faults(definition),
        *_safety_faults(definition),
        *baseline_faults(definition, RESERVED_COLUMNS),
        *eligible_faults(definition),
        *population_faults(definition),
        *criteria_faults(definition),
        *correlation_faults(definition.correlation, len(definition.declared_endpoints), "correlation"),
        *method_of(definition).faults(definition),
        *goal_faults(definition),
        *choice_faults(definition),
        *dose_response_faults(definition),
    ]
    if not faults:
        definition = with_defaults(definition)
        design = translate(definition)
        faults = [
            *unmeetable_faults(design),
            *_plan_faults(definition, design),
            *_platform_faults(definition, design),
            *barring_faults(definition, design),
            *_calibration_faults(definition),
            *version_faults(definition, design),
            *delay_faults(design),
        ]
    if faults:
        raise Invalid(faults)
    return definition


def check_version(definition: TrialDefinition) -> None:
    if definition.rules_version not in RULEBOOKS:
        message = f"this psitrial has versions 1 to {max(RULEBOOKS)} of the rules; upgrade for a later one"
        raise Invalid(Fault(message, "rules_version"))


def version_faults(definition: TrialDefinition, design: Design) -> Iterator[Fault]:
    """What its version of the rules cannot run. A draft may have been admitted under an earlier one."""
    if objection := design.rule.objection(design):
        yield Fault(objection[1], objection[0])
    if definition.calibration and definition.calibration.rules_version != definition.rules_version:
        yield Fault(
            f"holds under rules version {definition.calibration.rules_version} only, and this design runs "
            f"under version {definition.rules_version}; calibrate it again",
            "calibration",
        )


def _name_faults(definition: TrialDefinition) -> Iterator[Fault]:
    for field, names in (("arms", definition.arm_names), ("endpoints", definition.endpoint_names)):
        seen: dict[str, str] = {}
        for index, name in enumerate(names):
            where = f"{field}[{index}].name"
            if folded(name) in seen:
                twin = quoted(seen[folded(name)])
                yield Fault(
                    f"duplicate of {twin}; names must differ by more than letter case or spacing", where
                )
            if field == "endpoints" and folded(name) in RESERVED_COLUMNS:
                yield Fault(f"{quoted(name)} is a column of every outcome file; choose another name", where)
            seen[folded(name)] = name


def _arm_faults(definition: TrialDefinition) -> Iterator[Fault]:
    controls = sum(arm.control for arm in definition.arms)
    if definition.max_arms and definition.max_arms < len(definition.arms):
        yield Fault(f"must be at least the {len(definition.arms)} that are listed", "max_arms")
    if controls > 1:
        yield Fault("only one arm can be the control", "arms")
    for index, arm in enumerate(definition.arms):
        if arm.control and arm.error_share is not None:
            yield Fault(
                "the control is never selected, so it has no share; remove it", f"arms[{index}].error_share"
            )
    if definition.control_share and not controls:
        yield Fault(Message("needs an arm with `control: true`", code="needs_control"), "control_share")
    if definition.control_share + definition.equal_share > 1:
        yield Fault(Message("{control_share} and {equal_share} must add up to at most 1"), "equal_share")
    algorithm = ALGORITHMS.get(definition.algorithm)
    if 0 < definition.max_participants < len(definition.arms) and not (algorithm and algorithm.features):
        yield Fault(f"must be at least {len(definition.arms)}, one for each arm", "max_participants")


def _endpoint_faults(definition: TrialDefinition) -> Iterator[Fault]:
    if all(endpoint.better == "neither" for endpoint in definition.endpoints):
        yield Fault(
            Message("at least one endpoint must have `better` 'higher' or 'lower'", code="nothing_compared"),
            "endpoints",
        )
    for index, endpoint in enumerate(definition.declared_endpoints):
        for field, message in _endpoint_objections(endpoint):
            lacks_sd = field == "sd" and endpoint.sd is None
            if not lacks_sd or method_of(definition).uses_declared_sd:
                yield Fault(message, f"endpoints[{index}].{field}")


def _endpoint_objections(endpoint: Endpoint) -> Objections:
    family = family_of(endpoint)
    yield from family.objections(endpoint)
    yield from limit_objections(endpoint)
    for field, margin in (("margin", endpoint.margin), ("cover_margin", endpoint.cover_margin)):
        if margin is None:
            continue
        if endpoint.better == "neither":
            yield (
                field,
                Message("arms are not compared on this endpoint; give its {constraint} a tolerance instead"),
            )
        elif objection := family.margin_objection(margin):
            yield field, objection


def may_be_watched(endpoint: Endpoint) -> bool:
    """By a safety rule."""
    return family_of(endpoint).can_be_harm


def _safety_faults(definition: TrialDefinition) -> Iterator[Fault]:
    endpoints = {endpoint.name: endpoint for endpoint in definition.endpoints}
    for index, rule in enumerate(definition.safety_rules):
        where = f"safety_rules[{index}].endpoint"
        if rule.endpoint not in endpoints:
            yield Fault(unknown("endpoint", rule.endpoint, list(endpoints)), where)
        elif (rule.at_most is None) == (rule.at_least is None):
            message = Message("give one of {`at_most`}, for a harm, and {`at_least`}, for a response")
            yield Fault(message, f"safety_rules[{index}].at_most")
        elif rule.at_least and definition.rules_version < 3:
            why = f"rules version {definition.rules_version} closes arms only for harm; remove this rule"
            yield Fault(why, f"safety_rules[{index}].at_least")
        else:
            endpoint = endpoints[rule.endpoint]
            family = family_of(endpoint)
            if objection := (family.response_objection if rule.at_least else family.harm_objection)(endpoint):
                yield Fault(objection, where)


def correlation_faults(
    matrix: list[list[float]] | None, size: int, field: str, of: str = "endpoints"
) -> Iterator[Fault]:
    if matrix is None:
        return
    if [len(row) for row in matrix] != [size] * size:
        yield Fault(f"must be {size} rows of {size} numbers, in the order of the {of}", field)
    elif not np.allclose(matrix, np.transpose(matrix)) or not np.allclose(np.diag(matrix), 1):
        yield Fault("must be symmetric, with 1 on the diagonal", field)
    elif np.linalg.eigvalsh(matrix)[0] < 1e-9:
        yield Fault("no data can have these correlations together; move them nearer to 0", field)


def _plan_faults(definition: TrialDefinition, design: Design) -> Iterator[Fault]:
    if definition.allocation == "adaptive" and design.algorithm.burn_in:
        burn_in = design.burn_in_per_arm * design.first_arms
        if burn_in > design.max_participants:
            yield Fault(
                Message(
                    "the burn-in alone needs {burn_in:,}; raise it, or lower {burn_in_per_arm}",
                    burn_in=burn_in,
                ),
                "max_participants",
            )
    if design.control_share and control_slots(design, design.cohort_size) >= design.cohort_size:
        yield Fault("the control's share would fill every cohort; use larger cohorts", "cohort_size")
    for part in (design.goal, design.algorithm):
        if objection := part.objection(design):
            yield Fault(objection[1], objection[0])


def _platform_faults(definition: TrialDefinition, design: Design) -> Iterator[Fault]:
    if definition.max_arms is None:
        return
    if "add_arms" not in design.rule.amendable:
        yield Fault(
            Message(
                "a late arm is compared fairly only under stopping {'concurrent'} or {'staged'}; set one"
            ),
            "max_arms",
        )
    if definition.dose_order:
        yield Fault(
            Message("an added arm would have no place in the order; remove this or {`max_arms`}"),
            "dose_order",
        )
    for index, arm in enumerate(definition.arms):
        if arm.error_share is not None:
            yield Fault(
                Message("with {`max_arms`} every arm has an equal share; remove it"),
                f"arms[{index}].error_share",
            )


def _calibration_faults(definition: TrialDefinition) -> Iterator[Fault]:
    calibration = definition.calibration
    if calibration is None:
        if definition.stopping == "calibrated":
            yield Fault(
                Message("stopping {'calibrated'} needs the {`calibration`} from a study's report"),
                "calibration",
            )
    elif definition.stopping != "calibrated":
        yield Fault(Message("applies only to stopping {'calibrated'}; set that or remove it"), "calibration")
    elif calibration.rules_version != definition.rules_version:
        return  # `version_faults` says so
    elif calibration.design != fingerprint(definition):
        yield Fault("was made for another design; calibrate this one, exactly as it stands", "calibration")
    elif calibration.false_claim_bound > definition.delta:
        yield Fault("was not confirmed at this delta; calibrate again with more runs", "calibration")
