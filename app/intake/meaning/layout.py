"""Which cells of a table belong to the arm, the sequence and each endpoint, wide or long."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from app.design.definition import TrialDefinition
from app.design.fields import folded
from app.errors import Fault, Invalid, quoted
from app.intake.formats.table import ABSENT, Cell, Table, Wanted, heading_of, is_blank
from app.intake.mapping import OutcomeMapping, Source
from app.intake.meaning.cells import PENDING, Codes, Unknown

# REDCap's raw and labelled exports, and ODM.
EVENT_COLUMNS = ("redcap_event_name", "event name", "studyeventoid")
# REDCap gives one visit another event name in each of its arms.
REDCAP_ARM = re.compile(r"_arm_\d+$| \(arm \d+: .*$")
LONG_NAME, LONG_VALUE = "endpoint", "value"


@dataclass(frozen=True)
class Selection:
    """Some cells of one column, by their places among the table's rows."""

    heading: str
    column: list[Cell]
    places: Sequence[int]


def sources_of(definition: TrialDefinition, mapping: OutcomeMapping, *, with_arms: bool) -> dict[str, Source]:
    """Where to look for the arm, the sequence and each endpoint."""
    sources: dict[str, Source] = {"arm": mapping.arm or Source()} if with_arms else {}
    sources["sequence"] = mapping.sequence or Source()
    return sources | {name: mapping.endpoints.get(name, Source()) for name in definition.endpoint_names}


def wanted_by(sources: dict[str, Source], mapping: OutcomeMapping) -> Wanted:
    names = [*sources, *EVENT_COLUMNS, LONG_NAME, LONG_VALUE]
    for name, source in sources.items():
        names += [source.column or name, *source.where]
    participant = folded(mapping.participant or "participant")
    return Wanted((participant, "participant"), frozenset(map(folded, names)))


class Layout:
    """Finds each source's cells, and remembers which columns that took."""

    def __init__(self, table: Table, participant: str) -> None:
        self.table = table
        self.used = {participant}
        self.events = [name for name in EVENT_COLUMNS if name in table.columns]

    def ignored_columns(self) -> list[str]:
        return [heading for heading in self.table.header if heading and folded(heading) not in self.used]

    def select(self, name: str, source: Source) -> Selection | None:
        column = folded(source.column or name)
        if column not in self.table.columns:
            return None
        places: Sequence[int] = range(len(self.table.rows))
        if source.event is not None:
            places = self._matching(places, self.events or ["redcap_event_name"], source.event, name)
        for other, values in source.where.items():
            places = self._matching(places, [folded(other)], values, name)
        if self.table.rows and not places:
            self.table.warnings.append(f"no row matches the mapping's event or where for {quoted(name)}")
        return self._selection(column, places)

    def select_long(self, endpoints: list[str]) -> dict[str, Selection]:
        """The layout with one value to a row, in columns named `endpoint` and `value`."""
        if not {LONG_NAME, LONG_VALUE} <= self.table.columns.keys():
            return {}
        places: dict[str, list[int]] = {folded(name): [] for name in endpoints}
        self.used.add(LONG_NAME)
        heading, unknown = self.table.heading(LONG_NAME), Unknown("endpoint", endpoints)
        for place, cell in enumerate(self.table.columns[LONG_NAME]):
            name = heading_of(cell)
            if (found := places.get(folded(name))) is not None:
                found.append(place)
            elif name or not is_blank(self.table.columns[LONG_VALUE][place]):
                self.table.refuse(unknown(name), self.table.rows[place], heading)
        return {name: self._selection(LONG_VALUE, places[folded(name)]) for name in endpoints}

    def check_one_visit(self, name: str, selection: Selection, *, blanks_count: bool) -> bool:
        """Without this, a baseline value would be taken for an outcome that is still to come."""
        if not self.events:
            return True
        events = self.table.columns[self.events[0]]
        found = {
            events[place]
            for place in selection.places
            if blanks_count or not is_blank(selection.column[place])
        }
        visits = sorted({REDCAP_ARM.sub("", folded(heading_of(event))) for event in found})
        if len(visits) > 1:
            message = (
                f"has values at several events, such as {quoted(visits[0])} and {quoted(visits[1])}; "
                f'give {quoted(name)} an "event" in the mapping'
            )
            self.table.faults.append(Fault(message, column=selection.heading))
        return len(visits) <= 1

    def _selection(self, column: str, places: Sequence[int]) -> Selection:
        self.used.add(column)
        cells = self.table.columns[column]
        return Selection(self.table.heading(column), cells, [at for at in places if cells[at] is not ABSENT])

    def _matching(
        self, places: Iterable[int], columns: list[str], values: str | list[str], name: str
    ) -> list[int]:
        """The places at which any of the columns holds one of the values."""
        codes = Codes(dict.fromkeys([values] if isinstance(values, str) else values))
        places, found = list(places), set[int]()
        for column in columns:
            if column not in self.table.columns:
                # REDCap leaves its repeat columns out of a batch in which nothing repeats.
                if column.startswith("redcap_repeat_"):
                    return [] if codes.find("") is PENDING else places
                raise Invalid(
                    f"the mapping picks rows for {quoted(name)} by {quoted(column)}; add that column"
                )
            self.used.add(column)
            cells = self.table.columns[column]
            matches = {cell for cell in set(cells) if codes.find(heading_of(cell)) is not PENDING}
            found.update(place for place in places if cells[place] in matches)
        return sorted(found)
