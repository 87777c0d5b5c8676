"""An outcome value as users report it, and what each type of endpoint accepts."""

import math
from typing import Any

from psitrial import limits
from psitrial.definition.definition import Endpoint
from psitrial.definition.families.base import Objections
from psitrial.definition.families.base import Value as Value
from psitrial.definition.families.registry import family_of
from psitrial.definition.scales import scale_of

LIMIT_FIELDS = {"<": "lower_limit", ">": "upper_limit"}


def accepted(endpoint: Endpoint, value: Any) -> Value:
    """The value as it is stored. Raises ValueError with what would work."""
    if value is None:
        return None
    if not (family := family_of(endpoint)).is_number:
        return family.accepted(value)
    if not isinstance(value, float):
        if isinstance(value, str):
            return _past_limit(endpoint, value)
        if isinstance(value, list | dict) or (isinstance(value, bool) and not family.takes_booleans):
            raise ValueError("must be a number, or null if it is missing for good")
    if not abs(value) <= limits.MAGNITUDE:
        raise ValueError(f"must be a finite number within ±{limits.MAGNITUDE:g}; leave it out if pending")
    if objection := family.value_objection(endpoint, value):
        raise ValueError(objection)
    if endpoint.range:
        _check_range(endpoint.range, value)
    return float(value)


def limit_of(endpoint: Endpoint, sign: str) -> float | None:
    """The assay's limit that a result with this sign is past."""
    return endpoint.lower_limit if sign == "<" else endpoint.upper_limit


def is_below_limit(endpoint: Endpoint, value: Value) -> bool:
    if not isinstance(value, float | int | str) or endpoint.lower_limit is None:
        return False
    return not value.startswith(">") if isinstance(value, str) else value < endpoint.lower_limit


def is_above_limit(endpoint: Endpoint, value: Value) -> bool:
    if not isinstance(value, float | int | str) or endpoint.upper_limit is None:
        return False
    return value.startswith(">") if isinstance(value, str) else value > endpoint.upper_limit


def as_analysed(endpoint: Endpoint, value: Value) -> float:
    """The number that the analysis uses, in the endpoint's own units; NaN if there is none."""
    if endpoint.lower_limit is not None and is_below_limit(endpoint, value):
        return endpoint.lower_limit / 2
    if endpoint.upper_limit is not None and is_above_limit(endpoint, value):
        return endpoint.upper_limit
    if value is None:
        return math.nan
    family = family_of(endpoint)
    return float(value) if family.is_number and not isinstance(value, dict) else family.coded(value)


def widening_of(endpoint: Endpoint) -> float:
    """What an assay's limit adds to σ: half the jump in the analysed value there (docs/statistics.md).

    There is no jump at an upper limit.
    """
    if endpoint.lower_limit is None:
        return 0.0
    scale = scale_of(endpoint)
    return abs(scale.level(endpoint.lower_limit) - scale.level(as_analysed(endpoint, "<"))) / 2


def _past_limit(endpoint: Endpoint, text: str) -> str:
    text = text.strip()
    sign, limit = text[:1], limit_of(endpoint, text[:1])
    if sign not in LIMIT_FIELDS:
        raise ValueError("must be a number, or null if it is missing for good")
    if limit is None:
        example = "a value like '<10' needs a" if sign == "<" else "a value like '>1280' needs an"
        raise ValueError(f"{example} {LIMIT_FIELDS[sign]} on the endpoint")
    try:
        bound = float(text[1:])
    except ValueError:
        bound = math.nan
    if not (0 < bound <= limit if sign == "<" else limit <= bound <= limits.MAGNITUDE):
        side = "below" if sign == "<" else "above"
        raise ValueError(
            f"does not show that the result is {side} the assay's limit; if it is, write '{sign}{limit:g}'"
        )
    return f"{sign}{bound:.15g}"


def _check_range(possible: list[float | None], value: float) -> None:
    lowest, highest = possible
    if lowest is not None and value < lowest:
        raise ValueError(
            f"{value:.15g} is outside its range, which starts at {lowest:.15g}; check its source"
        )
    if highest is not None and value > highest:
        raise ValueError(f"{value:.15g} is outside its range, which ends at {highest:.15g}; check its source")


def limit_objections(endpoint: Endpoint) -> Objections:
    lowest, highest = endpoint.range or (None, None)
    if lowest is not None and highest is not None and lowest >= highest:
        yield "range", "give the lowest possible value, then the highest, such as [0, 100]"
    if (endpoint.upper_limit or math.inf) <= (endpoint.lower_limit or 0):
        yield "upper_limit", "must be above lower_limit"
