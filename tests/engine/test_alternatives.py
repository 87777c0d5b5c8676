from itertools import permutations, product

import numpy as np
import pytest
from scipy.optimize import minimize

from psitrial.engine.geometry.alternatives import Allowance, Answer, Geometry
from psitrial.engine.geometry.pareto import feasible, pareto_set, slack, with_sums
from tests.builders import design_of, document, normal

CASES = {
    "plain": {},
    "correlated": {"correlation": [[1, -0.7], [-0.7, 1]]},
    "three endpoints": {"endpoints": [normal("x"), normal("y", sd=2), normal("z", better="lower")]},
    "margins": {"endpoints": [normal("x", margin=0.4), normal("y", sd=0.5, margin=0.2)]},
    "linear constraints": {
        "endpoints": [normal("x", sd=2), normal("y")],
        "constraints": [
            {"weights": {"x": 1, "y": 2}, "at_most": 0.8},
            {"endpoint": "x", "at_least": -0.5, "tolerance": 0.3},
        ],
    },
    "versus the control": {
        "arms": [{"name": "P", "control": True}, "A", "B", "C"],
        "correlation": [[1, 0.5], [0.5, 1]],
        "constraints": [{"endpoint": "y", "at_least": -0.5, "versus": "control"}],
    },
}


def invent(case, seed):
    design, rng = design_of(document(**{"arms": "ABCD"} | CASES[case])), np.random.default_rng(seed)
    problem, means = design.problem, rng.normal(size=(design.arms, design.endpoints))
    geometry = Geometry.of(problem, problem.sd[: design.endpoints], design.correlation)
    answer = Answer(geometry, geometry.scores(means), np.arange(design.arms) != problem.control)
    return design, means, answer, rng.dirichlet(np.full(design.arms, 2.0))


def brute_force(design, means, answer, weights):
    """Every polyhedron of Lemma 6.6.10, in the endpoints' own units, by a general solver."""
    problem, front, sd = design.problem, answer.front, design.problem.sd[: design.endpoints]
    precision = np.kron(np.diag(weights), np.linalg.inv(design.correlation * np.outer(sd, sd)))

    def limits(at):
        return slack(problem, with_sums(problem, at))

    def distance(inside):
        solution = minimize(
            lambda move: (move @ precision @ move / 2, precision @ move),
            np.zeros(means.size),
            jac=True,
            method="SLSQP",
            constraints={"type": "ineq", "fun": lambda move: inside(means + move.reshape(means.shape))},
            tol=1e-10,
        )
        return solution.fun

    costs = [distance(lambda at, i=i, j=j: at[j] - at[i] - problem.margin) for i, j in permutations(front, 2)]
    for i, k in product(front, range(len(problem.limit))):
        costs.append(distance(lambda at, i=i, k=k: -limits(at)[i, k] - problem.tolerance[k]))
    for i, on in product(answer.rest, product(range(design.endpoints), repeat=len(front))):
        on = np.array(on, int)
        costs.append(distance(lambda at, i=i, on=on: np.append(at[i, on] - at[front, on], limits(at)[i])))
    return min(costs)


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_the_best_response_matches_brute_force(case):
    for seed in range(12):
        design, means, answer, weights = invent(case, seed)
        nearest = next(answer.alternatives(weights, Allowance(1000)))
        assert nearest.exact
        assert nearest.cost == pytest.approx(brute_force(design, means, answer, weights), rel=1e-4, abs=1e-8)
        assert nearest.cost == pytest.approx(weights @ nearest.gradient)


@pytest.mark.parametrize("case", ["plain", "correlated", "three endpoints", "versus the control"])
def test_the_answer_changes_just_past_the_best_response_and_not_before(case):
    for seed in range(20):
        design, means, answer, weights = invent(case, seed)
        problem, moves = design.problem, next(answer.alternatives(weights, Allowance(1000))).moves
        moves = moves @ np.linalg.cholesky(design.correlation).T * problem.sd
        for reach, same in ((0.999, True), (1.001, False)):
            moved = means + reach * moves
            among = feasible(problem, moved) & (np.arange(design.arms) != problem.control)
            assert (pareto_set(moved, among) == answer.chosen).all() == same


def test_a_search_cut_short_never_overstates_the_cost():
    cut_short = 0
    for seed, programs in product(range(15), range(4)):
        _, _, answer, weights = invent("three endpoints", seed)
        early = next(answer.alternatives(weights, Allowance(programs)))
        assert early.cost <= next(answer.alternatives(weights, Allowance(1000))).cost + 1e-12
        cut_short += not early.exact
    assert cut_short > 15


def test_alternatives_come_nearest_first_and_end_at_the_ceiling():
    _, _, answer, weights = invent("linear constraints", 1)
    costs = [each.cost for each in answer.alternatives(weights, Allowance(1000))]
    assert len(costs) > 3 and costs == sorted(costs)
    assert [each.cost for each in answer.alternatives(weights, Allowance(1000), costs[2] - 1e-9)] == costs[:2]
