"""REDCap's checkboxes, which export as unticked on a form that nobody has opened."""

import re
from collections.abc import Sequence
from dataclasses import replace

from psitrial.definition.fields import folded
from psitrial.errors import Message, quoted
from psitrial.intake.formats import redcap
from psitrial.intake.formats.table import ABSENT, Cell, FileTable, heading_of, is_unfilled
from psitrial.intake.mapping import OutcomeMapping, ValueSource
from psitrial.intake.meaning.layout import Selection
from psitrial.intake.meaning.participants import Owners, refuse_cell
from psitrial.intake.meaning.records import STRUCTURE

UNTICKED = ("0", "0.0", "0,0", "unchecked", "false", "f", "no", "n")
# REDCap's standard codes for missing, and their labels. A code such as 99 is as often "none" or "other".
LIKE_MISSING = re.compile(
    r"n_?[aidk]|nask|asku|navu?|msk|missing|no_information|(asked_but_)?unknown|_(9|9+[5-9]|7+7|8+8)"
    r"|not_(asked|done|known|available|applicable|assessed)"
)


def helpful_to(column: str) -> list[str]:
    """Patterns for the columns that say whether this one was answered."""
    if not (box := redcap.checkbox_of(column)):
        return []
    return [redcap.STATUS.pattern, rf"{re.escape(box[0])}(___\w+| \(choice=.*\))"]


def answered(
    table: FileTable, selection: Selection, owners: Owners, mapping: OutcomeMapping, source: ValueSource
) -> Selection:
    """Refuses each unticked box that may not be an answer. A ticked code for missing makes its field NA."""
    if not (boxes := _boxes(table, selection.name)):
        return selection
    missing = _missing_choices(table, mapping, source)
    doubtful = doubtful_choices(table, selection.name, mapping, source)
    picked_by = [name for name in map(folded, source.where) if name not in (*STRUCTURE, *table.keys)]
    status, form = _form_of(table, selection.name, picked_by)
    # Whoever picks rows by the form's status has said which were assessed.
    is_settled = status in (*picked_by, *map(folded, mapping.where))
    witnesses = [name for name in picked_by if name in form or not status]
    blanks_count = source.labels.get("") is not None
    cells, places, on_trust = list(selection.column), [], False
    for place in selection.places:
        text, problem = folded(heading_of(cells[place])), None
        if text in UNTICKED or (blanks_count and not text):
            ticked = [choice for choice, name in boxes.items() if _is_ticked(table.beside(name)[place])]
            if not missing.isdisjoint(map(redcap.as_choice, ticked)):
                cells[place] = "NA"
            elif ticked and all(choice in doubtful for choice in ticked):
                problem = _doubt(table.heading(boxes[ticked[0]]), doubtful[ticked[0]])
            elif not (is_settled or (_is_filled_in(table, status, place) if status else ticked)):
                if all(is_unfilled(table.beside(name)[place]) for name in witnesses):
                    problem = _advice(table, status)
                else:
                    on_trust = not status
        if problem:
            refuse_cell(table, owners, selection, place, problem)
        else:
            places.append(place)
    if on_trust:
        table.warnings.append(
            f"the file has no status for the form of {quoted(selection.heading)}, so "
            f"{quoted(table.heading(witnesses[0]))} is taken to show that someone filled it in"
        )
    return replace(selection, column=cells, places=places)


def with_answers(table: FileTable, column: str, places: Sequence[int]) -> list[int]:
    """Those at which someone has entered something, rather than REDCap its zeros."""
    if not (boxes := _boxes(table, column)):
        return [at for at in places if not is_unfilled(table.columns[column][at])]
    status = status_of(table, column)
    return [
        at
        for at in places
        if table.columns[column][at] is not ABSENT
        and (
            (status and _is_filled_in(table, status, at))
            or any(_is_ticked(table.beside(name)[at]) for name in boxes.values())
        )
    ]


