"""Deviations, the per-protocol population, and reasons for withdrawal. All data are invented."""

import csv
import json
from collections import Counter

import numpy as np
import pytest
from scipy.stats import ttest_ind

import psitrial
from psitrial.definition.checks import parse_definition
from psitrial.errors import Invalid
from psitrial.simulations.runs.run import run_trial, simulated_design
from psitrial.simulations.scenarios.population import population_of
from psitrial.simulations.scenarios.recruits import Recruits
from psitrial.simulations.scenarios.scenario import Scenario
from tests.api.trials import act, analysis, problem
from tests.builders import binary, normal, planned
from tests.cli.remote import id_of, runner
from tests.ending.trials import ARMS, deviate, doses, enrol, eventful, values_of, verified
from tests.web.invented import confirmed, secret, visitor, words

CSV = {"Content-Type": "text/csv"}
PLAIN = {"endpoints": [normal("score"), binary("rash", better="lower"), normal("weight", better="neither")]}


def rows_of(api, path, **options):
    return list(csv.DictReader(api.get(path, **options).text.splitlines()))


def test_a_per_protocol_trial_leaves_major_deviations_out_of_its_claims_and_not_of_its_harms(api):
    trial, _ = eventful(api, population="per-protocol", **PLAIN)
    certificate = verified(api, trial)
    rows = [row for row in rows_of(api, f"{trial}/outcomes.csv") if row["_state"] != "void"]
    first = [row for row in rows if row["_cohort"] == "1"]
    kept = [row for row in first if row["deviation"] != "major" and row["score"] != "NA"]
    high, placebo = ([float(r["score"]) for r in kept if r["arm"] == arm] for arm in ("High", "Placebo"))
    (contrast,) = (c for c in certificate.result.contrasts if (c.arm, c.endpoint) == ("High", "score"))
    assert contrast.p_value == pytest.approx(ttest_ind(high, placebo).pvalue)
    excluded = Counter(row["arm"] for row in first if row["deviation"] == "major")
    assert excluded.total() == 9
    for arm in certificate.account.arms:
        assert arm.excluded == excluded[arm.name]
        assert arm.allocated == arm.voided + arm.after_last_look + arm.excluded + arm.analysed
        assert arm.missing["score"] == arm.analysed - sum(row["arm"] == arm.name for row in kept)
    for harm in certificate.account.harms:
        own = Counter(row["rash"] for row in rows if row["arm"] == harm.arm)
        assert (harm.events, harm.n) == (own["1.0"], own["1.0"] + own["0.0"])
    assert any("per protocol" in line for line in certificate.assumptions)
    assert not any("deviation" in line for line in certificate.warnings)

    found = psitrial.analyse(doses(population="per-protocol", **PLAIN), rows)
    assert [arm.estimates for arm in found.arms] == [arm.estimates for arm in certificate.result.arms]


def test_a_late_deviation_is_warned_of_and_reissues_the_certificate_and_so_does_its_undoing(api):
    trial, slots = eventful(api, population="per-protocol")
    first, who = verified(api, trial), slots[0]
    assert "already known" in deviate(api, trial, who["participant"])["warnings"][0]
    assert len(deviate(api, trial, who["participant"])["deviations"]) == 1
    second = verified(api, trial)
    assert (
        sum(a.participants for a in second.result.arms) == sum(a.participants for a in first.result.arms) - 1
    )
    assert any(f"already known: 1 in {who['arm']}" in line for line in second.warnings)

    undone = act(api, trial, "participants/deviation/undo", participant=who["participant"]).json()
    assert undone["deviations"][0]["undone"] == "a reason"
    third = verified(api, trial)
    assert (third.version, third.result) == (3, first.result)
    assert any("already known" in line for line in third.warnings)
    problem(act(api, trial, "participants/deviation/undo", participant=who["participant"]), 409)


def test_by_default_a_deviation_changes_no_result(api):
    trial, slots = eventful(api)
    assert deviate(api, trial, slots[0]["participant"])["warnings"]
    certificate = verified(api, trial)
    assert (certificate.version, sum(arm.participants for arm in certificate.result.arms)) == (1, 90)


def test_an_excluded_participant_is_not_imputed_and_still_trips_a_safety_rule(api):
    limits = {"constraints": [{"endpoint": "rash", "at_most": 0.6}], "looks": [4, 8]}
    rule = [{"endpoint": "rash", "at_most": 0.2, "probability": 0.9, "min_participants": 3}]
    trial = api.create(doses(population="per-protocol", safety_rules=rule, **PLAIN | limits))
    slots = enrol(api, trial, 12)
    high = [slot["participant"] for slot in slots if slot["arm"] == "High"]
    for participant in high[:3]:
        deviate(api, trial, participant)
    low = next(slot["participant"] for slot in slots if slot["arm"] == "Low")
    deviate(api, trial, low)
    rash = {slot["participant"]: {"rash": int(slot["participant"] in high[:3])} for slot in slots}
    api.report(trial, rash | {low: {"rash": None}}).raise_for_status()
    found = analysis(api, trial)
    assert "High" in found["closed_arms"]
    assert [arm["imputed"] for arm in found["account"]["arms"]] == [{}, {}, {}]
    act(api, trial, "close").raise_for_status()
    verified(api, trial)


