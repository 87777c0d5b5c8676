"""Tipping points against a second analysis, with the missing values filled in. All data are invented.

Filling them in narrows the interval, so most of these check that the estimate moves as far as the claim's
bound is from its limit.
"""

import math

import numpy as np
import pytest

import psitrial
from tests.builders import binary, normal, planned
from tests.ending.test_final_report import report_on

ARMS, SIZE = ["Placebo", "Low"], 200
# A quarter of each arm leave.
LEFT = np.arange(SIZE) % 4 == 0


def trial_of(endpoint, **limit):
    constraint = {"endpoint": "y", "versus": "control"} | limit
    arms = [{"name": "Placebo", "control": True}, "Low"]
    return planned(arms, endpoints=[endpoint], constraints=[constraint], goal="screen", looks=[SIZE])


def rows_of(values):
    return [
        {"participant": f"{arm} {n}", "arm": arm, "values": {"y": values[arm][n]}}
        for n in range(SIZE)
        for arm in ARMS
    ]


def moves_by_its_slack(tmp_path, definition, seen, filled, scale=float):
    """`filled(arm, shift)` gives the arm's values, with the missing ones off by that much on average."""
    report = report_on(tmp_path, definition, rows_of(seen))
    (claim,), (check,) = report["result"]["arms"][1]["claims"], report["claims"]

    def estimate(arm, shift):
        contrasts = psitrial.analyse(
            definition, rows_of(seen | {arm: filled(arm, shift)}), censored="final"
        ).contrasts
        return scale(contrasts[0].estimate)

    toward_the_limit = scale(claim["value"]) - scale(claim["bound"])
    for gap in check["gaps"]:
        (arm,), shift = gap["arms"], gap["shift"] * (1 if gap["direction"] == "higher" else -1)
        assert (gap["missing"], gap["analysed"]) == (LEFT.sum(), SIZE)
        assert estimate(arm, shift) - estimate(arm, 0) == pytest.approx(toward_the_limit, rel=0.1)


def test_the_rest_of_a_count_that_ended_early(tmp_path):
    rng, exposure = np.random.default_rng(1), np.where(LEFT, 0.4, 1.0)
    events = {
        arm: rng.poisson(rate * exposure * rng.gamma(3, 1 / 3, SIZE))
        for arm, rate in zip(ARMS, (6, 5), strict=True)
    }

    def counts(events, exposure):
        return [{"events": int(x), "exposure": float(t)} for x, t in zip(events, exposure, strict=True)]

    def filled(arm, shift):
        rate = events[arm].sum() / exposure.sum() + shift
        more = np.diff(np.round(np.cumsum(rate * (1 - exposure))), prepend=0)
        return counts(events[arm] + more, np.ones(SIZE))

    endpoint = {"name": "y", "type": "count", "better": "lower", "exposure": 1}
    seen = {arm: counts(events[arm], exposure) for arm in ARMS}
    moves_by_its_slack(tmp_path, trial_of(endpoint, at_most=1), seen, filled, math.log)


def test_a_time_that_was_censored_early(tmp_path):
    quantiles = -np.log((np.arange(SIZE) + 0.5) / SIZE)
    # No one has the event by 10, when the leavers are censored.
    times = {arm: 10 + mean * quantiles for arm, mean in zip(ARMS, (40, 55), strict=True)}

    def timed(times):
        return [{"time": min(float(t), 100), "event": bool(t < 100)} for t in times]

    def filled(arm, shift):
        own = times[arm].copy()
        own[LEFT] = min(np.minimum(own[~LEFT], 100).mean() + shift, 100)
        return timed(own)

    endpoint = {"name": "y", "type": "time-to-event", "better": "higher", "horizon": 100}
    seen = {
        arm: [
            {"time": 10, "event": False} if left else y
            for left, y in zip(LEFT, timed(times[arm]), strict=True)
        ]
        for arm in ARMS
    }
    moves_by_its_slack(tmp_path, trial_of(endpoint, at_least=0), seen, filled)


def test_a_missing_grade(tmp_path):
    cuts = {"Placebo": [0.1, 0.4, 0.7, 0.9], "Low": [0.05, 0.25, 0.55, 0.85]}
    grades = {arm: np.digitize((np.arange(SIZE) + 0.5) / SIZE, cuts[arm]) for arm in ARMS}

    def filled(arm, shift):
        own, other = grades[arm].copy(), grades[ARMS[arm == "Placebo"]][~LEFT]
        extreme, places = 4 * (shift > 0), np.random.default_rng(0).permutation(np.flatnonzero(LEFT))
        gains = (np.sign(extreme - other).mean() - np.sign(own[places, None] - other).mean(axis=1)) / 2
        own[places[np.abs(np.cumsum(gains) - gains / 2) < abs(shift) * len(places)]] = extreme
        return own.tolist()

    endpoint = {"name": "y", "type": "ordinal", "better": "higher", "levels": [0, 1, 2, 3, 4]}
    seen = {arm: np.where(LEFT, None, grades[arm]).tolist() for arm in ARMS}
    moves_by_its_slack(tmp_path, trial_of(endpoint, at_least=0), seen, filled)


def test_a_missing_visit(tmp_path):
    rng = np.random.default_rng(4)
    scores = {
        arm: rng.normal(size=(SIZE, 2)) + rng.normal(mean, 1, (SIZE, 1))
        for arm, mean in zip(ARMS, (0, 0.5), strict=True)
    }

    def filled(arm, shift):
        return [
            {"w1": first, "w2": last + shift * left}
            for (first, last), left in zip(scores[arm], LEFT, strict=True)
        ]

    seen = {
        arm: [each | {"w2": None} if left else each for each, left in zip(filled(arm, 0), LEFT, strict=True)]
        for arm in ARMS
    }
    moves_by_its_slack(tmp_path, trial_of(normal("y", visits=["w1", "w2"]), at_least=0), seen, filled)


def test_a_risk_ratio_is_overturned_where_the_report_says(tmp_path):
    """A missing value counts as an infection, so only the control's could tell against the vaccine."""
    definition = trial_of(binary("y", better="lower"), at_most=0.7, scale="ratio")

    def values(infected, missing):
        return [1] * infected + [None] * missing + [0] * (SIZE - infected - missing)

    seen = {"Placebo": values(45, 25), "Low": values(15, 15)}
    (claim,) = report_on(tmp_path, definition, rows_of(seen))["claims"]
    own, control = claim["gaps"]
    assert (own["shift"], control["missing"], control["direction"]) == (None, 25, "lower")
    spared = round(25 * control["shift"])
    for more, selected in ((-2, ["Low"]), (2, [])):
        rows = rows_of(seen | {"Placebo": values(70 - spared - more, 0)})
        assert psitrial.analyse(definition, rows).selected == selected
