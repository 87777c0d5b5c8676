"""Baseline values, strata and adjustment, through the API. All participants are invented."""

import base64
import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.special import stdtrit

from psitrial.certificates.signing import public_pem
from psitrial.certificates.verify import verify
from tests.api.trials import act, analysis, events, problem
from tests.builders import binary, example, normal
from tests.certificates.test_verify import KEY, resigned
from tests.engine.baseline.test_fits import IN_R

COVARIATES = [{"name": "age", "type": "number"}, {"name": "severity", "levels": ["mild", "severe"]}]


def stratified(arms="PA", adjust_for=("age", "severity"), **fields):
    endpoint = {"name": "y", "type": "normal", "better": "higher", "sd": 1, "adjust_for": list(adjust_for)}
    return {
        "name": "Invented trial",
        "arms": [{"name": arm, "control": arm == "P"} for arm in arms],
        "covariates": COVARIATES,
        "strata": ["severity"],
        "endpoints": [endpoint],
        "constraints": [{"endpoint": "y", "at_least": 0, "versus": "control"}],
        "goal": "screen",
        "stopping": "staged",
        "looks": [12, 24],
    } | fields


def ask(api, trial, people, site=None, **options):
    entrants = [{"participant": name, "baseline": baseline} for name, baseline in people.items()]
    return api.post(f"{trial}/next-allocation", json={"participants": entrants, "site": site}, **options)


def given(api, trial, people, site=None):
    response = ask(api, trial, people, site)
    assert response.is_success, response.text
    return response.json()["allocations"]


def people(count, first=0, **fixed):
    return {
        str(n): {"age": 40 + n * 7 % 23, "severity": ["mild", "severe"][n % 2]} | fixed
        for n in range(first, first + count)
    }


def send(api, trial, baselines, **more):
    outcomes = [{"participant": name, "baseline": baseline} for name, baseline in baselines.items()]
    return api.post(f"{trial}/outcomes", json={"outcomes": outcomes, **more})


def report(api, trial, slots, effect=3.0):
    rng = np.random.default_rng(1)
    values = {s["participant"]: {"y": rng.normal(effect * (s["arm"] != "P"))} for s in slots}
    api.report(trial, values).raise_for_status()


def bundle_of(api, trial):
    sealed = api.get(f"{trial}/certificate/bundle").content
    assert verify(sealed, api.get("/signing-key").content).failure is None
    return json.loads(base64.b64decode(json.loads(sealed)["payload"]))


def fields(response, status):
    return [error["field"] for error in problem(response, status)["errors"]]


