import numpy as np
import pytest

from psitrial.engine.geometry.gaps import gaps


def gaps_by_definition(means):
    """Equations (2.1) and (2.2) of Kone (2025), which need the Pareto set."""
    arms = range(len(means))

    def lead(i, j):
        return max(means[i] - means[j])

    optimal = [i for i in arms if not any((means[j] > means[i]).all() for j in arms)]
    beaten = {i: max(-lead(i, j) for j in optimal) for i in arms if i not in optimal}
    clear = {
        i: min(
            [min(lead(i, j), lead(j, i)) for j in optimal if j != i]
            + [max(lead(j, i), 0) + gap for j, gap in beaten.items()]
        )
        for i in optimal
    }
    return [(beaten | clear)[i] for i in arms]


@pytest.mark.parametrize("endpoints", [1, 2, 3])
def test_the_gaps_are_those_of_the_definition(endpoints):
    rng = np.random.default_rng(endpoints)
    for _ in range(100):
        means = rng.normal(size=(rng.integers(2, 8), endpoints))
        assert gaps(means) == pytest.approx(gaps_by_definition(means))


def test_an_optimal_arm_takes_the_gap_of_the_arm_that_it_only_just_beats():
    # With the misprinted index, the first arm's gap would be 0.
    assert gaps(np.array([[1.0, 1.0], [0.75, 0.5], [-3.0, 3.0]])) == pytest.approx([0.25, 0.25, 2.0])


def test_tied_arms_have_no_gap_and_a_lone_arm_has_an_infinite_one():
    assert gaps(np.array([[1.0, 2.0], [1.0, 2.0], [0.0, 0.0]])).tolist() == [0, 0, 1]
    assert gaps(np.array([[1.0, 2.0]])).tolist() == [np.inf]
