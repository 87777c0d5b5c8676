"""What a design's `eligible` costs: who cannot be randomised, what cannot be compared, and the blind."""

from collections.abc import Iterator
from itertools import combinations, islice

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.eligibility import allows, factors_of
from psitrial.definition.phrases import listed
from psitrial.engine.parts import Design
from psitrial.engine.problem import NOBODY

# Beyond so many sets of available arms, the warnings look at only some of them.
_MOST_SETS = 2_000
_ANY_OTHER = "any other"


def eligibility_warnings(definition: TrialDefinition, design: Design) -> Iterator[str]:
    if not factors_of(definition):
        return
    names, sets = definition.arm_names, _sets_of_arms(definition)
    if refused := [who for arms, who in sets.items() if len(arms) < 2]:
        yield f"Some participants could have fewer than two arms, and will be refused: {refused[0]}."
    if apart := [f"{names[a]} and {names[b]}" for a, b in _pairs(design) if not _can_meet(definition, a, b)]:
        yield (
            f"No one can have both {listed(apart, 3, 'or')}, so those arms are never compared and the goal "
            "may be out of reach. Let them share a site or a level."
        )
    if design.schedule.shrinks:
        yield (
            "A stage has its planned total, so an arm that only some can have gets fewer participants than "
            "its looks say, and is compared with only some of the others. Simulate the design for its power."
        )
    if definition.blinded and (left := [arms for arms in sets if len(arms) > 1]):
        fewest = min(left, key=len)
        yield (
            f"A site knows which arms a participant can have. They may be as few as {len(fewest)} "
            f"({sets[fewest]}), and an exclusion may leave only 2. If a closure then leaves one, such "
            "participants are told to wait while others enrol, from which the site could infer the closure."
        )


def _sets_of_arms(definition: TrialDefinition) -> dict[frozenset[str], str]:
    """Each set of arms that someone could be left with, and an example of who."""
    sets = {frozenset(definition.arm_names): ""}
    for factor in factors_of(definition):
        named = (level for arm in definition.arms for level in arm.eligible.get(factor.name, ()))
        by_level = {
            frozenset(arm.name for arm in definition.arms if allows(arm, factor, level)): level
            for level in reversed(factor.levels or [*dict.fromkeys(named), _ANY_OTHER])
        }
        joined = {
            arms & allowed: f"{who}{', ' * bool(who)}{factor.name} {level}"
            for arms, who in sets.items()
            for allowed, level in by_level.items()
        }
        sets = dict(islice(joined.items(), _MOST_SETS))
    return sets


def _pairs(design: Design) -> list[tuple[int, int]]:
    """Those that the goal may need to compare."""
    problem = design.problem
    candidates = [arm for arm in range(design.arms) if arm != problem.control]
    versus = problem.control != NOBODY and problem.versus.any()
    return [
        *((arm, problem.control) for arm in candidates if versus),
        *(() if problem.comparison.alone else combinations(candidates, 2)),
    ]


def _can_meet(definition: TrialDefinition, first: int, second: int) -> bool:
    one, other = definition.arms[first], definition.arms[second]
    return all(
        any(allows(other, factor, level) for level in one.eligible[factor.name])
        for factor in factors_of(definition)
        if factor.name in one.eligible
    )
