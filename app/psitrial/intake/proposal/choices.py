"""What a file offers to someone who edits its mapping: events, codes, and values to pick rows by."""

from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

from psitrial import limits
from psitrial.definition.definition import Endpoint
from psitrial.definition.estimated import event_column
from psitrial.definition.families.registry import family_of
from psitrial.definition.fields import folded
from psitrial.errors import Invalid
from psitrial.intake.mapping import EndpointSource, OutcomeMapping
from psitrial.intake.meaning.baseline import as_endpoint
from psitrial.intake.meaning.cells import plain_number
from psitrial.intake.meaning.checkboxes import doubtful_choices
from psitrial.intake.meaning.layout import Layout, sources_of
from psitrial.intake.meaning.records import EVENT_COLUMNS
from psitrial.intake.meaning.values import ValueReader
from psitrial.intake.plausibility import USUAL_CODES
from psitrial.intake.proposal.sample import Sample, distinct, events_of
from psitrial.intake.timed import in_parts

LISTED = 30


@dataclass
class Choices:
    # Each visit's events.
    visits: dict[str, list[str]] = field(default_factory=dict)
    # For the arm, each endpoint and each covariate: the codes that may need a meaning.
    codes: dict[str, list[str]] = field(default_factory=dict)
    # For each column that picks rows: what it holds.
    values: dict[str, list[str]] = field(default_factory=dict)


def choices_of(sample: Sample, mapping: OutcomeMapping) -> Choices:
    """As many as can be found. What stops the search is reported by the reading."""
    choices, whole = Choices(), mapping
    definition, mapping = in_parts(sample.definition, whole)
    with suppress(Invalid):
        table = sample.table(whole)
        everything, sources = range(len(table.rows)), sources_of(definition, mapping, with_arms=True)
        if events := next((column for column in EVENT_COLUMNS if column in table.columns), None):
            choices.visits = dict(islice(events_of(distinct(table, events, everything)).items(), 200))
        for column in mapping.picking_columns:
            if folded(column) in table.columns:
                choices.values[column] = distinct(table, column, everything)[:LISTED]
        layout, endpoints = Layout(table, mapping), {each.name: each for each in definition.endpoints}
        covariates = {covariate.name: covariate for covariate in definition.baseline}
        for name, source in sources.items():
            if selection := layout.select(name, source):
                codes = [
                    c
                    for c in distinct(table, selection.name, selection.places)
                    if len(c) <= limits.NAME_LENGTH
                ]
                if name in endpoints:
                    own = mapping.endpoints.get(name, EndpointSource())
                    boxes = doubtful_choices(table, selection.name, mapping, own)
                    codes = [*_in_need(endpoints[name], codes), *boxes.values()]
                elif name in covariates and covariates[name].is_category:
                    levels = {"", *map(folded, covariates[name].levels or ())}
                    codes = [code for code in codes if folded(code) not in levels]
                elif name in covariates:
                    codes = _in_need(as_endpoint(covariates[name]), codes)
                choices.codes[name] = codes[:LISTED]
    for endpoint in sample.definition.endpoints:
        if family_of(endpoint).is_timed:
            # Its labels are of its flag.
            choices.codes[endpoint.name] = choices.codes.pop(event_column(endpoint.name), [])
    return choices


def _in_need(endpoint: Endpoint, codes: list[str]) -> list[str]:
    if family_of(endpoint).words:
        return codes
    read, found = ValueReader(endpoint, EndpointSource(), OutcomeMapping(), []), []
    for code in codes:
        try:
            if read(code) in USUAL_CODES:
                found.append(code)
        except ValueError:
            # A number that can be read two ways wants a decimal mark, not a meaning.
            if plain_number(code) is not None or not code.replace(",", "").replace(".", "").isdigit():
                found.append(code)
    return found
