"""A missing binary value counts as the worse outcome, and a secondary endpoint holds nothing up."""

import pytest

import psitrial
from psitrial.definition.checks import parse_definition
from psitrial.definition.old_rules import old_rule_warnings
from psitrial.definition.translate import translate
from psitrial.definition.windows import if_missing
from psitrial.errors import Invalid
from tests.api.test_windows import is_sound
from tests.api.trials import act, analysis, slots
from tests.builders import binary, document, normal, planned

TITRE = {"name": "titre", "type": "lognormal", "better": "neither", "sd": 1}
CURE = {"endpoint": "cure", "at_least": 0.3}


def screen(*endpoints, **fields):
    fields = {"goal": "screen", "constraints": [CURE], "looks": [5, 10]} | fields
    return planned("AB", endpoints=[binary("cure"), *endpoints], **fields)


def total(arms, name, part="n"):
    return sum(arm["estimates"][name][part] for arm in arms)


@pytest.mark.parametrize(
    ("endpoint", "constraints", "worse"),
    [
        ({"better": "higher"}, [], 0),
        ({"better": "lower"}, [], 1),
        ({"better": "neither"}, [{"endpoint": "e", "at_least": 0.3}], 0),
        ({"better": "neither"}, [{"endpoint": "e", "at_most": 0.3}], 1),
        ({"better": "neither"}, [{"weights": {"x": 1, "e": -2}, "at_most": 0.3}], 0),
        ({"better": "neither"}, [], None),
        ({"one_visit": True}, [], None),
    ],
)
def test_the_worse_outcome_is_that_which_tells_against_the_arm(endpoint, constraints, worse):
    trial = document(endpoints=[normal("x"), binary("e", **endpoint)], constraints=constraints)
    assert if_missing(parse_definition(trial)).get("e") == worse
    assert not if_missing(parse_definition(trial, 2))


def test_someone_with_no_value_counts_against_the_arm_and_is_no_reported_harm(api):
    rule = {"endpoint": "tox", "at_most": 0.1, "probability": 0.9}
    limits = [CURE, {"endpoint": "tox", "at_most": 0.5}]
    trial = api.create(
        screen(binary("tox", better="lower"), constraints=limits, safety_rules=[rule], looks=[5])
    )
    names = [slot["participant"] for slot in slots(api, trial)]
    api.report(trial, {name: {"cure": 1, "tox": 0} for name in names[:4]}).raise_for_status()
    for name in names[4:7]:
        act(api, trial, "participants/withdraw", participant=name).raise_for_status()
    api.report(trial, {name: {"cure": 1, "tox": None} for name in names[7:]}).raise_for_status()

    certificate = api.ok("GET", f"{trial}/certificate")
    arms, account = certificate["result"]["arms"], certificate["account"]
    assert [total(arms, name, "mean") * 5 for name in ("cure", "tox")] == pytest.approx([7, 6])
    assert [sum(arm["imputed"].get(e, 0) for arm in account["arms"]) for e in ("cure", "tox")] == [3, 6]
    assert [sum(harm[part] for harm in account["harms"]) for part in ("events", "n")] == [0, 4]
    assert not any(closure["cause"] == "safety-rule" for closure in certificate["closures"])
    assert any("no value of cure count as not having had" in line for line in certificate["warnings"])
    assert is_sound(api, trial)


@pytest.mark.parametrize(("one_visit", "rate"), [(False, 0.6), (True, 1.0)])
def test_a_file_is_counted_the_same_way(one_visit, rate):
    design = screen() | {"endpoints": [binary("cure", one_visit=one_visit), TITRE]}
    data = [{"participant": n, "arm": "AB"[n % 2], "cure": 1 if n < 6 else None} for n in range(10)]
    result = psitrial.analyse(design, data)
    assert [arm.estimates["cure"].mean for arm in result.arms] == pytest.approx([rate, rate])
    assert [arm.late for arm in result.account.arms] == [{"titre": 5}] * 2


