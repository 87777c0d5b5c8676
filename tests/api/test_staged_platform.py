"""Arms that are added to a trial with planned looks, from the request to a certificate that verifies."""

from collections import Counter

import numpy as np
import pytest

from tests.api.test_amendments import amend, staged, verified
from tests.api.trials import act, analysis, slots, statuses
from tests.builders import binary, normal

PLATFORM = staged(max_arms=4, delta=0.06)


def by_stage(api, trial):
    counts = {}
    for slot in api.pages(f"{trial}/allocations"):
        counts.setdefault(slot["cohort"], Counter())[slot["arm"]] += 1
    return counts


def around(seed=0, **means):
    rng = np.random.default_rng(seed)
    return lambda arm: {"x": rng.normal(means.get(arm, 0))}


def paths(result):
    return {test["arm"]: test for test in result["tests"]}


def ended(api, trial):
    certificate = api.ok("GET", f"{trial}/certificate")
    assert verified(api, trial).failure is None
    assert api.ok("GET", f"{trial}/audit/check")["intact"]
    return certificate["result"]


@pytest.mark.parametrize("randomisation", ["blocks", "simple"])
def test_an_arm_begins_at_the_next_stage_and_has_its_own_looks(api, randomisation):
    trial = api.create(PLATFORM | {"randomisation": randomisation, "spending": [0, 1]})
    outcome, (early,) = around(C=4), slots(api, trial, "early")
    amend(api, trial, add_arms=[{"name": "C"}]).raise_for_status()
    api.report(trial, {"early": outcome(early["arm"])})
    assert api.play(trial, outcome)["reason"] == "arms"
    stages = by_stage(api, trial)
    assert {stage: set(arms) for stage, arms in stages.items()} == {1: {*"AB"}, 2: {*"ABC"}, 3: {*"AC"}}
    assert [arms.total() for arms in stages.values()] == [12, 18, 12]
    assert statuses(analysis(api, trial)) == {"A": "control", "B": "not-selected", "C": "acceptable"}
    assert "its own last look" in act(api, trial, "arms/reopen", arm="B").text

    # The platform waits, so the last arm can come when the others have finished. It then ends by itself.
    amend(api, trial, add_arms=[{"name": "D"}]).raise_for_status()
    assert api.play(trial, outcome)["status"] == "finished"
    result = ended(api, trial)
    assert (result["conclusion"], result["selected"]) == ("certified", ["C"])
    tests = paths(result)
    assert {arm: [step["look"] for step in tests[arm]["steps"]] for arm in tests} == {
        "B": [1, 2],
        "C": [2, 3],
        "D": [4, 5],
    }
    assert tests["C"]["shown_at"] == 3
    # C's share passes on to D, and never back to B.
    assert {arm: tests[arm]["level"] for arm in tests} == {"B": 0.02, "C": 0.02, "D": 0.03}

    api.report(trial, {"early": {"x": 0.1}}, reason="Misread").raise_for_status()
    assert paths(ended(api, trial))["D"] == tests["D"]
    assert verified(api, trial, lambda c: c["amendments"][0].update(cohorts=0)).failure


@pytest.mark.parametrize(
    ("endpoint", "value"),
    [
        (normal("x"), lambda rng, shift: rng.normal(shift)),
        (binary("x"), lambda rng, shift: int(rng.random() < 0.5 + shift / 5)),
    ],
)
def test_a_late_arm_has_the_very_test_of_a_trial_of_its_own_stages(api, endpoint, value):
    design = PLATFORM | {
        "endpoints": [endpoint],
        "looks": [10, 20],
        "multiplicity": "per-arm",
        "spending": [0.001, 1],
    }
    design |= {"randomisation": "blocks", "max_arms": 3}
    trial, rng = api.create(design), np.random.default_rng(1)
    # The first controls are far worse than any later.
    api.play(trial, lambda arm: {"x": value(rng, -2)}, cohorts=1)
    api.play(trial, lambda arm: {"x": value(rng, -2)}, cohorts=1)
    amend(api, trial, add_arms=[{"name": "C"}]).raise_for_status()
    given = {"A": [], "C": []}

    def recorded(arm):
        given[arm].append(value(rng, 0.7 * (arm == "C")))
        return {"x": given[arm][-1]}

    api.play(trial, recorded)
    alone = api.create({key: each for key, each in design.items() if key != "max_arms"})
    api.play(alone, lambda arm: {"x": given["A" if arm == "A" else "C"].pop(0)})

    late, own = ended(api, trial), ended(api, alone)
    for step, twin in zip(paths(late)["C"]["steps"], paths(own)["B"]["steps"], strict=True):
        assert step == pytest.approx(twin | {"look": twin["look"] + 2})
    ours, theirs = (
        next(each for each in result["contrasts"] if (each["arm"], each["versus"]) == (arm, "A"))
        for result, arm in ((late, "C"), (own, "B"))
    )
    for figure in ("estimate", "low", "bound", "adjusted_p_value", "adjusted_low", "adjusted_estimate"):
        assert ours[figure] == pytest.approx(theirs[figure])


