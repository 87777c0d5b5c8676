"""A trial's data from a file, a data frame or a list of dicts, read as an upload is."""

import json
from collections.abc import Mapping, Sequence
from datetime import date
from decimal import Decimal
from os import PathLike
from pathlib import Path
from typing import Any

import narwhals
import numpy as np
import pandas as pd
from narwhals.typing import IntoDataFrame

from psitrial.definition.definition import TrialDefinition
from psitrial.errors import Fault, Invalid
from psitrial.intake.files import JSON, is_dataset, media_type_of, read_file
from psitrial.intake.formats.dataset_json import VERSION_FIELD
from psitrial.intake.mapping import AnalysisMapping, OutcomeMapping
from psitrial.intake.rows import Intake
from psitrial.library.sources import FilePath, plain, read_bytes, read_document
from psitrial.records.submissions import intake_of, parse_submission

Data = FilePath | IntoDataFrame | Sequence[Mapping[str, Any]]


def read_data(
    data: Data,
    definition: TrialDefinition,
    mapping: OutcomeMapping,
    missing_codes: Sequence[str] = (),
    charset: str | None = None,
) -> Intake:
    if isinstance(data, str | PathLike):
        body, media_type = read_bytes(data), media_type_of(Path(data).name, charset)
        if media_type == JSON and not is_dataset(document := read_document(data)):
            return intake_of(parse_submission(document), definition, with_arms=True)
    elif _is_submission(data):
        return intake_of(parse_submission(plain({"outcomes": data})), definition, with_arms=True)
    else:
        body, media_type = _as_dataset(*_columns_and_rows(data)), JSON
    mapping = AnalysisMapping.model_construct(mapping.model_fields_set, **dict(mapping))
    return read_file(body, media_type, definition, mapping, missing_codes=missing_codes)


def _is_submission(data: object) -> bool:
    """Whether the dicts are the API's outcomes, which keep their values under `values`."""
    rows = data if isinstance(data, list | tuple) else ()
    return any(isinstance(row, Mapping) and isinstance(row.get("values"), Mapping) for row in rows)


def _columns_and_rows(data: Any) -> tuple[list[str], Sequence[Sequence[Any]]]:
    if isinstance(data, list | tuple) and all(isinstance(row, Mapping) for row in data):
        names = list(dict.fromkeys(name for row in data for name in row))
        # A key that is left out is a blank, and so pending.
        return list(map(str, names)), [[row.get(name, "") for name in names] for row in data]
    if isinstance(data, pd.DataFrame):
        frame = data.reset_index(allow_duplicates=True) if any(data.index.names) else data
        return list(map(str, frame.columns)), list(frame.itertuples(index=False, name=None))
    frame = narwhals.from_native(data, eager_only=True, pass_through=True)
    if not isinstance(frame, narwhals.DataFrame):
        kinds = "a data frame, a list of dicts or the path of a file"
        raise Invalid(Fault(f"must be {kinds}, not a {type(data).__name__}", "data"))
    return frame.columns, frame.rows()


def _as_dataset(columns: list[str], rows: Sequence[Sequence[Any]]) -> bytes:
    """Dataset-JSON keeps numbers apart from text, as a frame does, so no decimal mark has to be guessed."""
    if not rows:
        raise Invalid(Fault("has no rows", "data"))
    dataset = {
        VERSION_FIELD: "1.1",
        "columns": [{"name": name} for name in columns],
        "rows": [list(map(_cell, row)) for row in rows],
    }
    return json.dumps(dataset).encode()


def _cell(value: Any) -> Any:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return "NA"
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if isinstance(value, float | Decimal):
        return float(value) if np.isfinite(float(value)) else str(value)
    if isinstance(value, date):
        return value.isoformat()
    return value if isinstance(value, str | int) else str(value)
