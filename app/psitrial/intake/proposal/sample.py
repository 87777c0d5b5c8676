"""A file that is looked at before it has a mapping."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice

from psitrial import limits
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.fields import folded
from psitrial.definition.visits import by_visit
from psitrial.errors import Invalid
from psitrial.intake.files import XLSX, read_table
from psitrial.intake.formats import redcap
from psitrial.intake.formats.table import ROW_NAMES, FileTable, NoHeader, Wanted, heading_of
from psitrial.intake.formats.workbook import visible_sheets
from psitrial.intake.mapping import OutcomeMapping
from psitrial.intake.meaning.outcomes import wanted_by
from psitrial.intake.meaning.records import visit_of

RAW_ARM = re.compile(r"_arm_\d+$")


@dataclass(frozen=True)
class Sample:
    body: bytes
    content_type: str
    definition: TrialDefinition
    # Each heading, with what the file's metadata also calls it.
    columns: dict[str, str]
    # The folded names that several columns have.
    repeated: set[str]
    sheet: str | None

    @classmethod
    def of(cls, body: bytes, content_type: str, definition: TrialDefinition, sheet: str | None) -> "Sample":
        try:
            read_table(body, content_type, Wanted(), sheet)
        except NoHeader as top:
            if top.likelihood > 1:
                # A heading may be broken over lines, which a mapping's name may not.
                headings = [" ".join(heading.split()) for heading in top.likeliest]
                columns = {h: top.labels.get(h, "") for h in headings if _is_name(h)}
                repeated = {name for name, times in Counter(map(folded, headings)).items() if times > 1}
                return cls(body, content_type, by_visit(definition), columns, repeated, sheet)
        raise Invalid("the file has no row that names its columns; add one above the values")

    def has(self, column: str) -> bool:
        return folded(column) in {ROW_NAMES, *map(folded, [*self.columns, *self.columns.values()])}

    def table(self, mapping: OutcomeMapping, more: Iterable[str] = ()) -> FileTable:
        """With the mapping's columns, and some more."""
        wanted = wanted_by(self.definition, mapping, with_arms=True)
        # Any second column will do to find the header by.
        extra = (
            frozenset(map(folded, [*more, *list(self.columns)[:3]])) - self.repeated - set(wanted.participant)
        )
        wanted = replace(wanted, others=wanted.others | extra, picking=wanted.picking | extra)
        if more:
            wanted = replace(wanted, helpful=redcap.STATUS)
        try:
            return read_table(self.body, self.content_type, wanted, self.sheet)
        except NoHeader:
            raise Invalid("the file has no such column of ids; choose one of its own") from None


def sheets_of(body: bytes, content_type: str) -> list[str]:
    return visible_sheets(body) if content_type.lower().startswith(XLSX) else []


def _is_name(heading: str) -> bool:
    return len(heading) <= limits.NAME_LENGTH and heading.isprintable()


def distinct(table: FileTable, column: str, places: Iterable[int]) -> list[str]:
    """In order of first appearance."""
    cells = table.beside(folded(column))
    return list(dict.fromkeys(map(heading_of, dict.fromkeys(cells[place] for place in places))))


def events_of(written: Iterable[str]) -> dict[str, list[str]]:
    """Each visit's events: one in each of REDCap's arms, though nobody there may have reached it yet."""
    events = list(filter(None, dict.fromkeys(written)))
    arms = dict.fromkeys(match[0] for event in events if (match := RAW_ARM.search(event)))
    visits: dict[str, list[str]] = {}
    for event in events:
        same = visits.setdefault(visit_of(event), [])
        if not RAW_ARM.search(event):
            same.append(event)
        elif not same:
            same += [RAW_ARM.sub(arm, event) for arm in islice(arms, limits.ARMS)]
    return visits
