"""What a cell means as an endpoint's value."""

import re
from collections.abc import Iterable
from itertools import filterfalse, islice

from psitrial.definition.definition import Endpoint
from psitrial.definition.families.base import Value
from psitrial.definition.families.registry import family_of
from psitrial.definition.values import LIMIT_FIELDS, accepted, limit_of
from psitrial.errors import quoted
from psitrial.intake.assays import limit_sign, parts_of, titre_of
from psitrial.intake.formats.table import Cell, Formatted, text_of
from psitrial.intake.mapping import EndpointSource, OutcomeMapping
from psitrial.intake.meaning.cells import MISSING, PENDING, Codes, Nothing, plain_number, seen_text
from psitrial.intake.plausibility import USUAL_CODES
from psitrial.numerals import PLAIN, Evidence, Written, value_of, written

WITH_UNIT = re.compile(r"[-+<> ]*\d[\d., ]*[^\W\d].*")


class ValueReader:
    """Reads one endpoint's cells. All of them are surveyed first, for evidence of the decimal mark."""

    def __init__(
        self, endpoint: Endpoint, source: EndpointSource, mapping: OutcomeMapping, file_codes: list[str]
    ) -> None:
        self.endpoint, self.source = endpoint, source
        self.decimal = source.decimal or mapping.decimal
        self._family = family_of(endpoint)
        self._takes_titres = self._family.log
        self.has_unit = not (self._family.words or self._family.levels)
        labels = {code: accepted(endpoint, value) for code, value in source.labels.items()}
        # REDCap has no other place for BLQ than its codes for missing, but such a result is not missing.
        file_codes = [code for code in file_codes if not limit_sign(code)]
        named: dict[str, Value] = {
            level: level for level in self._family.levels if plain_number(level) is None
        }
        self.codes = Codes[Value](
            named | dict.fromkeys([*file_codes, *mapping.missing, *source.missing]) | labels
        )
        # Where 1 and 2 stand for no and yes, a 0 is a slip and not a no.
        self.labels_only = bool(self._family.words) and any(
            value is not None and plain_number(code) not in (None, value) for code, value in labels.items()
        )
        self._reads_plainly = self.decimal != "," and not any(map(written, self.codes.by_text))
        self.evidence = Evidence()

    def survey(self, cells: Iterable[Cell]) -> Evidence:
        marked = [cell for cell in cells if isinstance(cell, str) and ("." in cell or "," in cell)]
        if self.codes.by_text:
            marked = [cell for cell in set(marked) if self._code(text_of(cell)) is PENDING]
        # One plain number says all that they can say.
        others = list(filterfalse(PLAIN.fullmatch, marked))
        plain = islice(filter(PLAIN.fullmatch, marked), len(others) < len(marked))
        self.evidence = Evidence.of(_result(seen_text(text))[2] for text in {*plain, *others})
        return self.evidence

    def __call__(self, cell: Cell) -> Value | Nothing:
        if self._reads_plainly and (
            isinstance(cell, float) or (isinstance(cell, str) and PLAIN.fullmatch(cell))
        ):
            return self._accepted(float(cell))
        if isinstance(cell, Formatted):
            if cell.is_fraction and self._takes_titres and 0 < cell.number < 1:
                raise ValueError(
                    "is formatted as a fraction, so 1/40 could be the titre 40 or 0.025; "
                    "type it again as a plain number"
                )
            if cell.sign:
                return self._accepted(f"{cell.sign}{cell.number!r}")
            cell = cell.words if cell.words and not self.is_labelled(cell) else cell.number
        text = seen_text(cell)
        code = self._code(text)
        if code is not PENDING or not text:
            return code
        if MISSING.fullmatch(text.lower()):
            return None
        if self.labels_only:
            raise ValueError(f"{quoted(text)} is not among the mapping's labels for this endpoint")
        return self._accepted(cell if isinstance(cell, float) else self._typed(text))

    def is_labelled(self, cell: Cell) -> bool:
        return self._code(text_of(cell.number if isinstance(cell, Formatted) else cell)) is not PENDING

    def _code(self, text: str) -> Value | Nothing:
        return self.codes.find(text) if self.codes.by_text else PENDING

    def _accepted(self, value: Value) -> Value:
        if (
            self._takes_titres
            and isinstance(value, float)
            and (titre := titre_of(value, self.endpoint.lower_limit))
        ):
            raise ValueError(
                f"{value:.9g} is what a spreadsheet makes of the titre 1:{titre}, which it takes for a time; "
                f"type {titre} instead or, if this is a true value, round it"
            )
        try:
            return accepted(self.endpoint, value)
        except ValueError as error:
            if isinstance(value, str) and value[:1] in LIMIT_FIELDS and (advice := self._without_limits()):
                raise ValueError(advice) from None
            if isinstance(value, float) and (
                value in USUAL_CODES or (self._family.words and value in (7, 8, 9))
            ):
                raise ValueError(
                    f'{value:g} looks like a code for missing; if so, add it to "missing" in the mapping. '
                    f"As a value it is refused: {str(error).partition(';')[0]}"
                ) from None
            if self._family.words and isinstance(value, float):
                raise ValueError(f'{error}; say what each code means with "labels" in the mapping') from None
            raise

    def _without_limits(self) -> str | None:
        """What to do with a result past a limit, where no limit can be stated."""
        if self.endpoint.horizon:
            return "a time is a plain number; its event's column says whether the event was seen by then"
        return None

    def _typed(self, text: str) -> Value:
        sign, is_titre, number = _result(text)
        if number and (not is_titre or self._takes_titres):
            # Nobody dilutes 1:1.28, nor reports `>1.28` from an assay whose limit is 1280.
            is_whole = number.is_ambiguous and (
                is_titre or (sign and number.value(None) == limit_of(self.endpoint, sign))
            )
            value = number.value(None) if is_whole else value_of(number, self.evidence, self.decimal)
            return f"{sign}{value!r}" if sign else self.codes.by_number.get(value, value)
        if text.lower() in self._family.words:
            return self._family.words[text.lower()]
        if sign := limit_sign(text):
            field, limit = LIMIT_FIELDS[sign], limit_of(self.endpoint, sign)
            if limit is None:
                raise ValueError(
                    self._without_limits()
                    or f"{quoted(text)} is past an assay's limit, and the endpoint has no {field}; "
                    'state one, or give the value that it counts as with "labels" in the mapping. '
                    "It is not missing"
                )
            return f"{sign}{limit!r}"
        raise ValueError(f"{quoted(text)} {self._why_not(text, is_titre and bool(number))}")

    def _why_not(self, text: str, is_titre: bool) -> str:
        if text.endswith("%"):
            return "could be a percentage or a fraction; give a plain number"
        if is_titre:
            return "is read as a titre only for a lognormal endpoint; give a plain number"
        if re.fullmatch(r"\d+:\d\d(:00)?( [AP]M)?", text):
            return "looks like a time, which a spreadsheet makes of a titre; export the column as text"
        if WITH_UNIT.fullmatch(text) and not self._family.words:
            return "is not a number; give the number alone, in the unit of the trial's definition"
        return (
            f"is not {self._family.expected}; correct it, or say what it "
            'means with "labels" or "missing" in the mapping. A blank is pending, and NA is missing for good'
        )


def _result(text: str) -> tuple[str, bool, Written | None]:
    """Its sign, whether it is written as a titre, and its number."""
    sign, is_titre, number = parts_of(text)
    return sign, is_titre, written(number)
