"""Counts over an exposure, through the API, in files and in the library. All participants are invented."""

import math
from itertools import cycle

import numpy as np
import pytest

import psitrial
from psitrial.certificates.verify import verify
from psitrial.definition.checks import parse_definition
from psitrial.intake.files import read_file
from psitrial.intake.mapping import parse_mapping
from psitrial.intake.proposal.propose import StartingPoint, propose
from tests.api.test_families import design, started, stored, upload
from tests.api.trials import act, problem
from tests.builders import example
from tests.simulations.invented import recruits, result

COUNTED = {"name": "fits", "type": "count", "better": "lower", "time_unit": "weeks"}
PLANNED = COUNTED | {"exposure": 8}
FEWER = [{"endpoint": "fits", "at_most": 1, "versus": "control"}]
COLUMNS = ("fits", "fits_exposure")


def trial_of(endpoint=COUNTED, **fields):
    return design(endpoint, **{"constraints": FEWER} | fields)


def played(api, **fields):
    """Two stages, adjusted for a stratum. Arm B halves the rate, and everyone has their own exposure."""
    covariates = [{"name": "severity", "levels": ["mild", "severe"]}]
    fields = {"covariates": covariates, "strata": ["severity"], "looks": [25, 60], "arms": "PAB"} | fields
    trial = api.create(trial_of(PLANNED | {"adjust_for": ["severity"]}, **fields))
    # Every arm runs through the same weeks and frailties, so the order of allocation hardly matters.
    kinds = {arm: cycle([(8, 0.2), (5, 1.8), (8, 1), (6, 0.5), (7, 1.5)]) for arm in "PAB"}
    for stage, size in enumerate((75, 105)):
        people = [
            {"participant": f"{stage}-{n}", "baseline": {"severity": covariates[0]["levels"][n % 2]}}
            for n in range(size)
        ]
        reply, values = api.ok("POST", f"{trial}/next-allocation", json={"participants": people}), {}
        for n, slot in enumerate(reply["allocations"]):
            weeks, frailty = next(kinds[slot["arm"]])
            events = round(weeks * frailty * (0.3 if slot["arm"] == "B" else 0.6) * (1 + n % 2))
            values[slot["participant"]] = {"fits": {"events": events, "exposure": weeks}}
        api.report(trial, values).raise_for_status()
    return trial


def test_a_trial_of_counts_ends_in_a_certificate_that_verifies(api):
    trial = played(api)
    result = api.ok("GET", f"{trial}/certificate")["result"]
    assert (result["selected"], result["guarantee"]) == (["B"], "large-sample")
    rate, contrast = result["arms"][2]["estimates"]["fits"], result["contrasts"][1]
    assert rate["low"] < rate["events"] / rate["exposure"] < rate["high"] < 0.7
    assert contrast["low"] < 0.5 < contrast["high"] < 1 and contrast["adjusted_for"] == ["severity"]
    assert contrast["adjusted_low"] < contrast["estimate"] < contrast["adjusted_high"]
    sealed = api.get(f"{trial}/certificate/bundle").content
    assert verify(sealed, api.get("/signing-key").content).failure is None
    assert api.ok("GET", f"{trial}/audit/check")["intact"]
    assert upload(api, trial, api.get(f"{trial}/outcomes.csv").content).json()["recorded"] == 0
    assert api.get(f"{trial}/certificate.pdf").status_code == 200


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ({"events": -1, "exposure": 8}, "whole number from 0"),
        ({"events": 1.5, "exposure": 8}, "whole number from 0"),
        ({"events": 1, "exposure": 0}, "exposure must be above 0 weeks"),
        ({"events": 1, "exposure": None}, "needs its exposure in weeks"),
        (3, "needs its exposure in weeks"),
        ({"count": 1, "exposure": 8}, "must be like"),
    ],
)
def test_a_count_that_cannot_be_is_refused(api, value, words):
    trial = started(api, COUNTED, constraints=FEWER)
    assert words in problem(api.report(trial, {"1": {"fits": value}}), 422)["detail"]
    assert set(stored(api, trial, *COLUMNS)) == {""}


def test_a_withdrawal_loses_no_count_and_ends_a_planned_exposure(api):
    trial = started(api, PLANNED, constraints=FEWER)

    def withdraw(who, **more):
        return act(api, trial, "participants/withdraw", participant=who, **more)

    api.report(trial, {"1": {"fits": 2}, "2": {"fits": {"events": 2, "exposure": 5}}, "3": {"fits": 1}})
    assert "the day of leaving" in problem(withdraw("1"), 422)["detail"]
    assert "has events" in problem(withdraw("1", after_days=0), 422)["detail"]
    for who, days in (("1", 14), ("2", 14), ("3", 70), ("4", 0)):
        withdraw(who, after_days=days).raise_for_status()
    assert stored(api, trial, *COLUMNS) == ["2 2", "2 5", "1 8", "NA NA", ""]
    withdraw("1", after_days=21).raise_for_status()
    assert upload(api, trial, "participant,fits\n1,2\n2,2\n").json()["unchanged"] == 2
    upload(api, trial, "participant,fits\n1,4\n", reason="the diary was found").raise_for_status()
    assert stored(api, trial, *COLUMNS)[:2] == ["4 3", "2 5"]
    assert api.ok("GET", f"{trial}/audit/check")["intact"]


