"""Whether each constraint makes sense, and whether some mean can meet them all."""

from collections.abc import Iterator

import numpy as np

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.events import event_objections
from psitrial.definition.families.registry import family_of
from psitrial.definition.parts.requirements import Constraint
from psitrial.engine.parts import Design
from psitrial.errors import Fault, Message, unknown


def constraint_faults(definition: TrialDefinition) -> Iterator[Fault]:
    for index, constraint in enumerate(definition.constraints):
        for field, message in _objections(definition, constraint):
            yield Fault(message, f"constraints[{index}]{field}")


def _objections(definition: TrialDefinition, constraint: Constraint) -> Iterator[tuple[str, str]]:
    endpoints = {endpoint.name: endpoint for endpoint in definition.endpoints}
    if constraint.versus and not any(arm.control for arm in definition.arms):
        yield ".versus", Message("needs an arm with `control: true`", code="needs_control")
    if (constraint.at_least is None) == (constraint.at_most is None):
        yield "", Message("give one of at_least and at_most; a range is two {constraints}")
    elif (constraint.endpoint is None) == (constraint.weights is None):
        yield "", Message("give one of endpoint and weights", code="no_measure")
    elif constraint.weights is not None and (constraint.scale or constraint.from_level is not None):
        yield ".weights", Message("a weighted sum takes no {`scale`} and no {`from_level`}; remove them")
    elif constraint.weights is not None:
        for message in weight_objections(definition, constraint.weights):
            yield ".weights", message
    elif constraint.endpoint not in endpoints:
        yield ".endpoint", unknown("endpoint", str(constraint.endpoint), list(endpoints))
    else:
        endpoint = endpoints[constraint.endpoint]
        for field, message in (
            event_objections(definition, endpoint, constraint)
            if constraint.is_on_event
            else family_of(endpoint).limit_objections(constraint)
        ):
            yield f".{field}", message


def weight_objections(definition: TrialDefinition, weights: dict[str, float]) -> Iterator[str]:
    for name in weights:
        if name not in definition.endpoint_names:
            yield unknown("endpoint", name, definition.endpoint_names)
    for endpoint in definition.endpoints:
        if weights.get(endpoint.name) and not family_of(endpoint).is_number:
            yield Message(
                "{name!r} has no number for each participant to add up; give it its own {constraint}",
                name=endpoint.name,
            )
    if max(map(abs, weights.values())) < 1e-15:
        yield "at least one weight must differ from 0"


def unmeetable_faults(design: Design) -> Iterator[Fault]:
    problem, endpoints = design.problem, design.endpoints
    if len(problem.constrained) < 2 and not (problem.constrained >= endpoints).any():
        return
    from scipy.optimize import linprog

    # The unknowns are an arm's means and the control's, in SDs so that the solver's tolerance suits all.
    # An event's mean is taken as one more unknown.
    free = [*range(endpoints), *problem.events]
    sd, measures = problem.sd[free], np.eye(len(problem.sd))[:, free]
    sums = [measure for measure in range(len(measures)) if measure not in free]
    measures[sums, :endpoints] = problem.weights[np.array(sums, np.int64) - endpoints]
    scale = problem.side / problem.sd[problem.constrained]
    rows = scale[:, None] * measures[problem.constrained] * sd
    rows = np.hstack([rows, -rows * problem.versus[:, None]])
    ranges = [np.divide(problem.families[measure].span, problem.sd[measure]) for measure in free] * 2

    def can_meet(count: int) -> bool:
        limits = (scale * problem.limit)[:count]
        return bool(linprog(np.zeros(len(ranges)), -rows[:count], -limits, bounds=ranges).status != 2)

    if not can_meet(len(rows)):
        culprit = next(index for index in range(len(rows)) if not can_meet(index + 1))
        others = Message(" together with the {constraints} before it") if culprit else ""
        yield Fault(f"no mean can meet this{others}; loosen or remove one", f"constraints[{culprit}]")
