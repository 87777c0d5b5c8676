"""What a file offers to someone who edits its mapping: events, codes, and values to pick rows by."""

from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

from psitrial import limits
from psitrial.definition.columns import Column
from psitrial.definition.fields import folded
from psitrial.errors import Invalid
from psitrial.intake.mapping import OutcomeMapping, Source, ValueSource
from psitrial.intake.meaning.cells import plain_number
from psitrial.intake.meaning.checkboxes import doubtful_choices
from psitrial.intake.meaning.layout import Layout
from psitrial.intake.meaning.records import EVENT_COLUMNS
from psitrial.intake.meaning.values import ValueReader
from psitrial.intake.parts import parts_read
from psitrial.intake.plausibility import USUAL_CODES
from psitrial.intake.proposal.sample import Sample, distinct, events_of

LISTED = 30


@dataclass
class Choices:
    # Each visit's events.
    visits: dict[str, list[str]] = field(default_factory=dict)
    # For the arm and each column of a value: the codes that may need a meaning.
    codes: dict[str, list[str]] = field(default_factory=dict)
    # For each column that picks rows: what it holds.
    values: dict[str, list[str]] = field(default_factory=dict)


def choices_of(sample: Sample, mapping: OutcomeMapping) -> Choices:
    """As many as can be found. What stops the search is reported by the reading."""
    choices, parts = Choices(), parts_read(sample.definition, mapping)
    with suppress(Invalid):
        table = sample.table(mapping)
        everything = range(len(table.rows))
        if events := next((column for column in EVENT_COLUMNS if column in table.columns), None):
            choices.visits = dict(islice(events_of(distinct(table, events, everything)).items(), 200))
        for column in mapping.picking_columns:
            if folded(column) in table.columns:
                choices.values[column] = distinct(table, column, everything)[:LISTED]
        layout, sources = Layout(table, mapping), {name: part.source for name, part in parts.items()}
        for name, source in {"arm": mapping.arm or Source(), **sources}.items():
            if selection := layout.select(name, source):
                found = distinct(table, selection.name, selection.places)
                codes = [code for code in found if len(code) <= limits.NAME_LENGTH]
                if part := parts.get(name):
                    boxes = doubtful_choices(table, selection.name, mapping, part.source)
                    codes = [*_in_need(part.column, codes), *boxes.values()]
                choices.codes[name] = codes[:LISTED]
    return choices


def _in_need(column: Column, codes: list[str]) -> list[str]:
    if column.words:
        return codes
    if column.is_category:
        return [code for code in codes if folded(code) not in ("", *map(folded, column.levels))]
    read, found = ValueReader(column, ValueSource(), OutcomeMapping()), []
    for code in codes:
        try:
            if read(code) in USUAL_CODES:
                found.append(code)
        except ValueError:
            # A number that can be read two ways wants a decimal mark, not a meaning.
            if plain_number(code) is not None or not code.replace(",", "").replace(".", "").isdigit():
                found.append(code)
    return found
