"""Mappings that are proposed from a file. The files are invented."""

import io
import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from psitrial.client import ApiError, Client
from psitrial.definition.checks import parse_definition
from psitrial.errors import Invalid
from psitrial.intake.files import ODM, XLSX, media_type_of
from psitrial.intake.mapping import OutcomeMapping
from psitrial.intake.proposal.choices import choices_of
from psitrial.intake.proposal.names import is_same_time
from psitrial.intake.proposal.propose import StartingPoint, propose
from psitrial.intake.proposal.sample import Sample
from tests.builders import normal, planned
from tests.cli.remote import id_of, runner
from tests.intake.cases import CASES, TRIAL, mapping_for
from tests.intake.samples import DEFINITION
from tests.intake.writers import book, item, odm, subject
from tests.serving import ADMIN_TOKEN


def proposal_for(body, content_type="text/csv", known=(), answers=(), **current):
    start = StartingPoint(DEFINITION, OutcomeMapping.model_validate(current), known)
    return propose(body.encode() if isinstance(body, str) else body, content_type, start, dict(answers))


def proposed(*arguments, **options):
    proposal = proposal_for(*arguments, **options)
    assert proposal.questions == []
    return proposal.mapping.model_dump(exclude_defaults=True), proposal.guesses


def asked(*arguments, **options):
    questions = proposal_for(*arguments, **options).questions
    return {question.key: [option.answer for option in question.options] for question in questions}


@pytest.mark.parametrize(
    "name", ["dropout.csv", "two-column-id.csv", "screen-failures.csv", "nul-padded.xpt", "dataset.json"]
)
def test_the_proposal_is_the_mapping_that_a_person_would_write(api, name):
    trial, headers = api.create(TRIAL), {"Content-Type": media_type_of(name)}
    answers = {"answer": "score.visit=week 12"} if name == "dropout.csv" else {}
    body = (CASES / name).read_bytes()
    proposal = api.ok("POST", f"{trial}/mapping/proposal", content=body, headers=headers, params=answers)
    assert (proposal["mapping"], proposal["refused"]) == (mapping_for(name), 0)
    assert proposal["rows"][0]["values"] == {"score": 51}
    assert api.ok("GET", f"{trial}/mapping") == {}


def test_a_long_layout_gets_its_test_its_visit_its_arms_and_its_codes():
    rows = [
        f"X;{who};{arm};{test};{visit};{value}"
        for who, arm in [("A", "Drug low dose"), ("B", "Drug high dose"), ("C", "Screen Failure")]
        for test, visit, value in [
            ("IGG", "Week 12", "QNS"),
            ("IGG", "Week 4", "20,5"),
            ("ALT", "Week 24", "7"),
        ]
    ]
    mapping, guesses = proposed(
        "\n".join(["Export of 3 May", "STUDYID;SUBJID;TRT01P;LBTESTCD;VISIT;LBSTRESN", *rows]),
        answers={"igg.visit": "Week 12"},
    )
    assert mapping == {
        "participant": "SUBJID",
        "where": {"TRT01P": {"not": "Screen Failure"}},
        "arm": {"column": "TRT01P", "labels": {"Drug low dose": "Low dose", "Drug high dose": "High dose"}},
        "endpoints": {
            "igg": {
                "column": "LBSTRESN",
                "where": {"LBTESTCD": "IGG", "VISIT": "Week 12"},
                "missing": ["QNS"],
            }
        },
    }
    assert len(guesses) == 3


def test_a_redcap_export_gets_its_event_in_every_arm_and_a_checkbox_its_forms_status():
    body = "record_id,redcap_event_name,tox___1,safety_complete\n"
    body += "1,base_arm_1,,\n1,end_arm_1,0,2\n2,base_arm_2,,\n"
    assert proposed(body, answers={"tox.column": "tox___1", "tox.visit": "end"})[0]["endpoints"] == {
        "tox": {"column": "tox___1", "event": ["end_arm_1", "end_arm_2"], "where": {"safety_complete": "2"}}
    }


def test_a_file_of_baselines_alone_and_a_numbered_arm_are_never_taken_on_trust():
    body = "participant,group,visit,change\nA,1,Baseline,5\nB,2,Baseline,6\n"
    assert asked(body) == {"arm": ["group", "none"], "change.visit": ["Baseline"]}
    proposal = proposal_for(body, answers={"arm": "group"})
    assert proposal.mapping.arm.labels == {}
    assert "which arm each code" in proposal.guesses[0]