def test_a_withdrawal_leaves_a_pending_count_to_come(api):
    trial = started(api, PLANNED, constraints=FEWER)
    for who, days in (("1", {"after_days": 14}), ("2", {}), ("3", {})):
        assert (
            act(api, trial, "participants/withdraw", participant=who, **days).json()["state"] == "withdrawn"
        )
    assert set(stored(api, trial, *COLUMNS)) == {""}
    assert "the day of leaving" in problem(api.report(trial, {"2": {"fits": 1}}), 409)["detail"]
    api.report(trial, {"1": {"fits": 2}, "2": {"fits": {"events": 1, "exposure": 3}}}).raise_for_status()
    act(api, trial, "participants/withdraw", participant="3", after_days=0).raise_for_status()
    assert stored(api, trial, *COLUMNS)[:3] == ["2 2", "1 3", "NA NA"]
    wrong_person = {"outcomes": [{"participant": "1", "take_back": ["fits"]}], "reason": "another's diary"}
    api.ok("POST", f"{trial}/outcomes", json=wrong_person)
    assert stored(api, trial, *COLUMNS)[0] == ""
    assert api.ok("GET", f"{trial}/audit/check")["intact"]


@pytest.mark.parametrize(
    "text",
    [
        "participant,fits,date\n1,1,2024-01-05\n1,1,2024-02-09\n2,1,2024-01-07\n",
        "participant,endpoint,value\n1,fits,1\n1,fits,1\n2,fits,1\n",
        "participant,fits,fits_exposure\n1,0,4\n1,0,4\n2,1,8\n",
    ],
)
def test_a_row_for_each_event_or_period_is_not_read_as_the_total(api, text):
    trial = started(api, PLANNED, constraints=FEWER)
    assert "rows are not added up" in problem(upload(api, trial, text), 422)["detail"]
    upload(api, trial, text, keep_going=True).raise_for_status()
    assert stored(api, trial, *COLUMNS)[:2] == ["", "1 8"]


def test_a_safety_rule_on_a_count_is_refused_with_what_to_watch(api):
    rule = {"endpoint": "fits", "at_most": 0.3, "probability": 0.9}
    refused = api.post("/trials", json=trial_of(PLANNED, safety_rules=[rule]))
    assert "the time to the first event" in problem(refused, 422)["detail"]


def read(text, endpoint=COUNTED, **mapping):
    return read_file(text.encode(), "text/csv", parse_definition(trial_of(endpoint)), parse_mapping(mapping))


ADAM = "USUBJID,PARAMCD,AVAL\n1,FITS,3\n1,EXPDUR,6.5\n2,FITS,0\n2,EXPDUR,8\n"
WIDE = "record_id,fits_total,weeks\n1,3,6.5\n2,0,8\n"
READ = [{"fits": {"events": 3, "exposure": 6.5}}, {"fits": {"events": 0, "exposure": 8}}]


@pytest.mark.parametrize(
    ("text", "answers"),
    [
        ("participant,fits,fits_exposure\n1,3,6.5\n2,0,8\n", {}),
        ("participant,endpoint,value\n1,fits,3\n1,fits_exposure,6.5\n2,fits,0\n2,fits_exposure,8\n", {}),
        (WIDE, {"fits.column": "fits_total", "fits_exposure.column": "weeks"}),
        (ADAM, {"fits_exposure.column": "AVAL where PARAMCD is EXPDUR"}),
        (
            "USUBJID,PARAMCD,AVAL,TRTDUR\n1,FITS,3,6.5\n2,FITS,0,8\n",
            {"fits_exposure.column": "TRTDUR where PARAMCD is FITS"},
        ),
    ],
)
def test_a_proposed_mapping_finds_the_count_and_its_exposure(text, answers):
    start = StartingPoint(parse_definition(trial_of()))
    proposal = propose(text.encode(), "text/csv", start, answers)
    assert proposal.questions == []
    assert [
        row.values for row in read(text, **proposal.model_dump(exclude_defaults=True)["mapping"]).rows
    ] == READ


def test_a_mapping_names_both_columns_and_refuses_another_unit():
    source = {"count": "fits_total", "exposure": "weeks"}
    assert [
        row.values for row in read(WIDE, participant="record_id", endpoints={"fits": source}).rows
    ] == READ
    in_days = read("participant,fits,t (days)\n1,3,40\n", endpoints={"fits": {"exposure": "t (days)"}})
    assert "time_unit is 'weeks'" in in_days.faults[0].message


