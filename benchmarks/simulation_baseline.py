"""`weakest-link` with the mixture rule in plain NumPy, as the yardstick of `simulation_speed`.

Written from docs/statistics.md, for goal `cover` with normal endpoints and one lower limit.
"""

from typing import NamedTuple

import numpy as np

from psitrial.engine.compiled import Bools, Floats, Ints
from psitrial.engine.parts import Design
from psitrial.methods.anytime.stopping.mixture import mixture_threshold


class Scores(NamedTuple):
    beats: Floats  # [j, i]: j is better than i on every endpoint
    covers: Floats
    spares: Floats
    meets: Floats  # by arm
    acceptable: Floats
    dominated: Floats
    out: Floats
    optimal: Floats
    covered: Floats
    settled: Floats


def score(design: Design, n: Floats, means: Floats, variance: Floats, is_open: Bools) -> Scores:
    problem, threshold = design.problem, mixture_threshold(design)
    spread = variance * ((n + problem.rho) / n**2)[:, None]
    penalty = 0.5 * np.log1p(n / problem.rho)
    reach = np.sqrt(2 * (spread[:, None] + spread) * (threshold + penalty[:, None] + penalty)[..., None])
    lead = means[:, None] - means
    beats, covers = (lead / reach).min(axis=2), ((lead + problem.margin) / reach).min(axis=2)
    spares = ((problem.margin - lead) / reach).max(axis=2)
    for table, own in ((beats, -np.inf), (covers, -np.inf), (spares, np.inf)):
        np.fill_diagonal(table, own)
    column = problem.constrained[0]
    meets = (means[:, column] - problem.limit[0]) / np.sqrt(2 * spread[:, column] * (threshold + penalty))

    acceptable = np.where(is_open & (meets >= -1), meets, -np.inf)
    dominated = np.minimum(acceptable[:, None], beats).max(axis=0)
    out = np.where(is_open, np.maximum(-meets, dominated), np.inf)
    optimal = np.where(
        out <= 1, np.minimum(acceptable, np.maximum(out[:, None], spares).min(axis=0)), -np.inf
    )
    covered = np.where(out <= 1, np.minimum(optimal[:, None], covers).max(axis=0), -np.inf)
    settled = np.maximum(out, np.maximum(optimal, covered))
    return Scores(beats, covers, spares, meets, acceptable, dominated, out, optimal, covered, settled)


def limiting_arms(s: Scores, arm: int) -> tuple[int, int]:
    """Of the claim that holds an arm's status back. The same arm twice for a constraint."""
    if max(s.optimal[arm], s.covered[arm]) > s.out[arm]:
        if s.covered[arm] > s.optimal[arm]:
            cover = int(np.minimum(s.optimal, s.covers[:, arm]).argmax())
            if s.covers[cover, arm] <= s.optimal[cover]:
                return cover, arm
            arm = cover
        threats = np.maximum(s.out, s.spares[:, arm])
        rival = int(threats.argmin())
        if s.acceptable[arm] <= threats[rival]:
            return arm, arm
        if s.spares[rival, arm] >= s.out[rival]:
            return arm, rival
        arm = rival
    if s.dominated[arm] <= -s.meets[arm]:
        return arm, arm
    better = int(np.minimum(s.acceptable, s.beats[:, arm]).argmax())
    return (better, arm) if s.beats[better, arm] <= s.acceptable[better] else (better, better)


def run(design: Design, truth: Floats, rng: np.random.Generator) -> int:
    """One trial's sample size."""
    sd, is_open = design.problem.sd, np.ones(design.arms, np.bool_)
    n, total, squares = np.zeros(design.arms), np.zeros(truth.shape), np.zeros(design.endpoints)
    cohort: Ints = np.repeat(np.arange(design.arms), design.burn_in_per_arm)
    while True:
        values = truth[cohort] + sd * rng.standard_normal((len(cohort), design.endpoints))
        n += np.bincount(cohort, minlength=design.arms)
        np.add.at(total, cohort, values)
        squares += (values**2).sum(axis=0)
        means, enrolled = total / n[:, None], int(n.sum())
        variance = np.maximum(sd**2, (squares - (total * means).sum(axis=0)) / (enrolled - design.arms))
        look = score(design, n, means, variance, is_open)
        is_open &= look.meets >= -1
        if look.settled.min() > 1 or enrolled == design.max_participants:
            return enrolled

        cohort, planned = np.empty(min(design.cohort_size, design.max_participants - enrolled), int), n.copy()
        for slot in range(len(cohort)):
            scores = score(design, planned, means, variance, is_open)
            undecided = np.flatnonzero(scores.settled <= 1)
            arm = rng.choice(undecided) if slot % 2 and len(undecided) else scores.settled.argmin()
            first, second = limiting_arms(scores, int(arm))
            share = planned[second] / (planned[first] + planned[second]) if is_open[second] else 1
            cohort[slot] = first if is_open[first] and rng.random() < share else second
            planned[cohort[slot]] += 1
