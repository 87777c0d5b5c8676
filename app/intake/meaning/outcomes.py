"""From a table and a mapping to one row of outcomes per participant."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import TypeVar

from app import limits
from app.design.definition import TrialDefinition
from app.design.fields import folded
from app.errors import Invalid, TooLarge, quoted
from app.intake.formats.table import REMOVED, Cell, Table, is_blank
from app.intake.mapping import EndpointSource, OutcomeMapping
from app.intake.meaning.cells import PENDING, ArmReader, Nothing, ValueReader, participant_of, sequence_of
from app.intake.meaning.layout import Layout, Selection, sources_of
from app.intake.meaning.numbers import Evidence
from app.intake.rows import Intake, OutcomeRow

Meaning = TypeVar("Meaning")


def outcomes_of(
    table: Table, definition: TrialDefinition, mapping: OutcomeMapping, *, with_arms: bool
) -> Intake:
    participant = folded(mapping.participant or "participant")
    if participant not in table.columns:
        # Not the export that the mapping describes, so the mapping's codes may mean something else here.
        table.warnings.append(f"the file has no column {quoted(participant)}, so the mapping was not used")
        participant, mapping = "participant", OutcomeMapping(missing=mapping.missing)
    layout = Layout(table, participant)
    sources = sources_of(definition, mapping, with_arms=with_arms)
    found = {name: cells for name, source in sources.items() if (cells := layout.select(name, source))}
    if found.keys().isdisjoint(definition.endpoint_names):
        found |= layout.select_long(definition.endpoint_names)
    arms, sequences = found.pop("arm", None), found.pop("sequence", None)
    absent = [quoted(sources[name].column or name) for name in definition.endpoint_names if name not in found]
    if not found and not (arms and definition.allocation == "external"):
        raise Invalid(
            f"no column holds an endpoint; name one {' or '.join(absent)}, or give the trial a mapping"
        )
    if absent:
        table.warnings.append(f"the file has no column {' or '.join(absent)}")

    owners, rows = _participants(table, participant)
    if arms:
        read_arm = ArmReader(definition.arm_names, mapping.arm.labels if mapping.arm else {})
        for row, arm in _meanings(table, owners, arms, read_arm):
            row.arm = arm
    if sequences:
        for row, sequence in _meanings(table, owners, sequences, sequence_of):
            row.sequence = sequence
    for name, reader in _value_readers(table, definition, mapping, found).items():
        blanks_count = reader("") is not PENDING
        if not sources[name].event and not layout.check_one_visit(
            name, found[name], blanks_count=blanks_count
        ):
            continue
        for row, value in _meanings(table, owners, found[name], reader):
            row.values[name] = value
        for place in found[name].places:
            if found[name].column[place] is REMOVED and (owner := owners[place]) and name not in owner.values:
                owner.removed += (name,)
    faults = sorted(table.faults, key=lambda fault: fault.row or 0)
    return Intake(rows, layout.ignored_columns(), faults, table.warnings)


def _participants(table: Table, column: str) -> tuple[list[OutcomeRow | None], list[OutcomeRow]]:
    """The participant whom each row is about, and the participants in order of first appearance."""
    heading = table.heading(column)
    rows: dict[str, OutcomeRow] = {}
    owners: list[OutcomeRow | None] = []
    for place, (number, cell) in enumerate(zip(table.rows, table.columns[column], strict=True)):
        try:
            participant = participant_of(cell)
        except ValueError as error:
            if not all(is_blank(cells[place]) for cells in table.columns.values()):
                table.refuse(str(error), number, heading)
            owners.append(None)
            continue
        if participant not in rows:
            if len(rows) == limits.PARTICIPANTS:
                raise TooLarge(f"a trial may have {limits.PARTICIPANTS:,} participants; this file has more")
            rows[participant] = OutcomeRow(participant, {}, row=number)
        owners.append(rows[participant])
    return owners, list(rows.values())


def _value_readers(
    table: Table, definition: TrialDefinition, mapping: OutcomeMapping, found: dict[str, Selection]
) -> dict[str, ValueReader]:
    """A column's own numbers show its decimal mark; failing them, the other endpoints', then the format."""
    readers = {
        endpoint.name: ValueReader(endpoint, mapping.endpoints.get(endpoint.name, EndpointSource()), mapping)
        for endpoint in definition.endpoints
        if endpoint.name in found
    }
    in_file = Evidence()
    for name, reader in readers.items():
        in_file |= reader.survey(found[name].column[place] for place in found[name].places)
    of_format = Evidence(frozenset("." if table.has_decimal_points else ""))
    for reader in readers.values():
        reader.evidence = reader.evidence or (in_file | of_format)
    return readers


def _meanings(
    table: Table,
    owners: list[OutcomeRow | None],
    selection: Selection,
    read: Callable[[Cell], Meaning | Nothing],
) -> Iterator[tuple[OutcomeRow, Meaning]]:
    """Each participant's one meaning in the selected cells. Whatever else is there becomes a fault."""
    read = lru_cache(maxsize=4096)(read)
    column = selection.column
    first: dict[str, int] = {}
    for place in selection.places:
        owner = owners[place]
        try:
            meaning = read(column[place])
        except ValueError as error:
            table.refuse(str(error), table.rows[place], selection.heading)
            continue
        if meaning is PENDING or owner is None:
            continue
        earlier = first.setdefault(owner.participant, place)
        if earlier == place:
            yield owner, meaning
        elif (other := read(column[earlier])) != meaning:
            message = (
                f"participant {quoted(owner.participant)} has two different values: {_shown(meaning)} here "
                f"and {_shown(other)} in row {table.rows[earlier]}; keep one, or narrow the mapping"
            )
            table.refuse(message, table.rows[place], selection.heading)


def _shown(meaning: object) -> str:
    return "missing" if meaning is None else repr(meaning).removesuffix(".0")
