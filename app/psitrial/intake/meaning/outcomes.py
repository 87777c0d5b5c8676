"""From a table and a mapping to one row of outcomes per participant."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from typing import TypeVar

from psitrial.definition.covariates import SITE
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.families.registry import family_of
from psitrial.definition.fields import folded
from psitrial.definition.parts.endpoint import Endpoint
from psitrial.definition.phrases import listed
from psitrial.definition.population import DEVIATION
from psitrial.definition.values import columns_of
from psitrial.errors import Invalid, Message, quoted
from psitrial.intake.formats import redcap
from psitrial.intake.formats.table import CLEARED, REMOVED, Cell, FileTable, Wanted, is_blank
from psitrial.intake.mapping import OutcomeMapping
from psitrial.intake.meaning import cdisc, checkboxes, units
from psitrial.intake.meaning.arm_lists import ARM_LISTS, arms_in, refuse_checkboxes
from psitrial.intake.meaning.cells import (
    PENDING,
    ArmReader,
    Codes,
    Nothing,
    deviation_of,
    sequence_of,
    site_of,
    time_of,
)
from psitrial.intake.meaning.layout import LONG_NAME, LONG_VALUE, Layout, Selection, sources_of
from psitrial.intake.meaning.participants import Owners, check_one_site, participants_of, refuse_cell
from psitrial.intake.meaning.records import EVENT_COLUMNS
from psitrial.intake.meaning.removals import take_back
from psitrial.intake.meaning.stages import COHORT, STAGE, STATE, stage_sources, state_of
from psitrial.intake.meaning.values import ValueReader
from psitrial.intake.meaning.visits import VISIT, select_long, select_stacked, stacked_sources
from psitrial.intake.parts import Part, parts_read
from psitrial.intake.plausibility import USUAL_CODES
from psitrial.intake.rows import Intake, OutcomeRow
from psitrial.numerals import Evidence

Meaning = TypeVar("Meaning")
_OF_ALLOCATION = ("arm", "sequence", *ARM_LISTS)


def wanted_by(definition: TrialDefinition, mapping: OutcomeMapping, *, with_arms: bool) -> Wanted:
    sources = sources_of(definition, mapping, with_arms=with_arms)
    stacked = stacked_sources(definition, mapping)
    columns = {name: folded(source.column or name) for name, source in {**sources, **stacked}.items()}
    picking = {*map(folded, mapping.picking_columns), *([VISIT] if stacked else [])}
    others = {*map(folded, sources), *columns.values(), *picking, *EVENT_COLUMNS, LONG_NAME, LONG_VALUE}
    helpful = [
        pattern
        for column in (LONG_VALUE, *(columns[name] for name in columns if name not in _OF_ALLOCATION))
        for pattern in (*checkboxes.helpful_to(column), *units.helpful_to(column), *cdisc.helpful_to(column))
    ]
    helpful += [redcap.INSTRUMENT] if mapping.where else []
    ids = tuple(map(folded, mapping.id_columns))
    return Wanted(ids, frozenset(others), frozenset(picking), re.compile("|".join(dict.fromkeys(helpful))))


def outcomes_of(
    table: FileTable, definition: TrialDefinition, mapping: OutcomeMapping, *, with_arms: bool
) -> Intake:
    mapping = _for_this_file(table, mapping)
    layout = Layout(table, mapping)
    sources = layout.as_spelt(sources_of(definition, mapping, with_arms=with_arms))
    found = {name: cells for name, source in sources.items() if (cells := layout.select(name, source))}
    found |= select_stacked(layout, definition, mapping, found)
    parts = parts_read(definition, mapping)
    of_endpoints = [name for name, part in parts.items() if part.owner in definition.endpoint_names]
    # An optional column is awaited like any other once the file has it, or the mapping names it.
    optional = {name for name, part in parts.items() if part.column.is_optional and not part.source.column}
    if found.keys().isdisjoint(of_endpoints):
        long = select_long(layout, definition, [name for name in parts if name not in found])
        found |= {name: cells for name, cells in long.items() if cells.places or name not in optional}
    arms, sequences = found.pop("arm", None), found.pop("sequence", None)
    times = None if "enrolled_at" in parts else found.pop("enrolled_at", None)
    sites = None if SITE in parts else found.pop(SITE, None)
    deviations = None if DEVIATION in parts else found.pop(DEVIATION, None)
    lists = {name: found.pop(name, None) for name in ARM_LISTS if name in sources and name not in parts}
    of_conduct = {name: found.pop(name, None) for name in stage_sources(definition, mapping, parts)}
    for name in lists:
        refuse_checkboxes(table, sources[name].column or name)
    unused = optional - found.keys()
    lacking = [quoted(sources[n].column or n) for n in of_endpoints if n not in found and n not in unused]
    if not (found or deviations or table.removals or (arms and definition.allocation == "external")):
        raise Invalid(
            f"no column holds an endpoint; name one {' or '.join(lacking)}, or give the trial a mapping"
        )
    # Where psitrial allocates, baseline values come with the allocation.
    awaited = definition.adjusted_for if definition.allocation == "external" else ()
    covariates = dict.fromkeys([*mapping.baseline, *awaited])
    lacking += [quoted(sources[name].column or name) for name in covariates if name not in found]
    if mapping.site and not sites:
        lacking.append(quoted(mapping.site.column or SITE))
    if mapping.exclude_arms and lists and not lists["exclude_arms"]:
        lacking.append(quoted(mapping.exclude_arms.column or "exclude_arms"))
    if mapping.deviation and not deviations:
        lacking.append(quoted(mapping.deviation.column or DEVIATION))
    if lacking:
        table.warnings.append(f"the file has no column {' or '.join(lacking)}")

    owners, rows = participants_of(table, list(map(folded, mapping.id_columns)), layout.places)
    check_one_site(table, owners, {folded(name) for source in sources.values() for name in source.where})
    read_arm = ArmReader(definition.arm_names, mapping.arm.labels if mapping.arm else {})
    for name, cells in lists.items():
        for row, named, _ in (
            _meanings(table, owners, cells, partial(arms_in, read_arm), name) if cells else ()
        ):
            setattr(row, name, named)
    if arms:
        for row, arm, _ in _meanings(table, owners, arms, read_arm, "arm"):
            row.arm = arm
    if sequences:
        for row, sequence, _ in _meanings(table, owners, sequences, sequence_of, "sequence"):
            row.sequence = sequence
    if stages := of_conduct.get(COHORT) or of_conduct.get(STAGE):
        for row, stage, _ in _meanings(table, owners, stages, sequence_of, STAGE):
            row.stage = stage
    if states := of_conduct.get(STATE):
        for row, state, _ in _meanings(table, owners, states, state_of, STATE):
            row.state = state
    if times:
        for row, moment, _ in _meanings(table, owners, times, time_of, "enrolled_at"):
            row.enrolled_at = moment
    if sites:
        for row, site, _ in _meanings(table, owners, sites, site_of, SITE):
            row.site = site
    if deviations:
        read_kind = partial(deviation_of, Codes(mapping.deviation.labels if mapping.deviation else {}))
        for row, kind, _ in _meanings(table, owners, deviations, read_kind, DEVIATION):
            row.deviation = kind
    # Nobody is enrolled by an arm or a place that is in doubt.
    if in_doubt := {fault.participant for fault in table.faults}:
        for row in rows:
            row.arm = None if row.participant in in_doubt else row.arm
    for name, reader in _value_readers(table, parts, mapping, found).items():
        _note_absence(table, name, found[name], owners, rows)
        _read_column(layout, mapping, owners, found[name], parts[name], reader)
    take_back(table, owners, {name: sources[name] for name in parts}, mapping.where)
    for endpoint in definition.endpoints:
        if family_of(endpoint).columns:
            _join(table, endpoint, rows, unused)
    faults = sorted(table.faults, key=lambda fault: fault.row or 0)
    return Intake(rows, layout.ignored_columns(), faults, table.warnings, corrects_sites=False)


def _for_this_file(table: FileTable, mapping: OutcomeMapping) -> OutcomeMapping:
    columns = list(map(folded, mapping.id_columns))
    lacking = next((name for name in columns if name not in table.columns), None)
    if lacking is None:
        return mapping
    if "participant" in columns or "participant" not in table.columns:
        raise Invalid(f"the mapping makes ids with {quoted(lacking)}, which the file lacks; export that too")
    # Not the export that the mapping describes, so the mapping's codes may mean something else here.
    table.warnings.append(f"the file has no column {quoted(lacking)}, so the mapping was not used")
    return type(mapping)(missing=mapping.missing)


def _value_readers(
    table: FileTable, parts: dict[str, Part], mapping: OutcomeMapping, found: dict[str, Selection]
) -> dict[str, ValueReader]:
    """A column's own numbers show its decimal mark; failing them, the other endpoints', then the format."""
    readers = {
        name: ValueReader(part.column, part.source, mapping, table.missing_codes)
        for name, part in parts.items()
        if name in found
    }
    in_file = Evidence()
    for name, reader in readers.items():
        in_file |= reader.survey(map(found[name].column.__getitem__, found[name].places))
    of_format = Evidence(frozenset("." if table.has_decimal_points else ""))
    for reader in readers.values():
        reader.evidence = reader.evidence or (in_file | of_format)
    return readers


def _note_absence(
    table: FileTable, name: str, selection: Selection, owners: Owners, rows: list[OutcomeRow]
) -> None:
    """A file carries an endpoint if it has a row for it, for anyone. One who awaits a signature has a row."""
    waiting = checkboxes.with_answers(table, selection.name, selection.unfinished)
    read = {owner.participant for at in selection.places if (owner := owners[at])} if waiting else set()
    entered = dict.fromkeys(owner.participant for at in waiting if (owner := owners[at]))
    if who := [quoted(each) for each in entered if each not in read]:
        table.warnings.append(
            f"{quoted(name)} is entered for {listed(who)}, and is not read until its form "
            'has the status that its "where" asks for'
        )
    if 0 < len(selection.places) < len(owners):
        present = {owner.participant for place in (*selection.places, *waiting) if (owner := owners[place])}
        for row in rows:
            if row.participant not in present:
                row.absent += (name,)


def _read_column(
    layout: Layout,
    mapping: OutcomeMapping,
    owners: Owners,
    selection: Selection,
    part: Part,
    reader: ValueReader,
) -> None:
    table, name, source, cells = layout.table, part.column.name, part.source, selection.column
    taken = [at for at in selection.places if cells[at] is REMOVED or cells[at] is CLEARED]
    if taken:
        selection = replace(selection, places=[at for at in selection.places if cells[at] is not REMOVED])
    blanks_count = reader("") is not PENDING
    if not source.event and not layout.check_one_visit(name, selection, blanks_count=blanks_count):
        return
    selection = checkboxes.answered(table, selection, owners, mapping, source)
    selection = cdisc.whole_results(table, selection, owners, blanks_count=blanks_count)
    selection = cdisc.without_imputed(table, selection, owners, (mapping.where, source.where))
    if not (part.column.words or part.column.is_category):
        selection = units.in_one_unit(table, selection, owners, source.unit, part.column.time_unit)
    selection = _unshared(table, owners, selection)
    for row, value, place in _meanings(table, owners, selection, reader, name, is_total=part.column.is_total):
        row.values[name] = value
        if isinstance(value, float) and value in USUAL_CODES and not reader.is_labelled(cells[place]):
            row.like_codes += ((name, table.rows[place], selection.heading),)
    for place in taken:
        if (owner := owners[place]) and name not in owner.values and name not in owner.removed:
            owner.removed += (name,)


def _join(table: FileTable, endpoint: Endpoint, rows: list[OutcomeRow], unused: set[str]) -> None:
    """Make one value of each participant's cells in an endpoint's several columns."""
    name, family = endpoint.name, family_of(endpoint)
    columns = [column for column in columns_of(endpoint) if column.name not in unused]
    owner = {column.name: name for column in columns}
    refused, unfinished = {fault.participant for fault in table.faults}, []
    for row in rows:
        cells = {column.key: row.values.pop(column.name) for column in columns if column.name in row.values}
        # A row for one of its columns is a row for the endpoint.
        is_absent = columns[0].name in row.absent and not cells
        row.absent = (*(each for each in row.absent if each not in owner), *[name] * is_absent)
        row.removed = tuple(dict.fromkeys(owner.get(each, each) for each in row.removed))
        row.perhaps_removed = tuple((owner.get(each, each), line) for each, line in row.perhaps_removed)
        if not cells or (row.participant in refused and len(cells) < len(columns)):
            continue
        is_blank_so_far = any(c.is_optional and c.key not in cells for c in columns)
        if not family.is_whole(cells) or (is_blank_so_far and None not in cells.values()):
            unfinished.append(quoted(row.participant))
            continue
        try:
            row.values[name] = family.from_cells(cells)
        except ValueError as error:
            table.faults.append(
                row.fault(
                    Message(
                        "{name!r} of {participant!r}: {cause}",
                        code="wrong_value",
                        name=name,
                        participant=row.participant,
                        cause=str(error),
                    )
                )
            )
    if unfinished:
        needs = "both " * (len(columns) == 2) + listed([column.noun for column in columns])
        fields = [f'"{c.mapped_as or c.key}"' + ' or "censor_flag"' * c.is_flag for c in columns]
        table.warnings.append(
            f"{quoted(name)} needs {needs}, so it stays pending for {listed(unfinished)}. "
            f"The mapping names its columns as {listed(fields)}"
        )


def _unshared(table: FileTable, owners: Owners, selection: Selection) -> Selection:
    """An arm or a visit may be merged over several participants, but one result is not theirs together."""
    if not (merged := table.merged.get(selection.name)):
        return selection
    places, first = [], dict[int, OutcomeRow]()
    for place in selection.places:
        owner, number = owners[place], table.rows[place]
        is_merged = number in merged and not is_blank(selection.column[place])
        if owner and is_merged and first.setdefault(merged[number], owner) is not owner:
            message = "is merged with another participant's cell; unmerge it, and give each their own value"
            refuse_cell(table, owners, selection, place, message)
        else:
            places.append(place)
    return replace(selection, places=places)


def _meanings(
    table: FileTable,
    owners: Owners,
    selection: Selection,
    read: Callable[[Cell], Meaning | Nothing],
    name: str,
    *,
    is_total: bool = False,
) -> Iterator[tuple[OutcomeRow, Meaning, int]]:
    """Each participant's one meaning in the selected cells, and its place. All else becomes a fault."""
    column = selection.column
    read = lru_cache(maxsize=4096)(read)
    first: dict[str, int] = {}
    for place in selection.places:
        owner = owners[place]
        try:
            meaning = read(column[place])
        except ValueError as error:
            refuse_cell(table, owners, selection, place, str(error))
            continue
        if meaning is PENDING or owner is None:
            continue
        earlier = first.setdefault(owner.participant, place)
        if earlier == place:
            yield owner, meaning, place
        elif is_total and not (meaning is None and read(column[earlier]) is None):
            message = Message(
                "participant {participant!r} has a count of {name!r} here and in row {row}, and rows are "
                'not added up; give their total in one row, or pick that row with {a "where" in the mapping}',
                participant=owner.participant,
                name=name,
                row=table.rows[earlier],
            )
            refuse_cell(table, owners, selection, place, message)
        elif (other := read(column[earlier])) != meaning:
            message = Message(
                "participant {participant!r} has two different values of {name!r}: {value} here and "
                "{other} in row {row}; pick the visit or repeat with "
                '{a "where" in the mapping}, add the site to {its "participant"} if these are two '
                "people, or correct one",
                code="two_values",
                participant=owner.participant,
                name=name,
                value=_shown(meaning),
                other=_shown(other),
                row=table.rows[earlier],
            )
            refuse_cell(table, owners, selection, place, message)


def _shown(meaning: object) -> str:
    return "missing" if meaning is None else repr(meaning).removesuffix(".0")
