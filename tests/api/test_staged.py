"""Planned looks through the API, on invented participants."""

import json
from collections import Counter

import pytest

from psitrial.certificates.verify import verify
from tests.api.trials import act, analysis, enrol, events, problem, statuses
from tests.builders import example, normal
from tests.certificates.test_comparisons import check_linear_model, shared

SAFETY = [{"endpoint": "toxicity", "at_most": 0.3, "probability": 0.95, "min_participants": 3}]


def three_dose(**fields):
    return example("three-dose") | fields


def counted_out(response, toxicity=None):
    """Of every ten in an arm, exactly so many respond, and so many have a toxicity."""
    seen = Counter()

    def outcome(arm):
        seen[arm] += 1
        place = seen[arm] * 3 % 10
        return {"response": int(place < response[arm]), "toxicity": int(place < (toxicity or {}).get(arm, 0))}

    return outcome


def enrolled(api, trial, count):
    first = len(api.pages(f"{trial}/allocations"))
    return api.allocate(trial, *(f"p{first + n}" for n in range(count)))["allocations"]


def record(api, trial, slots, outcome):
    api.report(trial, {slot["participant"]: outcome(slot["arm"]) for slot in slots}).raise_for_status()


def certified(api, trial):
    found = verify(api.get(f"{trial}/certificate/bundle").content, api.get("/signing-key").content)
    assert found.failure is None
    assert api.ok("GET", f"{trial}/audit/check")["problems"] == []
    return api.ok("GET", f"{trial}/certificate")


def arm_of(result, name):
    return next(arm for arm in result["arms"] if arm["name"] == name)


@pytest.mark.slow
def test_three_doses_run_to_a_certificate_that_verifies(api):
    trial = api.create(three_dose())
    api.play(trial, counted_out({"Low": 1, "Middle": 4, "High": 6}))
    certificate = certified(api, trial)
    result = certificate["result"]
    assert (result["conclusion"], result["selected"], result["look"]) == ("certified", ["Middle", "High"], 2)
    assert statuses(result) == {"Low": "not-selected", "Middle": "acceptable", "High": "acceptable"}
    # High passes at the first look, and enrols no more.
    assert [arm["participants"] for arm in result["arms"]] == [40, 40, 20]
    claim = arm_of(result, "High")["claims"][0]
    assert (claim["value"], claim["estimate"], claim["look"], claim["direction"]) == (0.2, 0.6, 1, "above")
    # Twelve in twenty at one look: Clopper and Pearson's bound at δ / 3.
    assert claim["bound"] == pytest.approx(0.4089428, abs=1e-6)
    assert [claim["constraint"] for claim in arm_of(result, "Low")["meets"]] == [1]
    assert {(c["arm"], c["versus"]) for c in result["contrasts"]} >= {("Low", "High"), ("Middle", "High")}
    assert not any("SD" in line for line in certificate["assumptions"])
    assert api.get(f"{trial}/certificate.pdf").content.startswith(b"%PDF")


def test_a_definition_reads_back_as_one_that_can_be_sent_again(api):
    stored = api.ok("GET", api.create(three_dose()))["definition"]
    assert (stored["max_participants"], stored["max_open_cohorts"], stored["spending"]) == (120, 2, 2)
    assert api.ok("GET", api.create(stored))["definition"] == stored


