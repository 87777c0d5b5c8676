"""Limits on a risk ratio and on the share at some grades, and the ratios of contrasts. All are invented."""

import pytest
from scipy.stats import binomtest

import psitrial
from psitrial.certificates.verify import verify
from psitrial.definition.checks import parse_definition
from psitrial.definition.translate import translate
from psitrial.simulations.scenarios.offered import offered_scenarios
from psitrial.simulations.scenarios.population import population_of
from psitrial.simulations.studies.request import parse_request
from tests.api.test_families import GRADED, LEVELS, TIMED, design
from tests.api.trials import enrol, problem
from tests.builders import binary, document, normal
from tests.simulations.invented import result, study

INFECTION = binary("infection", better="lower")
EFFICACY = {"endpoint": "infection", "at_most": 0.7, "versus": "control", "scale": "ratio"}
TOLERABLE = {"endpoint": "grade", "from_level": "moderate", "at_most": 0.2}


def vaccine(*more, endpoint=INFECTION, **fields):
    return design(endpoint, *more, **{"constraints": [EFFICACY], "looks": [100]} | fields)


def uncontrolled(endpoint=GRADED, **fields):
    return design(endpoint, **{"arms": "AB", "constraints": [TOLERABLE], "looks": [40]} | fields)


def finished(api, definition, rows):
    """Rows of (arm, values). The certificate's result, once the bundle has verified."""
    trial = api.create(definition | {"allocation": "external"})
    enrol(api, trial, [(n, *row) for n, row in enumerate(rows, 1)]).raise_for_status()
    sealed = api.get(f"{trial}/certificate/bundle").content
    assert verify(sealed, api.get("/signing-key").content).failure is None
    assert api.get(f"{trial}/certificate.pdf").status_code == 200
    return trial, api.ok("GET", f"{trial}/certificate")["result"]


def infections(events):
    return [
        (arm, {"infection": int(n < count), "os": {"time": 1 + n if n < count else 100, "event": n < count}})
        for n in range(100)
        for arm, count in zip("PA", (25, events), strict=True)
    ]


def graded(events):
    return [
        (arm, {"grade": LEVELS[2 + n % 2 if n < count else n % 2]})
        for n in range(40)
        for arm, count in zip("AB", events, strict=True)
    ]


@pytest.mark.parametrize("better", ["lower", "higher"])
def test_a_risk_ratio_is_that_of_the_event_whichever_way_is_better(api, better):
    _, found = finished(api, vaccine(TIMED, endpoint=INFECTION | {"better": better}), infections(8))
    assert (found["selected"], found["guarantee"]) == (["A"], "large-sample")
    (claim,), (difference, timed, ratio) = found["arms"][1]["claims"], found["contrasts"]
    assert (claim["value"], claim["estimate"]) == pytest.approx((0.7, 0.32)) and 0.55 < claim["bound"] < 0.7
    expected = pytest.approx([0.32, 0.15262904, 0.65772070])
    assert [difference[name] for name in ("ratio", "ratio_low", "ratio_high")] == expected
    assert [ratio[name] for name in ("estimate", "low", "high")] == expected
    assert ratio["words"].startswith("A: infection rate") and ratio["adjusted_p_value"] < 0.05
    assert timed["ratio_low"] < 0.32 < timed["ratio_high"] < 1
    assert found["arms"][1]["probability_optimal"] > 0.95


def test_a_vaccine_with_no_infection_has_a_ratio_of_zero(api):
    _, found = finished(api, vaccine(TIMED), infections(0))
    difference, timed, _ = found["contrasts"]
    assert found["selected"] == ["A"] and timed["ratio"] is None
    assert difference["ratio"] == difference["ratio_low"] == 0 < difference["ratio_high"] < 0.2


@pytest.mark.parametrize("fields", [{}, {"looks": [50, 100], "arms": "PAB", "multiplicity": "dunnett"}])
def test_a_stratified_vaccine_trial_has_the_ratio_of_mantel_and_haenszel(api, fields):
    """The vaccine has more of the old, so the crude ratio is 0.63. Within each age it is 0.5."""
    ages = [{"name": "age", "levels": ["young", "old"]}]
    design = vaccine(endpoint=INFECTION | {"adjust_for": ["age"]}, covariates=ages, **fields)
    design["constraints"] = [EFFICACY | {"at_most": 1}]
    groups = {"P": [("young", 30, 6), ("old", 20, 12)], "A": [("young", 20, 2), ("old", 30, 9)]}
    stage = [
        {"arm": arm["name"], "baseline": {"age": age}, "values": {"infection": int(n < events)}}
        for arm in design["arms"]
        for age, size, events in groups.get(arm["name"], groups["P"])
        for n in range(size)
    ]
    trial = api.create(design | {"allocation": "external"})
    outcomes = [row | {"participant": str(n), "sequence": n} for n, row in enumerate(stage * 2, 1)]
    api.ok("POST", f"{trial}/outcomes", json={"outcomes": outcomes})
    report = verify(api.get(f"{trial}/certificate/bundle").content, api.get("/signing-key").content)
    assert report.failure is None and report.certificate.result.selected == ["A"]
    ratio = next(each for each in report.certificate.result.contrasts if each.endpoint == "infection rate")
    assert (ratio.estimate, ratio.adjusted_for) == (pytest.approx(0.5), ["age"])
    assert ratio.low < 0.5 < ratio.high < 0.8
    assert any("stratified score test" in line for line in report.certificate.assumptions)
    assert api.get(f"{trial}/reports/final.pdf").status_code == 200


