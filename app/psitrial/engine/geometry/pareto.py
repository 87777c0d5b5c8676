"""Feasibility and dominance of means that are taken as known."""

import numpy as np

from psitrial.engine.compiled import Bools, Floats, inner, kernel
from psitrial.engine.problem import Problem


def slack(problem: Problem, means: Floats) -> Floats:
    """[..., arm, constraint]: by how much each limit is met, for means [..., arm, measure]."""
    quantity = means[..., problem.constrained]
    if problem.versus.any():
        quantity = quantity - problem.versus * quantity[..., [problem.control], :]
    return problem.side * (quantity - problem.limit)


def feasible(problem: Problem, means: Floats) -> Bools:
    return np.asarray((slack(problem, means) >= 0).all(axis=-1))


def with_sums(problem: Problem, endpoint_means: Floats, of_events: Floats | None = None) -> Floats:
    """Means by endpoint, extended to means by measure. Those of the problem's `events` must be given."""
    means = np.concatenate([endpoint_means, endpoint_means @ problem.weights.T], axis=-1)
    if problem.events:
        assert of_events is not None
        means[..., list(problem.events)] = of_events
    return means


def pareto_set(means: Floats, among: Bools) -> Bools:
    """The arms of `among` that none of them beats on every column."""
    front = np.empty(len(among), np.bool_)
    _mark_front(np.ascontiguousarray(means), np.ascontiguousarray(among), front)
    return front


@kernel
def _mark_front(means: Floats, among: Bools, front: Bools) -> None:
    for arm in range(len(among)):
        front[arm] = among[arm] and not is_beaten(means, among, arm)


@inner
def is_beaten(means: Floats, among: Bools, arm: int) -> bool:
    for other in range(len(among)):
        if among[other]:
            column = 0
            while column < means.shape[1] and means[other, column] > means[arm, column]:
                column += 1
            if column == means.shape[1]:
                return True
    return False
