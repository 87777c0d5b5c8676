"""Files that carry baseline values, grades and times. All participants are invented."""

import pytest

from psitrial.definition.checks import parse_definition
from psitrial.intake.files import read_file
from psitrial.intake.mapping import OutcomeMapping
from psitrial.intake.plausibility import doubts_about
from psitrial.intake.proposal.propose import StartingPoint, propose
from tests.api.test_families import GRADED, TIMED, design, started, stored, upload
from tests.api.trials import problem
from tests.builders import normal

COVARIATES = [
    {"name": "age", "type": "number"},
    {"name": "igg_0", "type": "number", "log": True},
    {"name": "severity", "levels": ["mild", "severe"]},
]
ENDPOINTS = TIMED, GRADED | {"better": "neither"}, normal("igg")
LIMITS = [{"endpoint": e["name"], "at_least": 0, "versus": "control"} for e in ENDPOINTS]
DEFINITION = parse_definition(
    design(*ENDPOINTS, constraints=LIMITS, covariates=COVARIATES, strata=["site"], allocation="external")
)


def read(text, **mapping):
    return read_file(text.encode(), "text/csv", DEFINITION, OutcomeMapping.model_validate(mapping))


def values(text, **mapping):
    intake = read(text, **mapping)
    assert intake.faults == []
    return [row.values for row in intake.rows]


def proposed(text, answers=()):
    return propose(text.encode(), "text/csv", StartingPoint(DEFINITION), dict(answers))


def test_a_code_far_past_the_horizon_is_no_time_to_an_event(api):
    trial, rows = started(api, TIMED), "participant,os,os_event\n1,20,1\n2,99,1\n3,130,0\n"
    refusal = problem(upload(api, trial, rows + "4,9999,0\n5,999,1\n"), 422)
    assert [(fault["row"], fault["column"]) for fault in refusal["errors"]] == [(5, "os"), (6, "os")]
    assert "past the horizon" in refusal["detail"]
    as_missing = upload(api, trial, rows + "4,9999,0\n", missing="9999").json()
    assert "missing stays pending: 'os' of '4'" in as_missing["warnings"][-1]
    assert stored(api, trial, "os") == ["20", "99", "130", "", ""]
    as_json = api.report(trial, {"5": {"os": {"time": 999, "event": False}}}).json()
    assert as_json["warnings"] == ["'os' looks like a code for missing, so check it: 999 for '5'"]


def test_a_time_among_others_as_long_is_no_code():
    rows = read("participant,os,os_event\n1,999,0\n2,1040,0\n3,888,1\n").rows
    doubts = doubts_about(DEFINITION, rows, lambda _: {})
    assert (doubts.faults, doubts.warnings) == ([], [])


def test_a_time_in_another_unit_than_the_endpoints_is_refused():
    mapping = {"endpoints": {"os": {"time": "AVAL", "censor_flag": "CNSR"}}}
    (fault,) = read("participant,AVAL,AVALU,CNSR\n1,3,MONTHS,0\n", **mapping).faults
    assert fault.message == "is in 'MONTHS', and the endpoint's time_unit is 'days'; convert it"
    found = values("participant,AVAL,AVALU,CNSR\n1,3,DAYS,0\n2,4,day,0\n", **mapping)
    assert [each["os"]["time"] for each in found] == [3, 4]


def test_someone_with_half_of_a_time_to_an_event_is_no_dropout():
    text = "participant,endpoint,value\n1,os,20\n1,os_event,1\n2,os,50\n3,os_event,1\n4,age,50\n"
    assert [row.absent for row in read(text).rows] == [("age",), ("age",), ("age",), ("os",)]


def test_a_baseline_code_with_too_few_values_to_judge_it_by_gets_a_warning():
    rows = read("participant,age\n1,61\n2,-99\n3,77\n4,999\n").rows
    assert doubts_about(DEFINITION, rows, lambda _: {}).warnings == [
        "'age' looks like a code for missing, so check it: -99 for '2', 999 for '4'"
    ]


def test_a_baseline_titre_is_read_and_one_past_a_limit_needs_a_label():
    assert values("participant,igg_0\n1,1:40\n") == [{"igg_0": 40}]
    faults = read("participant,igg_0,os,os_event\n1,<10,>100,0\n2,BLQ,,\n").faults
    assert [fault.message.partition(";")[0] for fault in faults] == [
        "a time is a plain number",
        *["a covariate has no limits"] * 2,
    ]
    assert values("participant,igg_0\n1,<10\n", baseline={"igg_0": {"labels": {"<10": 5}}}) == [{"igg_0": 5}]


