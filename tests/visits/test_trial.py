"""An endpoint with visits, from its definition to its certificate. All participants are invented."""

import csv
import io

import numpy as np
import pytest

from psitrial.certificates.verify import verify
from psitrial.definition.checks import parse_definition
from psitrial.definition.definition import TrialDefinition
from psitrial.errors import Invalid
from tests.api.trials import act, problem, slots
from tests.builders import binary, example
from tests.cli.test_restore import restored, resume, run
from tests.serving import connected
from tests.visits.invented import SCORE, design, played
from tests.web.invented import pdf_words

CSV = {"content-type": "text/csv"}


def record(api, trial, who="1"):
    return api.ok("GET", f"{trial}/participants/record", params={"participant": who})


def check(api, trial):
    found = verify(api.get(f"{trial}/certificate/bundle").content, api.get("/signing-key").content)
    assert found.failure is None
    return found.certificate


@pytest.mark.parametrize(
    ("document", "field", "words"),
    [
        (design(score={"primary_visit": "w9"}), "endpoints[0].primary_visit", "unknown visit 'w9'"),
        (design(score={"visits": ["w2", "W2"]}), "endpoints[0].visits", "twice"),
        (design(score={"visits": None, "primary_visit": "w2"}), "endpoints[0].primary_visit", "only with"),
        (design(score={"type": "binary", "sd": None}), "endpoints[0].visits", "normal or lognormal"),
        (design(endpoints=[SCORE, binary("Score_w8")]), "endpoints[0].visits", "is in use"),
        (
            design(constraints=[{"endpoint": "score_w2", "at_most": 9}]),
            "constraints[0].endpoint",
            "name 'score'",
        ),
        (design(constraints=[{"weights": {"score": 1}, "at_most": 9}]), "constraints[0].weights", "in a sum"),
        (design(stopping="concurrent", looks=None, max_participants=99), "endpoints[0].visits", "staged"),
    ],
)
def test_a_definition_that_cannot_be_is_refused(document, field, words):
    with pytest.raises(Invalid) as refusal:
        parse_definition(document)
    assert [(fault.field, words in fault.message) for fault in refusal.value.faults] == [(field, True)]


def test_a_definition_is_stored_as_it_was_written_and_only_under_the_latest_rules():
    definition = parse_definition(design())
    assert (
        definition.plain()["endpoints"]
        == definition.model_dump(exclude_defaults=True)["endpoints"]
        == [SCORE]
    )
    assert TrialDefinition.restored(definition.plain()).endpoint_names == ["score", "score_w2", "score_w4"]
    with pytest.raises(Invalid, match="version 2 has none"):
        parse_definition(design(), 2)


def test_each_visit_is_recorded_corrected_taken_back_and_lost_by_itself(api):
    trial = api.create(design())
    slots(api, trial, "1")
    assert api.report(trial, {"1": {"score": {"w2": 30, "W8": 25}}}).json()["recorded"] == 2
    for sent, words in (({"w3": 1}, "unknown visit 'w3'"), (20, "say which"), ({"w4": "x"}, "a number")):
        assert words in problem(api.report(trial, {"1": {"score": sent}}), 422)["errors"][0]["message"]
    problem(api.report(trial, {"1": {"score": {"w2": 31}}}), 409)
    assert (record(api, trial)["values"], record(api, trial)["pending"]) == (
        {"score": {"w2": 30, "w8": 25}},
        ["score_w4"],
    )
    change = {"participant": "1", "values": {"score": {"w2": 31}}, "previous": {"score": {"w2": 30}}}
    problem(act(api, trial, "outcomes", outcomes=[change | {"take_back": ["score"]}]), 422)
    act(api, trial, "outcomes", outcomes=[change | {"take_back": ["score_w8"]}]).raise_for_status()
    assert set(record(api, trial)["pending"]) == {"score_w4", "score_w8"}
    act(api, trial, "participants/withdraw", participant="1").raise_for_status()
    assert record(api, trial)["values"] == {"score": {"w2": 31, "w4": None, "w8": None}}
    exported = api.get(f"{trial}/outcomes.csv").content
    (row,) = csv.DictReader(io.StringIO(exported.decode("utf-8-sig")))
    assert [each for each in row.items() if each[0].startswith("score")] == [
        ("score_w2", "31.0"),
        ("score_w4", "NA"),
        ("score_w8", "NA"),
    ]
    assert api.post(f"{trial}/outcomes", content=exported, headers=CSV).json()["unchanged"] == 3