def test_odms_code_lists_give_labels():
    metadata = "".join(
        f'<ItemDef OID="{oid}" Name="{oid}"><CodeListRef CodeListOID="L{oid}"/></ItemDef>'
        f'<CodeList OID="L{oid}">'
        + "".join(
            f'<CodeListItem CodedValue="{code}"><Decode><TranslatedText>{text}</TranslatedText>'
            "</Decode></CodeListItem>"
            for code, text in enumerate(texts, 1)
        )
        + "</CodeList>"
        for oid, texts in [("arm", ["High dose", "Low dose"]), ("tox", ["Yes", "No", "Unknown"])]
    )
    subjects = (subject(key, item("arm", 1 + key % 2), item("tox", key)) for key in (1, 2, 3))
    mapping, _ = proposed(odm(*subjects, metadata=metadata), ODM, answers={"tox.visit": "w12"})
    assert mapping["arm"]["labels"] == {"1": "High dose", "2": "Low dose"}
    assert mapping["endpoints"]["tox"] == {"event": "W12", "labels": {"1": 1, "2": 0}, "missing": ["3"]}


def test_the_trials_own_participants_show_which_column_has_the_ids():
    body = "USUBJID,SITEID,SUBJID,change\nX-1-7,1,7,5\nX-2-8,2,8,6\n"
    assert proposed(body)[0]["participant"] == "USUBJID"
    assert proposed(body, known={"1-7"})[0]["participant"] == ["SITEID", "SUBJID"]


def test_what_the_stored_mapping_says_of_this_export_is_kept():
    current = {
        "participant": "no",
        "endpoints": {"change": {"column": "d", "where": {"week": "4"}}, "igg": {"column": "lab"}},
    }
    assert proposed("id,no,week,d\n1,A,4,1\n1,A,8,2\n", **current) == (current, [])
    mapping, guesses = proposed("id,change\n1,5\n", **current)
    assert mapping == {"participant": "id"} and "replaces it" in guesses[0]


def test_the_command_shows_the_values_and_saves_a_guess_only_when_told_to(api, monkeypatch, capsys):
    run, trial = runner(api, monkeypatch, capsys), api.create(TRIAL)

    def mapping_from(name, *options):
        result = run("mapping", id_of(trial), "--from", CASES / name, *options)
        return result, api.ok("GET", f"{trial}/mapping")

    result, saved = mapping_from("missing-code.csv")
    assert (result.code, saved, "is taken for missing" in result.err) == (3, {}, True)
    result, saved = mapping_from("dropout.csv", "--yes")
    assert (result.code, saved, "At which visit is 'score' read?" in result.err) == (3, {}, True)
    result, saved = mapping_from("dropout.csv", "--answer=score.visit=week 12", "--dry-run")
    assert (saved, json.loads(result.out)) == ({}, mapping_for("dropout.csv"))
    assert ["2", "B", "pending", "pending", "pending"] in map(str.split, result.err.splitlines())
    assert mapping_from("dataset.json", "--dry-run")[1] == {}
    assert mapping_from("dataset.json")[1] == mapping_for("dataset.json")
    assert "missing" in mapping_from("missing-code.csv", "--yes")[1]["endpoints"]["score"]


def test_headings_that_are_broken_over_lines_or_repeated_do_not_stop_a_proposal():
    body = 'Patient\n\nPatient,Visit,Visit,"Change\nat week 12"\nA,1,2,5\n'
    assert proposed(body, answers={"change.column": "Change at week 12"})[0] == {
        "participant": "Patient",
        "endpoints": {"change": {"column": "Change at week 12"}},
    }


CELLS = st.sampled_from(
    ["", "1", "2", "-99", "A", "Y", "N", "NA", "ND", "1,5", "1.234", "<10", "²", "x" * 300, "w_arm_1"]
)
HEADINGS = [
    "id",
    "site",
    "arm",
    "RANDFL",
    "redcap_event_name",
    "week",
    "PARAMCD",
    "AVAL",
    "change",
    "tox___1",
]
HEADINGS += ["s_complete", "igg", "igg_unit", "participant", "endpoint", "value", "toxfl", "sequence"]