@pytest.mark.parametrize("mark", ["\u200b", "\u200e", "\ufeff"])
def test_invisible_characters_count_in_no_cell(mark):
    text = "participant,arm,sequence,site,severity,age,igg,grade,os,os_event\n"
    text += "1,P#,1#,Le#eds,mi#ld,#44,#-1.5,none#,20#,yes#\n2,#,#,NA#,#,#,NA#,#,#,#\n"
    marked = read(text.replace("#", mark))
    assert (marked, marked.faults) == (read(text.replace("#", "")), [])


def test_the_proposal_finds_baseline_values_under_other_names():
    ages = [61, 47, -99, 55, 70, 39]
    rows = [
        f"S-{n},{'P' if n else 'Active'},0{n % 2},{age},{'Mild' if n else 'Unknown'},5\n"
        for n, age in enumerate(ages)
    ]
    answers = {"age.column": "AGE_YRS", "severity.column": "Disease severity"}
    proposal = proposed("USUBJID,TRT01P,SITEID,AGE_YRS,Disease severity,igg\n" + "".join(rows), answers)
    assert proposal.mapping.model_dump(exclude_defaults=True)["baseline"] == {
        "age": {"column": "AGE_YRS", "missing": ["-99"]},
        "severity": {"column": "Disease severity", "missing": ["Unknown"]},
        "site": {"column": "SITEID"},
    }
    assert "say which arm each code in 'TRT01P' is: 'Active'" in proposal.guesses
    assert proposal.rows[1].values == {"igg": 5, "age": 47, "severity": "mild", "site": "01"}


@pytest.mark.parametrize(
    ("visits", "before", "after"), [("redcap_event_name", "baseline_arm_1", "week_4_arm_1"), ("week", 0, 4)]
)
def test_the_proposal_reads_a_baseline_value_at_the_first_visit(visits, before, after):
    text = f"record_id,{visits},age,igg\n1,{before},40,10\n1,{after},41,80\n"
    proposal = proposed(text, {"igg.visit": "week 4" if visits == "week" else "week_4"})
    assert (proposal.refused, proposal.rows[0].values) == (0, {"igg": 80, "igg_0": 10, "age": 40})


def test_the_proposal_finds_a_code_among_times():
    proposal = proposed("participant,os,os_event\n1,20,1\n2,9999,0\n")
    assert proposal.mapping.model_dump(exclude_defaults=True) == {"endpoints": {"os": {"missing": ["9999"]}}}


def test_the_proposal_takes_no_outcome_for_a_baseline_value_and_ties_no_age_to_a_visit():
    proposal = proposed("participant,visit,age,igg\n1,Week 4,40,80\n", {"igg.visit": "Week 4"})
    assert (proposal.mapping.baseline, proposal.rows[0].values) == ({}, {"igg": 80, "age": 40})
    assert "no baseline value of 'igg_0', 'severity', 'site' is read" in proposal.warnings[-1]


def test_the_base_of_another_parameter_is_no_baseline_value():
    proposal = proposed("USUBJID,PARAMCD,AVAL,BASE,grade\n1,ALT,20,30,mild\n")
    assert proposal.rows[0].values == {"grade": "mild"}


@pytest.mark.parametrize(("event", "other"), [("2", "1"), ("Dead", "Alive"), ("0", "1")])
def test_a_status_is_offered_each_way(event, other):
    text = f"participant,os_days,status\n1,20,{event}\n2,130,{other}\n"
    assert len(proposed(text).questions[0].options) == 3
    proposal = propose(
        text.encode(), "text/csv", StartingPoint(DEFINITION), {"os.flag": f"{event} in status"}
    )
    assert [row.values["os"]["event"] for row in proposal.rows] == [True, False]


def test_with_no_visit_a_result_is_not_taken_for_a_baseline_value_unasked():
    text = b"USUBJID,PARAMCD,AVAL,CHG\n1,IGG,80,70\n"
    (question,) = propose(
        text, "text/csv", StartingPoint(DEFINITION), {"igg.column": "CHG where PARAMCD is IGG"}
    ).questions
    assert question.key == "igg_0.column"
