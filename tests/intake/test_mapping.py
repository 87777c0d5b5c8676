import pytest

from psitrial.errors import Invalid
from tests.intake.samples import places, read, values

LONGITUDINAL = """record_id,redcap_event_name,redcap_repeat_instance,group,change,tox
1,baseline_arm_1,,1,100,
1,week_12_arm_1,1,,5,1
1,week_12_arm_1,2,,6,
2,baseline_arm_2,,2,200,
2,week_12_arm_2,1,,7,0
3,baseline_arm_2,,2,300,
"""


def test_columns_labels_and_codes_are_followed():
    intake = read(
        "ID,Trt,No,AE,delta\nA,1,2,Y,-99.0\nB,2.0,1,,ask\n",
        participant="id",
        arm={"column": "trt", "labels": {"1": "low dose", "2": "High dose"}},
        sequence="no",
        endpoints={
            "tox": {"column": "ae", "labels": {"": 0}},
            "change": {"column": "delta", "missing": ["-99"]},
        },
        missing=["ASK"],
    )
    assert [(row.arm, row.sequence, row.values) for row in intake.rows] == [
        ("Low dose", 2, {"change": None, "tox": 1}),
        ("High dose", 1, {"change": None, "tox": 0}),
    ]
    assert intake.warnings == ["the file has no column 'igg'"]


def test_one_zero_and_unknown_are_two_values_and_one_missing():
    assert values("participant,tox\nA,1\nB,0\nC,UNK\nD,\n") == {
        "A": {"tox": 1},
        "B": {"tox": 0},
        "C": {"tox": None},
        "D": {},
    }


def test_where_numbers_are_codes_a_number_without_a_label_is_refused():
    intake = read("participant,tox\nA,1\nB,2\nC,0\n", endpoints={"tox": {"labels": {"1": 0, "2": 1}}})
    assert [row.values for row in intake.rows] == [{"tox": 0}, {"tox": 1}, {}]
    assert places(intake) == [(4, "tox")]


def test_an_event_and_an_instance_pick_one_value_from_a_redcap_export():
    change = {"event": ["week_12_arm_1", "week_12_arm_2"], "where": {"redcap_repeat_instance": "1"}}
    assert values(LONGITUDINAL, participant="record_id", endpoints={"change": change}) == {
        "1": {"change": 5, "tox": 1},
        "2": {"change": 7, "tox": 0},
        "3": {},
    }


def test_a_baseline_is_never_taken_for_an_outcome_at_a_later_event():
    intake = read(LONGITUDINAL, participant="record_id")
    assert places(intake) == [(None, "change")]
    assert "several events" in intake.faults[0].message
    assert intake.rows[2].values == {}


def test_a_batch_without_repeat_columns_has_no_repeats():
    endpoints = {
        "change": {"where": {"redcap_repeat_instance": "2"}},
        "tox": {"where": {"redcap_repeat_instrument": ""}},
    }
    assert values("participant,change,tox\n1,5,1\n", endpoints=endpoints) == {"1": {"tox": 1}}


def test_a_file_without_the_column_that_picks_rows_is_refused():
    with pytest.raises(Invalid, match="picks rows for 'change' by 'visit'"):
        read("participant,change\n1,5\n", endpoints={"change": {"where": {"visit": "12"}}})


def test_the_long_layout_needs_no_mapping():
    body = "participant,endpoint,value\nB,tox,yes\nA,Change,1.5\nB,change,NA\nA,change,1.50\n"
    assert list(values(body).items()) == [("B", {"change": None, "tox": 1}), ("A", {"change": 1.5})]
    assert places(read(body + "A,chnage,2\nB,tox,no\n")) == [(6, "endpoint"), (7, "value")]


def test_any_long_layout_is_picked_apart_by_where():
    body = "USUBJID,PARAMCD,AVISITN,AVAL\nA,CHG,0,1\nA,CHG,12,2\nA,IGG,12,30\nA,OTHER,12,text\n"
    endpoints = {
        name: {"column": "AVAL", "where": {"PARAMCD": code, "AVISITN": "12"}}
        for name, code in [("change", "CHG"), ("igg", "IGG")]
    }
    assert values(body, participant="USUBJID", endpoints=endpoints) == {"A": {"change": 2, "igg": 30}}