@pytest.mark.slow
def test_the_manuals_stratified_blinded_trial_ends_in_a_certificate_that_verifies(api):
    trial, rng = api.create(example("dose-ranging-stratified")), np.random.default_rng(14)
    edc, gain = api.role("edc", trial), {"Placebo": 0, "10 mg": 0.24, "20 mg": 0.25, "40 mg": 0.8}
    table = {}
    while api.ok("GET", trial)["state"] != "finished":
        site = ["Leeds", "York", "Hull"][len(table) // 16 % 3]
        batch = {
            f"{len(table) + n:03d}": {
                "fev1_0": rng.normal(2, 0.5),
                "severity": rng.choice(["mild", "severe"]),
            }
            for n in range(16)
        }
        slots = ask(api, trial, batch, site, headers=edc).json()["allocations"]
        assert all("arm" not in slot and slot["code"] and slot["stratum"]["site"] == site for slot in slots)
        arms = {slot["participant"]: slot["arm"] for slot in api.pages(f"{trial}/allocations")}
        for name in (slot["participant"] for slot in slots):
            start, severe = batch[name]["fev1_0"], batch[name]["severity"] == "severe"
            value = gain[arms[name]] + 0.7 * start - 0.5 * severe + rng.normal(0, 0.8)
            table[name] = (arms[name], value, start, severe, site == "York", site == "Hull")
        outcomes = [
            {"participant": name, "values": {"fev1": table[name][1]}} for name in batch if name in table
        ]
        api.ok("POST", f"{trial}/outcomes", json={"outcomes": outcomes}, headers=edc)

    bundle = bundle_of(api, trial)
    result = bundle["certificate"]["result"]
    assert (result["conclusion"], result["guarantee"]) == ("certified", "proven")
    assert "40 mg" in result["selected"]
    assert any("ANCOVA" in line for line in bundle["certificate"]["assumptions"])
    assert api.get(f"{trial}/balance", headers=edc).status_code == 403
    assert api.ok("GET", f"{trial}/audit/check")["intact"]

    contrast = next(contrast for contrast in result["contrasts"] if contrast["arm"] == "10 mg")
    stage = {slot["participant"]: slot["cohort"] for slot in api.pages(f"{trial}/allocations")}
    shared = sorted({stage[name] for name, (arm, *_) in table.items() if arm == "10 mg"})
    rows = np.array(
        [
            (y, arm == "10 mg", *(stage[name] == each for each in shared), *x)
            for name, (arm, y, *x) in table.items()
            if arm in ("10 mg", "Placebo") and stage[name] in shared
        ]
    )
    assert contrast["adjusted_for"] == ["fev1_0", "severity", "site"]
    assert contrast["estimate"] == pytest.approx(np.linalg.lstsq(rows[:, 1:], rows[:, 0])[0][0])


@pytest.mark.parametrize(
    ("baseline", "field"),
    [
        ({"severity": "moderate"}, "severity"),
        ({"age": 50}, "severity"),
        ({"severity": None}, "severity"),
        ({"severity": "mild", "age": "old"}, "age"),
        ({"severity": "mild", "age": True}, "age"),
        ({"severity": "mild", "weight": 70}, "weight"),
    ],
)
def test_a_wrong_baseline_is_named_and_no_one_is_allocated(api, baseline, field):
    trial = api.create(stratified())
    refused = ask(api, trial, {"right": {"severity": "mild"}, "wrong": baseline})
    assert fields(refused, 422) == [f"participants[1].baseline.{field}"]
    assert api.ok("GET", trial)["state"] == "draft"


def test_a_site_is_needed_and_is_one_stratum_however_it_is_spelt(api):
    trial = api.create(stratified(strata=["site"]))
    assert fields(api.post(f"{trial}/next-allocation", json={"participants": ["1"]}), 422) == ["site"]
    api.ok("POST", f"{trial}/next-allocation", json={"participants": ["1"], "site": "Site 01"})
    given(api, trial, {"2": {"site": "site 1"}, "3": {"site": "Site 2"}})
    assert fields(ask(api, trial, {"4": {"site": "Site 2"}}, "Site 01"), 422) == [
        "participants[0].baseline.site"
    ]
    assert send(api, trial, {"1": {"site": "SITE 1"}}).json()["unchanged"] == 1
    found = [(group["levels"], group["participants"]) for group in api.ok("GET", f"{trial}/balance")["items"]]
    assert found == [({"site": "Site 01"}, 2), ({"site": "Site 2"}, 1)]

    elsewhere = api.role("edc", trial, sites=["Site 2"])
    problem(ask(api, trial, {"5": {"site": "Site 01"}}, headers=elsewhere), 403)
    assert ask(api, trial, {"5": {}}, headers=elsewhere).json()["allocations"][0]["stratum"] == {
        "site": "Site 2"
    }


def test_asking_again_counts_once_and_other_values_under_the_same_id_are_refused(api):
    trial = api.create(stratified())
    first = given(api, trial, people(3))
    assert given(api, trial, people(3)) == first == api.allocate(trial, "0", "1", "2")["allocations"]
    assert fields(ask(api, trial, people(1, severity="severe")), 409) == ["participants[0].baseline.severity"]
    assert api.ok("GET", f"{trial}/balance")["overall"]["participants"] == 3


@pytest.mark.slow
@pytest.mark.parametrize("randomisation", ["simple", "blocks", "minimisation"])
def test_racing_requests_give_the_arms_that_the_same_order_gives_one_by_one(api, randomisation):
    definition, everyone = stratified("PAB", randomisation=randomisation, looks=[5, 10]), people(30)
    raced, calm = api.create(definition), api.create(definition)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda name: given(api, raced, {name: everyone[name]}), [*everyone, *everyone]))
    found = api.pages(f"{raced}/allocations")
    assert given(api, calm, {slot["participant"]: everyone[slot["participant"]] for slot in found}) == found
    assert Counter(slot["cohort"] for slot in found) == {1: 15, 2: 15}
    assert api.ok("GET", f"{raced}/audit/check")["intact"]


def test_voiding_and_a_closed_arm_leave_the_other_arms_balanced(api):
    trial = api.create(stratified("PAB", looks=[40], randomisation="blocks"))
    for slot in given(api, trial, people(30, severity="mild")):
        if slot["arm"] == "A":
            act(api, trial, "participants/void", participant=slot["participant"]).raise_for_status()
    act(api, trial, "arms/close", arm="B").raise_for_status()
    later = given(api, trial, people(40, 30, severity="mild"))
    assert "B" not in {slot["arm"] for slot in later}
    (stratum,) = api.ok("GET", f"{trial}/balance")["items"]
    assert abs(stratum["arms"]["A"] - stratum["arms"]["P"]) <= 4
    assert stratum["arms"]["A"] == sum(slot["arm"] == "A" for slot in later)


