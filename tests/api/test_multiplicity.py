"""The choice of a multiplicity procedure, and trials that run under each. The data are invented."""

from collections import Counter

import pytest
from scipy.stats import poisson

import psitrial
from psitrial.definition.checks import parse_definition
from psitrial.definition.translate import translate
from psitrial.errors import Invalid
from psitrial.methods.staged.multiplicity import procedure_of
from tests.api.test_staged import certified, enrolled, record
from tests.api.trials import act, analysis, problem
from tests.builders import binary, example, normal
from tests.certificates.test_adjusted import BETTER, CONTROL, GRADE, LOWER, screen, values
from tests.visits import invented as visits
from tests.web.invented import words

SHARES = [{"name": "A", "error_share": 3}, {"name": "B", "error_share": 1}]
COUNT = {"name": "x", "type": "count", "better": "lower", "exposure": 8, "time_unit": "weeks"}
RISK = binary("x", better="lower")
ALONE = {"endpoint": "x", "at_least": 0}
TWO = {"constraints": [BETTER, BETTER | {"endpoint": "y"}], "endpoints": [normal("x"), normal("y")]}


def one_look(*arguments, **fields):
    return screen(*arguments, **{"looks": [12], "delta": 0.025} | fields)


@pytest.mark.parametrize(
    ("trial", "version", "expected"),
    [
        (one_look(), 3, "dunnett"),
        (one_look(GRADE), 3, "dunnett"),
        (one_look(binary("x"), looks=[601]), 3, "dunnett"),
        (screen(keep=[1]), 3, "dunnett"),
        (example("dose-ranging-keep"), 3, "dunnett"),
        (one_look(), 2, "holm"),
        (screen(), 3, "holm"),
        (one_look(multiplicity="holm"), 3, "holm"),
        (one_look(arms="A"), 3, "holm"),
        (one_look(arms=SHARES), 3, "holm"),
        (one_look(arms="ABDEFGHIJ"), 3, "holm"),
        (one_look(binary("x")), 3, "holm"),
        (one_look(constraint=ALONE), 3, "holm"),
        (one_look() | TWO, 3, "holm"),
    ],
)
def test_the_default(trial, version, expected):
    assert procedure_of(translate(parse_definition(trial, version))).name == expected


@pytest.mark.parametrize(
    ("trial", "name", "why"),
    [
        (one_look() | TWO, "dunnett", "exactly one constraint"),
        (one_look(constraint=ALONE), "dunnett", "against the control"),
        (one_look(arms="ABDEFGHIJ"), "dunnett", "up to 8 arms"),
        (one_look(binary("x")), "dunnett", "exact tests"),
        (one_look(arms=SHARES), "dunnett", "error_share"),
        (one_look(arms=SHARES), "per-arm", "error_share"),
        (one_look() | {"goal": "pareto"}, "per-arm", "only to goal 'screen'"),
        (one_look(), "dunnet", "dunnett"),
    ],
)
def test_a_procedure_that_does_not_suit_is_refused(api, trial, name, why):
    (fault,) = problem(api.post("/trials", json=trial | {"multiplicity": name}), 422)["errors"]
    assert fault["field"] == "multiplicity" and why in fault["message"]


@pytest.mark.parametrize("name", ["dunnett", "per-arm"])
def test_earlier_rules_have_only_holms(name):
    with pytest.raises(Invalid, match="rules version 2 has only Holm's"):
        parse_definition(one_look(multiplicity=name), 2)


def uploaded(api, means, **fields):
    trial = api.create(one_look(arms="ABD", allocation="external", **fields))
    rows = [(arm, values(12, mean)[n]) for n in range(12) for arm, mean in zip("CABD", means, strict=True)]
    lines = ["participant,sequence,arm,x", *(f"p{n},{n},{arm},{x}" for n, (arm, x) in enumerate(rows, 1))]
    api.ok("POST", f"{trial}/outcomes", content="\n".join(lines), headers={"Content-Type": "text/csv"})
    return trial


@pytest.mark.parametrize(
    ("given", "name", "selected", "said"),
    [
        (None, "dunnett", ["A"], "Dunnett's closed test"),
        ("holm", "holm", [], "Holm's procedure"),
        ("per-arm", "per-arm", ["A", "B"], "no familywise guarantee"),
    ],
)
def test_each_decides_an_upload_and_is_named_in_the_documents(api, given, name, selected, said):
    trial = uploaded(api, [0, 1.02, 0.87, 0], multiplicity=given)
    certificate = certified(api, trial)
    assert (certificate["result"]["multiplicity"], certificate["result"]["selected"]) == (name, selected)
    assert ("no familywise guarantee" in str(certificate)) == (name == "per-arm")
    for page in ("", "/certificate", "/protocol"):
        shown = words(api.get(f"/ui{trial}{page}")).replace("’", "'")
        assert said in shown and ("Holm" in shown) == (name == "holm")
        assert name != "per-arm" or "familywise error rate of" not in shown


