"""Real exports through the real route, against counts and means worked out here without psitrial.intake."""

import csv
import io
import struct
from collections import defaultdict
from statistics import fmean
from xml.etree import ElementTree

import pytest

from psitrial.intake.files import media_type_of
from tests.builders import binary, document, normal

NAMESPACE = "{http://www.cdisc.org/ns/odm/v1.3}"


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def summary(values):
    """The count and the mean for each arm and endpoint, from (arm, endpoint, value) with blanks left out."""
    found = defaultdict(list)
    for arm, endpoint, value in values:
        if value != "":
            found[arm, endpoint].append(float(value))
    assert found
    return {key: (len(numbers), round(fmean(numbers), 9)) for key, numbers in found.items()}


def loaded(api, file, arms, endpoints, mapping, enrolled=None):
    """The summary of what the service holds after the file. A second upload must change nothing."""
    trial = api.create(document(arms, endpoints=endpoints, allocation="external", max_participants=3000))
    if enrolled:
        outcomes = [{"participant": participant, "arm": arm} for participant, arm in enrolled.items()]
        api.ok("POST", f"{trial}/outcomes?in_enrolment_order=true", json={"outcomes": outcomes})
    api.ok("PUT", f"{trial}/mapping", json=mapping)
    request = {"content": file.read_bytes(), "headers": {"Content-Type": media_type_of(file.name)}}
    first, again = (api.ok("POST", f"{trial}/outcomes?in_enrolment_order=true", **request) for _ in range(2))
    assert (again["recorded"], again["unchanged"]) == (0, first["recorded"])
    rows = rows_of(api.get(f"{trial}/outcomes.csv").text)
    return summary((row["arm"], each["name"], row[each["name"]]) for row in rows for each in endpoints)


@pytest.mark.slow
def test_actg_175_needs_no_mapping(api, shared_data):
    file = shared_data / "actg175.csv"
    rows = rows_of(file.read_text())
    endpoints = [normal("cd4_chg_wk20", sd=145), normal("cd4_chg_wk96", sd=200), binary("event")]
    expected = summary((row["arm"], each["name"], row[each["name"]]) for row in rows for each in endpoints)
    assert loaded(api, file, sorted({row["arm"] for row in rows}), endpoints, {}) == expected


def transport_rows(content):
    """SAS transport version 5, straight from its record layout."""
    start = content.index(b"HEADER RECORD*******NAMESTR")
    count = int(content[start + 54 : start + 58])
    variables = [struct.unpack_from(">hhhh8s", content, start + 80 + 140 * n) for n in range(count)]
    data = io.BytesIO(content[content.index(b"HEADER RECORD*******OBS") + 80 :])
    while len(record := data.read(width := sum(each[2] for each in variables))) == width:
        cells, row = io.BytesIO(record), {}
        for kind, _, length, _, name in variables:
            cell = cells.read(length)
            number = "" if cell[0] == 46 else int.from_bytes(cell[1:]) / 2**56 * 16.0 ** (cell[0] - 64)
            row[name.decode().strip()] = cell.decode().strip() if kind == 2 else number
        yield row


def test_the_cdisc_pilot_study_gives_its_published_dropouts_for_adverse_events(api, shared_data):
    file = shared_data / "adsl.xpt"
    arms = {"Placebo": (8, 86), "Xanomeline Low Dose": (44, 84), "Xanomeline High Dose": (40, 84)}
    sources = {"ae": {"column": "DSRAEFL", "labels": {"": 0}}, "weight": "WEIGHTBL", "dose": "CUMDOSE"}
    mapping = {"participant": "USUBJID", "arm": "TRT01P", "endpoints": sources}
    expected = {(arm, "ae"): (size, round(events / size, 9)) for arm, (events, size) in arms.items()}
    rows = list(transport_rows(file.read_bytes()))
    expected |= summary(
        (row["TRT01P"], name, row[sources[name]]) for row in rows for name in ("weight", "dose")
    )
    endpoints = [binary("ae"), normal("weight", sd=20), normal("dose", sd=9000)]
    assert loaded(api, file, arms, endpoints, mapping) == expected


@pytest.mark.parametrize("name", ["redcap/longitudinal.csv", "odm/redcap-longitudinal.xml"])
def test_a_longitudinal_redcap_project_is_the_same_as_csv_and_as_odm(api, shared_data, name):
    enrolment = {"enrollment_arm_1": "A", "enrollment_arm_2": "B"}
    events = {
        "vld5": ["visit_1_arm_1"],
        "pmq1": ["dose_2_arm_1", "first_visit_arm_2"],
        "weight": [*enrolment],
    }
    mapping = {
        "participant": "study_id",
        "arm": {"column": "redcap_event_name", "event": [*enrolment], "labels": enrolment},
        "endpoints": {field: {"event": at} for field, at in events.items()},
    }
    expected = summary(
        ("AB"[int(row["redcap_event_name"][-1]) - 1], field, row[field])
        for row in rows_of((shared_data / "redcap/longitudinal.csv").read_text("utf-8"))
        for field, at in events.items()
        if row["redcap_event_name"] in at
    )
    assert expected["A", "vld5"] == (2, 361.37)
    assert loaded(api, shared_data / name, "AB", [normal(field) for field in events], mapping) == expected


def test_redcap_repeats_are_picked_by_instance(api, shared_data):
    mapping = {"participant": "record_id", "endpoints": {"sbp": {"where": {"redcap_repeat_instance": "3"}}}}
    file, endpoints = shared_data / "redcap/repeating.csv", [normal("sbp"), normal("bmi")]
    assert loaded(api, file, "AB", endpoints, mapping, {"1": "A", "2": "B"}) == summary(
        [("A", "sbp", 1.3), ("A", "bmi", 111), ("B", "sbp", 2.3), ("B", "bmi", 222)]
    )


def test_redcap_decimal_commas_stand_beside_decimal_points(api, shared_data):
    file, fields = shared_data / "redcap/decimal-comma.csv", ["height", "weight", "bmi"]
    arms = dict(zip("1234", "ABAB", strict=True))
    rows = rows_of(file.read_text())
    expected = summary((arms[r["record_id"]], f, r[f].replace(",", ".")) for r in rows for f in fields)
    assert loaded(api, file, "AB", [*map(normal, fields)], {"participant": "record_id"}, arms) == expected


def test_an_odm_snapshot_is_read_at_one_event(api, shared_data):
    file, arms = shared_data / "odm/snapshot.xml", {"SS_0001": "A", "SS_0002": "B"}
    items = {"IT.PT_PULSE": "pulse", "IT.PT_WEIGHT": "weight"}
    expected = summary(
        (arms[subject.get("SubjectKey")], items[item.get("ItemOID")], item.get("Value"))
        for subject in ElementTree.parse(file).iter(f"{NAMESPACE}SubjectData")
        for item in subject.iterfind(f"*[@StudyEventOID='SE.VISIT 3']//{NAMESPACE}ItemData")
        if item.get("ItemOID") in items
    )
    mapping = {"endpoints": {name: {"column": oid, "event": "SE.VISIT 3"} for oid, name in items.items()}}
    assert loaded(api, file, "AB", [*map(normal, items.values())], mapping, arms) == expected