def test_a_wrong_stratum_is_corrected_with_a_reason_and_the_allocation_stands(api):
    trial = api.create(stratified())
    slots = given(api, trial, people(24))
    problem(send(api, trial, {"0": {"severity": "severe"}}), 409)
    assert send(api, trial, {"0": {"severity": "Severe"}}, reason="misread").json()["corrected"] == 1
    now = api.pages(f"{trial}/allocations")[0]
    assert (now["arm"], now["stratum"]) == (slots[0]["arm"], {"severity": "mild"})
    assert now["baseline"]["severity"] == "severe"
    assert events(api, trial, "outcomes.recorded")[0]["details"]["changes"][0]["previous"] == {
        "severity": "mild"
    }
    balance = api.ok("GET", f"{trial}/balance")
    assert (balance["corrected"], [group["participants"] for group in balance["items"]]) == (1, [12, 12])
    report(api, trial, slots)
    bundle = bundle_of(api, trial)
    assert bundle["data"]["baseline"]["severity"][0] == "severe"
    assert any("stratum of 1 participant was corrected" in line for line in bundle["certificate"]["warnings"])


def test_a_covariate_holds_up_the_look_and_its_correction_is_a_new_certificate(api):
    trial = api.create(stratified())
    report(api, trial, given(api, trial, people(23) | {"late": {"severity": "mild"}}))
    assert analysis(api, trial)["look"] == 0
    assert "age" in json.dumps(analysis(api, trial)["waiting_for"])
    assert send(api, trial, {"late": {"age": 51}}).json()["state"] == "finished"
    first = bundle_of(api, trial)["certificate"]
    send(api, trial, {"late": {"age": 15}}, reason="digits swapped").raise_for_status()
    second = bundle_of(api, trial)["certificate"]
    assert (first["result"]["conclusion"], second["version"]) == ("certified", 2)
    assert first["result"]["contrasts"][0]["estimate"] != second["result"]["contrasts"][0]["estimate"]


def test_the_bundle_has_only_the_values_that_the_analysis_used(api):
    trial = api.create(stratified(adjust_for=["age"], strata=["site", "severity"]))
    report(api, trial, given(api, trial, people(24), "Scunthorpe"))
    bundle = bundle_of(api, trial)
    result = bundle["certificate"]["result"]
    assert (list(bundle["data"]["baseline"]), "Scunthorpe" in json.dumps(bundle)) == (["age"], False)
    assert (result["conclusion"], result["guarantee"]) == ("recommended", "large-sample")
    send(api, trial, {"0": {"severity": "severe"}}, reason="misread").raise_for_status()
    assert bundle_of(api, trial) == bundle


@pytest.mark.parametrize(
    ("looks", "baseline", "warning"),
    [([9], {}, "unadjusted analysis was used"), ([12], {"age": None}, "takes its stage's mean")],
)
def test_a_fit_that_is_not_the_proven_one_makes_the_result_large_sample(api, looks, baseline, warning):
    trial = api.create(stratified(looks=looks))
    report(api, trial, given(api, trial, people(2 * looks[0]) | people(1, **baseline)))
    certificate = bundle_of(api, trial)["certificate"]
    result = certificate["result"]
    assert (result["conclusion"], result["guarantee"], result["selected"]) == (
        "recommended",
        "large-sample",
        ["A"],
    )
    assert any(warning in line for line in certificate["warnings"])


def test_a_withdrawal_makes_a_pending_covariate_missing(api):
    trial = api.create(stratified())
    given(api, trial, {"1": {"severity": "mild"}})
    assert act(api, trial, "participants/withdraw", participant="1").json()["baseline"] == {
        "severity": "mild",
        "age": None,
    }
    assert api.ok("GET", f"{trial}/audit/check")["intact"]


def test_a_pharmacist_sees_the_stratum_and_no_other_value(api):
    trial = api.create(stratified())
    given(api, trial, people(1))
    (slot,) = api.pages(f"{trial}/allocations", headers=api.role("pharmacist", trial))
    assert (slot["stratum"], "baseline" in slot) == ({"severity": "mild"}, False)


def upload(api, trial, text, **query):
    return api.post(
        f"{trial}/outcomes", content=text.encode(), headers={"Content-Type": "text/csv"}, params=query
    )