@pytest.mark.slow
@settings(max_examples=120, derandomize=True, deadline=None, database=None)
@given(
    st.permutations(HEADINGS),
    st.integers(2, 10),
    st.lists(st.lists(CELLS, min_size=10, max_size=10), max_size=5),
)
def test_any_table_gets_a_proposal_or_a_refusal(headings, width, rows):
    body = "\n".join(";".join(row[:width]) for row in [headings, *rows])
    with suppress(Invalid):
        answers = {}
        while (proposal := proposal_for(body, answers=answers)).questions:
            answers |= {
                each.key: each.options[width % len(each.options)].answer for each in proposal.questions
            }
        assert proposal.participants <= len(rows)
        choices = choices_of(Sample.of(body.encode(), "text/csv", DEFINITION, None), proposal.mapping)
        assert choices.codes.keys() <= {"arm", "sequence", *DEFINITION.endpoint_names}


@pytest.mark.parametrize(
    ("columns", "second", "expected"),
    [
        ("ISSTRESN,ISSTRESC", ",<10", "ISSTRESC"),
        ("ISSTRESN,ISSTRESC", "80,80", "ISSTRESC"),
        ("AVAL,AVALC", ",<10", "AVALC"),
        *(("AVAL,AVALC", second, "AVAL") for second in ("80,", "80,80", "55.26,55", ",NOT DONE")),
        ("ISSTRESN,ISSTRESC", "2,Moderate", "ISSTRESN"),
    ],
)
def test_results_are_read_as_text_where_that_has_them_all_and_they_may_be_past_a_limit(
    columns, second, expected
):
    mapping, _ = proposed(f"USUBJID,PARAMCD,{columns}\nA,IGG,40,40\nB,IGG,{second}\n")
    assert mapping["endpoints"]["igg"]["column"] == expected


def test_imputed_rows_and_a_box_for_missing_are_not_proposed_as_outcomes():
    mapping, guesses = proposed("USUBJID,PARAMCD,AVAL,DTYPE\nA,CHANGE,1,\nB,CHANGE,2,LOCF\n")
    assert mapping["endpoints"]["change"]["where"] == {"PARAMCD": "CHANGE", "DTYPE": {"not": "LOCF"}}
    assert "imputed by 'LOCF'" in guesses[0]
    mapping, _ = proposed(
        "record_id,tox___1,tox____99,safety_complete\n1,0,1,2\n", answers={"tox.column": "tox___1"}
    )
    assert mapping["endpoints"]["tox"] == {
        "column": "tox___1",
        "where": {"safety_complete": "2"},
        "missing": ["-99"],
    }


def test_a_sites_number_is_joined_and_a_choice_between_ids_is_asked():
    mapping, _ = proposed("Site No,Patient No,change\n1,1,5\n2,1,6\n1,2,7\n")
    assert mapping["participant"] == ["Site No", "Patient No"]
    assert proposed("subjectId,Subject,change\n51,A,5\n52,B,6\n")[0]["participant"] == "Subject"
    assert asked("id,patient,change\n1,A,5\n2,B,6\n") == {"participant": ["id", "patient"]}
    assert asked("change,Nummer\n5,A\n6,B\n") == {"participant": ["change", "Nummer"]}


@pytest.mark.parametrize("column", ["redcap_event_name", "visit"])
def test_a_later_visit_that_has_no_values_yet_is_offered_too(column):
    body = f"record_id,{column},change\n1,week_2,\n1,week_4,5\n"
    assert asked(body) == {"change.visit": ["week_4"]}
    assert asked(body + "1,week_12,\n")["change.visit"][:2] == ["week_4", "week_12"]


def test_a_name_is_not_proposed_for_an_id():
    assert proposed("Subject Name,Subject ID,change\nAnn,S1,5\nBo,S2,6\n")[0]["participant"] == "Subject ID"


