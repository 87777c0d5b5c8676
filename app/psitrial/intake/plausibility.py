"""Numbers that lie far from their endpoint's others: codes for missing, and slips of the hand."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from psitrial.definition.covariates import Covariate
from psitrial.definition.definition import Endpoint, TrialDefinition
from psitrial.definition.families.registry import family_of
from psitrial.definition.values import Value
from psitrial.engine.compiled import Floats
from psitrial.errors import Fault, quoted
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
_LIKE_A_CODE = "looks like a code for missing"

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
    doubts = _doubts(definition, rows, recorded(False))
    return _doubts(definition, rows, recorded(True)) if doubts.faults or doubts.warnings else doubts


def far_codes(measured: Endpoint | Covariate, rows: Sequence[OutcomeRow]) -> list[float]:
    """The usual codes that would be refused among these rows alone."""
    doubts = Doubts()
    _judge_any(measured, rows, {}, doubts)
    return sorted(doubts.codes)


def _doubts(definition: TrialDefinition, rows: Sequence[OutcomeRow], recorded: Held) -> Doubts:
    doubts = Doubts()
    for endpoint in definition.endpoints:
        _judge_any(endpoint, rows, recorded, doubts)
    for covariate in definition.covariates:
        _judge_any(covariate, rows, recorded, doubts)
    return doubts


def _judge_any(
    measured: Endpoint | Covariate, rows: Sequence[OutcomeRow], held: Held, doubts: Doubts
) -> None:
    if isinstance(measured, Covariate):
        measured = Endpoint.model_construct(
            name=measured.name, type="lognormal" if measured.log else "normal"
        )
    family, name = family_of(measured), measured.name
    if family.is_timed:
        _judge_times(measured, rows, held, doubts)
    elif not family.has_sd or measured.range is not None:
        # These are no measurements, or a stated range has already decided.
        return
    elif sd := measured.sd or _own_sd(name, [*(row.values for row in rows), *held.values()], log=family.log):
        _judge(measured.model_copy(update={"sd": sd}), rows, held, doubts)
    else:
        sent = ((row, value) for row in rows if isinstance(value := row.values.get(name), float))
        _warn(doubts, name, _LIKE_A_CODE, [(row, value) for row, value in sent if _is_plain_code(value)])


def _own_sd(name: str, known: list[Mapping[str, Value]], *, log: bool) -> float | None:
    """Where none is declared. It takes a few values that differ."""
    usual = [n for values in known if isinstance(n := values.get(name), float) and n not in USUAL_CODES]
    sd = float(np.std(np.log(usual) if log else usual)) if len(usual) >= _FEW else 0.0
    return sd if sd > 1e-9 else None


def _judge_times(endpoint: Endpoint, rows: Sequence[OutcomeRow], recorded: Held, doubts: Doubts) -> None:
    """Any time up to the horizon is possible. A code past it would count as no event by then."""
    name, horizon = endpoint.name, endpoint.horizon or math.inf
    sent = [(row, value["time"]) for row in rows if isinstance(value := row.values.get(name), dict)]
    if not (codes := [(row, time) for row, time in sent if time > horizon and time in USUAL_CODES]):
        return
    earlier = [value["time"] for values in recorded.values() if isinstance(value := values.get(name), dict)]
    others = [time for time in (horizon, *earlier, *(time for _, time in sent)) if time not in USUAL_CODES]
    longest, wild = max(others, default=horizon), []
    for row, time in codes:
        if time <= _FAR_TIME * max(longest, horizon):
            continue
        if place := _new_in_file(row, name, recorded):
            doubts.codes.add(time)
            doubts.faults.append(Fault(_refusal(time, horizon), None, *place, row.participant))
        else:
            wild.append((row, time))
    _warn(doubts, name, _LIKE_A_CODE, wild)


def _judge(endpoint: Endpoint, rows: Sequence[OutcomeRow], recorded: Held, doubts: Doubts) -> None:
    name = endpoint.name
    sent = [row.values.get(name) for row in rows]
    if not any(isinstance(value, float) for value in sent):
        return
    replaced = {row.participant for row in rows if name in row.values} if recorded else set()
    earlier = [values.get(name) for who, values in recorded.items() if who not in replaced]
    numbers = np.array([value if isinstance(value, float) else _number(value) for value in earlier + sent])
    is_code = np.isin(numbers, _CODES)
    bulk, wild = _Bulk(endpoint, numbers[~is_code]), []
    is_odd = is_code | (numbers < bulk.low) | (numbers > bulk.high)
    for index in np.flatnonzero(is_odd[len(earlier) :]).tolist():
        row, value = rows[index], sent[index]
        if not isinstance(value, float):
            continue
        if value not in USUAL_CODES:
            if bulk.gap(value) > WILD_GAP:
                wild.append((row, value))
        elif bulk.is_empty:
            if _is_plain_code(value):
                wild.append((row, value))
        elif bulk.shuns(value):
            if place := _new_in_file(row, name, recorded):
                doubts.codes.add(value)
                doubts.faults.append(Fault(_refusal(value), None, *place, row.participant))
            else:
                wild.append((row, value))
    _warn(doubts, name, _LIKE_A_CODE if bulk.is_empty else "is far from its other values", wild)


def _is_plain_code(value: float) -> bool:
    """Worth a warning with no other value to go by."""
    return value in USUAL_CODES and not -9 <= value < 999


def _new_in_file(row: OutcomeRow, name: str, recorded: Held) -> tuple[int, str] | None:
    """A code's row and column. One that is recorded must not hold up an export that is sent again."""
    if recorded.get(row.participant, {}).get(name) == row.values[name]:
        return None
    return next(((number, column) for of, number, column in row.like_codes if of == name), None)


