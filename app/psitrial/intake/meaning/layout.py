"""Which cells of a table belong to the arm, the sequence and each endpoint, wide or long."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from psitrial.definition.covariates import SITE
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.fields import folded
from psitrial.definition.population import DEVIATION, is_per_protocol
from psitrial.definition.windows import days_of
from psitrial.errors import Fault, Invalid, Message, quoted, unknown
from psitrial.intake.formats import redcap
from psitrial.intake.formats.table import ABSENT, Cell, FileTable, Unreadable, heading_of, is_blank, respaced
from psitrial.intake.mapping import Condition, OutcomeMapping, Source
from psitrial.intake.meaning.conditions import Test
from psitrial.intake.meaning.records import EVENT_COLUMNS, entered_once, fill_ids, visit_of
from psitrial.intake.meaning.stages import stage_sources
from psitrial.intake.parts import parts_read
from psitrial.methods.registry import RULEBOOKS

LONG_NAME, LONG_VALUE = "endpoint", "value"


@dataclass(frozen=True)
class Selection:
    """Some cells of one column, by their places among the table's rows."""

    name: str
    heading: str
    column: list[Cell]
    places: Sequence[int]
    # The places that only their form's status left out.
    unfinished: Sequence[int] = ()


def sources_of(definition: TrialDefinition, mapping: OutcomeMapping, *, with_arms: bool) -> dict[str, Source]:
    """Where to look for the arm, the sequence, the site, and each column of a value."""
    sources: dict[str, Source] = {"arm": mapping.arm or Source()} if with_arms else {}
    sources["sequence"] = mapping.sequence or Source()
    if definition.allocation == "external" and any(map(days_of, definition.endpoints)):
        sources["enrolled_at"] = mapping.enrolled_at or Source()
    parts = parts_read(definition, mapping)
    is_a_value = any(folded(part.heading) == SITE for part in parts.values())
    if definition.allocation == "external" and (mapping.site or not is_a_value):
        sources[SITE] = mapping.site or Source()
    if definition.allocation == "external" and with_arms and RULEBOOKS[definition.rules_version].bars_arms:
        sources |= {"exclude_arms": mapping.exclude_arms or Source(), "barred_arms": Source()}
    if mapping.deviation or (is_per_protocol(definition) and DEVIATION not in map(folded, parts)):
        sources[DEVIATION] = mapping.deviation or Source()
    sources |= stage_sources(definition, mapping, parts)
    return sources | {name: part.source for name, part in parts.items()}


