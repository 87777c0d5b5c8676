"""The goal `dose-response` through the API, the pages and the simulator, on invented participants."""

from collections import Counter

import pytest
from scipy.special import ndtri

import psitrial
from psitrial.cli.results import print_result
from psitrial.definition.checks import parse_definition
from psitrial.errors import Invalid
from psitrial.simulations.scenarios.offered import offered_scenarios
from psitrial.simulations.scenarios.scenario import Scenario
from psitrial.simulations.studies.request import parse_request
from psitrial.simulations.studies.study import simulate
from tests.api.test_staged import certified, enrolled, record
from tests.api.trials import act, analysis, enrol, problem, statuses
from tests.builders import binary, example, normal

ARMS = example("dose-response")["arms"]
NAMES = [arm["name"] for arm in ARMS]
BETTER = [{"endpoint": "fev1", "at_least": 0, "versus": "control"}]


def trial_of(**fields):
    return example("dose-response") | {"looks": [10, 20], "randomisation": "blocks"} | fields


def around(*means):
    """Every ten in an arm have exactly its mean, and an SD near 1."""
    seen = Counter()

    def outcome(arm):
        seen[arm] += 1
        return {"fev1": means[NAMES.index(arm)] + float(ndtri((seen[arm] * 3 % 10 + 0.5) / 10))}

    return outcome


def dosed(*doses):
    return {"arms": [arm | {"dose": dose} for arm, dose in zip(ARMS, doses, strict=False)]}


def asking(**fields):
    return {"dose_response": {"endpoint": "fev1"} | fields}


@pytest.mark.parametrize(
    ("fields", "field", "said"),
    [
        (dosed(0, 10, 10, 40), "arms[2].dose", "also the dose of '10 mg'"),
        (dosed(0, 10, None, 40), "arms[2].dose", "required"),
        (dosed(15, 10, 20, 40), "arms[0].dose", "must be the lowest"),
        (dosed(0, 20, 10, 40) | {"dose_order": True}, "arms[2].dose", "above the doses before it"),
        (dosed(0, 10, 20), "dose_response.shapes[2]", "needs 4 arms"),
        ({"arms": ARMS[1:]} | asking(), "goal", "control"),
        (asking(shapes=[{"model": "emax"}]), "dose_response.shapes[0].ed50", "needs a guess"),
        (
            asking(shapes=[{"model": "exponential", "delta": 0.01}]),
            "dose_response.shapes[0].delta",
            "from 1 to",
        ),
        (asking(shapes=[{"model": "linear", "peak": 3}]), "dose_response.shapes[0].peak", "remove peak"),
        (asking(shapes=[{"model": "linear"}] * 2), "dose_response.shapes[1]", "repeats"),
        (asking(shapes=[{"model": "cubic"}]), "dose_response.shapes[0].model", "'emax'"),
        (asking(target=-0.3), "dose_response.target", "above 0"),
        (asking(endpoint="fev"), "dose_response.endpoint", "fev1"),
        ({"dose_response": None}, "dose_response", "needs"),
        ({"goal": "screen", "constraints": BETTER}, "dose_response", "only to goal 'dose-response'"),
        ({"stopping": "concurrent"}, "goal", "'staged'"),
        ({"keep": [1]}, "keep", "constraints"),
        ({"shortlist_size": 1}, "shortlist_size", "constraints"),
    ],
)
def test_bad_input_is_refused_by_its_field(api, fields, field, said):
    faults = problem(api.post("/trials", json=trial_of(**fields)), 422)["errors"]
    assert any(fault["field"] == field and said in fault["message"] for fault in faults), faults


def test_the_default_shapes_follow_the_doses_and_earlier_rules_have_no_such_goal():
    shapes = parse_definition(trial_of(**asking())).plain()["dose_response"]["shapes"]
    assert shapes == example("dose-response")["dose_response"]["shapes"]
    fewer = parse_definition(trial_of(**dosed(0, 1, 5), **asking())).dose_response.shapes
    assert [(shape.model, shape.ed50) for shape in fewer[:3]] == [
        ("linear", None),
        ("emax", 0.5),
        ("quadratic", None),
    ]
    with pytest.raises(Invalid, match="no such goal"):
        parse_definition(trial_of(), rules_version=2)


def test_the_table_of_boundaries_has_the_trend_at_all_of_delta():
    trend, screen, *_ = (
        psitrial.boundaries(trial_of(looks=[20], constraints=BETTER, multiplicity="holm")).looks[0].claims
    )
    assert (trend.purpose, trend.level, trend.arms) == ("trend", 0.025, NAMES[1:])
    assert trend.words.startswith(
        "fev1 depends on the dose: z at least 1.960, which takes a contrast statistic of 2.3"
    )
    assert screen.level == pytest.approx(0.025 / 3)


