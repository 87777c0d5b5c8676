"""Visits in files of each layout, and the mappings that are proposed for them. All data are invented."""

import pytest

from psitrial.definition.checks import parse_definition
from psitrial.errors import Invalid
from psitrial.intake.files import CSV, read_file
from psitrial.intake.mapping import parse_mapping
from psitrial.intake.proposal.propose import StartingPoint, propose
from tests.visits.invented import design

TRIAL = parse_definition(design())
CELLS = [("1", 2, "30"), ("1", 4, "28.5"), ("1", 8, "25"), ("2", 2, "41"), ("2", 4, "NA")]
EXPECTED = [{"score_w2": 30, "score_w4": 28.5, "score": 25}, {"score_w2": 41, "score_w4": None}]


def long(header, row, *more):
    return "\n".join([header, *more, *(row.format(*cell) for cell in CELLS)])


FILES = {
    "wide": "participant,score_w2,score_w4,score_w8\n1,30,28.5,25\n2,41,NA,\n",
    "by visit": long("participant,visit,score", "{},w{},{}"),
    "by heading": long("participant,endpoint,value", "{},score_w{},{}"),
    "by endpoint and visit": long("participant,endpoint,visit,value", "{},score,w{},{}"),
    "bare": "participant,base,Week 2,w4,w8\n1,50,30,28.5,25\n2,50,41,NA,\n",
    "redcap": long("record_id,redcap_event_name,score", "{},week_{}_arm_1,{}", "1,baseline_arm_1,50"),
    "adam": long(
        "USUBJID,PARAMCD,AVISIT,AVAL,DTYPE",
        "{},SCORE,Week {},{},",
        "1,SCORE,Baseline,50,",
        "1,PULSE,Week 2,70,",
        "2,SCORE,Week 8,41,LOCF",
    ),
}


def read(text, source=None):
    mapping = parse_mapping({"endpoints": {"score": source}} if source else {})
    return read_file(text.encode(), CSV, TRIAL, mapping)


@pytest.mark.parametrize("layout", list(FILES)[:4])
def test_the_usual_layouts_need_no_mapping(layout):
    intake = read(FILES[layout])
    assert ([row.values for row in intake.rows], intake.faults, intake.warnings) == (EXPECTED, [], [])


@pytest.mark.parametrize("layout", FILES)
def test_a_proposal_finds_every_visit_and_stands_when_it_is_proposed_again(layout):
    body = FILES[layout].encode()
    proposal = propose(body, CSV, StartingPoint(TRIAL), {})
    assert (proposal.questions, proposal.errors) == ([], [])
    mapping = parse_mapping(proposal.mapping.model_dump(exclude_defaults=True))
    assert [row.values for row in read_file(body, CSV, TRIAL, mapping).rows] == EXPECTED
    assert set(mapping.endpoints) <= {"score"}
    assert propose(body, CSV, StartingPoint(TRIAL, mapping), {}).mapping == proposal.mapping


def test_an_earlier_visit_is_never_proposed_for_one_that_no_one_has_reached():
    body = FILES["redcap"].replace("1,week_8_arm_1,25\n", "").encode()
    assert [each.key for each in propose(body, CSV, StartingPoint(TRIAL), {}).questions] == ["score_w8.visit"]


def test_an_unknown_visit_is_refused_at_its_row():
    (fault,) = read(FILES["by visit"] + "\n2,w6,40\n2,w7,").faults
    assert (fault.row, fault.column) == (7, "visit") and "unknown visit 'w6'" in fault.message


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ({"visits": {"w3": "x"}}, "unknown visit 'w3'"),
        ({"event": "week_8_arm_1"}, "give each its"),
        ({"visits": {"w2": "x", "w4": "X"}}, "the same cells"),
        ({"column": "y", "visits": {"w2": {"event": "a"}, "w8": {}}}, "the same cells"),
        ({"visits": {"w2": {"event": ["a", "b"]}, "w8": {"event": "b"}}}, "the same cells"),
        ({"visits": {"w2": "participant"}}, "the id"),
    ],
)
def test_a_mapping_that_would_misread_is_refused(source, words):
    with pytest.raises(Invalid, match=words):
        read(FILES["wide"], source)
