"""The worked values of docs/staged.md, and each kind of boundary against another calculation."""

from functools import partial
from itertools import product

import numpy as np
import pytest
from scipy.stats import beta, binom, chi2_contingency

from psitrial.definition.boundaries import boundaries_of
from psitrial.definition.checks import parse_definition
from psitrial.definition.translate import translate
from psitrial.engine.families.base import Sample
from psitrial.engine.families.binary import BINARY, score
from psitrial.methods.staged.boundaries import planned_z
from psitrial.methods.staged.counts import exact_bound, staircase
from psitrial.methods.staged.exact import count_boundaries
from psitrial.methods.staged.plan import planned_claims
from psitrial.qualification.reference import values_from_r
from tests.builders import binary, design_of, example

RPACT = values_from_r("rpact_boundaries")["designs"]


def stages(looks, spending=2.0):
    arms = [{"name": "A"}, {"name": "B"}]
    return design_of(
        example("three-dose") | {"arms": arms, "looks": list(looks), "spending": spending}
    ).schedule


@pytest.mark.parametrize(
    ("spending", "worked"),
    [
        (1, (2.3263, 2.2936, 2.2125)),
        (2, (2.6521, 2.3249, 2.0724)),
        ("obrien-fleming", (3.3569, 2.4445, 2.0005)),
        ("pocock", (2.2239, 2.3051, 2.3098)),
        ([0, 0, 1], (np.inf, np.inf, 1.96)),
    ],
)
def test_the_worked_normal_boundaries(spending, worked):
    assert planned_z(stages([4, 7, 10], spending), (0.025,)) == pytest.approx(worked, abs=1e-4)


@pytest.mark.slow
def test_normal_boundaries_agree_with_rpact_over_a_grid():
    assert len(RPACT) == 108
    for design in RPACT:
        ours = np.array(planned_z(stages(design["looks"], design["spending"]), (design["level"],)))
        theirs = np.array(design["z"], float)
        # At one first look, which may spend 1.5e-14, rpact gives no boundary.
        finite = np.isfinite(theirs)
        assert ours[finite] == pytest.approx(theirs[finite], abs=2e-4), design
        assert (ours[~finite] > 7.5).all(), design


def test_the_worked_counts_for_one_arm():
    definition = parse_definition(example("three-dose"))
    looks = boundaries_of(definition, translate(definition)).looks
    assert [[claim.events for claim in look.claims[:2]] for look in looks] == [[9, 3], [13, 10]]


def test_the_worked_counts_for_two_arms():
    needed = staircase(((30, 30),), 0.0, (0.025,))
    assert [needed[events] for events in (3, 6, 9, 15)] == [10, 14, 17, 23]


@pytest.mark.parametrize("better", ["higher", "lower"])
@pytest.mark.parametrize("limit", ["at_least", "at_most"])
def test_the_table_gives_two_arms_counts_in_the_users_own_terms(better, limit):
    definition = parse_definition(
        example("dose-ranging")
        | {
            "arms": [{"name": "B", "control": True}, {"name": "A"}],
            "endpoints": [binary("x", better=better)],
            "constraints": [{"endpoint": "x", limit: 0, "versus": "control"}],
            "looks": [30],
        }
    )
    claim = boundaries_of(definition, translate(definition)).looks[0].claims[0]
    others, needed = (
        ((3, 6, 9, 15), [10, 14, 17, 23]) if limit == "at_least" else ((27, 24, 21, 15), [20, 16, 13, 7])
    )
    assert [claim.events_by_other[events] for events in others] == needed


def chance_of_crossing(sizes, stairs, first, second):
    """By following the counts themselves, at one pair of rates."""
    alive, before, crossed = np.ones((1, 1)), (0, 0), 0.0
    for (n, m), needed in zip(sizes, stairs, strict=True):
        for axis, more, rate in ((0, n - before[0], first), (1, m - before[1], second)):
            alive = np.apply_along_axis(np.convolve, axis, alive, binom.pmf(np.arange(more + 1), more, rate))
        region = np.arange(n + 1)[:, None] >= np.array(needed)
        crossed, alive, before = crossed + alive[region].sum(), alive * ~region, (n, m)
    return crossed