@pytest.mark.parametrize("stopping", ["staged", "concurrent", "mixture"])
def test_a_secondary_endpoint_holds_up_no_look_and_is_described_as_it_comes(api, stopping):
    design = screen(TITRE)
    if stopping != "staged":
        sizes = {"stopping": stopping, "cohort_size": 10, "burn_in_per_arm": 5, "max_participants": 20}
        design = document("AB", endpoints=design["endpoints"], goal="screen", constraints=[CURE], **sizes)
    trial = api.create(design)
    first = [slot["participant"] for slot in slots(api, trial)]
    api.report(trial, {name: {"cure": n % 3 == 0} for n, name in enumerate(first)}).raise_for_status()
    found = analysis(api, trial)
    assert (found["look"], found["participants"], total(found["arms"], "titre")) == (1, 10, 0)
    assert all(arm["probability_optimal"] is not None for arm in found["arms"])
    assert len(api.ok("GET", f"{trial}/allocations?show=pending")["items"]) == 10
    assert not api.ok("GET", f"{trial}/allocations?show=overdue")["items"]

    api.report(trial, {name: {"titre": 10 + n} for n, name in enumerate(first[:8])}).raise_for_status()
    assert total(analysis(api, trial)["arms"], "titre") == 8
    while (reply := api.allocate(trial)).get("allocations"):
        second = [slot["participant"] for slot in reply["allocations"]]
        api.report(trial, {name: {"cure": n % 3 == 0} for n, name in enumerate(second)}).raise_for_status()
    certificate = api.ok("GET", f"{trial}/certificate")
    size = certificate["result"]["participants"]
    assert size > 10 and not certificate["account"]["replayed"]
    assert sum(arm["late"]["titre"] for arm in certificate["account"]["arms"]) == size - 8
    assert not any(arm["missing"]["titre"] for arm in certificate["flow"])
    assert is_sound(api, trial)

    api.report(trial, {first[8]: {"titre": 30}}).raise_for_status()
    after = api.ok("GET", f"{trial}/certificate")
    assert (after["version"], after["follow_up"]["late_values"]) == (1, 1)
    assert total(after["follow_up"]["arms"], "titre") == 9
    assert is_sound(api, trial)


def test_a_safety_rule_sees_a_secondary_value_that_comes_after_the_look(api):
    rule = {"endpoint": "tox", "at_most": 0.2, "probability": 0.9}
    trial = api.create(screen(binary("tox", better="lower"), safety_rules=[rule]))
    people = slots(api, trial)
    api.report(trial, {p["participant"]: {"cure": n % 3 == 0} for n, p in enumerate(people)})
    assert [item["under_observation"] for item in api.ok("GET", f"{trial}/safety")["items"]] == [5, 5]
    api.report(trial, {p["participant"]: {"tox": 1} for p in people if p["arm"] == "A"}).raise_for_status()
    assert "A" in analysis(api, trial)["closed_arms"]


def test_there_may_be_100_endpoints_of_which_10_are_in_claims(api):
    def with_endpoints(compared, others):
        more = [normal(f"s{n}", better="neither") for n in range(others)]
        return document("AB", endpoints=[*(normal(f"x{n}") for n in range(compared)), *more])

    for compared, others, version in ((11, 0, None), (10, 91, None), (10, 1, 2)):
        with pytest.raises(Invalid, match="endpoints"):
            parse_definition(with_endpoints(compared, others), version)
    design = with_endpoints(10, 90)
    trial, names = api.create(design), [endpoint["name"] for endpoint in design["endpoints"]]
    values = {p["participant"]: dict.fromkeys(names, n) for n, p in enumerate(slots(api, trial))}
    api.report(trial, values).raise_for_status()
    act(api, trial, "close").raise_for_status()
    assert len(analysis(api, trial)["arms"][0]["estimates"]) == 100 and is_sound(api, trial)


def test_a_trial_under_earlier_rules_is_warned_of_each():
    timed = {"name": "os", "type": "time-to-event", "better": "higher", "horizon": 100}
    design = screen(timed, TITRE, constraints=[CURE, {"endpoint": "os", "at_least": 50}], looks=[30])
    for version, count in ((2, 1), (3, 0)):
        definition = parse_definition(design, version)
        said = " ".join(old_rule_warnings(definition, translate(definition)))
        phrases = ("missing value of cure", "makes os missing", "wait for titre")
        assert [said.count(phrase) for phrase in phrases] == [count] * 3