def test_a_file_adds_deviations_and_cannot_bring_back_one_that_was_undone(api):
    trial = api.create(doses(population="per-protocol", allocation="external", **PLAIN))
    mapping = {"deviation": {"column": "PPROTFL", "labels": {"N": "major", "Y": "none"}}}
    api.ok("PUT", f"{trial}/mapping", json=mapping)
    file = "participant,arm,sequence,score,PPROTFL\n1,Low,1,,N\n2,High,2,0.5,Y\n"

    def upload(text, **params):
        return api.post(f"{trial}/outcomes", content=text, headers=CSV, params=params)

    assert {"participant": "1", "endpoint": "deviation", "value": "major"} in upload(
        file, dry_run=True
    ).json()["changes"]
    assert upload(file).json()["deviations"] == 1
    assert "deviations" not in upload(file).json()
    assert "stands until" in " ".join(upload(file.replace(",N", ",Y")).json()["warnings"])
    assert "give a reason" in problem(upload(file.replace(",Y", ",N")), 409)["detail"]
    assert "not major, minor or none" in problem(upload(file.replace(",Y", ",maybe")), 422)["detail"]
    act(api, trial, "participants/deviation/undo", participant="1").raise_for_status()
    assert "was undone" in problem(upload(file), 409)["detail"]
    assert upload(file, reason="it was a deviation after all").json()["deviations"] == 1
    assert api.ok("GET", f"{trial}/audit/check")["problems"] == []


def test_a_withdrawal_takes_one_of_the_trials_reasons_which_a_pharmacist_is_not_told(api):
    trial = api.create(doses(withdrawal_reasons=["Toxicity", "Moved"], blinded=True))
    enrol(api, trial, 2)
    refused = act(api, trial, "participants/withdraw", participant="001", category="death")
    assert "'Toxicity', 'Moved'" in problem(refused, 422)["detail"]
    for category in ("moved", "TOXICITY"):
        act(api, trial, "participants/withdraw", participant="001", category=category).raise_for_status()
    deviate(api, trial, "001")
    left, _ = rows_of(api, f"{trial}/allocations.csv", headers=api.role("edc", trial))
    (enrolled, *_) = api.ok("GET", f"{trial}/participants/record?participant=001")["history"]
    assert (left["withdrawal_reason"], left["enrolled_at"]) == ("Toxicity", enrolled["at"])
    assert api.ok("GET", f"{trial}/audit/check")["problems"] == []
    pharmacist = api.role("pharmacist", trial)
    for path in (
        f"{trial}/allocations.csv",
        f"{trial}/participants/record?participant=001",
        f"/ui{trial}/participants/1",
    ):
        text = api.get(path, headers=pharmacist).text
        assert "Toxicity" not in text and "eviation" not in text


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"subgroups": ["age"]}, "subgroups[0]"),
        ({"subgroups": ["height"]}, "subgroups[0]"),
        ({"withdrawal_reasons": ["Moved", "moved"]}, "withdrawal_reasons[1]"),
    ],
)
def test_a_faulty_definition_is_refused(fields, field):
    with pytest.raises(Invalid) as refusal:
        parse_definition(doses(**fields))
    assert [fault.field for fault in refusal.value.faults] == [field]


@pytest.mark.parametrize("delay", [{}, {"x": 5}])
def test_the_simulator_leaves_out_the_same_participants_only_per_protocol(delay):
    means = {"Placebo": {"x": 0}, "Low": {"x": 0}, "High": {"x": 0}}
    scenario = Scenario(name="deviating", means=means, deviations={"High": 0.3}, delay=delay)
    limit = [{"endpoint": "x", "at_least": 0, "versus": "control"}]
    values = {}
    for population in ("as-randomised", "per-protocol"):
        fields = {"endpoints": [normal("x")], "constraints": limit, "population": population}
        definition = parse_definition(planned(ARMS, goal="screen", looks=[400], **fields))
        recruits = Recruits(population_of(definition, scenario), np.random.default_rng(1))
        run = run_trial(simulated_design(definition), recruits, b"seed")
        values[population] = run.look.memory["values"][:, 0]
    gone = np.isnan(values["per-protocol"])
    assert set(run.arms[gone]) == {2} and gone.sum() / (run.arms == 2).sum() == pytest.approx(0.3, abs=0.07)
    assert np.array_equal(values["per-protocol"][~gone], values["as-randomised"][~gone])


def test_the_pages_record_and_undo_a_deviation_and_the_protocol_states_the_estimand(api):
    trial = api.create(doses(population="per-protocol"))
    api.report(trial, values_of(enrol(api, trial, 2))).raise_for_status()
    page = f"/ui{trial}/participants/1"
    with visitor(api, secret(api.role("edc", trial))) as site:
        question = site.submit(f"{page}/deviation", kind="major", category="treatment", reason="Missed doses")
        assert "already known" in words(question) and "leave the analysis" in words(question)
        assert confirmed(site, question).status_code == 303
        assert "Major: treatment Missed doses." in words(site.get(page))
        confirmed(site, site.submit(f"{page}/undo-deviation-1", reason="The diary was found"))
        confirmed(site, site.submit(f"{page}/withdraw", category="adverse event", reason="A rash"))
        shown = words(site.get(page))
        assert "Undone: The diary was found." in shown and "Why they left adverse event" in shown
        protocol = words(site.get(f"/ui{trial}/protocol"))
    assert "The arm's mean less the control's, adjusted for age." in protocol
    assert "had everyone followed the protocol (a hypothetical strategy)" in protocol


def test_the_commands_withdraw_and_record_deviations(api, monkeypatch, capsys):
    trial, run = api.create(doses()), runner(api, monkeypatch, capsys)
    enrol(api, trial, 2)
    assert "1. major, other: Why" in run("deviation", id_of(trial), "001", "--kind=major", "--reason=Why").out
    undone = run("deviation", id_of(trial), "001", "--undo=1", "--reason=Not so", "--json")
    assert json.loads(undone.out)["deviations"][0]["undone"] == "Not so"
    assert run("withdraw", id_of(trial), "002", "--category=death", "--reason=Stroke").code == 0
    assert rows_of(api, f"{trial}/outcomes.csv")[1]["_withdrawal_reason"] == "death"