def test_the_table_gives_dunnetts_critical_value(api):
    (look,) = api.ok("GET", f"{api.create(one_look(arms='ABD'))}/boundaries")["looks"]
    assert look["claims"][0]["needs"] == "adjusted z at least 1.960 (the leader's own z about 2.35)"


def outcomes(means):
    seen = Counter()

    def outcome(arm):
        seen[arm] += 1
        return {"x": float(values(12, means[arm])[seen[arm] * 5 % 12])}

    return outcome


def test_a_live_trial_keeps_an_arm_and_replays_a_correction(api):
    trial = api.create(one_look(arms="ABD", looks=[12, 36], keep=[1], randomisation="blocks"))
    outcome = outcomes({"C": 0, "A": 0.1, "B": 0.7, "D": 0.4})
    record(api, trial, first := enrolled(api, trial, 48), outcome)
    before = analysis(api, trial)["tests"][1]["steps"][0]["z"]
    # A wider scatter in an arm that was dropped raises the pooled SD.
    someone = next(slot["participant"] for slot in first if slot["arm"] == "A")
    api.report(trial, {someone: {"x": -4}}, reason="misread").raise_for_status()
    assert analysis(api, trial)["tests"][1]["steps"][0]["z"] < before
    record(api, trial, second := enrolled(api, trial, 48), outcome)
    result = certified(api, trial)["result"]
    assert {slot["arm"] for slot in second} == {"C", "B"}
    assert (result["conclusion"], result["selected"], result["multiplicity"]) == (
        "certified",
        ["B"],
        "dunnett",
    )


def test_a_closure_within_the_stage_is_told_in_a_certificate_that_verifies(api):
    trial = api.create(one_look(arms=[{"name": "A"}, {"name": "B"}], randomisation="blocks"))
    outcome = outcomes({CONTROL["name"]: 0, "A": 2, "B": 0})
    record(api, trial, first := enrolled(api, trial, 18), outcome)
    act(api, trial, "arms/close", arm="B").raise_for_status()
    record(api, trial, enrolled(api, trial, 24 - sum(slot["arm"] != "B" for slot in first)), outcome)
    certificate = certified(api, trial)
    assert (certificate["result"]["conclusion"], certificate["result"]["selected"]) == ("recommended", ["A"])
    assert "closed part-way through" in str(certificate)


def test_a_design_says_when_a_safety_closure_would_end_its_proof(api):
    rule = {"endpoint": "harm", "at_most": 0.3, "probability": 0.99}
    watched = one_look() | {"safety_rules": [rule]}
    watched["endpoints"] = [*watched["endpoints"], {"name": "harm", "type": "binary", "better": "lower"}]
    for trial, warns in ((watched, True), (watched | {"multiplicity": "holm"}, False), (one_look(), False)):
        assert (
            "set `multiplicity` to 'holm'" in str(api.ok("POST", "/trials", json=trial)["warnings"])
        ) == warns


def counted(arm, n):
    return {"x": int(poisson.ppf((n + 0.5) / 40, {"P": 4, "A": 3.9, "B": 3}[arm]))}


def events(arm, n):
    return {"x": int(n < {"P": 20, "A": 19, "B": 11}[arm])}


@pytest.mark.parametrize(
    ("trial", "outcome"),
    [
        (visits.design(), None),
        (visits.design(endpoints=[COUNT], constraints=[LOWER | {"at_most": 1}]), counted),
        (visits.design(endpoints=[RISK], constraints=[LOWER | {"at_most": 1, "scale": "ratio"}]), events),
    ],
    ids=["visits", "counts", "risk ratio"],
)
def test_other_fits_have_a_p_value_between_none_and_bonferronis(trial, outcome):
    rows = visits.people(40 if outcome else 8)
    if outcome:
        rows = [
            {"participant": str(n), "arm": arm} | outcome(arm, n // 3) for n, arm in enumerate("PAB" * 40)
        ]

    def least(name):
        definition = trial | {"looks": [len(rows) // 3], "multiplicity": name}
        found = psitrial.analyse(definition, rows)
        return min(contrast.adjusted_p_value for contrast in found.contrasts if contrast.words)

    assert 1.5 * least("per-arm") < least("dunnett") < least("holm")
