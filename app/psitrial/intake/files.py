"""The one way in for a file of outcomes, whatever its format."""

import re
from collections.abc import Sequence
from dataclasses import replace
from email.message import Message
from pathlib import PurePath

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.fields import folded
from psitrial.definition.visits import by_visit, primary_headings
from psitrial.errors import Invalid, UnsupportedType, quoted, some_of
from psitrial.intake.formats.dataset_json import VERSION_FIELD, read_dataset
from psitrial.intake.formats.delimited import decoded, known_charset, read_delimited
from psitrial.intake.formats.odm import read_odm
from psitrial.intake.formats.sas import read_transport
from psitrial.intake.formats.table import ROW_NAMES, FileTable, NoHeader, Wanted, heading_of
from psitrial.intake.formats.workbook import read_workbook
from psitrial.intake.mapping import OutcomeMapping
from psitrial.intake.mapping_checks import check_mapping
from psitrial.intake.meaning.outcomes import outcomes_of, wanted_by
from psitrial.intake.meaning.visits import under_own_names
from psitrial.intake.parts import parts_of
from psitrial.intake.rows import Intake

CSV = "text/csv"
TSV = "text/tab-separated-values"
XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
XPORT = "application/x-sas-xport"
ODM = "application/xml"
JSON = "application/json"
NDJSON = "application/x-ndjson"
MEDIA_TYPES = (CSV, TSV, XLSX, XPORT, ODM, NDJSON)
SYNONYMS = {"text/plain": CSV, "application/csv": CSV, "text/xml": ODM, "application/odm+xml": ODM}
SYNONYMS |= {"application/ndjson": NDJSON, "application/jsonl": NDJSON}
BY_SUFFIX = {".csv": CSV, ".txt": CSV, ".tsv": TSV, ".tab": TSV, ".xlsx": XLSX, ".xpt": XPORT, ".xml": ODM}
BY_SUFFIX |= {".json": JSON, ".ndjson": NDJSON, ".jsonl": NDJSON}
ROW_NUMBER = re.compile(r"0|[1-9][\d.]*")


def media_type_of(filename: str, charset: str | None = None) -> str:
    suffix = PurePath(filename).suffix.lower()
    if suffix not in BY_SUFFIX:
        raise UnsupportedType(f"cannot read {quoted(filename)}; save it as one of {', '.join(BY_SUFFIX)}")
    return BY_SUFFIX[suffix] + (f"; charset={known_charset(charset)}" if charset else "")


def is_dataset(document: object) -> bool:
    """Whether a JSON body is a file, rather than the API's own list of outcomes."""
    return isinstance(document, dict) and VERSION_FIELD in document


def read_file(
    body: bytes,
    content_type: str,
    definition: TrialDefinition,
    mapping: OutcomeMapping,
    *,
    with_arms: bool = True,
    missing_codes: Sequence[str] = (),
) -> Intake:
    """A fault of the whole file is raised; those of rows and cells come back beside the good values."""
    # The definition may have been replaced since the mapping was stored.
    check_mapping(mapping, definition)
    primaries, definition = primary_headings(definition), by_visit(definition)

    def table_by(mapping: OutcomeMapping) -> FileTable:
        wanted = wanted_by(definition, mapping, with_arms=with_arms)
        codes = frozenset(map(folded, [*mapping.codes, *missing_codes]))
        return read_table(body, content_type, replace(wanted, codes=codes), mapping.sheet)

    try:
        table = table_by(mapping)
    except NoHeader as error:
        refusal = _no_header(error.likeliest, definition, mapping)
        if mapping.participant:
            raise Invalid(refusal) from None
        try:
            table = table_by(mapping := mapping.model_copy(update={"participant": ROW_NAMES}))
        except NoHeader:
            raise Invalid(refusal) from None
        _check_row_names(table, refusal)
    table.missing_codes += missing_codes
    return under_own_names(outcomes_of(table, definition, mapping, with_arms=with_arms), primaries)


def read_table(body: bytes, content_type: str, wanted: Wanted, sheet: str | None) -> FileTable:
    header = Message()
    header["Content-Type"] = content_type
    named = content_type.partition(";")[0].strip().lower()
    media_type = SYNONYMS.get(named, named)
    if media_type not in (JSON, *MEDIA_TYPES):
        raise UnsupportedType(
            f"cannot read Content-Type {quoted(named)}; use {JSON}, {', '.join(MEDIA_TYPES)}"
        )
    if charset := header.get_content_charset():
        charset = known_charset(charset)
    if not body:
        raise Invalid("the file is empty")
    if media_type == XLSX:
        return read_workbook(body, wanted, sheet)
    if media_type == XPORT:
        return read_transport(body, wanted, charset or "UTF-8")
    if media_type == ODM:
        return read_odm(decoded(body, charset) if charset else body, wanted)
    if media_type in (JSON, NDJSON):
        return read_dataset(decoded(body, charset or "UTF-8"), wanted, by_line=media_type == NDJSON)
    return read_delimited(decoded(body, charset or "UTF-8"), wanted)


def _check_row_names(table: FileTable, refusal: str) -> None:
    """R's row names are ids if someone has set them. Plain numbers may be only the rows' places."""
    if not (names := set(map(heading_of, table.columns[ROW_NAMES])) - {""}):
        raise Invalid(refusal)
    if all(map(ROW_NUMBER.fullmatch, names)):
        raise Invalid(
            f'{refusal}. If the numbers with no heading are ids, set "participant" to "{ROW_NAMES}"'
        )
    table.warnings.append("the ids were read from the first column, which has no heading")


def _no_header(found: list[str], definition: TrialDefinition, mapping: OutcomeMapping) -> str:
    if not found:
        return "the file is empty"
    participant = mapping.id_columns[0]
    if folded(participant) in map(folded, found):
        lacking = " or ".join(quoted(p.heading) for e in definition.endpoints for p in parts_of(e, mapping))
    else:
        lacking = quoted(participant)
    seen = some_of(found)
    return f"no column is named {lacking} (found {seen}); rename one, or let psitrial propose a mapping"
