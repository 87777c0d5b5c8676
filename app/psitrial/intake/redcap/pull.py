"""One full pull of the fields that a trial reads, as a CSV file. Being full, none can miss a change."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from psitrial.definition.fields import folded
from psitrial.errors import Invalid, quoted
from psitrial.intake.columns import MappedColumns
from psitrial.intake.formats import redcap
from psitrial.intake.redcap.project import Entry, Project, Records

BATCH = 100
GROUP = "redcap_data_access_group"
HASHED = re.compile(r"[0-9a-f]{32}")
ONE_GROUP = (
    "the token's user is in a data access group, so only that site's records were pulled; "
    "to pull every site's, use the token of a user who is in no group"
)
RIGHTS = (
    "which it does when a token's export rights are de-identified, or leave out identifiers or a form; "
    'give its user "Full Data Set" rights to these forms'
)


@dataclass(frozen=True)
class Choices:
    fields: Sequence[str] = ()
    filter_logic: str | None = None
    batch_size: int = BATCH


@dataclass
class Pull:
    body: bytes = b""
    # The record of each row after the header.
    records: list[str] = field(default_factory=list)
    missing_codes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def pull(
    project: Project, mapped: MappedColumns, choices: Choices, are_true_ids: Callable[[list[str]], bool]
) -> Pull:
    """`are_true_ids` is asked only about ids that look hashed."""
    entries = project.dictionary()
    dictionary, key = Dictionary(entries), entries[0].field_name
    fields = dictionary.fields_for(mapped, choices.fields)
    options = {"exportBlankForGrayFormStatus": "true"}
    options |= {"decimalCharacter": mapped.decimal} if mapped.decimal else {}
    if GROUP in map(folded, _all_columns(mapped)):
        options["exportDataAccessGroups"] = "true"

    # Logic acts on each event, so in any later request it would drop a record's other visits.
    logic = {"filterLogic": choices.filter_logic} if choices.filter_logic else {}
    listed = project.records([key], (), options | logic | {"exportDataAccessGroups": "true"})
    if not listed.rows:
        hidden = f"{quoted(key)} is an identifier, so REDCap may have hidden the records, {RIGHTS}"
        return Pull(warnings=[hidden] if entries[0].identifier else [])
    _check_fields(listed, [key])
    ids = list(dict.fromkeys(row[key] for row in listed.rows))
    if all(map(HASHED.fullmatch, ids)) and not are_true_ids(ids):
        raise Invalid(
            f"REDCap seems to have hashed the record ids, such as {quoted(ids[0])}, {RIGHTS}. "
            "If these are the true ids, pull once with --new-ids"
        )
    header: dict[str, None] = {}
    rows: list[dict[str, str]] = []
    for start in range(0, len(ids), choices.batch_size):
        batch = project.records(fields, ids[start : start + choices.batch_size], options)
        _check_fields(batch, fields)
        # The columns of repeats are absent from a batch in which nothing repeats.
        header |= dict.fromkeys(batch.header)
        rows += batch.rows
    warnings = dictionary.clear_unanswered(rows, mapped)
    writer = csv.DictWriter(text := io.StringIO(), list(header))
    writer.writeheader()
    writer.writerows(rows)
    missing_codes = project.missing_codes()
    # REDCap leaves this column out for a token that is in a group, and in a project that has none.
    if GROUP not in listed.header and (has_groups := project.has_groups()) is not False:
        warnings.append(
            ONE_GROUP if has_groups else f"REDCap does not say if it has several sites. If so, {ONE_GROUP}"
        )
    return Pull(text.getvalue().encode(), [row[key] for row in rows], missing_codes, warnings)


def _all_columns(mapped: MappedColumns) -> list[str]:
    picking = [column for columns in mapped.values.values() for column in columns]
    return [*mapped.participant, *mapped.where, *mapped.values, *picking]


def _check_fields(records: Records, fields: Sequence[str]) -> None:
    exported = {*records.header, *(box[0] for box in map(redcap.checkbox_of, records.header) if box)}
    if lost := [quoted(name) for name in fields if name not in exported]:
        raise Invalid(f"REDCap left out {', '.join(lost)}, {RIGHTS}")


class Dictionary:
    def __init__(self, entries: list[Entry]) -> None:
        # A descriptive field has no data, and a file's is only its name.
        self.entries = {each.field_name: each for each in entries if each.field_type != "descriptive"}
        self.key = entries[0].field_name
        self.forms = {name: entry.form_name for name, entry in self.entries.items()}
        self.forms |= {f"{entry.form_name}_complete": entry.form_name for entry in entries}

    def field_of(self, column: str) -> str | None:
        """A checkbox is asked for by its field's name, and comes as a column for each choice."""
        column = folded(column)
        name = box[0] if (box := redcap.checkbox_of(column)) and column not in self.forms else column
        return name if name in self.forms else None

    def fields_for(self, mapped: MappedColumns, only: Sequence[str]) -> list[str]:
        for column in mapped.participant:
            if not self.field_of(column) and not column.startswith("redcap_"):
                raise Invalid(
                    f'the REDCap project has no field {quoted(column)}; set the "participant" in the '
                    f"trial's mapping to its record id, {quoted(self.key)}"
                )
        named = [self.field_of(name) or name for name in only] or map(self.field_of, _all_columns(mapped))
        fields = [self.key, *filter(None, named)]
        boxes = [name for name in fields if self._is_checkbox(name)]
        return list(dict.fromkeys([*fields, *(f"{self.forms[name]}_complete" for name in boxes)]))

    def clear_unanswered(self, rows: list[dict[str, str]], mapped: MappedColumns) -> list[str]:
        """An unticked box is blank until its form is filled in, unless the mapping says when it counts."""
        warnings = []
        for name, picked_by in mapped.values.items():
            box, column = self.field_of(name) or "", folded(name)
            if not self._is_checkbox(box):
                continue
            form = self.forms[box]
            status = f"{form}_complete"
            if status in map(folded, mapped.where) or form in (
                self.forms.get(self.field_of(other) or "") for other in picked_by
            ):
                continue
            unsure = [row for row in rows if row.get(column) == "0" and row[status] not in redcap.FILLED_IN]
            for row in unsure:
                row[column] = ""
            if begun := [row[self.key] for row in unsure if row[status]]:
                warnings.append(
                    f"{quoted(column)} stays pending while the form {quoted(form)} is incomplete: "
                    f"{len(begun):,} rows, first of record {quoted(begun[0])}"
                )
        return warnings

    def _is_checkbox(self, name: str) -> bool:
        return name in self.entries and self.entries[name].field_type == "checkbox"
