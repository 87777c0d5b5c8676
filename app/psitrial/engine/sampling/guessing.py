"""How often the next arm could be guessed (Blackwell and Hodges 1957)."""

import numpy as np

from psitrial.engine.compiled import Bools, Floats, Ints, kernel, least
from psitrial.engine.matrices import distinct_rows


def guessed_share(arms: Ints, cohorts: Ints, ratios: Ints, levels: Floats | None = None) -> float:
    return float(guesses(arms, cohorts, ratios, levels).mean())


def guesses(arms: Ints, cohorts: Ints, ratios: Ints, levels: Floats | None = None) -> Floats:
    """For each slot, the chance that someone who has seen every earlier arm gets it right."""
    return np.asarray(expected_arms(arms, cohorts, ratios, levels)[np.arange(len(arms)), arms])


def groups_seen(levels: Floats, minimised: bool) -> Floats:
    """[participant, factor] by which to count in a stratified trial: each factor, or else the stratum."""
    if minimised:
        return levels
    return distinct_rows(*levels.T)[0][:, None].astype(np.float64)


def expected_arms(
    arms: Ints, cohorts: Ints, ratios: Ints, levels: Floats | None = None, among: Bools | None = None
) -> Floats:
    """[slot, arm]: the chance that they name it.

    They name the arm that is furthest behind its ratio, among those that enrol in the cohort. With `levels`
    [participant, factor] they count only those who share a level with the participant, once for each factor.
    Where an open arm may get no one in a cohort, they cannot know that, and choose `among` the open arms.
    """
    enrolling = np.zeros((int(cohorts.max()) + 1, len(ratios)), np.bool_)
    if among is None:
        enrolling[cohorts, arms] = True
    else:
        enrolling[:] = among
    factors = np.zeros((1, len(arms))) if levels is None else levels.T
    groups, in_all = np.empty((len(factors), len(arms)), np.int64), 0
    for own, factor in zip(groups, factors, strict=True):
        labels, firsts = distinct_rows(factor)
        own[:], in_all = labels + in_all, in_all + len(firsts)
    named, counts = np.empty((len(arms), len(ratios))), np.zeros((in_all, len(ratios)))
    slots = np.array([arms, cohorts], np.int64)
    _name_arms(slots, groups, ratios.astype(np.float64), enrolling, counts, named)
    return named


@kernel
def _name_arms(
    slots: Ints, groups: Ints, ratios: Floats, enrolling: Bools, counts: Floats, named: Floats
) -> None:
    """`slots` has their arms and then their cohorts. `groups` [factor, slot] are rows of `counts`."""
    for slot in range(len(named)):
        fewest, tied = np.inf, 0
        for arm in range(len(ratios)):
            earlier = 0.0
            for factor in range(len(groups)):
                earlier += counts[groups[factor, slot], arm] + 0.5
            named[slot, arm] = earlier / ratios[arm] if enrolling[slots[1, slot], arm] else np.inf
            fewest = least(fewest, named[slot, arm])
        for arm in range(len(ratios)):
            tied += named[slot, arm] == fewest
        for arm in range(len(ratios)):
            named[slot, arm] = (named[slot, arm] == fewest) / tied
        for factor in range(len(groups)):
            counts[groups[factor, slot], slots[0, slot]] += 1
