"""Mappings that contradict themselves or the file, and files that only seem odd. All data is invented."""

import json

import pytest

from psitrial.definition.checks import parse_definition
from psitrial.definition.times import moment_of
from psitrial.errors import Invalid
from psitrial.intake.files import JSON, ODM, XLSX, read_file
from psitrial.intake.mapping import parse_mapping
from psitrial.intake.mapping_checks import check_mapping
from psitrial.intake.unit_names import plain_unit, unit_in
from psitrial.service.trials.running.amendments import Amendment
from tests.intake.cases import reported
from tests.intake.samples import DEFINITION, places, read, values
from tests.intake.writers import book, in_every_format, item, odm, subject

TIMED = parse_definition(reported("censor-as-event").definition)
ADJUSTED = parse_definition(reported("baseline-no-row").definition)


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ({"time": "os_event"}, "cannot be both the time and whether"),
        ({"time": "id"}, "cannot be both the time and the id"),
        ({"time": "rx"}, "cannot be both the time and the arm"),
        ({"unit": "Mos"}, "its unit is 'months'"),
        ({"event_flag": "OS_CNSR"}, "censor_flag"),
        ({"event_flag": "CNSR", "labels": {"0": 0, "1": 1}}, "censor_flag"),
        ({"censor_flag": "os_event"}, "event_flag"),
    ],
)
def test_a_mapping_that_contradicts_itself_is_refused(source, said):
    with pytest.raises(Invalid, match=said):
        check_mapping(parse_mapping({"participant": "id", "arm": "rx", "endpoints": {"os": source}}), TIMED)


def test_labels_settle_which_way_a_flag_points():
    for source in (
        {"event_flag": "cens"},
        {"censor_flag": "event_free"},
        {"censor_flag": "Death_CNSR"},
        {"event_flag": "censor", "labels": {"1": 1}},
        {"event_flag": "CNSR", "labels": {"0": 1, "1": 0}},
    ):
        check_mapping(parse_mapping({"endpoints": {"os": source}}), TIMED)
    with pytest.raises(Invalid, match="is 0 for an event"):
        read("participant,CNSR\nA,0\n", endpoints={"tox": "CNSR"})


def test_an_outcome_is_not_its_own_baseline():
    with pytest.raises(Invalid, match="the baseline 'pain_0'"):
        check_mapping(parse_mapping({"baseline": {"pain_0": "Pain"}}), ADJUSTED)


@pytest.mark.parametrize(
    ("unit", "names"),
    [
        ("months", ["Overall survival (months)", "OSMonths", "pfs2_months", "os.mo", "Months to relapse"]),
        ("years", ["Time in years to death", "fu_yrs", "OS [y]", "Follow-up, years"]),
        ("days", ["90-day survival (days)", "days_to_relapse_12_months", "Months 1-6: time to event (days)"]),
        (
            "",
            [
                "os_12_months",
                "PFS at 6 months",
                "Survival at month 12",
                "time_y",
                "Time to first migraine day",
            ],
        ),
    ],
)
def test_the_unit_in_the_name_of_a_time(unit, names):
    assert {name: plain_unit(unit_in(name, is_time=True)) for name in names} == dict.fromkeys(names, unit)


@pytest.mark.parametrize(
    ("heading", "unit", "is_refused"),
    [
        ("Weight (lb)", "kg", True),
        ("weight_lbs", "kg", True),
        ("Weight [kg]", "kilograms", False),
        ("glucose_mg_dl", "mmol/L", True),
        ("glucose_mgdl", "mg/dL", False),
        ("sbp_min", "mmHg", False),
        ("Pain (0-10)", "points", False),
    ],
)
def test_a_heading_is_held_to_the_mappings_unit(heading, unit, is_refused):
    intake = read(f"participant,{heading}\nA,5\n", endpoints={"change": {"column": heading, "unit": unit}})
    assert places(intake) == [(2, heading)] * is_refused


def test_a_label_or_a_parameter_states_a_unit_too():
    columns = [{"name": "participant"}, {"name": "change", "label": "Weight (lb)"}]
    body = json.dumps({"datasetJSONVersion": "1.1.0", "columns": columns, "rows": [["A", 5]]})
    assert places(read(body, JSON, endpoints={"change": {"unit": "kg"}})) == [(1, "change")]
    mixed = "participant,PARAM,AVAL\nA,Weight (kg),70\nB,Weight (lb),150\n"
    assert places(read(mixed, endpoints={"change": "AVAL"})) == [(3, "AVAL")]