def test_a_certificate_verifies_and_a_corrected_early_visit_moves_it(api):
    trial, values = played(api)
    first = check(api, trial)
    assert (first.result.selected, first.result.guarantee) == (["B"], "large-sample")
    assert any("missing at random" in line for line in first.assumptions)
    leaver = next(who for who, own in values.items() if own["w8"] is None)
    api.report(trial, {leaver: {"score": {"w2": 60}}}, reason="mistyped").raise_for_status()
    second = check(api, trial)
    assert second.version == 2 and api.ok("GET", f"{trial}/audit/check")["intact"]
    assert [arm.estimates["score"].mean for arm in first.result.arms] != [
        arm.estimates["score"].mean for arm in second.result.arms
    ]


def test_a_look_waits_for_no_visit_after_the_primary_one(api):
    _, values = played(api)
    trial = api.create(design(score={"primary_visit": "w4"}))
    slots(api, trial, *values)

    def send(visit):
        api.report(
            trial, {who: {"score": {visit: own[visit]}} for who, own in values.items()}
        ).raise_for_status()
        return api.ok("GET", trial)["state"] == "finished"

    assert [send("w4"), send("w2")] == [False, True]
    tests = check(api, trial).result.tests
    send("w8")
    api.report(trial, {"1": {"score": {"w8": 99}}}, reason="mistyped").raise_for_status()
    result = check(api, trial).result
    assert result.tests == tests and result.arms[0].estimates["score_w8"].n


@pytest.mark.drill
def test_the_example_survives_a_restore_and_ends_in_a_final_report(settings, tmp_path):
    rng, means = np.random.default_rng(2), example("visits-active")["means"]
    baselines = {
        str(n): {"score_0": round(rng.normal(45, 10), 1), "severity": ["moderate", "severe"][n % 2]}
        for n in range(188)
    }
    with connected(settings) as api:
        trial = api.create(example("visits") | {"blinded": False})
        people = [{"participant": who, "baseline": own} for who, own in baselines.items()]
        values = {}
        for slot in api.ok("POST", f"{trial}/next-allocation", json={"participants": people})["allocations"]:
            own, leaves = rng.normal(0, 6), rng.random() < 0.15
            scores = {
                visit: mean + own + rng.normal(0, 4) for visit, mean in means[slot["arm"]]["score"].items()
            }
            values[slot["participant"]] = {"score": scores | ({"w8": None, "w12": None} if leaves else {})}
        api.report(trial, {who: {"score": {"w2": own["score"]["w2"]}} for who, own in values.items()})
        assert run(settings, "backup", tmp_path / "backup").exit_code == 0
        api.report(trial, values).raise_for_status()
        before, exported = check(api, trial).result, api.get(f"{trial}/outcomes.csv").content
    with restored(tmp_path / "backup", tmp_path / "restored") as api:
        assert api.ok("POST", f"{trial}/outcomes", content=exported, headers=CSV)["recorded"] == 3 * 188
        resume(api, trial, 188).raise_for_status()
        after = check(api, trial).result
        assert after.dose_response.shown and (after.dose_response, after.contrasts) == (
            before.dose_response,
            before.contrasts,
        )
        assert "Means by visit" in pdf_words(api.get(f"{trial}/reports/final.pdf"))