def test_a_mapped_column_that_is_absent_is_not_replaced_by_its_namesake():
    intake = read("participant,change,tox\nA,1,0\n", endpoints={"change": "change_week_12"})
    assert (intake.rows[0].values, intake.ignored_columns) == ({"tox": 0}, ["change"])


def test_a_plain_file_is_still_read_when_the_mapping_describes_another_export():
    intake = read("participant,tox\nA,1\n", participant="id", endpoints={"tox": {"labels": {"1": 0, "2": 1}}})
    assert intake.rows[0].values == {"tox": 1}
    assert "the mapping was not used" in intake.warnings[0]


@pytest.mark.parametrize(
    ("mapping", "message"),
    [
        ({"endpoints": {"chnage": "x"}}, "unknown endpoint 'chnage'"),
        ({"arm": {"labels": {"1": "Placebo"}}}, "unknown arm 'Placebo'"),
        ({"endpoints": {"tox": {"labels": {"severe": 3}}}}, "takes 0 or 1"),
        ({"endpoints": {"tox": {"labels": {"y": 1, "Y": 0}}}}, "there twice"),
        ({"endpoints": {"tox": {"labels": {"9": 1}, "missing": ["9"]}}}, "also listed as missing"),
    ],
)
def test_a_mapping_that_does_not_fit_the_trial_is_refused(mapping, message):
    with pytest.raises(Invalid, match=message):
        read("participant,tox\nA,1\n", **mapping)


def test_a_blank_that_means_no_needs_an_event_in_a_longitudinal_export():
    endpoints = {"change": "absent", "tox": {"labels": {"": 0}}}
    assert places(read(LONGITUDINAL, participant="record_id", endpoints=endpoints)) == [(None, "tox")]


def test_ids_are_joined_from_several_columns_unless_that_would_merge_or_guess():
    body = "site,no,tox\n01,1,1\n02,1,0\n,2,1\n1-1,2,1\n1,1-2,0\n"
    intake = read(body, participant=["site", "no"])
    assert [row.participant for row in intake.rows] == ["01-1", "02-1", "1-1-2"]
    assert places(intake) == [(4, "site"), (6, "no")]
    with pytest.raises(Invalid, match="makes ids with 'site', which the file lacks"):
        read("participant,tox\n1,1\n", participant=["site", "participant"])


def test_a_where_for_the_whole_file_leaves_rows_out_unread_and_any_where_can_exclude():
    body = "participant,arm,visit,tox\nA,Low dose,12,1\nA,Low dose,extra,0\n,Screen Failure,,?\nC,NONE,,\n"
    where = {"arm": {"not": ["Screen Failure", "None"]}}
    intake = read(body, where=where, endpoints={"tox": {"where": {"visit": {"not": "extra"}}}})
    assert ([row.values for row in intake.rows], intake.faults) == ([{"tox": 1}], [])
    assert intake.warnings[0] == "the mapping's where left out 2 of 4 rows"


@pytest.mark.parametrize("group", ["1", {"not": "2"}])
def test_a_redcap_field_that_is_entered_once_picks_whole_records_and_any_other_picks_rows(group):
    mapping = {"participant": "record_id", "endpoints": {"change": "absent"}}
    assert values(LONGITUDINAL, where={"group": group}, **mapping) == {"1": {"tox": 1}}
    assert values(LONGITUDINAL, where={"change": "200"}, **mapping) == {"2": {}}


def test_a_participant_is_absent_only_from_endpoints_that_the_file_carries():
    intake = read("participant,endpoint,value\nA,tox,1\nA,change,2\nB,tox,\n")
    assert [row.absent for row in intake.rows] == [(), ("change",)]