def test_enrolment_runs_on_and_those_in_an_arm_that_a_look_closed_are_follow_up(api):
    trial, outcome = api.create(three_dose()), counted_out({"Low": 3, "Middle": 4, "High": 7})
    first, run_on = enrolled(api, trial, 60), enrolled(api, trial, 18)
    assert Counter(slot["arm"] for slot in first) == {"Low": 20, "Middle": 20, "High": 20}
    late = sum(slot["arm"] == "High" for slot in run_on)

    record(api, trial, first[:-1], outcome)
    held = analysis(api, trial)
    assert [p["participant"] for p in held["waiting_for"]["participants"]] == [first[-1]["participant"]]
    record(api, trial, first[-1:], outcome)
    assert analysis(api, trial)["closed_arms"] == ["High"]

    rest = api.allocate(trial)["allocations"]
    assert "High" not in {slot["arm"] for slot in rest}
    assert api.allocate(trial)["reason"] == "enrolment_ended"
    record(api, trial, run_on[1:] + rest, outcome)
    # One overdue value leaves the last look standing.
    held = analysis(api, trial)
    assert (held["look"], held["selected"], held["waiting_for"]["pending"]) == (1, ["High"], 1)
    record(api, trial, run_on[:1], outcome)

    certificate = certified(api, trial)
    high = arm_of(certificate["result"], "High")
    assert (high["participants"], high["follow_up"], high["estimates"]["response"]["n"]) == (20, late, 20)
    assert certificate["follow_up"]["participants"] == late > 0
    assert [arm["participants"] for arm in certificate["follow_up"]["arms"]] == [40, 40, 20 + late]


def test_ratios_hold_in_every_stage_and_a_stage_past_the_cap_is_not_begun(api):
    arms = [{"name": "Placebo", "control": True, "ratio": 2}, {"name": "A"}]
    fields = {"arms": arms, "looks": [4, 8, 12], "max_participants": 30, "randomisation": "blocks"}
    trial = api.create(example("dose-ranging") | fields)
    values = iter(range(99))
    api.play(trial, lambda arm: {"fev1": next(values) % 5})
    slots = Counter((slot["cohort"], slot["arm"]) for slot in api.pages(f"{trial}/allocations"))
    assert slots == {(1, "Placebo"): 8, (1, "A"): 4, (2, "Placebo"): 8, (2, "A"): 4}
    certificate = certified(api, trial)
    assert (certificate["result"]["conclusion"], certificate["result"]["look"]) == ("inconclusive", 2)
    assert not any("spent all the error" in line for line in certificate["assumptions"])