@pytest.mark.slow
def test_a_trial_runs_to_a_certificate_that_a_correction_can_overturn(api):
    trial, outcome = api.create(trial_of()), around(0, 0.5, 0.7, 0.8)
    assert analysis(api, trial)["dose_response"]["p_value"] is None
    first = enrolled(api, trial, 40)
    record(api, trial, first, outcome)
    interim = analysis(api, trial)
    assert "not yet shown" in interim["summary"] and "the test for trend has" in interim["outlook"]
    assert interim["undecided"] == NAMES[1:]
    api.play(trial, outcome)
    result = certified(api, trial)["result"]
    found = result["dose_response"]
    assert result["summary"] == "Certified after 80 participants: fev1 depends on the dose."
    assert (found["shown_at"], result["selected"], found["p_value"] < 0.025) == (2, [], True)
    assert found["steps"][0] == interim["dose_response"]["steps"][0]
    assert [arm["mean"] for arm in found["estimates"]] == pytest.approx([0, 0.5, 0.7, 0.8], abs=1e-6)
    assert found["target_dose"]["low"] < found["target_dose"]["estimate"] < 10
    assert api.get(f"{trial}/certificate.pdf").content.startswith(b"%PDF")

    placebo = {
        slot["participant"]: {"fev1": 1.0 + n / 5} for n, slot in enumerate(first) if slot["arm"] == "Placebo"
    }
    api.report(trial, placebo, reason="typed wrongly").raise_for_status()
    later = certified(api, trial)
    assert (later["version"], later["result"]["conclusion"]) == (2, "inconclusive")
    assert later["result"]["dose_response"]["p_value"] > 0.025


@pytest.mark.slow
def test_no_dose_is_selected_before_the_trend_is_shown(api):
    # The lowest dose alone works, which a linear contrast cannot see.
    fields = {"constraints": BETTER, "looks": [20]}
    for shape, selected in (({"model": "linear"}, []), ({"model": "emax", "ed50": 1}, ["10 mg"])):
        trial = api.create(trial_of(**fields, **asking(shapes=[shape])))
        api.play(trial, around(0, 2, 0.3, 0.3))
        result = certified(api, trial)["result"]
        (step,), contrast = result["tests"][0]["steps"], result["contrasts"][0]
        assert step["z"] > step["boundary"]
        assert (result["selected"], result["dose_response"]["shown"]) == (selected, bool(selected))
        assert contrast["adjusted_p_value"] >= result["dose_response"]["p_value"] * 0.99


@pytest.mark.slow
def test_a_kept_dose_is_compared_within_its_stages_and_the_stop_is_advised(api):
    trial = api.create(trial_of(constraints=BETTER, keep=[1], looks=[10, 40], stops="advised"))
    api.play(trial, around(0, 0.3, 0.6, 0.9), cohorts=1)
    act(api, trial, "decisions", decision="follow").raise_for_status()
    # Everyone in the second stage does better by 5, which is no effect of the dose.
    api.play(trial, around(5, 0, 0, 5.9))
    result = certified(api, trial)["result"]
    assert [arm["participants"] for arm in result["arms"]] == [40, 10, 10, 40]
    assert result["summary"].endswith("fev1 depends on the dose, and 40 mg is selected.")
    assert [arm["mean"] for arm in result["dose_response"]["estimates"]] == pytest.approx(
        [0, 0.3, 0.6, 0.9], abs=1e-6
    )


@pytest.mark.slow
def test_a_trend_stays_shown_when_the_advice_to_stop_is_overruled(api):
    trial = api.create(trial_of(stops="advised", max_open_cohorts=1))
    api.play(trial, around(0, 1, 2, 3), cohorts=1)
    assert analysis(api, trial)["advice"]["stop"]
    act(api, trial, "decisions", decision="overrule").raise_for_status()
    api.play(trial, around(0, 0, 0, 0))
    result = (certificate := certified(api, trial))["result"]
    assert (result["conclusion"], result["look"], result["dose_response"]["shown_at"]) == ("certified", 2, 1)
    assert "did not depend on that stage's own outcomes" in str(certificate)