def test_a_late_arm_does_not_catch_up_in_its_strata(api):
    sex = {"name": "sex", "type": "category", "levels": ["f", "m"]}
    arms = [{"name": "A", "control": True}, {"name": "B", "ratio": 2}]
    trial = api.create(
        PLATFORM
        | {
            "arms": arms,
            "covariates": [sex],
            "strata": ["sex"],
            "randomisation": "blocks",
            "looks": [12, 24],
            "max_open_cohorts": 9,
        }
    )

    def enrol(first, count):
        people = [
            {"participant": f"P{n}", "baseline": {"sex": "fm"[n % 2]}} for n in range(first, first + count)
        ]
        return api.ok("POST", f"{trial}/next-allocation", json={"participants": people})

    enrol(0, 20)
    amend(api, trial, add_arms=[{"name": "C"}]).raise_for_status()
    enrol(20, 200)
    stages = by_stage(api, trial)
    assert [arms.total() for arms in stages.values()] == [36, 60, 36]
    assert "C" not in stages[1] and "B" not in stages[3]
    assert abs(stages[2]["C"] - 24) <= 4 and abs(stages[2]["A"] - 12) <= 3
    assert enrol(300, 1)["reason"] == "arms"


def test_a_correction_does_not_end_the_platform_before_a_later_arm(api):
    trial = api.create(PLATFORM | {"max_arms": 3, "randomisation": "blocks"})
    api.play(trial, around())
    amend(api, trial, add_arms=[{"name": "C"}]).raise_for_status()
    api.play(trial, around(C=4))
    first = [slot for slot in api.pages(f"{trial}/allocations") if (slot["cohort"], slot["arm"]) == (1, "B")]
    better = {slot["participant"]: {"x": 9 + n / 10} for n, slot in enumerate(first)}
    api.report(trial, better, reason="Wrong units").raise_for_status()
    result = ended(api, trial)
    assert (result["selected"], paths(result)["B"]["shown_at"]) == (["B", "C"], 1)


def test_only_an_early_closure_is_advice_and_enrolment_may_end_within_a_late_arms_stage(api):
    trial = api.create(PLATFORM | {"stops": "advised", "blinded": True})
    assert api.play(trial, around())["reason"] == "arms"
    edc = api.role("edc", trial)
    assert api.allocate(trial, "unplaced", headers=edc)["reason"] == "outcomes"
    amend(api, trial, add_arms=[{"name": "C"}]).raise_for_status()
    assert api.play(trial, around(C=5))["reason"] == "decision"
    api.ok("POST", f"{trial}/decisions", json={"decision": "overrule", "reason": "More on safety", "look": 3})
    outcome = around(C=5)
    api.report(trial, {slot["participant"]: outcome(slot["arm"]) for slot in slots(api, trial, *"abcdefgh")})
    act(api, trial, "close").raise_for_status()
    assert ended(api, trial)["selected"] == ["C"]


def test_closing_a_stages_only_candidate_ends_the_stage_and_not_the_platform(api):
    trial, outcome = api.create(PLATFORM), around(C=5)
    api.report(trial, {slot["participant"]: outcome(slot["arm"]) for slot in slots(api, trial, *"abcde")})
    act(api, trial, "arms/close", arm="B").raise_for_status()
    amend(api, trial, add_arms=[{"name": "C"}]).raise_for_status()
    assert api.play(trial, outcome)["reason"] == "arms"
    assert [arms.total() for arms in by_stage(api, trial).values()] == [5, 12]
    act(api, trial, "close").raise_for_status()
    assert ended(api, trial)["selected"] == ["C"]


def test_an_arm_is_added_only_with_room_for_its_stages(api):
    trial = api.create(PLATFORM | {"max_participants": 24})
    slots(api, trial, "first")
    assert "need up to 42" in amend(api, trial, add_arms=[{"name": "C"}]).text
    assert "ratio" in amend(api, trial, add_arms=[{"name": "C", "ratio": 2}]).text
    assert "must all be equal" in amend(api, trial, looks=[6, 20]).text
    amend(api, trial, add_arms=[{"name": "C"}], max_participants=42).raise_for_status()


THREE = [{"name": "A", "control": True}, {"name": "B"}, {"name": "C"}]


@pytest.mark.parametrize(
    ("fields", "field", "remedy"),
    [
        ({"looks": [5, 12]}, "looks", "[6, 12]"),
        ({"multiplicity": "dunnett"}, "multiplicity", "'holm' or 'per-arm'"),
        ({"arms": THREE, "keep": [1]}, "keep", "`futility`"),
        ({"goal": "pareto"}, "max_arms", "'screen'"),
        ({"allocation": "external"}, "max_arms", "'concurrent'"),
        ({"max_arms": 21}, "max_arms", "'concurrent'"),
        ({"arms": [*THREE, {"name": "D", "ratio": 2}]}, "max_arms", "same `ratio`"),
    ],
)
def test_what_could_not_be_sound_is_refused_with_what_would_work(api, fields, field, remedy):
    (fault,) = api.post("/trials", json=PLATFORM | fields).json()["errors"]
    assert fault["field"] == field and remedy in fault["message"]


def test_the_default_for_one_look_is_holms_procedure(api):
    trial = api.create(PLATFORM | {"arms": THREE, "looks": [12]})
    assert api.ok("GET", f"{trial}/boundaries")["looks"][0]["claims"][0]["level"] == 0.02
