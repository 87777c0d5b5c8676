"""A safety rule that closes an arm for lack of response. All participants are invented."""

import pytest
from scipy.stats import beta

from tests.api.trials import analysis, enrol, problem
from tests.builders import binary, document
from tests.simulations.invented import result

RULE = {"endpoint": "response", "at_least": 0.3, "probability": 0.95}


def design(rule=RULE, better="higher", **fields):
    endpoints = [binary("response", better=better) | {"margin": 0.1}]
    return document("ABC", endpoints=endpoints, safety_rules=[rule], **fields)


def test_an_arm_closes_on_its_eighth_failure_and_takes_no_higher_dose_with_it(api):
    trial = api.create(design(allocation="external", cohort_size=30, dose_order=True))
    enrol(api, trial, [(n, "A", {"response": 0}) for n in range(1, 8)]).raise_for_status()
    enrol(api, trial, [(8, "B", {"response": 1})]).raise_for_status()
    safety = api.ok("GET", f"{trial}/safety")
    a, b, _ = safety["responses"]
    assert safety["items"] == []
    assert (a["responses"], a["n"], a["failures_to_close"], b["responses"]) == (0, 7, 1, 1)
    assert a["probability"] == pytest.approx(beta.cdf(0.3, 1, 8))
    enrol(api, trial, [(9, "A", {"response": 0})]).raise_for_status()
    arms = analysis(api, trial)["account"]["arms"]
    assert [arm["state"] for arm in arms] == ["closed", "open", "open"]
    assert "response in 0 of 8, so its rate is below 30%" in arms[0]["history"][0]["reason"]
    assert api.ok("GET", f"{trial}/audit/check")["intact"]


@pytest.mark.parametrize(
    ("trial", "words"),
    [
        (design(better="lower"), "would close the best arms"),
        (design(RULE | {"at_most": 0.6}), "give one of"),
        (design({"endpoint": "response", "probability": 0.9}), "give one of"),
    ],
)
def test_a_rule_that_cannot_be_meant_is_refused(api, trial, words):
    assert words in problem(api.post("/trials", json=trial), 422)["detail"]


@pytest.mark.parametrize(
    ("endpoint", "means"),
    [
        (binary("response"), [[0.02], [0.8], [0.8]]),
        ({"name": "response", "type": "time-to-event", "better": "lower", "horizon": 10}, [[9.9], [4], [4]]),
    ],
)
def test_the_simulator_closes_an_inactive_arm_and_counts_that_as_right(endpoint, means):
    trial = {
        "name": "Invented",
        "arms": [{"name": name} for name in "ABC"],
        "endpoints": [endpoint],
        "safety_rules": [RULE],
        "stopping": "staged",
        "looks": [25],
    }
    found = result(trial, means, runs=5)
    assert [arm.status_rates["withdrawn"] for arm in found.arms] == [1, 0, 0]
    assert found.closed_good_rate == 0
