"""Between a sheet and the JSON of a definition, its scenarios and a study."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from math import prod
from typing import Any

from psitrial.definition.checks import parse_definition
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.dose_response import default_shapes, doses_of
from psitrial.errors import Invalid, TooLarge
from psitrial.service.web.design.form.inputs import SWITCH, At, Document, Input
from psitrial.service.web.design.form.sheet import Sheet
from psitrial.service.web.design.form.steps import INPUTS, TABLES
from psitrial.service.web.design.form.typed import text_of
from psitrial.service.web.frame.messages import FILL_IN

MOST_MEANS = 20_000
TRIAL_TABLES = [table for table in TABLES if table in TrialDefinition.model_fields]
# A checked definition spells these out from its other fields. Left blank, they go on following those.
_FOLLOWING = (
    "cohort_size",
    "burn_in_per_arm",
    "max_participants",
    "max_open_cohorts",
    "algorithm",
    "spending",
)


def lean(definition: TrialDefinition) -> Document:
    """The definition as its author would have written it, without the fields that are at their default."""
    spelt_out = {name: value for name, value in definition.plain().items() if name in _FOLLOWING}
    document = definition.model_dump(mode="json", exclude_defaults=True) | spelt_out
    if (given := definition.dose_response) and given.shapes == default_shapes(doses_of(definition)):
        del document["dose_response"]["shapes"]
    for name in filter(document.__contains__, _FOLLOWING):
        without = {key: value for key, value in document.items() if key != name}
        with suppress(Invalid):
            if parse_definition(without).plain() == definition.plain():
                document = without
    return document


def fill_trial(sheet: Sheet, definition: TrialDefinition) -> None:
    """Replace the sheet's design. Scenarios keep their values for the arms and endpoints that remain."""
    document, sheet.pending = lean(definition), False
    for table in TRIAL_TABLES:
        _match_rows(sheet, table, document.get(table, []))
    kept = ("scenarios.", "study.")
    sheet.values = {cell: text for cell, text in sheet.values.items() if cell.startswith(kept)}
    sheet.pinned = [name for name in sheet.pinned if name.startswith(kept)]
    rows = [("trial", At(sheet, "trial"), document)]
    for table in TRIAL_TABLES:
        pairs = zip(At(sheet, "").rows(table), document.get(table, []), strict=True)
        rows += [(table, at, row) for at, row in pairs]
    _fill(sheet, rows)
    sheet.names = sheet.typed_names()


def fill_study(sheet: Sheet, settings: Document) -> None:
    _fill(sheet, [("study", At(sheet, "study"), settings)])


def add_row(sheet: Sheet, table: str, document: Document) -> At:
    if len(sheet.keys(table)) >= TABLES[table].most:
        raise TooLarge(f"a design may have at most {TABLES[table].most} {TABLES[table].noun}s")
    at = At(sheet, f"{table}.{sheet.add(table)}")
    if prod(len(sheet.keys(name)) for name in ("scenarios", "arms", "endpoints")) > MOST_MEANS:
        raise TooLarge(f"the scenarios may hold {MOST_MEANS:,} means; send more through the API")
    _fill(sheet, [(table, at, document)])
    return at


def settle(sheet: Sheet) -> None:
    """Give its default to every input that has never held anything."""
    for table, inputs in INPUTS.items():
        for at in At(sheet, "").rows(table):
            for one in inputs:
                if one.default:
                    sheet.values.setdefault(one.cell(at), one.default)


def _match_rows(sheet: Sheet, table: str, rows: Sequence[Document]) -> None:
    """A row keeps its key if its name stays. So does one without a name, in its place."""
    old = list(sheet.keys(table))
    # The trial knows a row by its last sound name, which an unfinished edit may have changed.
    sound = sheet.names.get(table, {})
    keys = {sheet.name(table, key) or place: key for place, key in enumerate(old) if key not in sound}
    keys |= {name: key for key, name in sound.items() if key in old}
    found = [keys.get(row.get("name", place)) for place, row in enumerate(rows)]
    for key in set(old) - set(found):
        sheet.remove(table, key)
    sheet.rows[table] = [key or sheet.add(table) for key in found]