def test_a_count_is_read_at_its_own_event_of_a_redcap_export():
    rows = "1,baseline_arm_1,9,4\n1,week_8_arm_1,3,6.5\n2,baseline_arm_1,7,4\n2,week_8_arm_1,0,8\n"
    source = {"count": "n", "exposure": "weeks", "event": "week_8_arm_1"}
    intake = read(
        f"record_id,redcap_event_name,n,weeks\n{rows}", participant="record_id", endpoints={"fits": source}
    )
    assert [row.values for row in intake.rows] == READ


def test_the_planned_exposure_serves_only_in_a_file_that_has_no_column_for_it():
    bare = read("participant,fits\n1,3\n", PLANNED)
    assert (bare.rows[0].values["fits"]["exposure"], bare.warnings) == (8, [])
    named = read("participant,fits\n1,3\n", PLANNED, endpoints={"fits": {"exposure": "weeks"}})
    mixed = read("participant,fits,fits_exposure\n1,3,\n2,NA,0\n3,2,NA\n4,-1,8\n5,1,56\n", PLANNED)
    assert [row.values for row in (*named.rows, *mixed.rows[:2])] == [{}, {}, {"fits": None}]
    assert [fault.row for fault in mixed.faults] == [4, 5, 6]


def analysed(counts, **fields):
    rows = [
        {"participant": f"{arm}{n}", "arm": arm, "fits": each[n]}
        for n in range(30)
        for arm, each in zip("PA", counts, strict=True)
    ]
    return psitrial.analyse(trial_of(PLANNED, looks=[30], **fields), rows)


def test_an_arm_with_no_event_has_a_rate_of_zero_and_can_still_be_shown_better():
    result = analysed([[0, 1, 2] * 10, [0] * 30])
    rate = result.arms[1].estimates["fits"]
    assert (rate.mean, rate.low, rate.high) == (0, 0, pytest.approx(-math.log(0.025) / 240))
    assert result.selected == ["A"] and result.contrasts[0].estimate == pytest.approx(0.5 / 30)
    nothing = analysed([[0] * 30] * 2)
    assert (nothing.selected, nothing.contrasts) == ([], [])


@pytest.mark.parametrize(("most", "selected"), [(0.2, ["A"]), (0.13, [])])
def test_a_count_is_held_to_a_plain_rate(most, selected):
    result = analysed([[1] * 30, [0, 1, 2] * 10], constraints=[{"endpoint": "fits", "at_most": most}])
    assert result.selected == selected


def test_simulated_leavers_have_fewer_events_in_less_time_at_the_same_rate():
    trial = trial_of(PLANNED)
    queue = recruits(trial, [[0.5], [0.5]], dispersion={"fits": 0.8}, dropout={"share": 0.5})
    arms, family = np.zeros(20_000, np.int64), queue.population.estimates.families[0]
    drawn = queue.outcomes(0, arms)
    events, _ = family.parts(drawn[:, 0])
    assert (events.mean(), events.var()) == pytest.approx((4, 4 + 0.8 * 16), rel=0.04)
    events, exposure = family.parts(
        queue.population.timing.arrivals(drawn, queue.stays(0, arms)).counted[:, 0]
    )
    left = exposure < 7.999
    assert (left.mean(), events[left].sum() / exposure[left].sum()) == pytest.approx((0.5, 0.5), rel=0.04)


def test_the_example_is_simulated_and_a_scenario_must_give_its_dispersion():
    trial, scenario = example("exacerbations"), example("exacerbations-active")
    high = psitrial.simulate(trial, [scenario], runs=20).scenarios[0].arms[3]
    assert high.estimates["exacerbations"].true_mean == pytest.approx(0.72) and high.selected_rate > 0.5
    with pytest.raises(psitrial.Invalid, match="0 for Poisson"):
        psitrial.simulate(trial, [scenario | {"dispersion": {}}], runs=1)


DOSES = [{"name": str(dose), "dose": dose, "control": not dose} for dose in (0, 1, 2, 4)]
UNCONTROLLED = {"arms": [{"name": name} for name in "ABCD"], "constraints": []}


@pytest.mark.parametrize(
    "fields",
    [
        {"multiplicity": "holm"},
        {"keep": [1]},
        {"goal": "dose-response", "dose_response": {"endpoint": "fits"}},
        {"goal": "choose", "choose_by": {"endpoint": "fits"}} | UNCONTROLLED,
        {"goal": "pareto"} | UNCONTROLLED,
    ],
    ids=lambda fields: str(next(iter(fields.items()))),
)
def test_every_goal_finds_the_arm_with_the_lowest_rate(fields):
    arms = (
        DOSES if "dose_response" in fields else [{"name": a["name"], "control": a["control"]} for a in DOSES]
    )
    trial = trial_of(PLANNED | {"margin": 1.2} if "arms" in fields else PLANNED, looks=[25, 50])
    trial |= {"arms": arms} | fields
    found = result(trial, [[1], [0.9], [0.7], [0.25]], {"dispersion": {"fits": 0.4}}, runs=4)
    assert found.arms[3].selected_rate == 1 and found.false_claim_rate == found.inconclusive_rate == 0
