"""Each claim's effect within the subgroups that the definition named."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import chdtrc

from psitrial.definition.wording import Quantity
from psitrial.engine.families.normal import Z_95
from psitrial.engine.problem import NOBODY
from psitrial.records.final.analyses import Fitted
from psitrial.records.final.baseline import levels_of
from psitrial.records.final.documents import Factor, Forest, SubgroupEffect
from psitrial.records.final.finished import Finished

MOST_ARMS = 6
UNKNOWN = "not known"


def forests_of(trial: Finished, everyone: Fitted) -> list[Forest]:
    names, by_factor = trial.definition.arm_names, {}
    for factor in trial.definition.subgroups:
        levels, own = levels_of(trial.definition, factor, trial.people)
        by_factor[factor] = [
            (level, Fitted(trial, members, everyone.population))
            for level in [*levels, None]
            if (members := [p for p, theirs in zip(trial.people, own, strict=True) if theirs == level])
        ]
    forests = []
    for arm, versus, measure in _effects(trial) if by_factor else ():
        factors = []
        for factor, groups in by_factor.items():
            effects = [_effect(level or UNKNOWN, fitted, arm, versus, measure) for level, fitted in groups]
            known = [effect for effect, (level, _) in zip(effects, groups, strict=True) if level]
            p_value = _heterogeneity(known, trial.measures[measure])
            factors.append(Factor(name=factor, levels=effects, heterogeneity=p_value))
        forests.append(
            Forest(
                arm=names[arm],
                versus=None if versus == NOBODY else names[versus],
                endpoint=trial.measures[measure].name,
                overall=_effect("everyone", everyone, arm, versus, measure),
                factors=factors,
            )
        )
    return forests


def _effects(trial: Finished) -> Iterator[tuple[int, int, int]]:
    """Against the control, unless a measure is only held to a plain limit. Of many arms, the leading ones."""
    problem, names = trial.design.problem, trial.definition.arm_names
    arms = [arm for arm in range(len(names)) if arm != problem.control]
    if len(arms) > MOST_ARMS:
        leading = dict.fromkeys([*trial.result.selected, *trial.result.best_guess])
        arms = sorted([names.index(name) for name in leading][:MOST_ARMS])
    compared = {*problem.constrained[problem.versus], *(() if problem.comparison.alone else problem.compared)}
    if trend := trial.design.dose_response:
        compared.add(trend.measure)
    only_limited = set(problem.constrained.tolist()) - compared
    # The forest of an event stands for that of the endpoint in which it is found.
    behind = {event.endpoint for event in problem.events.values()} - compared - only_limited
    for measure in (each for each in trial.primary if each not in behind):
        yield from ((arm, NOBODY if measure in only_limited else problem.control, measure) for arm in arms)


def _effect(level: str, fitted: Fitted, arm: int, versus: int, measure: int) -> SubgroupEffect:
    n = fitted.with_value(arm, measure)
    if versus == NOBODY:
        own = fitted.estimate(arm, measure)
        return SubgroupEffect(level=level, n=n, n_versus=None, estimate=own.mean, low=own.low, high=own.high)
    found = fitted.contrast(arm, versus, measure)
    figures = {name: getattr(found, name, None) for name in ("estimate", "low", "high")}
    n_versus = fitted.with_value(versus, measure)
    if fitted.compares_only_some:
        n, n_versus = (
            (found.n, found.n_versus)
            if found and found.n and found.n_versus
            else fitted.side_by_side(arm, versus, measure)
        )
    return SubgroupEffect(level=level, n=n, n_versus=n_versus, **figures)


def _heterogeneity(effects: list[SubgroupEffect], quantity: Quantity) -> float | None:
    """Cochran's Q. Each standard error is read off its interval, which is all that every fit gives."""
    figures = np.array([(each.estimate, each.low, each.high) for each in effects], np.float64).reshape(-1, 3)
    if quantity.scale.log:
        figures = np.log(np.where(figures > 0, figures, math.nan))
    estimates, low, high = figures[np.isfinite(figures).all(axis=1) & (figures[:, 2] > figures[:, 1])].T
    if len(estimates) < 2:
        return None
    weights = (2 * Z_95 / (high - low)) ** 2
    return float(
        chdtrc(len(estimates) - 1, weights @ (estimates - np.average(estimates, weights=weights)) ** 2)
    )
