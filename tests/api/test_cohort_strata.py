"""Strata and adjustment under `concurrent`, through the API and the pages. All participants are invented."""

import numpy as np
import pytest

import psitrial
from psitrial.certificates.verify import verify
from tests.api.test_strata import bundle_of, given, people, send, stratified
from tests.api.trials import act, analysis
from tests.certificates.test_verify import PEM, resigned
from tests.serving import ADMIN_TOKEN
from tests.web.invented import visitor, words
from tests.web.test_protocol import protocol

pytestmark = pytest.mark.slow


def in_cohorts(arms="PA", adjust_for=("age", "severity"), **fields):
    planned = stratified(arms, adjust_for)
    del planned["looks"], planned["stopping"]
    return planned | {"cohort_size": 24, "max_participants": 400} | fields


def cohort(api, trial, first, count, effect=0.7):
    """Age explains four fifths of the variance."""
    who, rng = people(count, first), np.random.default_rng(first)
    slots = given(api, trial, who)
    values = {
        s["participant"]: {
            "y": effect * (s["arm"] != "P") + (who[s["participant"]]["age"] - 51) / 7.4 + rng.normal(0, 0.45)
        }
        for s in slots
    }
    api.report(trial, values).raise_for_status()
    return len(slots)


def to_the_end(api, trial, first=0):
    while api.ok("GET", trial)["state"] != "finished":
        first += cohort(api, trial, first, 24)
    return api.ok("GET", f"{trial}/certificate")


def test_a_stratified_trial_is_certified_and_its_blocks_are_verified(api):
    trial = api.create(in_cohorts(adjust_for=()))
    certificate, data = to_the_end(api, trial), bundle_of(api, trial)["data"]
    assert certificate["result"]["conclusion"] == "certified"
    assert "baseline" not in data
    # The burn-in is one block, and then each level is.
    assert data["blocks"][:8] == [0, 0, 0, 0, 1, 2, 1, 2]
    sealed = api.get(f"{trial}/certificate/bundle").content
    for blocks, said in (([], "blocks do not fit"), ([0] * len(data["blocks"]), "")):
        forged = resigned(sealed, lambda _, data, blocks=blocks: data.update(blocks=blocks))
        assert said in verify(forged, PEM).failure
    assert api.ok("GET", f"{trial}/balance")["strata"] == ["severity"]


def test_an_adjusted_trial_is_recommended_and_a_corrected_baseline_is_analysed_again(api):
    trial = api.create(in_cohorts())
    certificate = to_the_end(api, trial)
    result, blocks = certificate["result"], bundle_of(api, trial)["data"]["blocks"]
    assert (result["conclusion"], result["guarantee"], result["selected"]) == (
        "recommended",
        "large-sample",
        ["A"],
    )
    assert result["contrasts"][0]["adjusted_for"] == ["age", "severity"]
    assert any("fitted to earlier cohorts alone" in line for line in certificate["assumptions"])

    send(api, trial, {"6": {"age": 55, "severity": "severe"}}, reason="Misread").raise_for_status()
    again = bundle_of(api, trial)
    assert again["certificate"]["version"] == 2
    assert again["certificate"]["result"]["contrasts"] != result["contrasts"]
    assert again["data"]["blocks"][:28] == blocks[:28], "blocks go by the levels as they were allocated"


def test_a_look_waits_for_a_baseline_and_goes_on_when_it_is_missing(api):
    trial = api.create(in_cohorts())
    slots = given(api, trial, {name: {"severity": "mild"} for name in "1234"})
    api.report(trial, {slot["participant"]: {"y": 0.1} for slot in slots}).raise_for_status()
    assert analysis(api, trial)["look"] == 0
    send(api, trial, {name: {"age": None} for name in "1234"}).raise_for_status()
    assert analysis(api, trial)["look"] == 1
    assert to_the_end(api, trial, 5)["result"]["selected"] == ["A"]
    bundle_of(api, trial)


def test_an_arm_is_added_and_another_closed_within_a_cohort(api):
    trial = api.create(in_cohorts("PAB", max_arms=4, cohort_size=30))
    first = cohort(api, trial, 0, 6)
    first += cohort(api, trial, first, 10)
    act(api, trial, "amendments", add_arms=[{"name": "C"}]).raise_for_status()
    act(api, trial, "arms/close", arm="B").raise_for_status()
    assert to_the_end(api, trial, first)["result"]["selected"] == ["A", "C"]
    later = api.pages(f"{trial}/allocations")[first:]
    assert {slot["arm"] for slot in later if slot["cohort"] == 2} == {"P", "A"}
    assert {slot["arm"] for slot in later} == {"P", "A", "C"}
    bundle_of(api, trial)


def test_the_page_and_the_documents_describe_the_method(api):
    trial = api.create(in_cohorts())
    to_the_end(api, trial)
    with visitor(api, ADMIN_TOKEN) as client:
        page = words(client.get(f"/ui{trial}"))
    for text in (page, protocol(api, trial)[0]):
        assert "make up for earlier imbalance in each large stratum of severity" in text
        assert "in each stage" not in text
    assert api.get(f"{trial}/certificate.pdf").content.startswith(b"%PDF")


def test_the_library_adjusts_an_external_trial():
    rng = np.random.default_rng(1)
    rows = [
        {
            "participant": name,
            "arm": "PA"[n // 2 % 2],
            **baseline,
            "y": baseline["age"] / 7 + 0.5 * (n // 2 % 2) + rng.normal(0, 0.3),
        }
        for n, (name, baseline) in enumerate(people(120).items())
    ]
    adjusted, plain = (psitrial.analyse(in_cohorts(adjust_for=names), rows) for names in (["age"], []))
    assert (adjusted.conclusion, plain.conclusion) == ("recommended", "ongoing")
    assert plain.guarantee == "large-sample", "another system's blocks are not known"
