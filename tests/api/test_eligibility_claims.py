"""Whom a claim is about, where barred arms meet other features. All participants are invented."""

import pytest

from tests.api.test_amendments import verified
from tests.api.test_eligibility import BOTH, CONCURRENT, STAGED, enrolled, to_the_end
from tests.api.trials import act
from tests.builders import normal


@BOTH
def test_a_limit_on_one_arm_has_one_standardised_estimate_everywhere_and_verifies(api, design):
    """Hull lacks A, so it gives B half of its participants, where Leeds gives B a third."""
    trial = api.create(design | {"constraints": [{"endpoint": "x", "at_least": -9}]})
    certificate = to_the_end(api, trial)
    result, arm = certificate["result"], certificate["result"]["arms"][2]
    (claim,) = arm["meets"]
    assert claim["bound"] < claim["estimate"] == arm["estimates"]["x"]["mean"]
    assert result["conclusion"] == "recommended" and verified(api, trial).failure is None
    assert "A limit on one arm is about all who could have had that arm" in " ".join(certificate["meaning"])


@pytest.mark.slow
def test_an_adaptive_trials_forest_counts_only_the_controls_who_could_have_had_the_arm(api):
    trial = api.create(CONCURRENT | {"subgroups": ["diabetes"], "delta": 0.001})
    to_the_end(api, trial)
    controls = [each for each in api.pages(f"{trial}/allocations") if each["arm"] == "P"]
    could = sum("A" not in each.get("barred_arms", ()) for each in controls)
    (forest,) = (each for each in api.ok("GET", f"{trial}/reports/final")["forests"] if each["arm"] == "A")
    assert 0 < forest["overall"]["n_versus"] <= could < len(controls)


@pytest.mark.slow
def test_a_late_arm_with_bars_strata_and_adjustment_meets_only_its_own_controls_in_every_analysis(api):
    design = STAGED | {"max_arms": 4, "delta": 0.001, "looks": [20, 40]}
    design |= {"strata": ["site"], "subgroups": ["diabetes"]}
    trial = api.create(design | {"endpoints": [normal("x", sd=2, adjust_for=["diabetes"])]})
    first = enrolled(api, trial, range(10))
    # These controls are far worse than any that the late arm meets.
    api.report(trial, {each["participant"]: {"x": -50.0} for each in first}).raise_for_status()
    late = [{"name": "C", "eligible": {"site": ["Leeds"]}}]
    act(api, trial, "amendments", add_arms=late).raise_for_status()
    result = to_the_end(api, trial, 10)["result"]
    assert not result["selected"] and verified(api, trial).failure is None

    slots = api.pages(f"{trial}/allocations")
    met = sum(each["arm"] == "P" and each["cohort"] > 1 and each["site"] == "Leeds" for each in slots)
    report = api.ok("GET", f"{trial}/reports/final")
    (forest,) = (each for each in report["forests"] if each["arm"] == "C")
    for contrasts in (result["contrasts"], report["all_data"]["as-randomised"]["contrasts"]):
        (own,) = (each for each in contrasts if each["arm"] == "C")
        assert own["n_versus"] == forest["overall"]["n_versus"] == met and abs(own["estimate"]) < 1.2


@pytest.mark.drill
def test_a_late_arms_limit_is_about_those_who_came_after_it_and_a_replay_agrees(api):
    """Those at Hull who came before C have no record that it was not for them."""
    design = CONCURRENT | {"max_arms": 4, "constraints": [{"endpoint": "x", "at_least": -2}], "delta": 0.001}
    trial = api.create(design)
    first = enrolled(api, trial, range(30))
    api.report(trial, {each["participant"]: {"x": -2.0} for each in first}).raise_for_status()
    act(
        api, trial, "amendments", add_arms=[{"name": "C", "eligible": {"site": ["Leeds"]}}]
    ).raise_for_status()
    late = to_the_end(api, trial, 30)["result"]["arms"][3]["estimates"]["x"]
    assert late["low"] < late["mean"] == pytest.approx(0, abs=0.8)
    assert verified(api, trial).failure is None
