import json

import pytest

from psitrial.errors import Invalid
from psitrial.intake.files import JSON, NDJSON
from tests.intake.samples import TRIAL, places, read, values
from tests.intake.test_uploads import upload

COLUMNS = [
    {"name": "ID", "dataType": "integer", "displayFormat": "Z3."},
    {"name": "CHANGE", "dataType": "decimal"},
    {"name": "TOX", "dataType": "boolean"},
    {"name": "IGG", "dataType": "string"},
]
ROWS = [[7, "1,234", True, "<10"], [8, "1.234", None, ""], [12345678901234567, None, False, "NA"]]
HEAD = {"datasetJSONVersion": "1.1.0", "records": 3, "columns": COLUMNS}
WHOLE = json.dumps(HEAD | {"rows": ROWS}, indent=1)
LINES = "".join(json.dumps(line) + "\r\n" for line in [HEAD, *ROWS])


@pytest.mark.parametrize(
    ("body", "content_type"), [(WHOLE, JSON), ("\ufeff" + LINES + "\n", NDJSON)], ids=[JSON, NDJSON]
)
def test_each_type_is_read_as_the_standard_says_and_null_is_pending(body, content_type):
    assert values(body, content_type, participant="id") == {
        "007": {"change": 1234, "tox": 1, "igg": "<10"},
        "008": {"change": 1.234},
        "12345678901234567": {"tox": 0, "igg": None},
    }


def test_a_short_record_and_a_nested_value_are_refused_by_their_number():
    body = json.dumps(HEAD | {"rows": [ROWS[0], [8, "1"], [9, [1], None, None]]})
    assert places(read(body, JSON, participant="id")) == [(2, None), (3, "CHANGE")]


@pytest.mark.parametrize(
    ("body", "content_type", "message"),
    [
        (LINES.rpartition("[")[0], NDJSON, "has 3 records, and has 2"),
        (LINES[:-9], NDJSON, "record 3 is not a JSON list"),
        (LINES, JSON, "for NDJSON, name it"),
        (WHOLE, NDJSON, "the first line must describe"),
        ('{"datasetJSONVersion": "1.0.0", "clinicalData": {}}', JSON, "export it as version 1.1"),
        ('{"outcomes": []}', JSON, "not CDISC Dataset-JSON"),
        ("[" * 5000, JSON, "not CDISC Dataset-JSON"),
    ],
    ids=range(7),
)
def test_a_file_that_cannot_be_trusted_says_why(body, content_type, message):
    with pytest.raises(Invalid, match=message):
        read(body, content_type, participant="id")


def test_ndjson_that_is_sent_as_json_is_told_its_type(api):
    reply = upload(api, api.create(TRIAL), LINES, JSON)
    assert reply.status_code == 422 and "application/x-ndjson" in reply.json()["detail"]
