"""Which algorithm goes with which goal, constraint and stopping rule. The registries decide."""

from collections.abc import Callable, Iterable, Iterator

from pydantic import BaseModel

from psitrial.definition.definition import TrialDefinition
from psitrial.engine.goals.registry import GOALS, goals_of
from psitrial.engine.parts import Algorithm, Design
from psitrial.engine.sampling.stages import BLOCKS
from psitrial.errors import Fault, quoted, unknown
from psitrial.methods.anytime.sampling.registry import ALGORITHMS
from psitrial.methods.registry import RULEBOOKS


def support_faults(definition: TrialDefinition) -> Iterator[Fault]:
    if definition.is_staged:
        if "staged" not in RULEBOOKS[definition.rules_version].rules_for(BLOCKS):
            yield Fault(
                f"rules version {definition.rules_version} has no 'staged'; use the latest", "stopping"
            )
        return
    algorithm = ALGORITHMS.get(definition.algorithm)
    if algorithm is None:
        yield Fault(f"unknown algorithm; use one of {_listed(ALGORITHMS)}", "algorithm")
        return
    name, goal, rulebook = quoted(algorithm.name), definition.goal, RULEBOOKS[definition.rules_version]
    rules = rulebook.rules_for(algorithm)
    stopping = definition.stopping or next(iter(rules))
    if goal in GOALS and not algorithm.serves(goal):
        others = _those_that(lambda other: other.serves(goal))
        yield Fault(f"{name} supports {_listed(goals_of(algorithm))}; for {goal!r} use {others}", "goal")
    if definition.constraints and not algorithm.constraints:
        yield Fault(
            f"{name} takes no constraints; use {_those_that(lambda other: other.constraints)}", "constraints"
        )
    if stopping not in rules:
        others = _those_that(lambda other: stopping in rulebook.rules_for(other))
        remedy = (
            f"for {stopping!r} use {others}"
            if others
            else f"rules version {rulebook.version} has no {quoted(stopping)}"
        )
        yield Fault(f"{name} stops by {_listed(rules)}; {remedy}", "stopping")

    reserved = [field for field in ("control_share", "equal_share") if getattr(definition, field)]
    if definition.allocation == "external":
        caps = [
            f"arms[{i}].max_participants" for i, arm in enumerate(definition.arms) if arm.max_participants
        ]
        for field in reserved + caps:
            yield Fault("has no meaning when arms are allocated externally; remove it", field)
    if not algorithm.burn_in:
        for field in reserved:
            yield Fault(f"{name} plans its own rounds; remove it, or use 'weakest-link'", field)
        if definition.allocation == "external":
            yield Fault(
                f"{name} must choose the arms itself; use 'adaptive', or 'weakest-link'", "allocation"
            )


def delay_faults(design: Design) -> Iterator[Fault]:
    """A stop can be put off only where the guarantee covers every later look."""
    rule = design.rule
    if design.min_participants > design.max_participants:
        yield Fault(f"must be at most max_participants, {design.max_participants:,}", "min_participants")
    for field, is_set in (("stops", design.advised), ("min_participants", design.min_participants)):
        if is_set and rule.observe is not None:
            yield Fault(
                "this rule gives one verdict, which cannot be put off; remove it, or use 'mixture'",
                field,
            )
    if design.advised and rule.guarantee == "calibrated":
        yield Fault(
            "a calibration covers no look after an overruled stop; remove it, or use 'mixture'",
            "stops",
        )


def goal_faults(definition: TrialDefinition) -> Iterator[Fault]:
    """The goal is known, has the fields that it needs, and has none of another goal's."""
    goal = GOALS.get(definition.goal)
    if goal is None:
        yield Fault(unknown("goal", definition.goal, list(GOALS)), "goal")
        return
    if goal.since > definition.rules_version:
        yield Fault(f"rules version {definition.rules_version} has no such goal; use the latest", "goal")
    candidates = sum(not arm.control for arm in definition.arms)
    for field in goal.needs:
        if getattr(definition, field) is None:
            yield Fault(f"goal {goal.name!r} needs {goal.wanted(candidates)}", field)
    parts: list[tuple[str, BaseModel]] = [("", definition)]
    parts += [(f"arms[{index}].", arm) for index, arm in enumerate(definition.arms)]
    parts += [(f"endpoints[{index}].", endpoint) for index, endpoint in enumerate(definition.endpoints)]
    for field in dict.fromkeys(field for other in GOALS.values() for field in (*other.needs, *other.takes)):
        owners = [other.name for other in GOALS.values() if field in (*other.needs, *other.takes)]
        for place, part in parts if goal.name not in owners else ():
            if getattr(part, field, None) is not None:
                named = " or ".join(map(repr, owners))
                yield Fault(f"applies only to goal {named}; set that goal or remove it", place + field)


def _those_that(supports: Callable[[Algorithm], bool]) -> str:
    return _listed(name for name, algorithm in ALGORITHMS.items() if supports(algorithm))


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names))
