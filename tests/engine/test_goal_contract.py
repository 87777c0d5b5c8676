"""What every goal must do, whatever rule makes its claims."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from psitrial.definition.checks import parse_definition
from psitrial.definition.wording import words_of
from psitrial.engine.claims.evidence import Evidence, Figures
from psitrial.engine.geometry.pareto import with_sums
from psitrial.engine.goals.pareto import candidates
from psitrial.engine.parts import Look, is_selected
from psitrial.engine.problem import NOBODY
from psitrial.engine.statuses import Status
from psitrial.engine.truth import Truth
from tests.builders import GOALS_OF_ARMS, binary, design_of, document, goal_fields, normal

pytestmark = pytest.mark.slow

every_goal = pytest.mark.parametrize("goal", GOALS_OF_ARMS)


class SomeTrueClaims(Evidence):
    """Each comparison is known to within a random reach, so only true claims are shown."""

    def __init__(self, design, means, contender, rng, known):
        self._means = np.vstack([with_sums(design.problem, means), np.zeros(len(design.problem.sd))])
        self._known = rng.random((design.arms, design.arms + 1, len(design.problem.sd), 2)) < known
        self._reach = np.where(self._known, 1e-9, rng.choice([0.3, math.inf], self._known.shape))
        start = Look.start(design)
        super().__init__(design.problem, start.tally, contender, start.infeasible)

    def strength(self, claim):
        return 2.0 if claim.side * (self.examine(claim).bound - claim.target) > 0 else 0.0

    def examine(self, claim):
        arm, other, measure, side, _ = claim
        observed = self._means[arm, measure] - self._means[NOBODY if other == NOBODY else other, measure]
        return Figures(observed, observed - side * self._reach[arm, other, measure, int(side > 0)], 0.0, 0.0)


def random_look(goal, seed, known):
    rng = np.random.default_rng(seed)
    endpoints = [
        normal("x", margin=0.5),
        normal("y", type="lognormal", margin=float(rng.choice([1, 1.5]))),
        binary("z", margin=float(rng.choice([0, 0.2]))),
    ]
    optional = [{"endpoint": "z", "at_least": 0.2}, {"weights": {"x": 1.0, "z": 2.0}, "at_most": 2.0}]
    constraints = [{"endpoint": "x", "at_least": -1.0, "tolerance": float(rng.choice([0, 0.5, 1]))}]
    constraints += [constraint for constraint in optional if rng.random() < 0.5]
    arms = "ABCDE"[: rng.integers(2, 6)]
    trial = document(arms, endpoints=endpoints, constraints=constraints, **goal_fields(goal))
    design = design_of(trial)
    # On a grid of the margins and limits, so that ties of every kind are common.
    means = rng.integers(-3, 4, (design.arms, 3)) * [0.5, math.log(1.5), 0.1] + [0, 0, 0.4]
    evidence = SomeTrueClaims(design, means, rng.random(design.arms) < 0.9, rng, known)
    return trial, design, evidence, Truth(design, means)


@every_goal
@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(st.integers(0, 2**32), st.sampled_from([0.5, 0.9, 1.0]))
def test_true_claims_never_yield_a_false_status_or_a_wrong_answer(goal, seed, known):
    _, design, evidence, truth = random_look(goal, seed, known)
    status, met = design.goal.decide(evidence, False)
    assert not truth.false_statuses(status).any()
    assert not met or truth.answers_goal(is_selected(status), candidates(status))


@every_goal
def test_each_status_rests_on_claims_that_are_shown_and_has_its_words(goal):
    outcomes = set()
    for seed in range(25):
        trial, design, evidence, _ = random_look(goal, seed, 0.9)
        (status, met), words = design.goal.decide(evidence, False), words_of(parse_definition(trial), design)
        outcomes.add(met)
        for arm, code in enumerate(map(Status, status)):
            for finding in design.goal.grounds(evidence, arm, code):
                assert finding.side * (finding.bound - finding.target) > 0
            if code == Status.UNDECIDED:
                assert design.goal.still_open(evidence, arm, ["whether it is safe"], words).endswith(".")
            elif code == Status.NOT_SELECTED or is_selected(status)[arm]:
                assert design.goal.why(evidence, arm, code, words).endswith(".")
        assert design.goal.promise(words)
    assert outcomes == {True, False}


@every_goal
def test_the_judge_finds_fault_with_an_arm_that_is_selected_and_infeasible(goal):
    trial = document(
        endpoints=[normal("x", margin=0.1)],
        constraints=[{"endpoint": "x", "at_least": 0}],
        **goal_fields(goal),
    )
    design = design_of(trial)
    truth, everyone = Truth(design, np.array([[-1.0], [1.0], [2.0]])), np.ones(3, bool)
    status = np.array([design.goal.selects, Status.INFEASIBLE, Status.UNDECIDED])
    assert truth.false_statuses(status).tolist() == [True, design.goal.simultaneous, False]
    assert not truth.answers_goal(np.array([True, False, False]), everyone)