@pytest.mark.parametrize(
    ("name", "visit", "is_same"),
    [
        ("cd4", "Week 4", False),
        ("cd4_w4", "Week 4", True),
        ("cd4 week 4", "WEEK 4 (day 28)", True),
        ("pain_6m", "Month 6", True),
        ("pain_w6", "Month 6", False),
        ("pain_w4", "Week 48", False),
        ("pain_w4", "Week 4.1", False),
    ],
)
def test_a_number_in_an_endpoints_name_is_a_visit_only_if_it_stands_apart(name, visit, is_same):
    assert is_same_time(name, visit) == is_same


TWO_ARMS = "id,rand_arm,treatment,change\n1,Low dose,Low dose,5\n2,High dose,Low dose,6\n"


def test_an_option_shows_first_the_participants_on_whom_the_options_differ():
    (question,) = proposal_for(TWO_ARMS).questions
    shown = {option.answer: list(option.values.items())[:1] for option in question.options}
    assert shown == {"rand_arm": [("2", "High dose")], "treatment": [("2", "Low dose")], "none": []}


@pytest.mark.parametrize(
    ("answers", "said"), [({"arm": "rx"}, "unknown answer 'rx'"), ({"arm": "rand_arm", "ram": "x"}, "'ram'")]
)
def test_an_answer_that_fits_no_question_is_refused(answers, said):
    with pytest.raises(Invalid, match=said):
        proposal_for(TWO_ARMS, answers=answers)


@pytest.mark.parametrize(
    ("arms", "expected"),
    [
        ("TRTP,TRTA", {}),
        ("ARM,ACTARM", {}),
        ("x,TRTA", {"arm": ["x", "TRTA", "none"]}),
        ("arm,given", {"arm": ["arm", "given"]}),
    ],
)
def test_only_a_standard_chooses_between_two_columns_of_arms(arms, expected):
    body = TWO_ARMS.replace("rand_arm,treatment", arms)
    assert asked(body) == expected
    assert expected or proposal_for(body).rows[1].arm == "High dose"


@pytest.mark.parametrize("column", ["TRT01A", "TRT02P", "extension_arm", "rerandomised_arm", "treatment"])
def test_a_sole_column_of_arms_is_asked_about_if_it_may_not_be_the_randomised_one(column):
    assert asked(f"id,{column},change\n1,Low dose,5\n2,High dose,6\n") == {"arm": [column, "none"]}


@pytest.mark.parametrize("column", ["TRT01P", "ARMCD", "Randomised arm", "allocation"])
def test_the_randomised_arm_is_read_and_not_a_later_periods_that_agrees_so_far(column):
    body = f"id,TRT02P,{column},change\n1,Low dose,Low dose,5\n2,High dose,High dose,6\n"
    assert proposed(body)[0]["arm"] == {"column": column}


@pytest.mark.parametrize(
    ("column", "cells", "expected"),
    [
        ("Besuch", ["Baseline", "Baseline"], ["Baseline"]),
        ("Besuch", ["Woche 0", "Woche 0"], ["Woche 0"]),
        ("Besuch", ["Screening", "Woche 12"], ["Woche 12"]),
        ("month", ["0", "0"], ["month 0"]),
        ("smoker", ["0", "0"], None),
        ("ward", ["Ward 0", "Ward 1"], None),
    ],
)
def test_baseline_values_under_an_unusual_heading_are_not_taken_for_outcomes(column, cells, expected):
    body = f"id,{column},change\n1,{cells[0]},5\n2,{cells[1]},6\n"
    assert asked(body) == ({"change.visit": expected} if expected else {})


def test_a_proposal_with_an_open_question_cannot_be_saved(api):
    trial = api.create(TRIAL)
    with Client(str(api.base_url), ADMIN_TOKEN) as client:
        file = id_of(trial), b"id,score,score_worst\n1,5,7\n", "text/csv"
        with pytest.raises(ApiError, match="unanswered questions; ask for it again"):
            client.set_mapping(id_of(trial), client.propose_mapping(*file)["mapping"])
        answered = client.propose_mapping(*file, answers={"score.column": "score_worst"})
    assert (answered["rows"][0]["values"], api.ok("GET", f"{trial}/mapping")) == ({"score": 7}, {})


