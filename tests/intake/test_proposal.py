"""Mappings that are proposed from a file. The files are invented."""

import json
from contextlib import suppress
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from psitrial.errors import Invalid
from psitrial.intake.files import ODM, media_type_of
from psitrial.intake.mapping import OutcomeMapping
from psitrial.intake.proposal.choices import choices_of
from psitrial.intake.proposal.propose import propose
from psitrial.intake.proposal.reading import reading_of
from psitrial.intake.proposal.sample import Sample
from psitrial.intake.proposal.visits import latest
from tests.cli.remote import id_of, runner
from tests.intake.cases import CASES, TRIAL, mapping_for
from tests.intake.samples import DEFINITION
from tests.intake.writers import item, odm, subject


def proposed(body, content_type="text/csv", known=(), **current):
    sample = Sample.of(body.encode(), content_type, DEFINITION, None)
    mapping, guesses = propose(sample, OutcomeMapping.model_validate(current), known)
    return mapping.model_dump(exclude_defaults=True), guesses


@pytest.mark.parametrize(
    "name", ["dropout.csv", "two-column-id.csv", "screen-failures.csv", "nul-padded.xpt", "dataset.json"]
)
def test_the_proposal_is_the_mapping_that_a_person_would_write(api, name):
    trial, headers = api.create(TRIAL), {"Content-Type": media_type_of(name)}
    proposal = api.ok(
        "POST", f"{trial}/mapping/proposal", content=(CASES / name).read_bytes(), headers=headers
    )
    assert (proposal["mapping"], proposal["refused"]) == (mapping_for(name), 0)
    assert proposal["rows"][0]["values"] == {"score": 51}
    assert api.ok("GET", f"{trial}/mapping") == {}


def test_a_long_layout_gets_its_test_its_last_visit_its_arms_and_its_codes():
    rows = [
        f"X;{who};{arm};{test};{visit};{value}"
        for who, arm in [("A", "Drug low dose"), ("B", "Drug high dose"), ("C", "Screen Failure")]
        for test, visit, value in [
            ("IGG", "Week 12", "ND"),
            ("IGG", "Week 4", "20,5"),
            ("ALT", "Week 24", "7"),
        ]
    ]
    mapping, guesses = proposed(
        "\n".join(["Export of 3 May", "STUDYID;SUBJID;TRT01P;LBTESTCD;VISIT;LBSTRESN", *rows])
    )
    assert mapping == {
        "participant": "SUBJID",
        "where": {"TRT01P": {"not": "Screen Failure"}},
        "arm": {"column": "TRT01P", "labels": {"Drug low dose": "Low dose", "Drug high dose": "High dose"}},
        "endpoints": {
            "igg": {"column": "LBSTRESN", "where": {"LBTESTCD": "IGG", "VISIT": "Week 12"}, "missing": ["ND"]}
        },
    }
    assert len(guesses) == 4


def test_a_redcap_export_gets_its_event_in_every_arm_and_a_checkbox_its_forms_status():
    body = "record_id,redcap_event_name,tox___1,safety_complete\n"
    body += "1,base_arm_1,,\n1,end_arm_1,0,2\n2,base_arm_2,,\n"
    assert proposed(body)[0]["endpoints"] == {
        "tox": {"column": "tox___1", "event": ["end_arm_1", "end_arm_2"], "where": {"safety_complete": "2"}}
    }


def test_a_file_of_baselines_alone_and_a_numbered_arm_are_never_taken_on_trust():
    mapping, guesses = proposed("participant,group,visit,change\nA,1,Baseline,5\nB,2,Baseline,6\n")
    assert mapping["arm"] == {"column": "group"}
    assert "which arm each code" in guesses[0] and "maybe a baseline" in guesses[1]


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
    mapping, _ = proposed(odm(*subjects, metadata=metadata), ODM)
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

    result, saved = mapping_from("dropout.csv")
    assert (result.code, saved, json.loads(result.out)) == (3, {}, mapping_for("dropout.csv"))
    assert ["2", "B", "pending", "pending", "pending"] in map(str.split, result.err.splitlines())
    assert "check: 'score' is read at week '12'" in result.err
    assert mapping_from("dataset.json", "--dry-run")[1] == {}
    assert mapping_from("dataset.json")[1] == mapping_for("dataset.json")
    assert mapping_from("dropout.csv", "--yes")[1] == mapping_for("dropout.csv")


def test_headings_that_are_broken_over_lines_or_repeated_do_not_stop_a_proposal():
    body = 'Patient\n\nPatient,Visit,Visit,"Change\nat week 12"\nA,1,2,5\n'
    assert proposed(body)[0] == {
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
        sample = Sample.of(body.encode(), "text/csv", DEFINITION, None)
        mapping, guesses = propose(sample, OutcomeMapping(), ())
        assert reading_of(sample, mapping, guesses).participants <= len(rows)
        assert choices_of(sample, mapping).codes.keys() <= {"arm", "sequence", *DEFINITION.endpoint_names}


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
    mapping, _ = proposed("record_id,tox___1,tox____99,safety_complete\n1,0,1,2\n")
    assert mapping["endpoints"]["tox"] == {
        "column": "tox___1",
        "where": {"safety_complete": "2"},
        "missing": ["-99"],
    }


def test_a_sites_number_is_joined_and_a_choice_between_ids_is_a_guess():
    assert proposed("Site No,Patient No,change\n1,1,5\n2,1,6\n1,2,7\n")[0]["participant"] == [
        "Site No",
        "Patient No",
    ]
    mapping, guesses = proposed("subjectId,Subject,Folder,change\n51,A,SCREEN,5\n52,B,SCREEN,6\n")
    assert (mapping["participant"], mapping["endpoints"]["change"]["where"]) == (
        "Subject",
        {"Folder": "SCREEN"},
    )
    assert "rather than 'subjectId'" in guesses[0] and "maybe a baseline" in guesses[1]


@pytest.mark.parametrize("column", ["redcap_event_name", "visit"])
def test_a_visit_that_is_only_the_last_so_far_is_a_guess(column):
    body = f"record_id,{column},change\n1,week_2,\n1,week_4,5\n"
    assert proposed(body)[1] == []
    assert "'week_4' so far" in proposed(body + "1,week_12,\n")[1][0]


def test_a_name_is_not_proposed_for_an_id():
    assert proposed("Subject Name,Subject ID,change\nAnn,S1,5\nBo,S2,6\n")[0]["participant"] == "Subject ID"


@pytest.mark.parametrize(
    ("name", "visit"), [("cd4", "Week 48"), ("cd4_w4", "Week 4"), ("cd4 week 4", "Week 4")]
)
def test_a_number_in_an_endpoints_name_is_a_visit_only_if_it_stands_apart(name, visit):
    draft = SimpleNamespace(guesses=[])
    assert latest(draft, name, visits := ["Week 4", "Week 48"], visits, "visit") == visit