def is_like_missing(column: str) -> bool:
    box = redcap.checkbox_of(column)
    return bool(box and (box[1] == "unk" or LIKE_MISSING.fullmatch(redcap.as_choice(box[1]))))


def doubtful_choices(
    table: FileTable, column: str, mapping: OutcomeMapping, source: ValueSource
) -> dict[str, str]:
    """The field's choices that look like codes for missing and have no meaning yet, each with its code."""
    known = _missing_choices(table, mapping, source).union(map(redcap.as_choice, source.labels))
    return {
        choice: re.sub("^_", "-", choice)
        for choice, name in _boxes(table, column).items()
        if is_like_missing(name) and redcap.as_choice(choice) not in known and name != column
    }


def _missing_choices(table: FileTable, mapping: OutcomeMapping, source: ValueSource) -> set[str]:
    labelled = [code for code, value in source.labels.items() if value is None]
    return set(
        map(redcap.as_choice, ["UNK", *mapping.missing, *source.missing, *labelled, *table.missing_codes])
    )


def _boxes(table: FileTable, column: str) -> dict[str, str]:
    """If the column is a checkbox's, the column of each of its field's choices."""
    if not (box := redcap.checkbox_of(column)):
        return {}
    return {
        each[1]: name for name in table.columns if (each := redcap.checkbox_of(name)) and each[0] == box[0]
    }


def status_of(table: FileTable, column: str) -> str | None:
    return _form_of(table, column)[0]


def _form_of(table: FileTable, column: str, named: Sequence[str] = ()) -> tuple[str | None, set[str]]:
    """The column of the form's status, if the file has it, and all the form's columns."""
    if form := table.forms.get(column):
        status = f"{form}_complete"
        return status if status in table.columns else None, {c for c, f in table.forms.items() if f == form}
    columns, header = set[str](), list(map(folded, table.header))
    last_named = max(
        (at for at, name in enumerate(header) if name in named and _is_status(table, name)), default=0
    )
    for at, name in enumerate(header):
        columns.add(name)
        # A yes or no may be named like a status. It is one unless the mapping names a later.
        if _is_status(table, name) and not (at < last_named and _is_yes_or_no(table, name)):
            if column in columns:
                return name, columns
            columns = set()
    return None, columns


def _is_status(table: FileTable, name: str) -> bool:
    return bool(redcap.STATUS.fullmatch(name)) and not redcap.checkbox_of(name) and name in table.columns


def _is_yes_or_no(table: FileTable, name: str) -> bool:
    found = {heading_of(cell).removesuffix(".0") for cell in set(table.columns[name])}
    return "1" in found and "2" not in found


def _is_ticked(cell: Cell) -> bool:
    return folded(heading_of(cell)) not in ("", "na", ".", *UNTICKED)


def _is_filled_in(table: FileTable, status: str, place: int) -> bool:
    return folded(heading_of(table.beside(status)[place])).removesuffix(".0") in redcap.FILLED_IN


def _doubt(heading: str, code: str) -> str:
    return Message(
        "only {heading!r} is ticked, and its {value!r} looks like a code for missing; "
        '{add it to "missing" in the mapping} or, if it is an answer, give the endpoint "labels": '
        '{{"{value}": 0, "0": 0, "1": 1}}',
        code="ticked_missing_code",
        heading=heading,
        value=code,
    )


def _advice(table: FileTable, status: str | None) -> str:
    cause = "REDCap exports a checkbox as unticked on a form that nobody has opened"
    if status is None:
        return Message(
            "{cause}, and the file does not show whether this one was; export the form's status too, "
            'and give the endpoint "where": {{"FORM_complete": "2"}} in the mapping',
            code="no_form_status",
            cause=cause,
        )
    heading, done = table.heading(status), "2" if status.endswith("_complete") else "Complete"
    return Message(
        "{cause}, and {heading!r} does not show this one as filled in; to leave it pending until then, "
        'give the endpoint "where": {{"{heading}": "{done}"}} in the mapping',
        code="form_not_filled_in",
        cause=cause,
        heading=heading,
        done=done,
    )