def test_at_a_terminal_the_command_asks(api, monkeypatch, capsys, tmp_path):
    run, trial = runner(api, monkeypatch, capsys), api.create(TRIAL)
    (file := tmp_path / "two.csv").write_text("id,score,score_worst\n1,5,7\n")
    typed = io.StringIO("9\n2\ny\n")
    typed.isatty = lambda: True
    monkeypatch.setattr("sys.stdin", typed)
    assert "2. score_worst\n     reads 1, such as 1: 7" in run("mapping", id_of(trial), "--from", file).err
    assert api.ok("GET", f"{trial}/mapping")["endpoints"] == {"score": {"column": "score_worst"}}


def test_nd_is_not_taken_for_missing_where_it_may_be_not_detected():
    proposal = proposal_for("participant,change,igg\nA,ND,ND\n")
    assert (list(proposal.mapping.endpoints), [fault.column for fault in proposal.errors]) == (
        ["change"],
        ["igg"],
    )


def test_a_long_file_that_names_no_endpoint_offers_every_parameter():
    found = asked("USUBJID,PARAMCD,AVAL\nA,X1,5\nA,Y1,6\n")["change.column"]
    assert found == ["AVAL where PARAMCD is X1", "AVAL where PARAMCD is Y1", "none"]


def test_the_row_names_that_r_writes_are_offered_as_ids():
    body = '"","arm","change"\n"S1","Low dose",5\n"S2","High dose",6\n'
    assert asked(body) == {"participant": ["row.names", "arm", "change"]}
    assert proposal_for(body, answers={"participant": "row.names"}).rows[1].participant == "S2"


def test_a_stored_sheet_that_is_gone_does_not_stop_a_proposal():
    body = book(["id", "change"], ["A", 5], Notes=[["variable", "label", "type"]])
    assert proposed(body, XLSX, sheet="Old")[0] == {"participant": "id", "sheet": "Sheet"}


def questions_of(endpoint, heading, cells):
    definition = parse_definition(planned(endpoints=[endpoint], looks=[6]))
    body = f"participant,{heading}\n1,{cells}\n".encode()
    questions = propose(body, "text/csv", StartingPoint(definition), {}).questions
    return {question.key: [option.answer for option in question.options] for question in questions}


@pytest.mark.parametrize(
    ("name", "heading", "is_asked"),
    [
        ("ldl_cholesterol", "hdl_cholesterol", True),
        ("response", "non_response", True),
        ("weight_change", "weight", True),
        ("titre", "log_titre", True),
        ("pain", "pain_pre", True),
        ("pain", "pain_w4", True),
        ("cd4_count", "cd8_count", True),
        ("weight", "Weight (kg)", False),
        ("pain_w12", "Pain at week 12", False),
    ],
)
def test_a_sole_column_that_is_only_similar_in_name_is_asked_about(name, heading, is_asked):
    expected = {f"{name}.column": [heading, "none"]} if is_asked else {}
    assert questions_of(normal(name), heading, "5") == expected


@pytest.mark.parametrize(
    ("flag", "is_asked"),
    [
        ("pfs_event", False),
        ("CNSR", False),
        ("death", True),
        ("pfs_no_event", True),
        ("pfs_not_censored", True),
    ],
)
def test_a_sole_flag_is_asked_about_unless_its_name_is_plain(flag, is_asked):
    endpoint = {"name": "pfs", "type": "time-to-event", "better": "higher", "horizon": 100}
    assert list(questions_of(endpoint, f"pfs_days,{flag}", "50,1")) == ["pfs.flag"] * is_asked


@pytest.mark.parametrize("column", ["visit", "redcap_event_name"])
def test_a_files_only_visit_is_asked_about_unless_the_endpoints_name_has_it(column):
    assert questions_of(normal("sbp"), f"{column},sbp", "week_4,120") == {"sbp.visit": ["week_4"]}
    assert questions_of(normal("sbp_w4"), f"{column},sbp_w4", "week_4,120") == {}


def test_an_answer_can_be_changed_after_the_mapping_was_saved():
    body = "id,rand_arm,treatment,week,change\n1,Low dose,High dose,4,5\n1,Low dose,High dose,8,6\n"
    stored, _ = proposed(body, answers={"arm": "treatment", "change.visit": "week 4"})
    for answers, read in (
        ({"arm": "rand_arm"}, ("Low dose", 5)),
        ({"change.visit": "week 8"}, ("High dose", 6)),
    ):
        (row,) = proposal_for(body, answers=answers, **stored).rows
        assert (row.arm, row.values["change"]) == read