def test_an_external_trial_looks_at_fixed_sequence_numbers_and_gives_the_worked_z(api):
    arms = [{"name": "B", "control": True}, {"name": "A"}]
    definition = example("dose-ranging") | {"arms": arms, "looks": [5, 8], "allocation": "external"}
    definition["endpoints"] = [{"name": "fev1", "type": "normal", "better": "higher"}]
    trial = api.create(definition)
    a, b = [5.1, 6.3, 4.8, 7.0, 5.9, 6.6, 5.2, 6.1], [4.2, 5.0, 3.9, 5.6, None, 4.9, 5.5, 4.1]
    rows = [(arm, value) for pair in zip(a, b, strict=True) for arm, value in zip("AB", pair, strict=True)]
    outcomes = [
        {"participant": f"p{n}", "sequence": n, "arm": arm, "values": {"fev1": value}}
        for n, (arm, value) in enumerate(rows, start=1)
    ]
    api.ok("POST", f"{trial}/outcomes", json={"outcomes": outcomes[:13]})
    interim = analysis(api, trial)
    assert (interim["look"], interim["participants"], interim["waiting_for"]["not_enrolled"]) == (1, 10, 3)
    assert interim["contrasts"][0]["z"] == pytest.approx(1.7359, abs=1e-4)
    api.ok("POST", f"{trial}/outcomes", json={"outcomes": outcomes[13:]})

    result = certified(api, trial)["result"]
    (contrast,) = result["contrasts"]
    assert contrast["z"] == pytest.approx(2.3227, abs=1e-4)
    staged = [{"arm": arm, "cohort": n // 10, "fev1": value} for n, (arm, value) in enumerate(rows)]
    check_linear_model(contrast, shared(staged, contrast))
    assert result["conclusion"] == "certified" and 0 < contrast["bound"] < contrast["low"] + 0.1


def test_ending_within_a_later_stage_keeps_the_plan_and_its_counts_are_then_large_sample(api):
    trial = api.create(three_dose(randomisation="blocks"))
    record(api, trial, enrolled(api, trial, 60), counted_out({"Low": 1, "Middle": 2, "High": 4}))
    record(api, trial, enrolled(api, trial, 30), counted_out({"Low": 1, "Middle": 2, "High": 5}))
    act(api, trial, "close").raise_for_status()
    certificate = certified(api, trial)
    result = certificate["result"]
    assert (result["selected"], result["guarantee"], result["participants"]) == (["High"], "large-sample", 90)
    assert any("within stage 2, which kept its planned weight" in line for line in certificate["assumptions"])


def test_ending_within_the_first_stage_spends_all_and_names_those_who_had_looked(api):
    trial = api.create(three_dose(looks=[40, 80], randomisation="blocks"))
    slots = enrolled(api, trial, 110)
    record(api, trial, slots[:104], counted_out({"Low": 1, "Middle": 2, "High": 4}))
    assert api.ok("GET", f"{trial}/analysis", headers=api.role("statistician", trial))["selected"] == []
    act(api, trial, "close", wait=False).raise_for_status()
    certificate = certified(api, trial)
    result = certificate["result"]
    assert (result["selected"], result["conclusion"], result["participants"]) == (["High"], "certified", 90)
    (line,) = (line for line in certificate["assumptions"] if "within stage 1" in line)
    assert "the statistician (statistician)" in line
    assert any("assumes that no more than 10 in a row" in line for line in certificate["assumptions"])


def test_ending_between_stages_spends_nothing_more(api):
    trial = api.create(three_dose())
    # Eight in twenty would do at the whole of δ / 3, and does not at the first look's part of it.
    record(api, trial, enrolled(api, trial, 60), counted_out({"Low": 1, "Middle": 2, "High": 4}))
    act(api, trial, "close").raise_for_status()
    assert certified(api, trial)["result"]["conclusion"] == "inconclusive"


def test_an_arm_is_reopened_only_within_its_stage_and_then_gets_its_whole_share(api):
    trial = api.create(three_dose())
    slots = enrolled(api, trial, 9)
    act(api, trial, "arms/close", arm="Low").raise_for_status()
    slots += enrolled(api, trial, 9)
    act(api, trial, "arms/reopen", arm="Low").raise_for_status()
    slots += api.allocate(trial)["allocations"]
    assert Counter(slot["arm"] for slot in slots) == {"Low": 20, "Middle": 20, "High": 20}

    trial = api.create(three_dose())
    enrolled(api, trial, 9)
    act(api, trial, "arms/close", arm="Low").raise_for_status()
    api.allocate(trial)
    assert (
        "closed in stage 1, which is over"
        in problem(act(api, trial, "arms/reopen", arm="Low"), 409)["detail"]
    )


def test_futility_closes_an_arm_and_may_be_overruled_but_proof_may_not(api):
    trial, outcome = api.create(three_dose(futility=0.05)), counted_out({"Low": 1, "Middle": 4, "High": 7})
    api.play(trial, outcome, cohorts=1)
    interim = analysis(api, trial)
    assert statuses(interim) == {"Low": "withdrawn", "Middle": "undecided", "High": "acceptable"}
    assert "for futility" in arm_of(interim, "Low")["explanation"]
    assert [event["details"]["arm"] for event in events(api, trial, "arm.retired")] == ["Low", "High"]
    assert "stays shown" in problem(act(api, trial, "arms/reopen", arm="High"), 409)["detail"]
    act(api, trial, "arms/reopen", arm="Low").raise_for_status()
    api.play(trial, outcome)
    assert [arm["participants"] for arm in certified(api, trial)["result"]["arms"]] == [40, 40, 20]


def test_a_safety_rule_withdraws_an_arm_that_had_passed(api):
    trial = api.create(three_dose(safety_rules=SAFETY))
    first, run_on = enrolled(api, trial, 60), enrolled(api, trial, 54)
    record(api, trial, first, counted_out({"Low": 3, "Middle": 3, "High": 7}))
    assert analysis(api, trial)["selected"] == ["High"]
    record(api, trial, run_on, counted_out({"Low": 6, "Middle": 6, "High": 7}, {"High": 10}))
    assert statuses(analysis(api, trial))["High"] == "withdrawn"
    api.play(trial, counted_out({"Low": 6, "Middle": 6}))
    assert certified(api, trial)["result"]["selected"] == ["Low", "Middle"]


def test_a_correction_replays_the_looks(api):
    trial = api.create(three_dose(shortlist_size=1))
    api.play(trial, counted_out({"Low": 1, "Middle": 1, "High": 5}))
    assert certified(api, trial)["result"]["look"] == 1
    high = [slot["participant"] for slot in api.pages(f"{trial}/allocations") if slot["arm"] == "High"]
    api.report(trial, {name: {"response": 0} for name in high[:10]}, reason="misread").raise_for_status()
    corrected = certified(api, trial)
    assert (corrected["version"], corrected["result"]["conclusion"]) == (2, "inconclusive")


def test_choosing_by_a_utility_is_shown_by_large_sample_tests(api):
    utility = {"weights": {"response": 0.6, "toxicity": -0.4}, "margin": 0.15}
    trial = api.create(three_dose(goal="choose", choose_by=utility))
    api.play(trial, counted_out({"Low": 1, "Middle": 7, "High": 7}, {"Low": 1, "High": 7}))
    certificate = certified(api, trial)
    result = certificate["result"]
    assert (result["conclusion"], result["guarantee"]) == ("recommended", "large-sample")
    assert result["summary"].startswith("Shown by large-sample tests")
    assert statuses(result) == {"Low": "not-selected", "Middle": "optimal", "High": "not-selected"}
    assert "dropped at look 1 for breaking" in arm_of(result, "High")["explanation"]
    assert "dropped at look 1 for being below Middle" in arm_of(result, "Low")["explanation"]
    assert "no guarantee" not in json.dumps(certificate).lower()


def test_a_choice_that_runs_out_gives_its_best_guess_and_the_margin_that_was_proven(api):
    definition = example("four-dose-choose") | {"arms": [{"name": "A"}, {"name": "B"}], "looks": [10, 20]}
    trial = api.create(definition)
    api.play(trial, counted_out({"A": 5, "B": 5}))
    certificate = certified(api, trial)
    result = certificate["result"]
    assert (result["conclusion"], result["best_guess"]) == ("inconclusive", ["A"])
    assert 0.25 < result["best_guess_margin"] < 0.4
    assert any("wider than the margin that was planned" in line for line in certificate["meaning"])
    assert "It is shown to meet “toxicity at most 30%”" in arm_of(result, "B")["explanation"]


def test_a_blinded_trial_shows_its_edc_no_arm_and_its_boundaries_to_anyone(api):
    trial = api.create(three_dose(blinded=True))
    edc = api.role("edc", trial)
    assert "arm" not in api.allocate(trial, "p1", headers=edc)["allocations"][0]
    first, last = api.ok("GET", f"{trial}/boundaries", headers=edc)["looks"]
    assert (first["per_arm"], first["z"]) == (20, pytest.approx(2.128, abs=1e-3))
    assert [claim["words"] for claim in first["claims"][:2] + last["claims"][:2]] == [
        "response above 20%: at least 9 of 20",
        "toxicity below 40%: at most 3 of 20",
        "response above 20%: at least 13 of 40",
        "toxicity below 40%: at most 10 of 40",
    ]
    assert (
        "only stopping 'staged'"
        in problem(api.get(f"{api.create(example('four-dose'))}/boundaries"), 409)["detail"]
    )


@pytest.mark.parametrize(
    ("shape", "says"),
    [
        (lambda n, arm: (n % 7) * (30 if arm == "A" else 1), "one SD"),
        (lambda n, arm: 3.0 ** (n % 9), "Gaussian"),
    ],
)
def test_the_certificate_warns_when_the_data_contradict_the_t_test(api, shape, says):
    arms = [{"name": "Placebo", "control": True}, {"name": "A"}]
    trial = api.create(example("dose-ranging") | {"arms": arms, "looks": [40], "endpoints": [normal("fev1")]})
    numbers = iter(range(99))
    api.play(trial, lambda arm: {"fev1": shape(next(numbers), arm)})
    assert any(says in warning for warning in certified(api, trial)["warnings"])


@pytest.mark.parametrize(
    ("fields", "field", "says"),
    [
        ({"looks": [40, 20]}, "looks", "must rise"),
        ({"looks": None}, "looks", "required"),
        ({"looks": list(range(1, 22))}, "looks", "at most 20"),
        ({"spending": [0.2, 0.9]}, "spending", "must end at 1"),
        ({"spending": [1]}, "spending", "each of the 2 looks"),
        ({"spending": [1, 0.5]}, "spending", "must not fall"),
        ({"spending": "haybittle"}, "spending", "'pocock'"),
        ({"constraints": []}, "constraints", "give at least one"),
        ({"goal": "choose"}, "choose_by", "needs an `endpoint`"),
        ({"goal": "choose", "choose_by": {"endpoint": "response"}}, "choose_by", "a `margin`"),
        ({"goal": "choose", "choose_by": {"weights": {"response": 1}}}, "choose_by.margin", "required"),
        ({"algorithm": "weakest-link"}, "algorithm", "no meaning"),
        ({"cohort_size": 10}, "cohort_size", "no meaning"),
        ({"max_participants": 59}, "max_participants", "needs 60"),
        ({"stopping": "mixture", "max_participants": 120}, "looks", "only to stopping 'staged'"),
        (
            {"goal": "pareto", "arms": [{"name": "A", "error_share": 2}, {"name": "B"}]},
            "arms[0].error_share",
            "'screen'",
        ),
    ],
)
def test_a_faulty_design_is_refused_with_what_would_work(api, fields, field, says):
    faults = problem(api.post("/trials", json=three_dose(**fields)), 422)["errors"]
    assert [says in fault["message"] for fault in faults if fault["field"] == field] == [True]


def test_a_cap_too_small_for_the_mixture_draws_the_offer_of_a_staged_design_that_is_accepted(api):
    small = example("four-dose") | {"max_participants": 120}
    (offer,) = (line for line in api.ok("GET", api.create(small))["warnings"] if "too small" in line)
    assert '"stopping": "staged" and "looks": [15, 30]' in offer and "cohort_size" in offer
    del small["cohort_size"], small["burn_in_per_arm"]
    api.create(small | {"stopping": "staged", "looks": [15, 30]})
    assert not any(
        "too small" in line
        for line in api.ok("GET", api.create(example("cov-boost") | {"stopping": "mixture"}))["warnings"]
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "design", [three_dose(), three_dose(stopping=None, looks=None, max_participants=120)]
)
@pytest.mark.parametrize(("in_order", "closed"), [(False, ["Middle"]), (True, ["Middle", "High"])])
def test_a_safety_rule_closes_the_doses_above_too_if_they_are_in_order(api, design, in_order, closed):
    trial = api.create(design | {"safety_rules": SAFETY, "dose_order": in_order})
    outcome = counted_out({"Low": 3, "Middle": 3, "High": 3}, {"Middle": 10})
    while not analysis(api, trial)["closed_arms"]:
        record(api, trial, enrolled(api, trial, 6), outcome)
    assert analysis(api, trial)["closed_arms"] == closed
    api.play(trial, outcome)
    reasons = [closure["reason"] for closure in certified(api, trial)["closures"]]
    assert ["higher dose than Middle" in reason for reason in reasons] == [False, True][: len(closed)]


def test_a_correction_that_undoes_a_stop_does_not_spend_the_rest_on_those_who_had_enrolled_since(api):
    trial, outcome = api.create(three_dose(shortlist_size=1)), counted_out({"Low": 1, "Middle": 1, "High": 5})
    first, run_on = enrolled(api, trial, 60), enrolled(api, trial, 30)
    record(api, trial, first + run_on, outcome)
    assert certified(api, trial)["result"]["selected"] == ["High"]
    high = [slot["participant"] for slot in first if slot["arm"] == "High"]
    # Eight in twenty, and thirteen in thirty, which would pass if all the error were spent on it.
    api.report(
        trial, {name: {"response": 0} for name in (high[0], high[3])}, reason="misread"
    ).raise_for_status()
    result = certified(api, trial)["result"]
    assert (result["conclusion"], result["participants"]) == ("inconclusive", 60)
    assert arm_of(result, "High")["estimates"]["response"]["mean"] == 0.4


def test_a_trial_that_futility_ends_does_not_say_that_it_spent_the_rest(api):
    trial, values = (
        api.create(example("dose-ranging") | {"looks": [10, 20], "futility": 0.2}),
        iter(range(99)),
    )
    slots = enrolled(api, trial, 55)
    record(api, trial, slots, lambda arm: {"fev1": next(values) % 3 + 9 * (arm == "Placebo")})
    certificate = certified(api, trial)
    assert (certificate["result"]["conclusion"], certificate["result"]["look"]) == ("inconclusive", 2)
    assert not any("spent all" in line for line in certificate["assumptions"])


def test_a_stage_that_was_follow_up_counts_again_once_futility_is_overruled(api):
    arms = [{"name": "A"}, {"name": "B"}]
    limit = [{"endpoint": "fev1", "at_least": 0}]
    fields = {
        "arms": arms,
        "constraints": limit,
        "looks": [4, 8, 12],
        "futility": 0.02,
        "randomisation": "blocks",
    }
    trial, values = api.create(example("dose-ranging") | fields), iter([-1, 2] * 6)

    def outcome(arm):
        return {"fev1": next(values) if arm == "A" else 0.5 - 2 * (next(others) % 2)}

    others, slots = iter(range(12)), enrolled(api, trial, 17)
    record(api, trial, slots, outcome)
    assert (analysis(api, trial)["look"], analysis(api, trial)["closed_arms"]) == (2, ["B"])
    act(api, trial, "arms/reopen", arm="B").raise_for_status()
    api.play(trial, outcome)
    result = certified(api, trial)["result"]
    assert (arm_of(result, "B")["participants"], arm_of(result, "B")["follow_up"]) == (12, 0)
    assert [step["look"] for step in result["tests"][1]["steps"]] == [1, 2, 3]


def test_a_closure_that_makes_room_for_a_stage_is_advised_so_that_a_later_amendment_verifies(api):
    fields = {"looks": [4, 8, 12], "max_participants": 28, "futility": 0.001, "stops": "advised"}
    definition = example("dose-ranging") | fields
    trial, worst, seen = api.create(definition), definition["arms"][1]["name"], Counter()

    def outcome(arm):
        seen[arm] += 1
        return {"fev1": seen[arm] % 4 - 9 * (arm == worst) + 0.5 * (arm != "Placebo")}

    api.play(trial, outcome, cohorts=1)
    assert analysis(api, trial)["advice"]["close"] == [worst]
    act(api, trial, "decisions", decision="follow").raise_for_status()
    act(api, trial, "amendments", looks=[4, 8, 14]).raise_for_status()
    act(api, trial, "close").raise_for_status()
    assert [decision["look"] for decision in certified(api, trial)["decisions"]] == [1]


@pytest.mark.parametrize(
    ("fields", "warns"),
    [
        ({"stopping": "concurrent", "looks": None, "max_participants": 120}, True),
        ({"strata": ["site"]}, True),
        ({}, False),
    ],
)
def test_reopening_an_arm_that_its_own_values_closed_warns_where_the_proof_needs_otherwise(
    api, fields, warns
):
    trial = api.create(three_dose(safety_rules=SAFETY, allocation="external", **fields))
    rows = [(n, "High", {"response": 0, "toxicity": 1}) for n in range(1, 4)]
    enrol(api, trial, rows).raise_for_status()
    assert not any("reopened" in line for line in analysis(api, trial)["warnings"])
    act(api, trial, "arms/reopen", arm="High").raise_for_status()
    assert any("reopened" in line for line in analysis(api, trial)["warnings"]) == warns
