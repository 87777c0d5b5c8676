"""A file with a row for each visit, which a column `visit` names as the definition does."""

from dataclasses import replace

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.fields import folded
from psitrial.definition.parts.endpoint import Visit
from psitrial.errors import Message, quoted, unknown
from psitrial.intake.formats.table import heading_of, is_blank
from psitrial.intake.mapping import EndpointSource, OutcomeMapping
from psitrial.intake.meaning.layout import Layout, Selection
from psitrial.intake.rows import Intake
from psitrial.intake.visits import visits_by_endpoint

VISIT = "visit"


def stacked_sources(definition: TrialDefinition, mapping: OutcomeMapping) -> dict[str, EndpointSource]:
    """Of the endpoints whose visits the mapping does not place: one column may hold them all."""
    sources = {
        name: mapping.endpoints.get(name, EndpointSource())
        for name, visits in visits_by_endpoint(definition).items()
        if not any(visit.name in mapping.endpoints for visit in visits)
    }
    return {name: source for name, source in sources.items() if not source.visits}


def select_stacked(
    layout: Layout, definition: TrialDefinition, mapping: OutcomeMapping, found: dict[str, Selection]
) -> dict[str, Selection]:
    """For the endpoints that have no column for any visit among those `found`."""
    groups, selections = visits_by_endpoint(definition), dict[str, Selection]()
    for name, source in stacked_sources(definition, mapping).items() if VISIT in layout.table.columns else ():
        if not any(visit.name in found for visit in groups[name]) and (cells := layout.select(name, source)):
            selections |= _split(layout, cells, groups[name])
    return selections


def select_long(layout: Layout, definition: TrialDefinition, names: list[str]) -> dict[str, Selection]:
    """In the columns `endpoint` and `value`, a visit goes by its heading, or by its endpoint and `visit`."""
    groups = visits_by_endpoint(definition) if VISIT in layout.table.columns else {}
    selections = layout.select_long([*names, *groups])
    for name, visits in groups.items() if selections else ():
        for heading, cells in _split(layout, selections.pop(name), visits).items():
            selections[heading] = replace(cells, places=sorted([*cells.places, *selections[heading].places]))
    return selections


def _split(layout: Layout, cells: Selection, visits: list[Visit]) -> dict[str, Selection]:
    table, places = layout.table, {folded(visit.visit): list[int]() for visit in visits}
    layout.used.add(VISIT)
    named = table.beside(VISIT)
    for place in cells.places:
        if folded(visit := heading_of(named[place])) in places:
            places[folded(visit)].append(place)
        elif not is_blank(cells.column[place]):
            known = [each.visit for each in visits]
            message = Message(
                "{cause}, or let psitrial propose a mapping",
                cause=unknown("visit", visit, known)
                if visit
                else f"name the visit, such as {quoted(known[0])}",
            )
            table.refuse(message, table.rows[place], table.heading(VISIT))
    return {visit.name: replace(cells, places=places[folded(visit.visit)]) for visit in visits}


def under_own_names(intake: Intake, names: dict[str, str]) -> Intake:
    """A primary visit is read under its heading, and kept under its endpoint's name."""
    for row in intake.rows if names else ():
        row.values = {names.get(name, name): value for name, value in row.values.items()}
        row.removed = tuple(names.get(name, name) for name in row.removed)
        row.absent = tuple(names.get(name, name) for name in row.absent)
        row.perhaps_removed = tuple((names.get(name, name), line) for name, line in row.perhaps_removed)
        row.like_codes = tuple((names.get(name, name), line, at) for name, line, at in row.like_codes)
    return intake
