"""The published stops of PSIPS, Game-cPSI and MO-BAI, on invented data."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import zeta

from psitrial import limits
from psitrial.engine.parts import Interim
from psitrial.engine.sampling.uniform import UNIFORM
from psitrial.engine.statuses import Status
from psitrial.engine.tally import Tally
from psitrial.engine.truth import Truth
from psitrial.errors import Invalid
from psitrial.methods.anytime.stopping import joint, posterior
from tests.builders import binary, design_of, document, example, normal, run

GOALS = {"psips": "pareto", "game-cpsi": "pareto", "mo-bai": "best-per-endpoint"}


def design_for(algorithm, stopping="published", **fields):
    return design_of(document(algorithm=algorithm, goal=GOALS[algorithm], stopping=stopping, **fields))


def tally_at(means, n, missing=0):
    observed = np.full(np.shape(means), float(n))
    observed[0, 0] -= missing
    return Tally(np.full(len(means), n), observed, observed * means, 0 * observed)


def observe(design, tally, contender=None, memory=None):
    contender = np.ones(design.arms, bool) if contender is None else np.array(contender)
    return design.rule.observe(
        design, Interim(tally, contender, False, lambda: np.random.default_rng(0)), memory or {}
    )


def stops(design, tally, contender=None):
    return observe(design, tally, contender)[0] is not None


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", GOALS)
def test_on_tied_arms_the_proven_stop_keeps_its_error_rate_and_the_experimental_one_does_not(algorithm):
    def stop_rate(stopping, runs, sampler=None):
        fields = {"arms": "AB", "endpoints": [normal("x")], "cohort_size": 4, "max_participants": 120}
        design = design_for(algorithm, stopping, delta=0.3, **fields)
        design = replace(design, algorithm=sampler or design.algorithm)
        # Both arms have the same mean, so any stop is wrong.
        return np.mean([run(design, np.zeros((2, 1)), seed)[-1][1].met for seed in range(runs)])

    proven = stop_rate("published", 60, UNIFORM)
    assert proven <= 0.3 and stop_rate("published", 8) <= 0.3
    assert stop_rate("published-heuristic", 60, UNIFORM) > proven + 0.05


def test_the_joint_region_holds_at_every_look_with_identical_endpoints_and_missing_values():
    design, rng, delta = design_for("game-cpsi", max_participants=100), np.random.default_rng(0), 0.1
    # The worst case for a rule that took the endpoints as independent.
    values = np.repeat(rng.standard_normal((60, 2000, 1, 1)), 6, axis=3)
    present = np.ones((60, 1, 6))
    present[5::10, :, 0] = 0
    n, total = present.cumsum(axis=0), (values * present[:, None]).cumsum(axis=0)
    missed = naive = np.zeros(2000, bool)
    for counts, sums in zip(n, total, strict=True):
        weights, radius = joint.region(design, counts, delta)
        distance = np.square(sums / counts).sum(axis=2) @ weights / 2
        missed, naive = missed | (distance >= radius), naive | (distance >= radius + 5 * math.log(delta))
    assert 0 < missed.mean() <= delta < naive.mean()


def test_the_proven_calibration_on_cov_boost_has_the_size_of_the_lemma():
    endpoints = example("cov-boost")["endpoints"]
    design = design_for("psips", arms=[f"arm {k}" for k in range(20)], endpoints=endpoints, delta=0.1)
    found = posterior.proven_calibration(design, tally_at(np.zeros((20, 3)), 1000), chosen=2)
    assert found.inflation == pytest.approx(92.3, abs=0.1)
    assert math.exp(found.log_draws) == pytest.approx(119_265, rel=1e-3)


@pytest.mark.parametrize("r", [-0.8, 0.0, 0.8])
@pytest.mark.parametrize("missing", [0, 3])
def test_from_the_edge_of_the_region_m_draws_almost_surely_find_the_tie(r, missing):
    """The step of the proof that M rests on, at true means that tie on both endpoints."""
    design = design_for("psips", arms="AB", correlation=[[1, r], [r, 1]], delta=0.2)
    weights, inflation, log_draws = posterior.proven_calibration(
        design, tally_at(np.zeros((2, 2)), 50, missing), 2
    )
    lead = np.array([1.0, 1.0])
    lead *= math.sqrt(
        2 * inflation * math.log(5) * (1 / weights).sum() / (lead @ np.linalg.solve(design.correlation, lead))
    )
    covariance = design.correlation * inflation * (1 / weights).sum()
    overturned = (
        (np.random.default_rng(0).multivariate_normal(lead, covariance, 100_000) < 0).all(axis=1).mean()
    )
    assert overturned * math.exp(log_draws) >= math.log(2 * 100**1.1 * zeta(1.1) / 0.2)


def test_the_share_of_delta_for_missing_values_is_left_over_by_the_lemma():
    s = posterior.EXPONENT
    spent_on_draws = (np.arange(2, limits.PARTICIPANTS + 1.0) ** -s).sum() / (2 * zeta(s))
    assert 1 / 2 + spent_on_draws + posterior.SPARE_SHARE <= 1


@pytest.mark.parametrize("stopping", ["published", "published-heuristic"])
def test_a_cap_on_the_draws_never_turns_into_a_stop(stopping, monkeypatch):
    design, means = design_for("psips", stopping), np.array([[1, 0], [0, 1], [-1, -1.0]])
    sizes = np.unique(np.geomspace(2, 4000, 30).astype(int))
    free = [stops(design, tally_at(means, n)) for n in sizes]
    monkeypatch.setattr(posterior, "LOOK_WORK", 10)
    capped = [stops(design, tally_at(means, n)) for n in sizes]
    assert not free[0] and capped[-1]
    assert all(f or not c for f, c in zip(free, capped, strict=True))
    monkeypatch.setattr(joint, "LOOK_PROGRAMS", 0)
    assert not stops(design, tally_at(means, 4))


def test_the_same_participants_are_not_tested_twice():
    design, tally = design_for("psips"), tally_at([[9, 9], [9, 9], [0, 0]], 50)
    verdict, memory = observe(design, tally)
    assert verdict is None and stops(design, tally, [True, False, True])
    assert observe(design, tally, [True, False, True], memory)[0] is None


def test_negative_correlation_lets_psips_stop_on_less_data():
    def needed(r):
        design = design_for("psips", "published-heuristic", arms="ABC", correlation=[[1, r], [r, 1]])
        shifted = np.array([[1, 0.2], [0.2, 1], [0.1, 0.1]])
        return next(n for n in range(5, 2000, 5) if stops(design, tally_at(shifted, n)))

    assert needed(-0.9) < needed(0) / 1.5


@pytest.mark.parametrize("algorithm", ["psips", "game-cpsi"])
def test_a_stop_waits_for_a_value_on_every_endpoint_of_every_contender(algorithm):
    design, means = design_for(algorithm), [[0, 0], [9, 9], [-9, -9]]
    assert stops(design, tally_at(means, 50, missing=10))
    assert not stops(design, tally_at(means, 50, missing=50))
    assert stops(design, tally_at(means, 50, missing=50), [False, True, True])
    assert not stops(design, tally_at(means, 50), [False, False, False])


@pytest.mark.parametrize("algorithm", ["psips", "game-cpsi"])
def test_data_far_noisier_than_declared_hold_a_proven_stop_back(algorithm):
    design, tally = design_for(algorithm), tally_at([[0, 0], [5, 5], [-5, -5]], 50)
    assert stops(design, tally._replace(squares=np.full((3, 2), 49.0)))
    assert not stops(design, tally._replace(squares=np.full((3, 2), 49.0) * [1, 400]))


def test_the_likelihood_ratio_stop_is_at_its_threshold():
    design, n = design_for("game-cpsi", arms="AB"), 100
    rho = design.problem.rho
    gap = math.sqrt(4 * (n + rho) / n**2 * (2 * math.log(20) + 2 * math.log(1 + n / rho)))
    assert stops(design, tally_at([[1.001 * gap, 5], [0, 0]], n))
    assert not stops(design, tally_at([[0.999 * gap, 5], [0, 0]], n))


@pytest.mark.parametrize(
    ("algorithm", "constraints", "statuses"),
    [
        ("psips", [], [Status.CONTROL, Status.DOMINATED, Status.OPTIMAL, Status.DOMINATED]),
        (
            "game-cpsi",
            [{"weights": {"x": 1, "y": 1}, "at_most": 6}],
            [Status.CONTROL, Status.OPTIMAL, Status.NOT_SELECTED, Status.NOT_SELECTED],
        ),
    ],
)
def test_a_proven_stop_gives_the_statuses_and_leaves_the_control_out(algorithm, constraints, statuses):
    arms, means = [{"name": "P", "control": True}, *"ABC"], np.array([[9, 9], [2, 2], [4, 4], [0, 0.0]])
    design = design_for(algorithm, arms=arms, constraints=constraints, max_participants=2000, cohort_size=40)
    look = run(design, means)[-1][1]
    assert look.met and look.status.tolist() == statuses
    assert not Truth(design, means).false_statuses(look.status).any()


@pytest.mark.parametrize(
    ("algorithm", "fields", "cause"),
    [
        ("psips", {"endpoints": [normal("x"), binary("y")]}, "Gaussian endpoints only"),
        ("game-cpsi", {"constraints": [{"endpoint": "x", "at_least": 0, "tolerance": 1}]}, "no `tolerance`"),
    ],
)
def test_what_a_proof_does_not_cover_is_refused_with_what_would_work(algorithm, fields, cause):
    with pytest.raises(Invalid, match=f"{cause}.*'mixture'"):
        design_for(algorithm, **fields)
    assert design_for(algorithm, "mixture", **fields)
