"""Which endpoints the claims read. The others are secondary: they are described, and hold nothing up."""

from collections.abc import Iterator

from psitrial import limits
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.parts.endpoint import Endpoint, Visit
from psitrial.definition.visits import names_by_visit, up_to_primary
from psitrial.engine.goals.registry import GOALS
from psitrial.errors import Fault, Message
from psitrial.methods.registry import RULEBOOKS


def is_compared(definition: TrialDefinition, endpoint: Endpoint) -> bool:
    """Whether the goal ranks arms by this endpoint itself, or tests its trend."""
    if by := definition.choose_by or definition.dose_response:
        return endpoint.name == by.endpoint
    goal = GOALS.get(definition.goal)
    return endpoint.better != "neither" and not (goal and goal.comparison.alone)


def in_claims(definition: TrialDefinition) -> list[Endpoint]:
    limited = {constraint.endpoint for constraint in definition.constraints}
    summed = {name for weights in definition.sums for name, weight in weights.items() if weight}
    return [e for e in definition.endpoints if e.name in limited | summed or is_compared(definition, e)]


def secondary_names(definition: TrialDefinition) -> list[str]:
    if not RULEBOOKS[definition.rules_version].has_secondary:
        return []
    claimed = set()
    for endpoint in in_claims(definition):
        claimed |= {endpoint.name, *map(names_by_visit(endpoint).get, up_to_primary(endpoint))}
    return [name for name in definition.endpoint_names if name not in claimed]


def awaited_endpoints(definition: TrialDefinition) -> list[Endpoint]:
    """Those that a look waits for."""
    secondary = secondary_names(definition)
    return [endpoint for endpoint in definition.endpoints if endpoint.name not in secondary]


def awaited_names(definition: TrialDefinition) -> list[str]:
    """The same, and then the covariates that they are adjusted for."""
    endpoints = awaited_endpoints(definition)
    covariates = dict.fromkeys(name for endpoint in endpoints for name in endpoint.adjust_for)
    return [*(endpoint.name for endpoint in endpoints), *covariates]


def secondary_faults(definition: TrialDefinition) -> Iterator[Fault]:
    if (
        count := sum(not isinstance(e, Visit) for e in awaited_endpoints(definition))
    ) > limits.ENDPOINTS_IN_CLAIMS:
        yield Fault(
            Message(
                "claims may read at most {endpoints_in_claims}, and read {count}; make the rest secondary, "
                "with {`better`} 'neither' and no {constraint}",
                endpoints_in_claims=limits.ENDPOINTS_IN_CLAIMS,
                count=count,
            ),
            "endpoints",
        )
