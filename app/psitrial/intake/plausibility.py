"""Numbers that lie far from their endpoint's others: codes for missing, and slips of the hand."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from psitrial.definition.columns import Column
from psitrial.definition.covariates import Covariate
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.parts.endpoint import Endpoint
from psitrial.definition.values import Value, cell_of, columns_of
from psitrial.engine.compiled import Floats
from psitrial.errors import Fault, Message, quoted
from psitrial.intake.rows import OutcomeRow

# What data managers write for "not done", "refused" and "unknown": 99, 9998, -888, 999.9 and so on.
_STEMS = [
    code
    for width in range(2, 10)
    for code in (
        "7" * width,
        "8" * width,
        *("9" * (width - 1) + last for last in ("6", "7", "8", "9", "9.9", "9.99")),
    )
]
# Castor's run from -95 to -99.
_CODES = [-1.0, -7.0, -8.0, -9.0, -95.0, *map(float, _STEMS), *(-float(code) for code in _STEMS)]
USUAL_CODES: frozenset[object] = frozenset(_CODES)
# How many SDs beyond the other values make a usual code a code, and any other number wild.
CODE_GAP, WILD_GAP = 3, 4
NAMED = 5
_FEW = 5
# How many times the horizon, and the longest other time, make a usual code a code.
_FAR_TIME = 2

# The values that the trial holds, by participant.
Held = Mapping[str, Mapping[str, Value]]
# With True all of them, and otherwise a recent sample.
Recorded = Callable[[bool], Held]


@dataclass
class Doubts:
    faults: list[Fault] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    codes: set[float] = field(default_factory=set)


def doubts_about(definition: TrialDefinition, rows: Sequence[OutcomeRow], recorded: Recorded) -> Doubts:
    """A sample clears nearly every upload, so all that is recorded is read only to be sure of a doubt."""
    everything: list[Endpoint | Covariate] = [*definition.endpoints, *definition.covariates]
    for held in map(recorded, (False, True)):
        doubts = Doubts()
        for measured in everything:
            _judge(measured, rows, held, doubts)
        if not (doubts.faults or doubts.warnings):
            break
    return doubts


def far_codes(measured: Endpoint | Covariate, rows: Sequence[OutcomeRow]) -> list[float]:
    """The usual codes that would be refused among these rows alone."""
    _judge(measured, rows, {}, doubts := Doubts())
    return sorted(doubts.codes)


def _judge(measured: Endpoint | Covariate, rows: Sequence[OutcomeRow], held: Held, doubts: Doubts) -> None:
    rows = [row for row in rows if measured.name in row.values]
    for column in columns_of(measured):
        if rows and column.is_measured:
            _judge_column(measured.name, column, rows, held, doubts)


def _judge_column(name: str, column: Column, rows: list[OutcomeRow], held: Held, doubts: Doubts) -> None:
    replaced = {row.participant for row in rows}
    earlier = [cell_of(column, values.get(name)) for who, values in held.items() if who not in replaced]
    cells = [cell_of(column, row.values[name]) for row in rows]
    numbers = np.array([*map(_number, earlier + cells)])
    is_code = np.isin(numbers, _CODES)
    bulk, wild = _Bulk(column, numbers[~is_code & ~np.isnan(numbers)]), []
    is_odd = (is_code | (numbers < bulk.low) | (numbers > bulk.high))[len(earlier) :]
    for row, value in compress(zip(rows, cells, strict=True), is_odd):
        if not isinstance(value, float):
            continue
        is_shunned = value in USUAL_CODES and bulk.shuns(value)
        if is_shunned and (place := _new_in_file(row, name, column, held)):
            doubts.codes.add(value)
            doubts.faults.append(Fault(_refusal(value, column.horizon), None, *place, row.participant))
        elif is_shunned or bulk.doubts(value):
            wild.append(f"{value:.15g} for {quoted(row.participant)}")
    if wild:
        why = "is far from its other values" if bulk.sd else "looks like a code for missing"
        more = f" and {len(wild) - NAMED:,} more" if len(wild) > NAMED else ""
        doubts.warnings.append(f"{quoted(column.name)} {why}, so check it: {', '.join(wild[:NAMED])}{more}")


def _new_in_file(row: OutcomeRow, name: str, column: Column, recorded: Held) -> tuple[int, str] | None:
    """A code's row and column. One that is recorded must not hold up an export that is sent again."""
    if recorded.get(row.participant, {}).get(name) == row.values[name]:
        return None
    return next(((number, heading) for of, number, heading in row.like_codes if of == column.name), None)


