"""A mapping while it is being proposed, with the file's cells."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from psitrial import limits
from psitrial.definition.fields import folded
from psitrial.errors import Invalid
from psitrial.intake.formats.table import ROW_NAMES, heading_of
from psitrial.intake.mapping import EndpointSource, OutcomeMapping, parse_mapping
from psitrial.intake.meaning.layout import Layout
from psitrial.intake.proposal import names
from psitrial.intake.proposal.questions import Interview, Values
from psitrial.intake.proposal.sample import Sample, distinct

# A column with more different values than this is not one of codes.
MOST_CODES = 200
# Of a wider file, only the columns with a telling name are read.
MOST_COLUMNS = 200
Document = dict[str, Any]


class Draft:
    def __init__(self, sample: Sample, document: Document, interview: Interview) -> None:
        self.definition, self.document = sample.definition, document
        self.choose, self.guesses = interview.choose, interview.guesses
        self.columns = {h: label for h, label in sample.columns.items() if folded(h) not in sample.repeated}
        if not self.columns:
            raise Invalid("no column has a name of its own; give each one")
        raves = [shown for key, shown in names.RAVE_IDS.items() if {key, shown} <= self.columns.keys()]
        self.usual_ids = raves or self.called(names.IDS)
        with suppress(Invalid):
            if not self.usual_ids and sample.table(OutcomeMapping(participant=ROW_NAMES)):
                self.columns = {ROW_NAMES: ""} | self.columns
        ids = {"participant": (self.usual_ids or list(self.columns))[0]}
        if len(wanted := list(self.columns)) > MOST_COLUMNS:
            own = [*self.definition.endpoint_names, *self.definition.baseline_names]
            alike = [h for h in wanted for n in (h, self.columns[h]) for o in own if names.is_alike(o, n)]
            wanted = alike + [heading for usual in names.USUAL for heading in self.called(usual)]
        self.table = sample.table(parse_mapping(ids | document), wanted)
        self.columns = {h: label for h, label in self.columns.items() if folded(h) in self.table.columns}
        self.everything = range(len(self.table.rows))

    @property
    def mapping(self) -> OutcomeMapping:
        return parse_mapping(self.document)

    def lay_out(self) -> None:
        """Find the rows that count and whose they are, whenever the ids or the `where` have changed."""
        self.layout = Layout(self.table, self.mapping)
        self.owners = self.ids_by(self.mapping.id_columns)

    def ids_by(self, columns: list[str]) -> list[str]:
        return ["-".join(each) if all(each) else "" for each in zip(*map(self.cells, columns), strict=True)]

    def called(self, usual: re.Pattern[str] | str) -> list[str]:
        """The columns with such a heading or label."""
        return [
            each[0]
            for each in self.columns.items()
            if any(re.fullmatch(usual, names.squeezed(name)) for name in each)
        ]

    def cells(self, column: str) -> list[str]:
        return list(map(heading_of, self.table.beside(folded(column))))

    def codes(self, column: str, places: Iterable[int]) -> list[str]:
        """Without the blank."""
        return [code for code in distinct(self.table, column, places) if 0 < len(code) <= limits.NAME_LENGTH]

    def places(self, source: Document) -> list[int]:
        selection = self.layout.select(source["column"], checked(source))
        return list(selection.places) if selection else []

    def held(self, source: Document) -> dict[str, list[str]]:
        """The different things that each participant has there."""
        found = defaultdict[str, dict[str, None]](dict)
        cells = self.table.columns.get(folded(source["column"]), [])
        for at in self.places(source):
            if self.owners[at] and (text := heading_of(cells[at])):
                found[self.owners[at]][text] = None
        return {who: list(texts) for who, texts in found.items()}

    def values(self, source: Document) -> Values:
        held, labels = self.held(source), source.get("labels", {})
        return {who: " | ".join(str(labels.get(text, text)) for text in held[who]) for who in held}

    def pick(
        self, key: str, text: str, sources: dict[str, Document], *, sure: bool = True, or_none: bool = False
    ) -> Document | None:
        options = {answer: self.values(source) for answer, source in sources.items()}
        answer = self.choose(key, text, options, sure=sure, or_none=or_none)
        return None if answer is None else sources[answer]


def checked(source: Document) -> EndpointSource:
    return parse_mapping({"endpoints": {"endpoint": source}}).endpoints["endpoint"]


def only_where(source: Document, column: str, condition: Any) -> Document:
    return source | {"where": source.get("where", {}) | {column: condition}}


def one_or_more(values: list[str]) -> str | list[str]:
    return values[0] if len(values) == 1 else values[:MOST_CODES]
