"""What a definition may ask of the rules that are valid at any time, and of each algorithm."""

from collections.abc import Callable, Iterable, Iterator

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.families.registry import family_of
from psitrial.definition.randomisation import randomisation_of
from psitrial.engine.goals.registry import GOALS, goals_of
from psitrial.engine.parts import Algorithm
from psitrial.errors import Fault, Message, choices, quoted
from psitrial.methods.anytime.interface.baseline import NEEDS_LOOKS
from psitrial.methods.anytime.sampling.registry import ALGORITHMS
from psitrial.methods.registry import RULEBOOKS


def draws_independently(definition: TrialDefinition) -> bool:
    """An algorithm with rounds of its own needs the very numbers that it plans."""
    is_ours = definition.allocation != "external" and ALGORITHMS[definition.algorithm].burn_in
    return is_ours and randomisation_of(definition) == "simple"


def anytime_faults(definition: TrialDefinition) -> Iterator[Fault]:
    for index, endpoint in enumerate(definition.endpoints):
        if not (family := family_of(endpoint)).is_number:
            message = Message(
                "{name!r} needs planned looks; set stopping {'staged'} and {`looks`}",
                code="family_needs_looks",
                name=family.name,
            )
            yield Fault(message, f"endpoints[{index}].type")
        if endpoint.visits:
            yield Fault(NEEDS_LOOKS, f"endpoints[{index}].visits")
    for index, constraint in enumerate(definition.constraints):
        if constraint.scale:
            yield Fault(NEEDS_LOOKS, f"constraints[{index}].scale")
    if definition.randomisation and not RULEBOOKS[definition.rules_version].simple_when_open:
        yield Fault(NEEDS_LOOKS, "randomisation")
    yield from _algorithm_faults(definition)
    if not definition.max_participants:
        yield Fault("required: give the most participants that the trial may enrol", "max_participants")
    given = [
        field
        for field in definition.plain()
        if field in ("looks", "keep", "spending", "futility", "multiplicity")
    ]
    given += [f"arms[{index}].ratio" for index, arm in enumerate(definition.arms) if arm.ratio != 1]
    for field in given:
        yield Fault(Message("applies only to stopping {'staged'}; set that or remove it"), field)


def _algorithm_faults(definition: TrialDefinition) -> Iterator[Fault]:
    algorithm = ALGORITHMS.get(definition.algorithm)
    if algorithm is None:
        yield Fault(f"unknown algorithm; use one of {_listed(ALGORITHMS)}", "algorithm")
        return
    name, goal, rulebook = quoted(algorithm.name), definition.goal, RULEBOOKS[definition.rules_version]
    rules = rulebook.rules_for(algorithm)
    stopping = definition.stopping
    if goal in GOALS and GOALS[goal].tests_trend:
        yield Fault(NEEDS_LOOKS, "goal")
    elif goal in GOALS and not algorithm.serves(goal):
        others = _those_that(lambda other: other.serves(goal))
        message = Message(
            "{name} supports {goals}; for {goal} use {others}",
            name=name,
            goals=choices(goals_of(algorithm)),
            goal=choices([goal]),
            others=others,
        )
        yield Fault(message, "goal")
    if definition.constraints and not algorithm.constraints:
        yield Fault(
            Message(
                "{name} takes no {constraints}; use {those_that}",
                name=name,
                those_that=_those_that(lambda other: other.constraints),
            ),
            "constraints",
        )
    if stopping and stopping not in rules:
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
        for field in reserved + ["randomisation"] * (definition.randomisation == "simple"):
            yield Fault(f"{name} plans its own rounds; remove it, or use 'weakest-link'", field)
        if definition.allocation == "external":
            yield Fault(
                f"{name} must choose the arms itself; use 'adaptive', or 'weakest-link'", "allocation"
            )


def _those_that(supports: Callable[[Algorithm], bool]) -> str:
    return _listed(name for name, algorithm in ALGORITHMS.items() if supports(algorithm))


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names))