def _warn(doubts: Doubts, name: str, why: str, wild: list[tuple[OutcomeRow, float]]) -> None:
    if wild:
        named = ", ".join(f"{value:.15g} for {quoted(row.participant)}" for row, value in wild[:NAMED])
        more = f" and {len(wild) - NAMED:,} more" if len(wild) > NAMED else ""
        doubts.warnings.append(f"{quoted(name)} {why}, so check it: {named}{more}")


def _number(value: Value) -> float:
    """A result past an assay's limit stands at that limit."""
    return float(value[1:]) if isinstance(value, str) and value[0] in "<>" else math.nan


def _refusal(code: float, horizon: float | None = None) -> str:
    if_true = (
        f'give the endpoint "labels": {{"{code:.15g}": {code:.15g}}}'
        if horizon is None
        else f"write any other time past the horizon of {horizon:.15g}, which counts the same"
    )
    return (
        f"{code:.15g} looks like a code for missing, and is far from the endpoint's other values; add it to "
        f'"missing" in the mapping or, if it is a true value, {if_true}'
    )


class _Bulk:
    """The values that hang together: the middle half, and all that is reached from it without a wide gap."""

    def __init__(self, endpoint: Endpoint, numbers: Floats) -> None:
        self._is_log, self._floor = family_of(endpoint).log, endpoint.lower_limit or -math.inf
        numbers = np.maximum(numbers[~np.isnan(numbers)], self._floor)
        self.count = len(numbers)
        self.is_empty = not self.count
        self.low, self.high, self._sd = -math.inf, math.inf, endpoint.sd or 0.0
        if self.is_empty:
            return
        # Of two values, the earlier is trusted.
        oldest, numbers = numbers[0], np.sort(numbers)
        scaled = np.log(numbers) if self._is_log else numbers
        first = (self.count + 1) // 4
        last = self.count - 1 - first
        if self.count == 2:
            first = last = int(oldest > numbers[0])
        else:
            # The declared SD may be too small, so the data's own counts too, by a measure that ignores slips.
            self._sd = max(self._sd, 1.4826 * float(np.median(np.abs(scaled - np.median(scaled)))))
        breaks = np.flatnonzero(np.diff(scaled) > WILD_GAP * self._sd)
        self.low = float(numbers[max(breaks[breaks < first], default=-1) + 1])
        self.high = float(numbers[min(breaks[breaks >= last], default=-1)])

    def gap(self, value: float) -> float:
        """How far outside it is, in SDs."""
        value = max(value, self._floor)
        nearest = min(max(value, self.low), self.high)
        return abs(math.log(value / nearest) if self._is_log else value - nearest) / self._sd

    def shuns(self, code: float) -> bool:
        nearest = min(max(code, self.low), self.high)
        distance = abs(code - nearest)
        # 98 beside 85 is a value, whatever the SD.
        if distance <= min(abs(code), abs(nearest)) / 2:
            return False
        dwarfs_them = self.count >= 4 and abs(code) > 9 and distance > CODE_GAP * (self.high - self.low) > 0
        return dwarfs_them or self.gap(code) > CODE_GAP
