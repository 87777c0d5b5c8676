"""CDISC Dataset-JSON 1.1, as one document or as NDJSON. A row's number is its place among the records."""

from typing import Any

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from psitrial.definition.fields import faults_of
from psitrial.errors import Invalid, quoted
from psitrial.intake.formats.table import (
    Cell,
    FileTable,
    Unreadable,
    Wanted,
    check_row_count,
    described_table,
    with_zeros,
)
from psitrial.numerals import written

VERSION_FIELD = "datasetJSONVersion"
NESTED = Unreadable("holds a list or an object, which Dataset-JSON does not allow; export it again")
ROW = TypeAdapter(list[Any])


class Column(BaseModel):
    name: str
    label: str | None = None
    data_type: str = Field("string", alias="dataType")
    display_format: str | None = Field(None, alias="displayFormat")


class Dataset(BaseModel):
    version: str = Field(alias="datasetJSONVersion")
    records: int | None = None
    columns: list[Column] | None = None
    rows: list[list[Any]] = []


def read_dataset(text: str, wanted: Wanted, *, by_line: bool) -> FileTable:
    dataset = _parsed(text, by_line)
    if dataset.columns is None:
        raise Invalid(
            f"the file is Dataset-JSON {quoted(dataset.version)} with no `columns`; export it as version 1.1"
        )
    check_row_count(len(dataset.rows))
    if dataset.records not in (None, len(dataset.rows)):
        raise Invalid(
            f"the file says that it has {dataset.records:,} records, and has {len(dataset.rows):,}; "
            "it may be cut short, so export it again"
        )
    table, rows = described_table([(column.name, column.label) for column in dataset.columns], wanted, 0), []
    for number, row in enumerate(dataset.rows, 1):
        if len(row) == len(dataset.columns):
            table.rows.append(number)
            rows.append(row)
        else:
            message = f"has {len(row)} values for {len(dataset.columns)} columns; write null for a blank"
            table.refuse(message, number)
    for place, cells in table.kept():
        cells.extend(_cell(row[place], dataset.columns[place]) for row in rows)
    return table


def _parsed(text: str, by_line: bool) -> Dataset:
    head, _, rest = text.lstrip().partition("\n") if by_line else (text, "", "")
    try:
        dataset = Dataset.model_validate_json(head)
    except ValidationError as error:
        advice = "the first line must describe the data set" if by_line else "for NDJSON, name it .ndjson"
        fault = faults_of(error.errors())[0]
        raise Invalid(f"the file is not CDISC Dataset-JSON 1.1 ({fault}); {advice}") from None
    check_row_count(rest.count("\n"))
    for line in filter(str.strip, rest.split("\n")):
        try:
            dataset.rows.append(ROW.validate_json(line))
        except ValidationError:
            number = len(dataset.rows) + 1
            raise Invalid(f"record {number:,} is not a JSON list of values; export the file again") from None
    return dataset


def _cell(value: object, column: Column) -> Cell:
    if value is None:
        return ""
    if isinstance(value, str):
        # The standard's `decimal` is text, with a point for decimals and commas for thousands.
        number = written(value) if column.data_type == "decimal" else None
        return number.value(".") if number and (number.is_ambiguous or number.decimal != ",") else value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        # A float would lose the digits of a long id.
        return with_zeros(float(value), column.display_format) if abs(value) < 1e15 else str(value)
    return NESTED
