"""How often the next arm could be guessed (Blackwell and Hodges 1957)."""

import numpy as np

from psitrial.engine.compiled import Bools, Floats, Ints


def guessed_share(arms: Ints, cohorts: Ints, ratios: Ints, levels: Floats | None = None) -> float:
    return float(guesses(arms, cohorts, ratios, levels).mean())


def guesses(arms: Ints, cohorts: Ints, ratios: Ints, levels: Floats | None = None) -> Floats:
    """For each slot, the chance that someone who has seen every earlier arm gets it right."""
    return np.asarray(expected_arms(arms, cohorts, ratios, levels)[np.arange(len(arms)), arms])


def groups_seen(levels: Floats, minimised: bool) -> Floats:
    """[participant, factor] by which to count in a stratified trial: each factor, or else the stratum."""
    if minimised:
        return levels
    return np.unique(levels, axis=0, return_inverse=True)[1].reshape(-1, 1).astype(np.float64)


def expected_arms(
    arms: Ints, cohorts: Ints, ratios: Ints, levels: Floats | None = None, among: Bools | None = None
) -> Floats:
    """[slot, arm]: the chance that they name it.

    They name the arm that is furthest behind its ratio, among those that enrol in the cohort. With `levels`
    [participant, factor] they count only those who share a level with the participant, once for each factor.
    Where an open arm may get no one in a cohort, they cannot know that, and choose `among` the open arms.
    """
    given = arms[:, None] == np.arange(len(ratios))
    factors = [np.zeros(len(arms))] if levels is None else list(levels.T)
    behind = (sum(_earlier(given, factor) for factor in factors) + len(factors) / 2) / ratios
    enrolling = np.zeros((int(cohorts.max()) + 1, len(ratios)), np.bool_)
    enrolling[cohorts, arms] = True
    behind = np.where(enrolling[cohorts] if among is None else among, behind, np.inf)
    named = behind == behind.min(axis=1, keepdims=True)
    return np.asarray(named / named.sum(axis=1, keepdims=True))


def _earlier(given: Bools, factor: Floats) -> Floats:
    """[participant, arm]: how many before them, at their level, had the arm."""
    order = factor.argsort(kind="stable")
    ranked, counts = factor[order], np.empty(given.shape)
    before = given[order].cumsum(axis=0) - given[order]
    counts[order] = before - before[ranked.searchsorted(ranked)]
    return counts