@pytest.mark.slow
@pytest.mark.parametrize(("top", "conclusion"), [(2, "recommended"), (-9, "inconclusive")])
def test_a_dose_that_is_closed_within_a_stage_still_counts_against_the_trend(api, top, conclusion):
    rule = {"endpoint": "harm", "at_most": 0.3, "probability": 0.9, "min_participants": 6}
    fields = {"endpoints": [normal("fev1"), binary("harm", better="lower")], "safety_rules": [rule]}
    trial = api.create(trial_of(**fields, looks=[20], **asking(shapes=[{"model": "linear"}])))
    fev1 = around(0, 0.7, 1.4, top)

    def outcome(arm):
        return fev1(arm) | {"harm": int(arm == "40 mg")}

    record(api, trial, enrolled(api, trial, 40), outcome)
    api.play(trial, outcome)
    certificate = certified(api, trial)
    assert (certificate["result"]["conclusion"], statuses(certificate["result"])["40 mg"]) == (
        conclusion,
        "withdrawn",
    )
    assert any("both with that arm and without it" in warning for warning in certificate["warnings"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("endpoint", "value"),
    [
        ({"type": "binary"}, lambda x: int(x > 1)),
        ({"type": "ordinal", "levels": [0, 1, 2]}, lambda x: (x > 0) + (x > 1.5)),
        ({"type": "time-to-event", "horizon": 8}, lambda x: {"time": min(4 + x, 8), "event": x < 4}),
        ({"type": "count", "exposure": 1}, lambda x: round(4 + 2 * x)),
        ({"type": "normal", "visits": ["w4", "w8"]}, lambda x: {"w4": x / 2 + x * 7 % 1, "w8": x}),
    ],
    ids=["binary", "ordinal", "time", "count", "visits"],
)
def test_an_external_trial_of_any_family_has_a_trend_and_a_curve(api, endpoint, value):
    endpoints = [{"name": "fev1", "better": "higher"} | endpoint]
    target = asking(target=1.5 if endpoint["type"] == "count" else 0.3)
    trial = api.create(trial_of(endpoints=endpoints, allocation="external", looks=[20], **target))
    fev1 = around(0, 1, 1.5, 2)
    enrol(api, trial, [(n + 1, arm, {"fev1": value(fev1(arm)["fev1"])}) for n, arm in enumerate(NAMES * 20)])
    result = certified(api, trial)["result"]
    found = result["dose_response"]
    assert (result["conclusion"], 0 < found["target_dose"]["estimate"] < 40) == ("recommended", True)
    own = [arm["estimates"]["fev1"]["mean"] for arm in result["arms"]]
    assert [arm["mean"] for arm in found["estimates"]] == pytest.approx(own, abs=1e-6)


@pytest.mark.slow
def test_a_simulation_judges_the_trend_and_the_target_dose_with_strata_and_adjustment():
    stratified = example("dose-ranging-stratified")
    kept = {field: stratified[field] for field in ("covariates", "strata", "endpoints", "blinded")}
    trial, active = trial_of(**kept, looks=[20], delta=0.2), example("dose-ranging-stratified-active")
    active["means"] = {arm["name"]: {"fev1": arm["dose"] / 25} for arm in ARMS}
    (null,) = offered_scenarios(parse_definition(trial), [Scenario.model_validate(active)])
    flat = active | {"name": "flat", "means": null.scenario.means}
    rising, level = psitrial.simulate(trial, [active, flat], runs=40).scenarios
    assert (rising.right_rate, rising.certified_rate, rising.target_dose.truth) == (1, 1, pytest.approx(7.5))
    assert 3 < rising.target_dose.mean < 12 and rising.target_dose.coverage > 0.8
    assert 0 < level.false_claim_rate == level.certified_rate < 0.35
    assert (level.right_rate, level.target_dose.truth) == (0, None)
    assert level.correct_rate == pytest.approx(1 - level.false_claim_rate)


def test_a_dose_that_was_dropped_before_the_trend_was_shown_is_not_selected():
    trial = trial_of(constraints=BETTER, looks=[10, 40], keep=[1], **asking(shapes=[{"model": "linear"}]))
    outcome, arms = around(0, 2.1, 2, 0.5), NAMES * 10 + NAMES[:2] * 30
    result = psitrial.analyse(
        trial, [{"participant": n + 1, "arm": a} | outcome(a) for n, a in enumerate(arms)]
    )
    assert (result.dose_response.shown_at, result.selected) == (2, ["10 mg"])
    _, _, crossed, other = (arm.explanation for arm in result.arms)
    assert "It is shown to meet" in crossed and "Nothing is claimed" not in crossed
    assert "Nothing is claimed" in other


def test_the_terminal_and_a_notebook_show_the_shapes_and_the_curve(capsys):
    outcome = around(0, 0.5, 1, 2)
    rows = [{"participant": n + 1, "arm": arm} | outcome(arm) for n, arm in enumerate(NAMES * 10)]
    result = psitrial.analyse(trial_of(), rows)
    print_result(result.model_dump())
    assert f"{result.dose_response.target_dose.estimate:.3g} (" in capsys.readouterr().out
    assert result.plot().axes[0].get_xlabel() == "Dose"


@pytest.mark.slow
def test_a_search_finds_the_size_that_the_test_for_trend_needs():
    steep = {"name": "steep", "means": {arm["name"]: {"fev1": arm["dose"] / 40} for arm in ARMS}}
    trial = trial_of(looks=[40], **asking(shapes=[{"model": "linear"}]))
    request = {"trial": trial, "scenarios": [steep], "runs": 60, "sizing": {"probability": 0.8, "up_to": 160}}
    # The linear contrast has 80% power with (2.8 × 0.87)² / 0.547 = 11 an arm, and the guard costs a few.
    assert 9 <= simulate(parse_request(request)).sizing.looks[0] <= 16