@pytest.mark.parametrize(
    ("result", "unit"), [("LBSTRESN", "LBSTRESU"), ("AVAL", "AVALU"), ("value", "Unit"), ("wt", "wt_unit")]
)
def test_a_column_of_units_must_show_one_among_the_rows_that_are_read(result, unit):
    body = f"participant,test,{result},{unit}\nA,W,70,µg/L\nA,H,180,cm\nB,W,71,ug/l\nC,W,NA,g\nD,W,88,mg/L\n"
    change = {"column": result, "where": {"test": "W"}}
    assert len(values(body.rpartition("D")[0], endpoints={"change": change})) == 3
    intake = read(body, endpoints={"change": change})
    assert "is in 'mg/L', and row 2 is in 'µg/L'" in intake.faults[0].message
    assert not any(row.values for row in intake.rows)
    assert places(read(body, endpoints={"change": change | {"unit": "mg/L"}})) == [(2, result), (4, result)]


@pytest.mark.parametrize(
    ("header", "result"),
    [
        *(
            (f"WEIGHT,{unit}", "WEIGHT")
            for unit in ("WEIGHT_UN", "Weight UOM", "unit_weight", "Units", "Unit.1")
        ),
        ("WEIGHT_E1_C1,WEIGHT_UNIT_E1_C1", "WEIGHT_E1_C1"),
        ("Result,UOM", "Result"),
        ("Weight,Unit", "Weight"),
    ],
)
def test_a_column_of_units_is_known_by_its_name_or_its_place(header, result):
    body = f"participant,Height,Unit,{header}\nA,170,cm,70,kg\nB,68,in,71,KG\n"
    assert len(values(body, endpoints={"change": result})) == 2
    (fault,) = read(body + "C,170,cm,88,lb\n", endpoints={"change": result}).faults
    assert "is in 'lb', and row 2 is in 'kg'" in fault.message


def test_a_hospitals_unit_is_none_and_a_stated_unit_that_cannot_be_checked_is_warned_of():
    intake = read("participant,change,unit\nA,1,ICU\nB,2,Ward 3\n", endpoints={"change": {"unit": "kg"}})
    assert intake.faults == [] and "no unit for 'change', so it is taken to be 'kg'" in intake.warnings[-1]


def test_a_where_knows_sass_whole_numbers_and_rs_blanks():
    body = "participant,week,flag,change\nA,12.000,NA,1\nA,12.000,x,2\nA,4.000,NA,3\n"
    assert values(body, where={"week": "12", "flag": ""}) == {"A": {"change": 1}}
    assert values(body, where={"week": "12.000", "flag": {"not": ""}}) == {"A": {"change": 2}}
    assert values("participant,test,change\nA,NA,140\nB,,5\n", where={"test": ""}) == {"B": {"change": 5}}


RECORDS = """record_id,redcap_event_name,site,number,invalid,change
1,base_arm_1,N,7,,
1,end_arm_1,,,,5
2,base_arm_1,S,7,1,
2,end_arm_1,,,,6
3,base_arm_1,S,,,
"""


def test_an_id_that_redcap_has_at_one_visit_is_the_whole_records():
    ids = ["site", "number"]
    assert places(read(RECORDS, participant=ids)) == [(6, "number")]
    found = values(RECORDS, participant=ids, where={"number": {"not": ""}})
    assert found == {"N-7": {"change": 5}, "S-7": {"change": 6}}


def test_a_field_of_one_visit_that_leaves_out_whole_records_says_so():
    intake = read(RECORDS, participant="record_id", where={"invalid": {"not": "1"}})
    assert [row.participant for row in intake.rows] == ["1", "3"]
    assert "'invalid' is filled in at one visit, so it left out whole records" in intake.warnings[0]


SDTM = "participant,ISSTRESC,ISSTRESN\nA,40,40\nB,<10,\nC,,\n"


def test_a_result_past_a_limit_is_never_missing_for_want_of_a_number():
    pending = read(SDTM, endpoints={"igg": "ISSTRESN"})
    assert pending.faults == [] and "no number for the '<10' in 'ISSTRESC'" in pending.warnings[-1]
    assert places(read(SDTM, endpoints={"igg": "ISSTRESN"}, missing=[""])) == [(3, "ISSTRESN")]
    assert places(read(SDTM.replace("<10,", "<10,NA"), endpoints={"igg": "ISSTRESN"})) == [(3, "ISSTRESN")]


