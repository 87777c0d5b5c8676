"""A stand-in for REDCap's export API, with an invented project. It has not been compared with a live one.

Its answers follow what PyCap, REDCapR and redcapAPI expect or report in their sources, tests and issues:

- `fields` and `records` are arrays. A checkbox is asked for by its field, and an unknown field is a 400.
- The record id is exported only if it is asked for. No records is a lone line end.
- A checkbox has a column for each choice and code for missing, with `-` as `_`. It is 0 on an unopened form.
- An unopened form's status is 0, or blank with `exportBlankForGrayFormStatus`.
- The repeat columns are absent from a batch in which nothing repeats.
- De-identified rights drop identifiers and free text without a word, and hash the record ids.
- Logic acts on each event. A token in a data access group gets its own records, and no column of groups.
- An outage may have status 200, with a web page, the database's complaint or no bytes at all.
"""

import csv
import hashlib
import io
import json
import re
import time
from dataclasses import dataclass, field
from urllib.parse import parse_qsl

TOKEN = "0123456789ABCDEF0123456789ABCDEF"
DOWN = (503, "text/html", b"<h1>Maintenance</h1>")
OUTAGES = {
    "a page": (200, "text/html", b"<!DOCTYPE html><html><body>REDCap is currently offline.</body></html>"),
    "the database": (
        200,
        "text/html",
        b"The hostname (db) / username (redcap) / password (XXXXXX) combination could not connect to the "
        b"MySQL server. \r\n\t\tPlease check their values.",
    ),
    "no bytes": (200, "text/csv", b""),
    "an error as text": (200, "text/csv", b"ERROR: The system is busy"),
    "an error as JSON": (200, "application/json", b'{"error": "The system is busy"}'),
    "an error as XML": (200, "text/xml", b'<?xml version="1.0" ?><hash><error>Busy</error></hash>'),
    "a table cut short": (200, "text/csv", b'record_id,redcap_event_name,x\n1,"week_4'),
}
# Name, form, type, validation and whether it is an identifier.
FIELDS = [
    ("record_id", "enrolment", "text", "", ""),
    ("name", "enrolment", "text", "", "y"),
    ("group", "enrolment", "radio", "", ""),
    ("x", "visit", "text", "number_comma_decimal", ""),
    ("typed", "visit", "text", "", ""),
    ("comment", "visit", "notes", "", ""),
    ("assessed", "safety", "yesno", "", ""),
    ("events", "safety", "checkbox", "", ""),
]
GROUP = "redcap_data_access_group"
REPEATS = ["redcap_repeat_instrument", "redcap_repeat_instance"]


