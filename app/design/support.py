"""Which algorithm goes with which goal, constraint and stopping rule. The registry decides."""

from collections.abc import Callable, Iterable, Iterator

from app.design.definition import TrialDefinition
from app.engine.algorithms.base import Algorithm
from app.engine.algorithms.registry import ALGORITHMS
from app.errors import Fault, quoted


def support_faults(definition: TrialDefinition) -> Iterator[Fault]:
    algorithm = ALGORITHMS.get(definition.algorithm)
    if algorithm is None:
        yield Fault(f"unknown algorithm; use one of {_listed(ALGORITHMS)}", "algorithm")
        return
    name, goal = quoted(algorithm.name), definition.goal
    stopping = definition.stopping or algorithm.default_stopping
    if goal not in algorithm.goals:
        others = _those_that(lambda other: goal in other.goals)
        yield Fault(f"{name} supports {_listed(algorithm.goals)}; for {goal!r} use {others}", "goal")
    if definition.constraints and not algorithm.constraints:
        yield Fault(
            f"{name} takes no constraints; use {_those_that(lambda other: other.constraints)}", "constraints"
        )
    if stopping not in algorithm.rules:
        others = _those_that(lambda other: stopping in other.rules)
        yield Fault(f"{name} stops by {_listed(algorithm.rules)}; for {stopping!r} use {others}", "stopping")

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


def _those_that(supports: Callable[[Algorithm], bool]) -> str:
    return _listed(name for name, algorithm in ALGORITHMS.items() if supports(algorithm))


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names))
