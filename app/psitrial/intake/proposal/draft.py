"""A mapping while it is being proposed, with the file's cells and the guesses made so far."""

from collections.abc import Sequence
from typing import Any

from psitrial import limits
from psitrial.definition.covariates import SITE, Covariate
from psitrial.definition.definition import Endpoint
from psitrial.definition.families.base import Value
from psitrial.definition.fields import folded
from psitrial.errors import Invalid, quoted
from psitrial.intake.formats.table import heading_of
from psitrial.intake.mapping import EndpointSource, OutcomeMapping, parse_mapping
from psitrial.intake.meaning.cdisc import DERIVATION
from psitrial.intake.meaning.layout import Layout
from psitrial.intake.meaning.outcomes import outcomes_of
from psitrial.intake.plausibility import far_codes
from psitrial.intake.proposal import names
from psitrial.intake.proposal.sample import Sample, distinct
from psitrial.intake.timed import in_parts, joined

# A column with more different values than this is not one of codes.
MOST_CODES = 200
# Usual names of the column of times to an event.
TIMES = ("time", "days", "futime", "aval")


class Draft:
    def __init__(self, sample: Sample, current: OutcomeMapping) -> None:
        self.sample, self.guesses = sample, list[str]()
        self.columns = {h: label for h, label in sample.columns.items() if folded(h) not in sample.repeated}
        self.document: dict[str, Any] = current.model_dump(exclude_defaults=True)
        if current.participant and not all(map(sample.has, current.id_columns)):
            self.guesses.append("the trial's mapping is of another export, and this one replaces it")
            self.document = current.model_dump(exclude_defaults=True, include={"missing", "sheet"})
        if not self.columns:
            raise Invalid("no column has a name of its own; give each one")
        raves = [shown for key, shown in names.RAVE_IDS.items() if {key, shown} <= self.columns.keys()]
        ids = list(dict.fromkeys([*raves, *self.called(names.IDS)])) or list(self.columns)[:1]
        # The columns that may hold the ids, unless the mapping says which do.
        self.ids_to_choose_from = [] if "participant" in self.document else ids
        self.document.setdefault("participant", ids[0])
        # A baseline value's name is often the nearest to its endpoint's.
        taken = {folded(ids[0]), *map(folded, sample.definition.baseline_names)}
        others = {h: label for h, label in self.columns.items() if folded(h) not in taken}
        self.matches = {name: names.nearest(name, others) for name in sample.definition.endpoint_names}
        self.measures = [h for h in self.columns if names.MEASURES.fullmatch(names.squeezed(h))]
        self.results = [h for h in self.columns if names.RESULTS.fullmatch(names.squeezed(h))]
        matched = {name: match[0] for name, match in self.matches.items() if match}
        unkeyed = {h: label for h, label in self.columns.items() if h != ids[0]}
        nearest = {each.name: names.nearest(each.name, unkeyed) for each in sample.definition.baseline}
        self.covariates = {name: match[0] for name, match in nearest.items() if match and name != SITE}
        sites = self.called(names.SITES)
        if sites and SITE in nearest and sample.definition.allocation == "external":
            self.covariates[SITE] = sites[0]
        usual = self.called((*names.SITES, *names.ARMS, *names.RANDOMISED, *names.VISITS, *TIMES, DERIVATION))
        # Under their endpoints, the matches come with the columns of their units and their forms' statuses.
        first = self.document | {"endpoints": matched | self.document.get("endpoints", {})}
        self.table = sample.table(
            parse_mapping(first),
            [*ids, *usual, *matched.values(), *self.covariates.values(), *self.measures, *self.results],
        )

    @property
    def mapping(self) -> OutcomeMapping:
        return parse_mapping(self.document)

    def called(self, usual: Sequence[str]) -> list[str]:
        return names.called(usual, self.columns)

    def cells(self, column: str) -> list[str]:
        return list(map(heading_of, self.table.beside(folded(column))))

    def codes(self, column: str, places: Sequence[int]) -> list[str]:
        return [code for code in distinct(self.table, column, places) if len(code) <= limits.NAME_LENGTH]

    def places(self, name: str, source: dict[str, Any]) -> list[int]:
        selection = Layout(self.table, self.mapping).select(name, checked(source))
        assert selection
        return list(selection.places)

    def give_meaning(self, name: str, source: dict[str, Any], code: str, value: Value) -> None:
        if value is None:
            source.setdefault("missing", []).append(code)
        else:
            source.setdefault("labels", {})[code] = value
        shown = "missing" if value is None else quoted(value) if isinstance(value, str) else f"{value:g}"
        self.guesses.append(f"in {quoted(name)}, {quoted(code) if code else 'a blank'} is taken for {shown}")

    def give_far_codes(self, part: str, measured: Sequence[Endpoint | Covariate]) -> None:
        if not measured:
            return
        definition = self.sample.definition
        try:
            intake = outcomes_of(self.table, *in_parts(definition, self.mapping), with_arms=False)
        except Invalid:
            return
        rows = joined(intake, definition).rows
        for each in measured:
            for code in far_codes(each, rows):
                source = self.document.setdefault(part, {}).setdefault(each.name, {})
                self.give_meaning(each.name, source, f"{code:.15g}", None)


def checked(source: dict[str, Any]) -> EndpointSource:
    return parse_mapping({"endpoints": {"endpoint": source}}).endpoints["endpoint"]


def worth_a_look(found: list[str]) -> list[str]:
    """In a column of many numbers, only the words."""
    wordy = found if len(found) <= MOST_CODES else [c for c in found if not c[-1:].isdigit()][:MOST_CODES]
    return list(filter(None, wordy))


def one_or_more(values: list[str]) -> str | list[str]:
    return values[0] if len(values) == 1 else values[:MOST_CODES]