def test_other_gaps_in_a_heading_count_only_where_they_tell_columns_apart():
    mapping = {"endpoints": {"change": "pain_score"}}
    assert values("participant,Pain.Score\nA,5\n", **mapping) == {"A": {"change": 5}}
    assert values("participant,Pain.Score,pain_score\nA,5,6\n", **mapping) == {"A": {"change": 6}}
    assert values("participant,Pain.Score,pain score,tox\nA,5,6,1\n", **mapping) == {"A": {"tox": 1}}
    assert places(read("participant,Pain Score,Pain Score Unit\nA,5,cm\nB,50,mm\n", **mapping))


def test_row_names_are_ids_unless_they_may_be_row_numbers():
    assert values('"","change"\n"S01",5\n') == {"S01": {"change": 5}}
    assert values(book([None, "change"], ["007", 5]), XLSX) == {"007": {"change": 5}}
    assert values('"","participant","change"\n"S01","A",5\n') == {"A": {"change": 5}}
    assert values(in_every_format(["", "change"], ["S01", 5])["json"], JSON) == {"S01": {"change": 5}}
    numbered = '"","change"\n"3",5\n"7",6\n'
    with pytest.raises(Invalid, match=r'set "participant" to "row\.names"'):
        read(numbered)
    assert list(values(numbered, participant="row.names")) == ["3", "7"]


def test_a_workbooks_error_may_be_a_code_for_one_upload():
    body = book(["participant", "change"], ["A", "#NULL!"])
    (row,) = read_file(body, XLSX, DEFINITION, parse_mapping({}), missing_codes=["#NULL!"]).rows
    assert row.values == {"change": None}


def test_a_spreadsheets_error_is_no_id():
    assert places(read("participant,change\n#REF!,5\n")) == [(2, "participant")]
    assert places(read(book(["participant", "change"], ["#N/A", 5]), XLSX, missing=["#N/A"])) == [
        (2, "participant")
    ]


@pytest.mark.parametrize(
    ("charset", "key"), [("Shift_JIS", "東京-1"), ("GB2312", "北京-1"), ("windows-1252", "Köln–1")]
)
def test_odm_is_read_in_the_charset_that_it_declares(charset, key):
    text = f'<?xml version="1.0" encoding="{charset}"?>' + odm(subject(key, item("change", 5)))
    assert values(text.encode(charset), ODM) == {key: {"change": 5}}


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        ('<ItemDataHexFloat ItemOID="change">42110000</ItemDataHexFloat>', ""),
        ('<ItemDataBase64Float ItemOID="change">1234</ItemDataBase64Float>', ""),
        (item("change", "42110000"), "hexFloat"),
    ],
)
def test_odms_binary_numbers_are_not_taken_for_decimals(value, kind):
    metadata = f'<Study OID="S"><ItemDef OID="change" Name="change" DataType="{kind}"/></Study>'
    (fault,) = read(odm(subject("A", value), metadata=metadata), ODM).faults
    assert "hexadecimal or Base64" in fault.message


def test_a_date_is_read_where_its_day_and_month_cannot_be_confused():
    for text in ("5 Jan 2024", "2024/01/05", "05JAN2024", "05-Jan-2024", "January 5th, 2024", "2024.1.5"):
        assert moment_of(text) == moment_of("2024-01-05")
    for text in ("05JAN2024:09:30:00", "2024/01/05 9:30", "2024-01-05T10:30+01:00"):
        assert moment_of(text) == moment_of("2024-01-05T09:30Z")
    for text in ("05/01/2024", "05-Jan-24", "31 Feb 2024", "5 Janx 2024", "5 Jan 2024 9:30 PM"):
        with pytest.raises(ValueError, match="must be a date"):
            moment_of(text)


def test_a_whole_number_may_be_written_with_a_point():
    document = reported("censor-as-event").definition
    whole = parse_definition(document | {"looks": [20, 40], "max_open_cohorts": 2})
    pointed = parse_definition(document | {"looks": [20.0, 40.0], "max_open_cohorts": 2.0})
    assert pointed.model_dump_json() == whole.model_dump_json()
    assert Amendment(reason="More", looks=[20.0, 60.0], max_participants=120.0).looks == [20, 60]
    with pytest.raises(Invalid, match="looks"):
        parse_definition(document | {"looks": [20.5, 40]})
