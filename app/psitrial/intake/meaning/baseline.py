"""What a cell means as a baseline value."""

from collections.abc import Iterable

from psitrial.definition.covariates import Covariate
from psitrial.definition.definition import Endpoint
from psitrial.definition.values import Value
from psitrial.intake.formats.table import Cell
from psitrial.intake.mapping import EndpointSource, OutcomeMapping
from psitrial.intake.meaning.cells import MISSING, PENDING, Codes, Nothing, spellings
from psitrial.intake.meaning.values import ValueReader
from psitrial.numerals import Evidence


def as_endpoint(covariate: Covariate) -> Endpoint:
    return Endpoint(name=covariate.name, type="normal", better="neither")


class BaselineReader(ValueReader):
    """A number is read as a normal endpoint's is. A level is read by its name, or by the mapping's labels."""

    def __init__(
        self, covariate: Covariate, source: EndpointSource, mapping: OutcomeMapping, file_codes: list[str]
    ) -> None:
        self._covariate = covariate
        self._levels = Codes({level: level for level in covariate.levels or ()})
        like = as_endpoint(covariate)
        if not covariate.is_category:
            super().__init__(like, source, mapping, file_codes)
            self._takes_titres = covariate.log
            return
        super().__init__(like, EndpointSource(), mapping, file_codes)
        self.has_unit = False
        labels = {code: covariate.accepted(level) for code, level in source.labels.items()}
        # A code for missing in the whole file, such as 9, does not hide a level of that name.
        shared = [code for code in (*file_codes, *mapping.missing) if self._levels.find(code) is PENDING]
        self.source, self.codes = source, Codes[Value](dict.fromkeys([*shared, *source.missing]) | labels)

    def survey(self, cells: Iterable[Cell]) -> Evidence:
        return Evidence() if self._covariate.is_category else super().survey(cells)

    def __call__(self, cell: Cell) -> Value | Nothing:
        if self._covariate.is_category:
            return self._level(cell)
        value = super().__call__(cell)
        return value if value is PENDING else self._covariate.accepted(value)

    def _without_limits(self) -> str:
        return 'a covariate has no limits; give the number that this counts as with "labels" in the mapping'

    def _level(self, cell: Cell) -> Value | Nothing:
        texts = spellings(cell)
        for codes in (self.codes, self._levels):
            for text in texts:
                if (found := codes.find(text)) is not PENDING:
                    return found
        if not (text := texts[0]):
            return PENDING
        if MISSING.fullmatch(text.lower()):
            return None
        try:
            return self._covariate.accepted(text)
        except ValueError as error:
            raise ValueError(f'{error}, or say which it is with "labels" in the mapping') from None