def _number(cell: float | str | None) -> float:
    """A result past an assay's limit stands at that limit."""
    return math.nan if cell is None else float(cell[1:]) if isinstance(cell, str) else cell


def _refusal(code: float, horizon: float | None) -> str:
    if_true = (
        Message(
            'give the endpoint "labels": {{"{value:.15g}": {value:.15g}}}', code="label_as_itself", value=code
        )
        if horizon is None
        else f"write any other time past the horizon of {horizon:.15g}, which counts the same"
    )
    return Message(
        "{value:.15g} looks like a code for missing, and is far from the endpoint's other values; "
        '{add it to "missing" in the mapping} or, if it is a true value, {if_true}',
        code="far_missing_code",
        value=code,
        if_true=if_true,
    )


class _Bulk:
    """The values that hang together: the middle half, and all that is reached from it without a wide gap."""

    def __init__(self, column: Column, numbers: Floats) -> None:
        self._is_log, self._floor = column.log, column.assay_limits.get("<") or -math.inf
        self.count, self.low, self.high, self.sd = len(numbers), -math.inf, math.inf, 0.0
        # Any time up to the horizon is possible, and a code past it would count as no event by then.
        self._longest = column.horizon and float(numbers.max(initial=column.horizon))
        if self._longest or self.count < (1 if column.sd else _FEW):
            return
        # Of two values, the earlier is trusted.
        oldest, numbers = max(numbers[0], self._floor), np.sort(np.maximum(numbers, self._floor))
        scaled = np.log(numbers) if self._is_log else numbers
        self.sd = column.sd or float(np.std(scaled - scaled[0]))
        if not self.sd:
            return
        first = (self.count + 1) // 4
        last = self.count - 1 - first
        if self.count == 2:
            first = last = int(oldest > numbers[0])
        else:
            # The declared SD may be too small, so the data's own counts too, by a measure that ignores slips.
            self.sd = max(self.sd, 1.4826 * float(np.median(np.abs(scaled - np.median(scaled)))))
        breaks = np.flatnonzero(np.diff(scaled) > WILD_GAP * self.sd)
        self.low = float(numbers[max(breaks[breaks < first], default=-1) + 1])
        self.high = float(numbers[min(breaks[breaks >= last], default=-1)])

    def doubts(self, value: float) -> bool:
        """Whether it is worth a warning. With no other values to go by, only a plain code is."""
        if value not in USUAL_CODES:
            return self._gap(value) > WILD_GAP
        return not (self.sd or self._longest or -9 <= value < 999)

    def _gap(self, value: float) -> float:
        """How far outside it is, in SDs."""
        value = max(value, self._floor)
        nearest = min(max(value, self.low), self.high)
        return abs(math.log(value / nearest) if self._is_log else value - nearest) / self.sd

    def shuns(self, code: float) -> bool:
        if self._longest:
            return code > _FAR_TIME * self._longest
        nearest = min(max(code, self.low), self.high)
        distance = abs(code - nearest)
        # 98 beside 85 is a value, whatever the SD.
        if distance <= min(abs(code), abs(nearest)) / 2:
            return False
        dwarfs_them = self.count >= 4 and abs(code) > 9 and distance > CODE_GAP * (self.high - self.low) > 0
        return dwarfs_them or self._gap(code) > CODE_GAP