def _fill(sheet: Sheet, rows: Sequence[tuple[str, At, Document]]) -> None:
    # Which cells an input has depends on other inputs: first the plain ones, and the grids last.
    def turn(one: Input) -> int:
        return 2 if one.kind.is_grid else 1 if callable(one.kind.options) else 0

    work = [(one, at, document) for table, at, document in rows for one in INPUTS[table]]
    given = set()
    for one, at, document in sorted(work, key=lambda item: turn(item[0])):
        value = _at(document, one.path.split(".")) if one.path else None
        shown = None if value is None else one.kind.unpack(at, value)
        if one.derive and (derived := one.derive(document)) is not None:
            shown = derived
        for name, cell in one.cells(at).items():
            found = _at(shown, cell.place)
            if found is not None and not isinstance(found, dict):
                sheet.values[name] = text_of(found)
                if value is not None:
                    given.add(f"{at.prefix}.{one.path}")
    settle(sheet)
    # Several inputs may share a field, and one that applies is enough.
    sheet.pinned += given - {f"{at.prefix}.{one.path}" for one, at, _ in work if one.when(at)}


def _at(value: Any, place: Sequence[str]) -> Any:
    for key in place:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _put(document: Document, place: Sequence[str], value: Any) -> None:
    for key in place[:-1]:
        document = document.setdefault(key, {})
    if isinstance(value, dict) and isinstance(document.get(place[-1]), dict):  # several inputs share a field
        for key, part in value.items():
            _put(document, (place[-1], key), part)
    else:
        document[place[-1]] = value


class Reading:
    """A sheet as JSON. What cannot be read is left out, and is in `faults`."""

    def __init__(self, sheet: Sheet) -> None:
        self.faults: dict[str, str] = {}  # by cell
        self.cells: dict[str, str] = {}  # by path in a study's request: the cell, input, row or table there
        self._root = At(sheet, "")
        self.trial = self._row("trial", At(sheet, "trial"), "trial")
        for table in TRIAL_TABLES:
            if rows := list(self._rows(table, f"trial.{table}")):
                self.trial[table] = rows
        self.scenarios = list(self._rows("scenarios", "scenarios"))
        self.study = self._row("study", At(sheet, "study"), "")

    @property
    def design(self) -> tuple[Document, set[str]]:
        """The definition, and those of its cells that could not be read."""
        return self.trial, {cell for cell in self.faults if not cell.startswith(("scenarios.", "study."))}

    def _rows(self, table: str, path: str) -> Iterator[Document]:
        self.cells[path] = table
        for index, at in enumerate(self._root.rows(table)):
            self.cells[f"{path}[{index}]"] = at.prefix
            yield self._row(table, at, f"{path}[{index}]")

    def _row(self, table: str, at: At, path: str) -> Document:
        document: Document = {}
        for one in INPUTS[table]:
            if one.is_shown(at):
                value = self._input(one, at, f"{path}.{one.path}".lstrip("."))
                if one.path and value is not None:
                    _put(document, one.path.split("."), value)
        return document

    def _input(self, one: Input, at: At, path: str) -> Any:
        found: dict[tuple[str, ...], Any] = {}
        cells = one.cells(at)
        if one.path:
            self.cells[path] = one.cell(at)
        for name, cell in cells.items():
            text = at.sheet.values.get(name, "").strip()
            if one.path:
                self.cells[".".join((path, *cell.place))] = name
            if one.kind.options and text.startswith(SWITCH):
                return None
            try:
                if text:
                    found[cell.place] = one.kind.parse(text)
                elif one.required:
                    raise ValueError(FILL_IN)
            except ValueError as error:
                self.faults[name] = str(error)
        if not found:
            return None
        value = one.kind.pack(at, _nested(found, [cell.place for cell in cells.values()]))
        if value is None:
            self.faults[one.cell(at)] = FILL_IN
        return value


def _nested(found: Mapping[tuple[str, ...], Any], places: Sequence[tuple[str, ...]]) -> Any:
    parents = {place[:-1] for place in found if place}
    whole: Document = {}
    for place in places:
        stand_in = found.get(place[:-1]) if place[:-1] in parents else None
        if place not in parents and (value := found.get(place, stand_in)) is not None:
            _put(whole, ("value", *place), value)
    return whole["value"]