@pytest.mark.parametrize(
    "method",
    [
        "LOCF",
        "BLOCF",
        "LOV",
        "POCF",
        "SOCF",
        "NOCB",
        "MOTH",
        "MOV",
        "WOV",
        "EXTRAP",
        "INTERP",
        "LVPD",
        "OURS",
    ],
)
def test_imputed_rows_are_refused_until_they_are_left_out_or_picked_by_name(method):
    body = f"participant,AVAL,DTYPE\nA,1,\nB,2,{method}\nC,3,AVERAGE\nD,,PHANTOM\nE,5,HALFLLOQ\n"

    def where(condition):
        return {"endpoints": {"change": {"column": "AVAL", "where": {"DTYPE": condition}}}}

    assert places(read(body, endpoints={"change": "AVAL"})) == [(3, "AVAL")]
    assert places(read(body, **where({"not": "AVERAGE"}))) == [(3, "AVAL")]
    assert [who for who, found in values(body, **where({"not": method})).items() if found] == ["A", "C", "E"]
    assert values(body, **where(["", method]))["B"] == {"change": 2}


@pytest.mark.parametrize(
    ("condition", "expected"),
    [({"not": "NA"}, ["2"]), (["NA", "EU"], ["1", "2"]), ("NA", ["1"])],
)
def test_na_is_a_code_in_a_where_that_names_it(condition, expected):
    body = RECORDS.replace(",N,", ",NA,").replace(",S,7", ",EU,7").rpartition("3,base")[0]
    found = values(body, participant="record_id", where={"site": condition})
    assert list(found) == expected and all(found.values())


def test_having_a_field_of_one_visit_at_all_picks_whole_records():
    found = values(RECORDS, participant="record_id", where={"number": {"not": ""}})
    assert found == {"1": {"change": 5}, "2": {"change": 6}}


def test_a_record_with_no_id_is_passed_over_if_it_is_empty_and_otherwise_told_how_to_be():
    body = "record_id,redcap_repeat_instrument,number,change\n1,,R1,5\n2,,,\n"
    assert values(body, participant="number") == {"R1": {"change": 5}}
    (fault,) = read(body + "3,,,6\n", participant="number").faults
    assert '"where": {"number": {"not": ""}}' in fault.message


@pytest.mark.parametrize(
    "body",
    [
        "tox,tox_unit\nA,1,ICU\nB,0,Ward",
        "change,units_change\nA,1,2\nB,2,0",
        "change,Unit\nA,1,ICU/HDU\nB,2,Med/Surg",
        "change,Unit\nA,1,C\nB,2,D",
        "change,Unit\nA,1,kg\nB,2,N/A",
        "change,Unit\nA,1,lb\nB,2,Pounds",
    ],
)
def test_what_is_no_second_unit_is_not_taken_for_one(body):
    assert len(values(f"participant,{body}\n")) == 2


@pytest.mark.parametrize(("units", "stated"), [(("kg", "stone"), None), (("AU", "BAU"), "AU")])
def test_beside_a_known_unit_any_other_word_is_a_unit(units, stated):
    body = "participant,change,Unit\nA,70,{}\nB,11,{}\n".format(*units)
    assert places(read(body, endpoints={"change": {"unit": stated}})) == [(3, "change")]


@pytest.mark.parametrize(("column", "method"), [("AVALC", "LOCF"), ("CHG", "NRI")])
def test_whatever_was_analysed_in_an_imputed_row_is_refused(column, method):
    intake = read(f"participant,{column},DTYPE\nA,1,{method}\n", endpoints={"change": column})
    assert f"imputed by '{method}'" in intake.faults[0].message


def test_a_labelled_exports_repeats_are_left_out_without_their_records():
    body = "participant,Event Name,Repeat Instrument,change\nA,End,,5\nA,End,Diary,6\n"
    assert values(body, where={"Repeat Instrument": ""}) == {"A": {"change": 5}}
