"""The posterior-sampling stop of PSIPS (Kone 2025, section 5.2.1).

Stop when M draws from a posterior inflated by c all agree with the observed Pareto set.
"""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from psitrial.engine.compiled import Floats, Ints, inner, kernel
from psitrial.engine.geometry.alternatives import Answer, Geometry
from psitrial.engine.parts import Design, Interim, Memory, Verdict
from psitrial.engine.tally import Tally
from psitrial.methods.anytime.stopping.joint import (
    excess_variance,
    final_verdict,
    is_clear,
    observed_answer,
    region,
)
from psitrial.methods.anytime.stopping.mixture import observing

# The exponent s of Lemmas 5.2.1 and 5.2.2.
EXPONENT = 1.1
# The share of δ for looks with missing values. The lemma's sum over t leaves it unspent.
SPARE_SHARE = 1 / 8
# Numbers drawn and compared in one look, and drawn at once.
LOOK_WORK, _BATCH = 30_000_000, 250_000


class Guess(NamedTuple):
    """An answer, packed for the kernels."""

    scores: Floats
    margin: Floats
    front: Ints
    rest: Ints


class Calibration(NamedTuple):
    weights: Floats  # by arm: the posterior's precision before inflation
    inflation: float  # c
    log_draws: float  # log M


@lru_cache(maxsize=16)
def correlated_geometry(design: Design) -> Geometry:
    return Geometry.of(design.problem, design.problem.sd[: design.endpoints], design.correlation)


def packed(answer: Answer) -> Guess:
    return Guess(answer.scores, answer.geometry.margin, answer.front, answer.rest)


def work_per_draw(answer: Answer) -> int:
    return answer.scores.size + len(answer.scores) * len(answer.front)


def proven_calibration(design: Design, tally: Tally, chosen: int) -> Calibration:
    """Lemma 5.2.2, for a Pareto set of `chosen` arms."""
    from scipy.special import erfcx, lambertw, zeta

    geometry, delta, s = correlated_geometry(design), design.delta, EXPONENT
    n, t, arms = tally.observed[:, geometry.endpoints], tally.participants, design.arms
    d, surprise = n.shape[1], math.log(1 / delta)
    precision = np.linalg.inv(geometry.direction @ geometry.direction.T)
    sharpest = np.linalg.eigvalsh(precision)[-1]

    if n.all() and (n == tally.enrolled[:, None]).all():
        x = 2 * (arms * (s + math.log(zeta(s))) + math.log(2 / delta)) / (d * arms)
        x += 2 * s / d * math.log(1 + d / (2 * s) * math.log(t / arms)) + 1
        weights, radius = n[:, 0], -d * arms / 2 * lambertw(-math.exp(-x), -1).real
    else:
        # Lemma 5.2.1 is about whole vectors.
        weights, radius = region(design, n, SPARE_SHARE * delta)
        radius *= sharpest

    def log_r(others: int) -> float:
        # R(x) / √(2π) = erfcx(x / √2) / 2, for the Mills ratio R.
        reach = math.sqrt((precision.sum() / sharpest + others) * surprise) / (d + others)
        return float((d + others) * math.log(erfcx(reach) / 2))

    log_q = np.linalg.slogdet(precision / sharpest)[1] / 2 + min(log_r(0), log_r(chosen))
    log_draws = math.log(math.log(2 * t**s * zeta(s) / delta)) + surprise - log_q
    return Calibration(
        weights / excess_variance(design, tally, geometry.endpoints), radius / surprise, log_draws
    )


def experiments_calibration(design: Design, tally: Tally, chosen: int) -> Calibration:
    """Section 5.4."""
    t, delta = max(tally.participants, 3), design.delta
    n = np.maximum(tally.observed[:, correlated_geometry(design).endpoints].min(axis=1), 1)
    return Calibration(n, 1 - math.log(math.log(t)) / math.log(delta), math.log(math.log(t / delta) / delta))


def observe_draws(
    calibrate: Callable[[Design, Tally, int], Calibration], design: Design, interim: Interim, memory: Memory
) -> tuple[Verdict | None, Memory]:
    t = interim.tally.participants
    answer = observed_answer(correlated_geometry(design), interim)
    # The proof allows one test for each number of participants, and a last look may bring no one new.
    if answer is None or ("tested" in memory and memory["tested"][0] == t):
        return None, memory
    weights, inflation, log_draws = calibrate(design, interim.tally, len(answer.front))
    if log_draws + math.log(work_per_draw(answer)) <= math.log(LOOK_WORK):
        stop = _all_agree(answer, np.sqrt(inflation / weights), math.ceil(math.exp(log_draws)), interim.rng())
    else:
        # Fewer than M draws would prove nothing. Ask instead that every alternative be as far away as
        # M draws reach, which is outside the confidence region.
        stop = is_clear(answer, weights, inflation * log_draws)
    return final_verdict(answer, interim) if stop else None, {"tested": np.array([t], np.int64)}


def _all_agree(answer: Answer, scale: Floats, draws: int, rng: Generator) -> bool:
    guess, colour, batch = packed(answer), answer.geometry.direction.T, 8
    while draws:
        batch = min(batch, draws, _BATCH // guess.scores.size)
        noise = rng.standard_normal((batch * len(scale), len(colour))) @ colour
        if first_to_disagree(guess, scale, noise, 0, len(scale)) >= 0:
            return False
        draws, batch = draws - batch, 4 * batch
    return True


@kernel
def first_to_disagree(guess: Guess, scale: Floats, noise: Floats, start: int, stride: int) -> int:
    """The first row of `noise` that begins a draw, a row an arm, at which the guess is wrong; else −1."""
    for row in range(start, len(noise) - len(scale) + 1, stride):
        for i in guess.rest:
            if not _is_beaten(guess, scale, noise, row, i, 0.0):
                return row
        for i in guess.front:
            if _is_beaten(guess, scale, noise, row, i, 1.0):
                return row
    return -1


@inner
def _is_beaten(guess: Guess, scale: Floats, noise: Floats, row: int, i: int, margins: float) -> bool:
    scores = guess.scores
    for place in range(len(guess.front)):
        j, c = guess.front[place], 0
        while c < len(guess.margin) and (
            scores[j, c] + scale[j] * noise[row + j, c]
            > scores[i, c] + scale[i] * noise[row + i, c] + margins * guess.margin[c]
        ):
            c += 1
        if c == len(guess.margin) and j != i:
            return True
    return False


def _gaussian_only(design: Design) -> tuple[str, str] | None:
    if not all(design.problem.families[measure].gaussian for measure in design.problem.compared):
        return "stopping", "this rule is proven for Gaussian endpoints only; for binary ones use 'mixture'"
    if design.problem.censored[design.problem.compared].any():
        return "stopping", "this rule needs Gaussian values, which an assay's limit rules out; use 'mixture'"
    return None


POSTERIOR_RULES = (
    observing(
        "published",
        "proven",
        "Kone 2025, Lemma 5.2.2, with s = 1.1",
        observe=partial(observe_draws, proven_calibration),
        algorithms=("psips",),
        random=True,
        assumptions=(
            "In every arm the endpoints (the logarithms of lognormal ones) are jointly Gaussian, with "
            "exactly the declared SDs and correlation. With no correlation declared, they are independent.",
        ),
        objection=_gaussian_only,
    ),
    observing(
        "published-heuristic",
        "none",
        "Kone 2025, section 5.4: c = 1 + log log t / log(1/δ) and M = log(t/δ) / δ",
        observe=partial(observe_draws, experiments_calibration),
        algorithms=("psips",),
        random=True,
    ),
)