@pytest.mark.parametrize(
    ("sizes", "target"),
    [
        (((12, 12), (25, 23), (40, 38)), 0.0),
        (((10, 20), (19, 40), (30, 57)), -0.15),
        (((15, 14), (15, 30), (44, 45)), 0.1),
        (((17, 0), (38, 0), (55, 0)), 0.2),
    ],
)
def test_an_exact_test_spends_nearly_all_that_it_may_and_never_more(sizes, target):
    spent = (0.01, 0.025, 0.05)
    stairs = [staircase(sizes[:k], target, spent[:k]) for k in (1, 2, 3)]
    seconds = np.linspace(max(0, -target), min(1, 1 - target), 61) if sizes[0][1] else [0.0]
    for k in (1, 2, 3):
        assert all(np.diff(stairs[k - 1]) >= 0)
        size = max(chance_of_crossing(sizes[:k], stairs[:k], min(p + target, 1), p) for p in seconds)
        assert size <= spent[k - 1]
    assert size > (0.9 if sizes[0][1] else 0.6) * spent[-1]


def test_one_arms_count_is_the_loosest_that_will_do():
    sizes, spent = ((17, 0), (38, 0), (55, 0)), (0.01, 0.025, 0.05)
    stairs = [staircase(sizes[:k], 0.2, spent[:k]) for k in (1, 2, 3)]
    for k in (1, 2, 3):
        looser = [*stairs[: k - 1], (stairs[k - 1][0] - 1,)]
        assert chance_of_crossing(sizes[:k], looser, 0.2, 0) > spent[k - 1]


def test_a_larger_share_shows_all_that_a_smaller_one_would():
    arms = [{"name": name, "error_share": share} for name, share in zip("ABC", (1, 1.1, 0.15), strict=True)]
    design = design_of(example("three-dose") | {"arms": arms, "looks": [9, 18, 27]})
    (levels,) = {
        p.levels for claim, p in planned_claims(design).items() if claim.arm == 0 and p.purpose == "meets"
    }
    assert levels == pytest.approx([0.2 / 2.25, 0.2 / 2.1, 0.2 / 1.15, 0.2])
    # Left alone, a look that takes a whole count more can leave the next less than it had.
    ladder, sizes = tuple(np.linspace(0.05, 0.2, 31).tolist()), ((9, 0), (18, 0), (27, 0))
    rises = []
    for target in (0.1, 0.2, 0.3, 0.4, 0.5):
        for_each = partial(count_boundaries, stages([9, 18, 27], 1), sizes, (1, 2, 3), target)
        assert (np.diff([for_each(ladder[n:]) for n in range(31)], axis=0) <= 0).all()
        rises.append((np.diff([for_each((level,)) for level in ladder], axis=0) > 0).any())
    assert any(rises)


def test_an_exact_bound_is_above_the_truth_no_more_often_than_its_level():
    sizes, spent = ((6, 0), (14, 0)), (0.03, 0.1)
    stairs = tuple(staircase(sizes[:k], 0.3, spent[:k]) for k in (1, 2))
    paths = list(product(range(7), range(9)))
    bounds = np.array(
        [
            exact_bound(sizes[:1], (), (a, 0), 0.3, 0.1)
            if a >= stairs[0][0]
            else exact_bound(sizes, stairs[:1], (a + b, 0), 0.3, 0.1)
            for a, b in paths
        ]
    )
    assert bounds[-1] == pytest.approx(beta.ppf(0.1, 6, 1))
    first, second = np.array(paths).T
    wrong = [
        (binom.pmf(first, 6, rate) * binom.pmf(second, 8, rate))[bounds > rate].sum()
        for rate in np.linspace(0.02, 0.9, 89)
    ]
    assert 0.09 < max(wrong) <= 0.1


def test_the_score_uses_the_likeliest_rates_and_is_pearsons_at_no_difference():
    for x, y, target in product((0, 4, 17, 20), (0, 9, 30), (-0.3, -0.1, 0.15)):
        rates = np.linspace(max(0, -target), min(1, 1 - target), 20_001)
        second = rates[
            (binom.logpmf(x, 20, (rates + target).clip(0, 1)) + binom.logpmf(y, 30, rates)).argmax()
        ]
        variance = (second + target) * (1 - second - target) / 20 + second * (1 - second) / 30
        assert score(x, 20, y, 30, target) == pytest.approx(
            (x / 20 - y / 30 - target) / variance**0.5, rel=1e-3
        )
    found = BINARY.contrast(Sample(20, 13, 0), Sample(30, 9, 0))
    assert found.p_value == pytest.approx(chi2_contingency([[13, 7], [9, 21]], correction=False).pvalue)
    assert [score(13, 20, 9, 30, end) for end in (found.low, found.high)] == pytest.approx(
        [1.959964, -1.959964]
    )