@dataclass
class StandInRedcap:
    """`rows` have what was entered: a checkbox's list of codes, and a status only if the form was saved."""

    rows: list[dict] = field(default_factory=list)
    missing_data_codes: str = "UNK, Unknown | -99, Not done | NASK, Not asked"
    is_de_identified: bool = False
    id_is_identifier: bool = False
    tokens_group: str | None = None
    may_list_groups: bool = True
    # By the number of the request, from 1: a reply, None to hang up, "slow", or something to do first.
    mishaps: dict = field(default_factory=dict)
    requests: list[dict] = field(default_factory=list)

    def __call__(self, method, path, headers, body):
        self.requests.append(form := dict(parse_qsl(body.decode())))
        mishap = self.mishaps.get(len(self.requests), lambda: None)
        if not callable(mishap):
            return time.sleep(0.3) if mishap == "slow" else mishap
        mishap()
        if method != "POST" or form.get("content") not in ("project", "metadata", "record", "dag"):
            return refusal(form, 501, "The requested method is not implemented.")
        if form.get("token") != TOKEN:
            return refusal(form, 403, "You do not have permissions to use the API")
        return getattr(self, form["content"])(form)

    def project(self, form):
        settings = {"project_id": 7, "is_longitudinal": 1, "missing_data_codes": self.missing_data_codes}
        return 200, "application/json", json.dumps(settings).encode()

    def dag(self, form):
        if not self.may_list_groups:
            return refusal(form, 403, "Insufficient user privileges")
        groups = [{"unique_group_name": name} for name in {row[GROUP] for row in self.rows if GROUP in row}]
        return 200, "application/json", json.dumps(groups).encode()

    def metadata(self, form):
        entries = [
            {
                "field_name": name,
                "form_name": instrument,
                "field_type": kind,
                "field_label": "Pasted from \udc92 somewhere",
                "select_choices_or_calculations": "1, One | 2, Two" if kind in ("radio", "checkbox") else "",
                "text_validation_type_or_show_slider_number": validation,
                "identifier": "y" if name == "record_id" and self.id_is_identifier else identifier,
            }
            for name, instrument, kind, validation, identifier in FIELDS
        ]
        return (
            200,
            "application/json",
            json.dumps(entries, ensure_ascii=False).encode(errors="surrogateescape"),
        )

    def record(self, form):
        known = [name for each in dict.fromkeys(f[1] for f in FIELDS) for name in self._fields_of(each)]
        asked, ids = listed(form, "fields") or known, listed(form, "records")
        if wrong := [f"'{name}'" for name in asked if name not in known]:
            message = f'The following values in the parameter "fields" are not valid: {", ".join(wrong)}'
            return refusal(form, 400, message)
        rows = [row for row in self.rows if not ids or row["record_id"] in ids]
        rows = [row for row in rows if self.tokens_group in (None, row.get(GROUP))]
        if logic := re.fullmatch(r"\[(\w+)\] *= *'?(\w+)'?", form.get("filterLogic", "")):
            rows = [row for row in rows if row.get(logic[1]) == logic[2]]
        if not rows:
            return 200, "text/csv; charset=utf-8", b"\n"
        structure = ["redcap_event_name", *(REPEATS if any(REPEATS[1] in row for row in rows) else ())]
        if form.get("exportDataAccessGroups") and not self.tokens_group and any(GROUP in row for row in rows):
            structure.append(GROUP)
        names = [name for name in known if name in asked and not self._is_withheld(name)]
        names = [*names[:1], *structure, *names[1:]] if "record_id" in names else [*structure, *names]
        cells = [dict(pair for name in names for pair in self._cells(name, row, form)) for row in rows]
        writer = csv.DictWriter(text := io.StringIO(), list(cells[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(cells)
        return 200, "text/csv; charset=utf-8", text.getvalue().encode(errors="surrogateescape")

    def _fields_of(self, instrument):
        return [*(each[0] for each in FIELDS if each[1] == instrument), f"{instrument}_complete"]

    def _is_withheld(self, name):
        return self.is_de_identified and name in ("name", "typed", "comment")

    def _cells(self, name, row, form):
        if name == "events":
            missing = [entry.partition(",")[0].strip() for entry in self.missing_data_codes.split("|")]
            for code in filter(None, ("1", "2", *missing)):
                ticked = "" if REPEATS[1] in row else str(int(code in row.get(name, ())))
                yield f"events___{code.lower().replace('-', '_')}", ticked
        elif name.endswith("_complete"):
            yield name, row.get(name, "" if form.get("exportBlankForGrayFormStatus") == "true" else "0")
        elif name == "record_id" and self.is_de_identified and self.id_is_identifier:
            yield name, hashlib.md5(row[name].encode()).hexdigest()
        elif name == "x":
            yield name, row.get(name, "").replace(",", form.get("decimalCharacter", ","))
        else:
            yield name, row.get(name, "")


def listed(form, name):
    return [value for key, value in form.items() if key.startswith(f"{name}[")]


def refusal(form, status, message):
    if form.get("returnFormat") == "json":
        return status, "application/json", json.dumps({"error": message}).encode()
    return status, "text/html", f"ERROR: {message}".encode()
