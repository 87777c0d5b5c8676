"""Scenarios in which a false claim is likeliest: the truth sits exactly on the edge of some claim.

Each has a lowest and a highest arm, with the others at one of the two or evenly between. A pattern fixes
some gaps and limits exactly. A linear programme makes all the rest as clear as the endpoints' ranges and
the constraints allow, so that the trial spends itself on the edge and stops as soon as it errs.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.families.registry import family_of
from psitrial.definition.scales import scale_of
from psitrial.definition.translate import problem_of
from psitrial.definition.wording import quantities
from psitrial.engine.compiled import Floats
from psitrial.engine.problem import Problem
from psitrial.errors import Invalid
from psitrial.simulations.scenarios.scenario import Scenario

# In SDs: a gap or a slack that is clear within a cohort or two.
_CLEAR = 2.0
_WIDEST = 20.0
# The same of a log risk ratio.
_CLEAR_RATIO = 0.3
# A rate that is on an edge keeps only this far inside its limits: near 0 or 1 it would hardly vary.
_JUST_CLEAR = 0.4
# How far towards a perfect correlation the search goes.
_EXTREME = 0.99


class Pattern(NamedTuple):
    name: str
    heights: Floats  # by candidate arm: 0 for the lowest, 1 for the highest
    gaps: Mapping[int, float]  # highest less lowest, by compared endpoint; the others are clearly positive
    slacks: Mapping[int, float]  # of every arm, by constraint; the others are clearly met
    flat: bool = False  # the control is in the ties too, whatever a constraint on those measures asks


def patterns(definition: TrialDefinition) -> Iterator[Pattern]:
    problem, candidates = problem_of(definition), sum(not arm.control for arm in definition.arms)
    ladder, steps = np.linspace(0, 1, candidates), candidates - 1
    halves, leader = np.floor(ladder + 0.5), np.floor(ladder)
    names = [quantity.name for quantity in quantities(definition)]
    ties = dict.fromkeys(range(len(problem.compared)), 0.0)

    yield Pattern("all tied", ladder, ties, {})
    for c, measure in enumerate(problem.compared):
        name, margin, cover = names[measure], problem.margin[c], problem.cover_margin[c]
        yield Pattern(f"a ladder, tied on {name}", ladder, {c: 0.0}, {})
        yield Pattern(f"two groups, tied on {name}", halves, {c: 0.0}, {})
        if margin:
            yield Pattern(f"one arm a margin ahead on {name}", leader, {c: margin}, {})
            yield Pattern(f"a ladder, a margin apart on {name}", ladder, {c: margin * steps}, {})
        if cover and problem.comparison.covers:
            yield Pattern(f"one arm a margin behind on {name}", leader, {c: -cover}, {})
            yield Pattern(f"two groups, one a margin behind on {name}", halves, {c: -cover}, {})
    if problem.margin.any():
        yield Pattern("one arm a margin ahead on all", leader, dict(enumerate(problem.margin)), {})
        yield Pattern("a ladder, a margin apart on all", ladder, dict(enumerate(problem.margin * steps)), {})

    groups = {f"constraint {k + 1}": [k] for k in range(len(problem.limit))}
    if len(groups) > 1:
        groups["every constraint"] = list(range(len(problem.limit)))
    for name, group in groups.items():
        edges = {"limit": dict.fromkeys(group, 0.0)}
        if problem.tolerance[group].any():
            edges["limit plus tolerance"] = {k: -problem.tolerance[k] for k in group}
        for edge, slacks in edges.items():
            yield Pattern(f"all tied, on the {edge} of {name}", ladder, ties, slacks)
            yield Pattern(f"a ladder, on the {edge} of {name}", ladder, {}, slacks)


def hard_scenarios(
    definition: TrialDefinition, typical: Floats, chosen: Sequence[Pattern] = ()
) -> list[Scenario]:
    """Each pattern that can exist. Levels that it leaves free stay near `typical`, which is by endpoint."""
    problem, found = problem_of(definition), dict[bytes, Scenario]()
    scales = [scale_of(endpoint) for endpoint in definition.endpoints]
    widest = np.array([family_of(endpoint).stated_means for endpoint in definition.endpoints])
    usual = np.array([family_of(endpoint).usual_means for endpoint in definition.endpoints])
    # Values at an assay's limit can vary as much as the analysis allows for.
    sd = {
        name: float(problem.sd[e]) for e, name in enumerate(definition.endpoint_names) if problem.widening[e]
    }
    relative = [e for e, endpoint in enumerate(definition.endpoints) if not family_of(endpoint).is_transitive]
    for pattern in chosen or patterns(definition):
        # A limit such as 1% leaves no room among the usual rates.
        attempts = (_solve(problem, pattern, typical, ranges, relative) for ranges in (usual, widest))
        levels = next((levels for levels in attempts if levels is not None), None)
        if levels is None:
            continue
        lowest, highest, control = levels
        candidates = iter(lowest + pattern.heights[:, None] * (highest - lowest))
        table = np.array([control if arm.control else next(candidates) for arm in definition.arms])
        table = table.clip(*widest.T)
        means = {
            arm: {
                name: scale.user_level(float(mean))
                for name, scale, mean in zip(definition.endpoint_names, scales, row, strict=True)
            }
            for arm, row in zip(definition.arm_names, table, strict=True)
        }
        scenario = Scenario(
            name=f"hard {len(found) + 1}: {pattern.name[:180]}",
            means=means,
            sd=dict(sd),
            apply_lower_limit=False,
        )
        found.setdefault((np.round(table / problem.sd[: len(scales)], 9) + 0.0).tobytes(), scenario)
    if not found:
        raise Invalid("no hard scenario could be built for this design, so it cannot be calibrated")
    return list(found.values())


def hard_correlations(definition: TrialDefinition) -> list[list[list[float]]]:
    """The extremes, between endpoints in the users' units.

    A claim on every endpoint is likeliest to err when they all improve together, and a claim on some
    endpoint when they are opposed. A weighted sum varies most when each moves with the sign of its weight.
    """
    problem, size = problem_of(definition), len(definition.endpoints)
    signs, same = np.array([scale_of(endpoint).sign for endpoint in definition.endpoints]), np.eye(size)
    if size == 1:
        return []
    together = [np.outer(way, way) for way in (np.ones(size), *np.where(problem.weights < 0, -1.0, 1.0))]
    extremes = (*together, (size * same - 1) / (size - 1))
    found = [(same + _EXTREME * (matrix - same)) * np.outer(signs, signs) for matrix in extremes]
    return [matrix.round(4).tolist() for matrix in np.unique(found, axis=0)]


def _solve(
    problem: Problem, pattern: Pattern, typical: Floats, ranges: Floats, relative: list[int]
) -> Floats | None:
    """The means of the lowest arm, the highest and the control, or None if the pattern cannot exist."""
    from scipy.optimize import linprog

    endpoints = len(typical)
    sd = problem.sd[:endpoints]
    # Each condition is a row over the three arms' distances from `typical` in SDs, then a constant.
    lowest, highest, control = (
        np.hstack([np.diag(sd) @ picks, typical[:, None]]) for picks in np.split(np.eye(3 * endpoints), 3)
    )
    one = np.eye(3 * endpoints + 1)[-1]
    # A `relative` mean is the chance of being above the control, so the control's own is a half.
    zero: list[Floats] = [(control[e] - 0.5 * one) / sd[e] for e in relative]
    positive: list[Floats] = []
    clear: list[tuple[Floats, float]] = []
    measures = np.vstack([np.eye(endpoints), problem.weights])
    for c, measure in enumerate(problem.compared):
        gap = (measures[measure] @ (highest - lowest) - pattern.gaps.get(c, 0.0) * one) / problem.sd[measure]
        if c in pattern.gaps:
            zero.append(gap)
            zero += [measures[measure] @ (lowest - control) / problem.sd[measure]] * pattern.flat
        else:
            positive.append(gap)
            clear.append((gap, min(_CLEAR * max(len(set(pattern.heights)) - 1, 1), _WIDEST)))
    for k, measure in enumerate(problem.constrained):
        if pattern.flat and measure in problem.compared:
            continue
        is_pinned_rate = problem.is_rate[measure] and measure in problem.compared[list(pattern.gaps)]
        enough = _JUST_CLEAR if is_pinned_rate else _CLEAR
        for arm in (lowest, highest):
            if event := problem.events.get(measure):
                # No mean fixes a share of levels. A given ratio of two rates is linear in them.
                if event.endpoint not in relative:
                    ours, theirs = (
                        each[event.endpoint] if event.is_above else one - each[event.endpoint]
                        for each in (arm, control)
                    )
                    ratio = np.exp(problem.limit[k] + problem.side[k] * pattern.slacks.get(k, _CLEAR_RATIO))
                    (zero if k in pattern.slacks else positive).append(
                        problem.side[k] * (ours - ratio * theirs)
                    )
                continue
            quantity = measures[measure] @ (arm - problem.versus[k] * control)
            slack, unit = problem.side[k] * (quantity - problem.limit[k] * one), problem.sd[measure]
            if k in pattern.slacks:
                zero.append((slack - pattern.slacks[k] * one) / unit)
            else:
                positive.append(slack / unit)
                clear.append(((slack + problem.tolerance[k] * one) / unit, enough))

    # The unknowns: each distance as an upward and a downward part; each clearance; the least of them.
    def expanded(rows: list[Floats]) -> tuple[Floats, Floats]:
        table = np.reshape(rows, (-1, len(one)))
        return np.hstack([table[:, :-1], -table[:, :-1], np.zeros((len(table), len(clear) + 1))]), table[
            :, -1
        ]

    for arm in (lowest, highest, control):
        for e, (least, most) in enumerate(ranges):
            positive += [(arm[e] - least * one) / sd[e], (most * one - arm[e]) / sd[e]]
    rows, constants = expanded([row for row, _ in clear] + [0 * one] * len(clear) + positive)
    for index in range(len(clear)):
        rows[index, 6 * endpoints + index] = -1
        rows[len(clear) + index, [6 * endpoints + index, -1]] = 1, -1
    exact, offsets = expanded(zero)
    solution = linprog(
        [1e-3] * 6 * endpoints + [-1.0] * len(clear) + [-0.5],
        -rows,
        constants,
        exact,
        -offsets,
        bounds=[(0, None)] * 6 * endpoints + [(0, enough) for _, enough in clear] + [(0, _CLEAR)],
    )
    if not solution.success:
        return None
    up, down = solution.x[: 6 * endpoints].reshape(2, 3, endpoints)
    return np.asarray(typical + (up - down) * sd)
