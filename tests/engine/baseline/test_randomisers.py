import numpy as np
import pytest

from psitrial.engine.parts import UNASSIGNED
from psitrial.engine.sampling.strata import RANDOM_ELEMENT, Blocks, Minimisation, Person, strata_among


def strata(count, levels=(3, 2), seed=0):
    return np.random.default_rng(seed).integers(levels, size=(count, len(levels))).astype(float)


def allocate(kind, ratios, people, seed=b"seed"):
    return assigned(kind(np.array(ratios), seed), people, list(range(len(ratios))))


def assigned(randomiser, people, arms):
    strata, places, _ = strata_among(people, np.zeros(len(people), np.int64))
    kinds = [Person(stratum, arms) for stratum in strata]
    return randomiser.assign(kinds, places, np.full(len(people), UNASSIGNED))


def rounds_filled(arms, ratios):
    """[participant, arm], after each."""
    return (arms[:, None] == np.arange(len(ratios))).cumsum(axis=0) / ratios


@pytest.mark.parametrize(("ratios", "longest"), [([1, 1], 4), ([2, 1, 1], 3), ([1, 1, 1, 1], 3)])
def test_blocks_keep_every_stratum_within_one_block_and_complete_each(ratios, longest):
    people = strata(3_000)
    arms = allocate(Blocks, ratios, people)
    for stratum in np.unique(people, axis=0):
        spread = np.ptp(rounds_filled(arms[(people == stratum).all(axis=1)], ratios), axis=1)
        assert spread.max() <= longest
        assert np.diff(np.flatnonzero(spread == 0)).max() == longest * sum(ratios)


def test_blocks_give_every_slot_the_ratios_chances():
    arms = np.array(
        [allocate(Blocks, [2, 1], np.zeros((8, 1)), bytes([n % 256, n // 256])) for n in range(2_000)]
    )
    assert arms.mean(axis=0) == pytest.approx(np.full(8, 1 / 3), abs=0.035)


@pytest.mark.parametrize("kind", [Blocks, Minimisation])
def test_the_counts_are_all_that_an_allocation_depends_on(kind):
    people, ratios = strata(400), np.array([1, 2, 1])
    arms = allocate(kind, ratios, people)
    later = kind(ratios, b"seed", 333)
    for stratum, arm in zip(people[:333].tolist(), arms.tolist(), strict=False):
        later.count(tuple(stratum), arm)
    assert assigned(later, people[333:], [0, 1, 2]).tolist() == arms[333:].tolist()
    assert allocate(kind, ratios, people, b"other").tolist() != arms.tolist()


def test_minimisation_prefers_the_arm_that_pocock_and_simons_variances_do():
    people, ratios = strata(200, (4, 2, 3)), np.array([2, 1, 3])
    arms, randomiser = allocate(Minimisation, ratios, people), Minimisation(ratios, b"")
    for place, stratum in enumerate(people):
        counts = np.array(
            [np.bincount(arms[:place][alike], minlength=3) for alike in (people[:place] == stratum).T]
        )
        imbalance = [
            sum(np.cov(row / ratios, aweights=ratios, ddof=0) for row in counts + np.eye(3)[arm])
            for arm in range(3)
        ]
        best = ratios * np.isclose(imbalance, min(imbalance))
        chances = (1 - RANDOM_ELEMENT) * best / best.sum() + RANDOM_ELEMENT * ratios / ratios.sum()
        assert randomiser.weights(tuple(stratum), [0, 1, 2]) == pytest.approx(chances)
        randomiser.count(tuple(stratum), arms[place])


def test_minimisation_honours_the_ratios_at_every_level():
    people, ratios = strata(3_000, (10, 2, 3)), [2, 1, 1]
    arms = allocate(Minimisation, ratios, people)
    for factor in people.T:
        for level in np.unique(factor):
            # Tossed coins would be about 15 apart at a level of the first factor.
            assert np.ptp(rounds_filled(arms[factor == level], ratios)[-1]) <= 5