class Layout:
    """Finds each source's cells among the rows that count, and remembers which columns that took."""

    def __init__(self, table: FileTable, mapping: OutcomeMapping) -> None:
        self.table = table
        self.used = set(map(folded, mapping.id_columns))
        self.events = [name for name in EVENT_COLUMNS if name in table.columns]
        self.places: Sequence[int] = range(len(table.rows))
        for column in map(folded, mapping.id_columns):
            if table.record and fill_ids(table, column):
                self.used.add(table.record)
        for name, test in self._tests(mapping.where):
            cells = entered_once(table, name, test, mapping.id_columns)
            self.places = self._matching(self.places, name, test, "the whole file", cells)
        if left_out := len(table.rows) - len(self.places):
            table.warnings.append(f"the mapping's where left out {left_out:,} of {len(table.rows):,} rows")

    def ignored_columns(self) -> list[str]:
        return [heading for heading in self.table.header if heading and folded(heading) not in self.used]

    def as_spelt(self, sources: dict[str, Source]) -> dict[str, Source]:
        """A column that the file lacks may be there with other gaps between its words, as `OS event`."""
        named = {name: folded(source.column or name) for name, source in sources.items()}
        spare, spelt = self.table.columns.keys() - named.values(), dict(sources)
        for name, column in named.items():
            alike = [each for each in spare if respaced(each) == respaced(column)]
            if column not in self.table.columns and len(alike) == 1:
                spelt[name] = sources[name].model_copy(update={"column": alike[0]})
        return spelt

    def select(self, name: str, source: Source) -> Selection | None:
        column = folded(source.column or name)
        if column not in self.table.columns:
            return None
        places = self.places
        if source.event is not None:
            columns, test = self.events or [redcap.EVENT], Test(source.event)
            found = (self._matching(places, each, test, quoted(name)) for each in columns)
            places = sorted(set[int]().union(*found))
        unfinished = set[int]()
        for other, test in self._tests(source.where):
            before, places = places, self._matching(places, other, test, quoted(name), read=column)
            if redcap.STATUS.fullmatch(other) and (test.passes("2") or test.passes("Complete")):
                unfinished |= set(before).difference(places)
        if self.places and not places:
            self.table.warnings.append(f"no row matches the mapping's event or where for {quoted(name)}")
        return replace(self._selection(column, places), unfinished=sorted(unfinished))

    def select_long(self, endpoints: list[str]) -> dict[str, Selection]:
        """The layout with one value to a row, in columns named `endpoint` and `value`."""
        if not {LONG_NAME, LONG_VALUE} <= self.table.columns.keys():
            return {}
        places: dict[str, list[int]] = {folded(name): [] for name in endpoints}
        self.used.add(LONG_NAME)
        for place in self.places:
            name = heading_of(self.table.columns[LONG_NAME][place])
            if (found := places.get(folded(name))) is not None:
                found.append(place)
            elif name or not is_blank(self.table.columns[LONG_VALUE][place]):
                message = Message(
                    '{cause}, or leave such rows out with {a "where" in the mapping}',
                    code="unknown_endpoint",
                    cause=unknown("endpoint", name, endpoints),
                )
                self.table.refuse(message, self.table.rows[place], self.table.heading(LONG_NAME))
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
        visits = sorted(set(map(visit_of, found)))
        if len(visits) > 1:
            message = Message(
                "has values at several events, such as {first!r} and {second!r}; give {name!r} "
                '{an "event"} in the mapping',
                code="several_events",
                first=visits[0],
                second=visits[1],
                name=name,
            )
            self.table.faults.append(Fault(message, column=selection.heading))
        return len(visits) <= 1

    def _tests(self, where: dict[str, Condition]) -> list[tuple[str, Test]]:
        """ODM's keys come first, since every row shows them, and a form's status last."""
        tests = [
            (folded(column), Test(condition, self.table.columns.get(folded(column), [])))
            for column, condition in where.items()
        ]
        return sorted(
            tests, key=lambda each: (each[0] not in self.table.keys, bool(redcap.STATUS.fullmatch(each[0])))
        )

    def _selection(self, column: str, places: Sequence[int]) -> Selection:
        self.used.add(column)
        cells = self.table.columns[column]
        present = [at for at in places if cells[at] is not ABSENT] if self.table.is_odm else places
        return Selection(column, self.table.heading(column), cells, present)

    def _matching(
        self,
        places: Iterable[int],
        column: str,
        test: Test,
        purpose: str,
        cells: list[Cell] | None = None,
        read: str = "",
    ) -> list[int]:
        """`read` is the column whose cells are being picked, if it is just one."""
        if column not in self.table.columns:
            # REDCap leaves its repeat columns out of a batch in which nothing repeats.
            if column in (redcap.INSTRUMENT, redcap.INSTANCE):
                return list(places) if test.passes("") else []
            raise Invalid(
                f"the mapping picks rows for {purpose} by {quoted(column)}, which the file lacks; "
                "export that column too"
            )
        self.used.add(column)
        cells, passed = cells or self.table.beside(column), []
        verdicts: dict[tuple[type, Cell], bool] = {}
        for place in places:
            cell = cells[place]
            if isinstance(cell, Unreadable) and not test.is_of_blanks:
                self.table.refuse(cell.reason, self.table.rows[place], self.table.heading(column))
                continue
            if (key := (type(cell), cell)) not in verdicts:
                verdicts[key] = test.passes(cell)
            if verdicts[key]:
                passed.append(place)
            elif cell is ABSENT and place in self.table.updates and column not in self.table.keys:
                self._refuse_update(place, column, purpose, read)
        return passed

    def _refuse_update(self, place: int, column: str, purpose: str, read: str) -> None:
        """A whole export may be of upserts, in which someone who was never randomised just lacks the item."""
        if self.table.columns[read][place] is not ABSENT if read else self.table.updates[place]:
            message = (
                f"changes a value without showing {quoted(self.table.heading(column))}, by which the mapping "
                f"picks rows for {purpose}; export that item with it as Context, or send a snapshot"
            )
            self.table.refuse(message, self.table.rows[place], self.table.heading(read) or None)