def test_an_adaptive_trial_describes_a_risk_ratio_too(api):
    arms = [{"name": "P", "control": True}, {"name": "A"}]
    trial = document(arms=arms, endpoints=[INFECTION], cohort_size=200, max_participants=200)
    rows = [(arm, {"infection": values["infection"]}) for arm, values in infections(8)]
    assert finished(api, trial, rows)[1]["contrasts"][0]["ratio"] == pytest.approx(0.32)


@pytest.mark.parametrize("better", ["lower", "higher", "neither"])
def test_a_share_of_grades_has_the_exact_binomial_test_and_needs_no_control(api, better):
    trial = uncontrolled(GRADED | {"better": better})
    trial["endpoints"].append(normal("secondary"))
    _, found = finished(api, trial, graded((2, 4)))
    assert binomtest(2, 40, 0.2, "less").pvalue < 0.025 and binomtest(4, 40, 0.2, "less").pvalue > 0.05
    assert (found["selected"], found["guarantee"]) == (["A"], "proven")
    estimates = found["arms"][1]["estimates"]
    assert estimates["grade (moderate or higher)"]["mean"] == 0.1
    assert (estimates["grade"]["mean"], estimates["grade"]["counts"]) == (None, [18, 18, 2, 2])
    assert [(each["endpoint"], each["ratio"]) for each in found["contrasts"]] == [
        ("grade (moderate or higher)", pytest.approx(2))
    ]


@pytest.mark.parametrize(
    ("trial", "words"),
    [
        (vaccine(constraints=[EFFICACY | {"versus": None}]), "a ratio is to the control's rate"),
        (vaccine(constraints=[EFFICACY | {"at_most": 0}]), "is a risk ratio above 0"),
        (vaccine(endpoint=normal("infection")), "only an event's rate"),
        (
            vaccine(
                endpoint=INFECTION | {"adjust_for": ["age"]}, covariates=[{"name": "age", "type": "number"}]
            ),
            "put its bands in",
        ),
        (vaccine(stopping="concurrent", looks=None, max_participants=99), "needs stopping 'staged'"),
        (vaccine(constraints=[EFFICACY | {"from_level": 1}]), "only an ordinal endpoint"),
        (uncontrolled(constraints=[TOLERABLE | {"from_level": "none"}]), "lowest level"),
        (uncontrolled(constraints=[TOLERABLE | {"from_level": 3}]), "must be one of its levels"),
        (uncontrolled(constraints=[TOLERABLE | {"at_most": 20}]), "between 0 and 1"),
    ],
)
def test_a_limit_that_cannot_be_meant_is_refused(api, trial, words):
    assert words in problem(api.post("/trials", json=trial), 422)["detail"]


SHARES = {"shares": {"grade": {"A": [0.6, 0.38, 0.01, 0.01], "B": [0.4, 0.35, 0.15, 0.1]}}}


def test_the_simulator_judges_a_share_and_a_ratio_by_their_own_truth():
    shares = result(uncontrolled(), [[0.5], [0.5]], SHARES)
    assert [(arm.feasible, arm.status_rates["acceptable"] > 0.8) for arm in shares.arms] == [(1, 1), (0, 0)]
    truths = [arm.estimates["grade"] for arm in shares.arms]
    assert [(each.true_mean, each.bias) for each in truths] == [(None, None)] * 2
    assert [each.true_shares["moderate"] for each in truths] == pytest.approx([0.02, 0.25])
    ratios = result(vaccine(arms="PAB"), [[0.4], [0.1], [0.3]])
    assert [(arm.feasible, arm.status_rates["acceptable"] > 0.8) for arm in ratios.arms[1:]] == [
        (1, 1),
        (0, 0),
    ]
    with pytest.raises(psitrial.Invalid, match="give those of 'A'"):
        result(uncontrolled(), [[0.5], [0.5]])


def test_the_scenarios_that_are_offered_lie_on_the_limit():
    def last_offered(trial, means, departures=None):
        request = parse_request(study(trial, means, departures))
        return offered_scenarios(request.trial, request.scenarios)[-1].scenario

    means = last_offered(vaccine(), [[0.4], [0.1]]).means
    assert means["A"]["infection"] == pytest.approx(0.7 * means["P"]["infection"])
    edge = last_offered(uncontrolled(), [[0.5], [0.5]], SHARES)
    assert [sum(each[2:]) for each in edge.shares["grade"].values()] == pytest.approx([0.2, 0.2])
    definition = parse_definition(uncontrolled())
    truth = population_of(definition, edge).truth(translate(definition), 80)
    assert truth.feasible.all() and not truth.good.any()
