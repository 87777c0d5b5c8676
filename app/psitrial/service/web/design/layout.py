"""A step of the form as its template needs it: only what applies, each with its text, help and fault."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from psitrial.definition.phrases import counted, number, percent
from psitrial.service.web.design.form.inputs import At, FormStep, Group, Input, Option, RowKind, fixed
from psitrial.service.web.design.form.review import FormFault
from psitrial.service.web.design.form.sheet import Sheet
from psitrial.service.web.design.form.steps import TABLES, row_title


class Box(NamedTuple):
    """One cell."""

    name: str
    text: str
    row: str
    column: str
    problem: FormFault | None


@dataclass
class Field:
    id: str
    label: str
    help: str
    help_id: str  # help that a row above has already is not repeated
    blank: str
    default: str
    widget: str
    is_grid: bool
    options: dict[str, Option]
    boxes: list[Box]
    problems: list[FormFault]

    @property
    def lines(self) -> list[list[Box]]:
        """Of a grid, whose cells come row by row."""
        return [list(boxes) for _, boxes in groupby(self.boxes, lambda box: box.row)]

    @property
    def matters(self) -> bool:
        return bool(self.problems) or any(box.text not in ("", self.default) for box in self.boxes)


class Row(NamedTuple):
    id: str
    title: str
    fields: list[Field]
    more: list[Field]
    problem: FormFault | None


class Card(NamedTuple):
    group: Group
    table: RowKind | None
    rows: list[Row]
    problem: FormFault | None

    @property
    def id(self) -> str:
        return self.group.table if self.group.edits else f"part-{self.group.table}-{self.group.inputs[0].key}"

    @property
    def matters(self) -> bool:
        return any(one.matters for row in self.rows for one in row.fields)


@dataclass
class Layout:
    sheet: Sheet
    problems: dict[str, FormFault]
    shown: dict[str, str] = field(default_factory=dict)  # the text of each cell that was laid out
    _helps: dict[tuple[str, str, str], str] = field(default_factory=dict)

    def cards(self, step: FormStep) -> list[Card]:
        cards = [self._card(group) for group in step.groups]
        return [card for card in cards if card.rows or card.group.edits]

    def _card(self, group: Group) -> Card:
        rows = []
        for at in At(self.sheet, "").rows(group.table):
            fields, more = list(self._fields(group.inputs, at)), list(self._fields(group.more, at, at.prefix))
            problem = self.problems.get(at.prefix) if group.edits else None
            if fields:
                rows.append(Row(at.prefix, row_title(group.table, at), fields, more, problem))
        return Card(
            group, TABLES.get(group.table), rows, self.problems.get(group.table) if group.edits else None
        )

    def _fields(self, inputs: Sequence[Input], at: At, fold: str = "") -> Iterator[Field]:
        """Help within one `fold` cannot be seen from another, so there it is repeated."""
        for one in inputs:
            if not one.is_shown(at):
                continue
            name, kind, help_text = one.cell(at), one.kind, fixed(one.help, at)
            boxes = [
                Box(cell, self.sheet.values.get(cell, ""), place.row, place.column, self.problems.get(cell))
                for cell, place in one.cells(at).items()
            ]
            if kind.widget == "kept":
                boxes = [box._replace(text=_described(box.text)) for box in boxes]
            else:
                self.shown |= {box.name: box.text for box in boxes}
            places = dict.fromkeys([name, *(box.name for box in boxes)])
            scope = (fold, one.key, help_text)
            yield Field(
                id=name,
                label=fixed(one.label, at),
                help=help_text,
                help_id=self._helps.setdefault(scope, f"help-{name}"),
                blank=fixed(one.blank, at),
                default=one.default,
                widget=kind.widget,
                is_grid=kind.is_grid,
                options=kind.choices(at),
                boxes=boxes,
                problems=[self.problems[place] for place in places if place in self.problems],
            )


def _described(text: str) -> str:
    found = json.loads(text or "null")
    if found is True:
        return "This trial is for training, and stays so."
    if isinstance(found, list):
        return f"{counted(len(found), 'participant')} from a file."
    if not found:
        return "None yet. Calibrate in the step Simulate, and adopt what the study finds."
    bound, scenarios = percent(found["false_claim_bound"]), counted(len(found["scenarios"]), "scenario")
    return (
        f"A threshold of {number(found['threshold'])}, with false claims of at most {bound} in {scenarios}."
    )