def test_a_files_columns_are_mapped_like_endpoints_and_the_export_reads_back(api):
    trial = api.create(stratified(strata=["site", "severity"], allocation="external"))
    severity = {"column": "SEV", "labels": {"1": "mild", "2": "severe"}, "missing": ["9"]}
    api.ok("PUT", f"{trial}/mapping", json={"baseline": {"age": "AGE", "severity": severity}})
    file = "participant;arm;site;AGE;SEV;y\na;P;Leeds;61,5;1;0,5\nb;A;York;NA;2.0;\nc;A;York;;9;1\n"
    assert upload(api, trial, file, in_enrolment_order=True).json()["enrolled"] == 3
    assert [(slot["site"], slot["baseline"]) for slot in api.pages(f"{trial}/allocations")] == [
        ("Leeds", {"age": 61.5, "severity": "mild", "site": "Leeds"}),
        ("York", {"age": None, "severity": "severe", "site": "York"}),
        ("York", {"severity": None, "site": "York"}),
    ]
    (fault,) = problem(upload(api, trial, "participant,SEV\na,3\n"), 422)["errors"]
    assert (fault["row"], fault["column"], "unknown level '3'" in fault["message"]) == (2, "SEV", True)
    wrong = {"baseline": {"severity": {"labels": {"3": "grave"}}}}
    assert fields(api.put(f"{trial}/mapping", json=wrong), 422) == ["baseline.severity.labels"]

    api.ok("PUT", f"{trial}/mapping", json={}, params={"reason": "for our own export"})
    again = upload(api, trial, api.get(f"{trial}/outcomes.csv").text).json()
    assert (again["recorded"], again["unchanged"]) == (0, 10)
    assert api.ok("GET", f"{trial}/audit/check")["intact"]


def test_an_export_may_have_screen_failures_and_other_codes_for_sites_but_no_code_for_an_age(api):
    trial = api.create(stratified(strata=["site"]))
    given(api, trial, {str(n): {} for n in range(7)}, "Leeds")
    rows = "participant,site,age,severity,y\n" + "".join(f"{n},17,{50 + n},mild,\n" for n in range(6))
    assert "code for missing" in problem(upload(api, trial, rows + "6,17,999,mild,\n"), 422)["detail"]
    reply = upload(api, trial, rows + "screened,17,71,severe,\n").json()
    assert (reply["recorded"], reply["ignored_columns"]) == (12, ["site"])


def test_a_bundle_with_other_baseline_values_does_not_verify(api):
    trial = api.create(stratified())
    report(api, trial, given(api, trial, people(24)))
    assert api.allocate(trial)["status"] == "finished"
    sealed = api.get(f"{trial}/certificate/bundle").content
    for edit, words in [
        (lambda _, data: data["baseline"]["age"].reverse(), "but the data give"),
        (lambda _, data: data["baseline"]["severity"].pop(), "differ in length"),
        (lambda _, data: data.pop("baseline"), "do not fit the definition"),
    ]:
        assert words in verify(resigned(sealed, edit), public_pem(KEY.public_key()).encode()).failure


@pytest.mark.slow
def test_actg_175_gives_the_contrasts_that_r_does(api, shared_data):
    arms, adjusted = ["ZDV", "ZDV+ddI", "ZDV+ddC", "ddI"], {"adjust_for": ["stratum"]}
    definition = stratified(strata=["stratum"], allocation="external", looks=[535]) | {
        "arms": [{"name": arm, "control": arm == "ZDV"} for arm in arms],
        "covariates": [{"name": "stratum", "levels": ["1", "2", "3"]}],
        "endpoints": [normal("cd4_chg_wk20", **adjusted), binary("event", better="lower", **adjusted)],
        "constraints": [{"endpoint": "event", "at_most": 0, "versus": "control"}],
    }
    trial = api.create(definition)
    upload(api, trial, (shared_data / "actg175.csv").read_text(), in_enrolment_order=True).raise_for_status()
    act(api, trial, "close").raise_for_status()
    contrasts = bundle_of(api, trial)["certificate"]["result"]["contrasts"]
    in_r = {(case["arms"][0], case["value"]): case for case in IN_R["actg175"] if case["rows"] == 2_139}
    assert len(contrasts) == 6
    for contrast in contrasts:
        case = in_r[contrast["arm"], contrast["endpoint"]]
        reach = stdtrit(case["freedom"], 0.975) * case["error"]
        assert (contrast["low"], contrast["high"]) == pytest.approx(
            (case["estimate"] - reach, case["estimate"] + reach)
        )
