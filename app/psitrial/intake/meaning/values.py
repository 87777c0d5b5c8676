"""What a cell means as the value of an endpoint or a covariate."""

import re
from collections.abc import Iterable

from psitrial.definition.columns import Column
from psitrial.definition.families.base import Value
from psitrial.definition.values import LIMIT_FIELDS
from psitrial.errors import Message, quoted
from psitrial.intake.assays import limit_sign, parts_of, titre_of
from psitrial.intake.formats.table import Cell, Formatted, text_of
from psitrial.intake.mapping import OutcomeMapping, ValueSource
from psitrial.intake.meaning.cells import MISSING, PENDING, Codes, Nothing, plain_number, seen_text, spellings
from psitrial.intake.plausibility import USUAL_CODES
from psitrial.numerals import PLAIN, Evidence, Written, value_of, written

WITH_UNIT = re.compile(r"[-+<> ]*\d[\d., ]*[^\W\d].*")


class ValueReader:
    """Reads one column's cells. All of them are surveyed first, for evidence of the decimal mark."""

    def __init__(
        self, column: Column, source: ValueSource, mapping: OutcomeMapping, file_codes: Iterable[str] = ()
    ) -> None:
        self.column, self.decimal = column, source.decimal or mapping.decimal
        labels = {code: column.stored(value) for code, value in source.labels.items()}
        # REDCap has no other place for BLQ than its codes for missing, but such a result is not missing.
        shared = [
            *(code for code in file_codes if column.is_category or not limit_sign(code)),
            *mapping.missing,
        ]
        named: dict[str, Value] = {level: level for level in column.levels if plain_number(level) is None}
        self._levels = Codes({level: level for level in column.levels})
        if column.is_category:
            # A code for missing in the whole file, such as 9, does not hide a level of that name.
            named, shared = {}, [code for code in shared if self._levels.find(code) is PENDING]
        self.codes = Codes[Value](named | dict.fromkeys([*shared, *source.missing]) | labels)
        # Where 1 and 2 stand for no and yes, a 0 is a slip and not a no.
        self.labels_only = bool(column.words) and any(
            value is not None and plain_number(code) not in (None, value) for code, value in labels.items()
        )
        self._reads_plainly = self.decimal != "," and not any(map(written, self.codes.by_text))
        self.evidence = Evidence()

    def survey(self, cells: Iterable[Cell]) -> Evidence:
        marked = {cell for cell in cells if isinstance(cell, str) and ("." in cell or "," in cell)}
        numbers = () if self.column.is_category else (c for c in marked if not self.is_labelled(c))
        self.evidence = Evidence.of(_result(seen_text(text))[2] for text in numbers)
        return self.evidence

    def __call__(self, cell: Cell) -> Value | Nothing:
        if self.column.is_category:
            return self._level(cell)
        if self._reads_plainly and (
            isinstance(cell, float) or (isinstance(cell, str) and PLAIN.fullmatch(cell))
        ):
            return self._accepted(float(cell))
        if isinstance(cell, Formatted):
            if cell.is_fraction and self.column.log and 0 < cell.number < 1:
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

    def _level(self, cell: Cell) -> Value | Nothing:
        texts = spellings(cell)
        for codes in (self.codes, self._levels):
            for text in texts:
                if (found := codes.find(text)) is not PENDING:
                    return found
        if not texts[0] or MISSING.fullmatch(texts[0].lower()):
            return None if texts[0] else PENDING
        try:
            return self.column.stored(texts[0])
        except ValueError as error:
            raise ValueError(
                Message(
                    '{cause}, or say which it is {with "labels" in the mapping}',
                    code="unknown_level",
                    cause=str(error),
                )
            ) from None

    def _accepted(self, value: Value) -> Value:
        column = self.column
        if (
            column.log
            and isinstance(value, float)
            and (titre := titre_of(value, column.assay_limits.get("<")))
        ):
            raise ValueError(
                f"{value:.9g} is what a spreadsheet makes of the titre 1:{titre}, which it takes for a time; "
                f"type {titre} instead or, if this is a true value, round it"
            )
        try:
            return column.stored(value)
        except ValueError as error:
            if isinstance(value, str) and value[:1] in LIMIT_FIELDS and column.without_limits:
                raise ValueError(column.without_limits) from None
            if isinstance(value, float) and (value in USUAL_CODES or (column.words and value in (7, 8, 9))):
                raise ValueError(
                    Message(
                        "{value:g} looks like a code for missing; if so, "
                        '{add it to "missing" in the mapping}. As a value it is refused: {cause}',
                        code="missing_code",
                        value=value,
                        cause=str(error).partition(";")[0],
                    )
                ) from None
            if column.words and isinstance(value, float):
                raise ValueError(
                    Message(
                        '{cause}; say what each code means {with "labels" in the mapping}',
                        code="unknown_code",
                        cause=str(error),
                    )
                ) from None
            raise

    def _typed(self, text: str) -> Value:
        sign, is_titre, number = _result(text)
        if number and (not is_titre or self.column.log):
            # Nobody dilutes 1:1.28, nor reports `>1.28` from an assay whose limit is 1280.
            is_whole = number.is_ambiguous and (
                is_titre or (sign and number.value(None) == self.column.assay_limits.get(sign))
            )
            value = number.value(None) if is_whole else value_of(number, self.evidence, self.decimal)
            return f"{sign}{value!r}" if sign else self.codes.by_number.get(value, value)
        if text.lower() in self.column.words:
            return self.column.words[text.lower()]
        if sign := limit_sign(text):
            field, limit = LIMIT_FIELDS[sign], self.column.assay_limits.get(sign)
            if limit is None:
                raise ValueError(
                    self.column.without_limits
                    or Message(
                        "{text!r} is past an assay's limit, and the endpoint has no {field}; state one, or "
                        'give the value that it counts as {with "labels" in the mapping}. It is not missing',
                        code="past_limit",
                        text=text,
                        field=field,
                    )
                )
            return f"{sign}{limit!r}"
        raise ValueError(
            Message(
                "{text!r} {cause}",
                code="unreadable_value",
                text=text,
                cause=self._why_not(text, is_titre and bool(number)),
            )
        )

    def _why_not(self, text: str, is_titre: bool) -> str:
        if text.endswith("%"):
            return "could be a percentage or a fraction; give a plain number"
        if is_titre:
            return "is read as a titre only for a lognormal endpoint; give a plain number"
        if re.fullmatch(r"\d+:\d\d(:00)?( [AP]M)?", text):
            return "looks like a time, which a spreadsheet makes of a titre; export the column as text"
        if WITH_UNIT.fullmatch(text) and not self.column.words:
            return "is not a number; give the number alone, in the unit of the trial's definition"
        return Message(
            "is not {expected}; correct it, or say what it means "
            '{with "labels" or "missing" in the mapping}. A blank is pending, and NA is missing for '
            "good",
            expected=self.column.expected,
        )


def _result(text: str) -> tuple[str, bool, Written | None]:
    """Its sign, whether it is written as a titre, and its number."""
    sign, is_titre, number = parts_of(text)
    return sign, is_titre, written(number)
