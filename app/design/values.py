"""An outcome value as users report it, and what each type of endpoint accepts."""

import math

from app import limits
from app.design.definition import Endpoint
from app.design.families.registry import family_of
from app.design.scales import scale_of

# A number; "<10" for a result below an assay's limit; or None, which is missing for good.
Value = float | str | None


def accepted(endpoint: Endpoint, value: Value) -> Value:
    """The value as it is stored. Raises ValueError with what would work."""
    if value is None:
        return None
    if isinstance(value, str):
        return _below_limit(endpoint, value)
    if not abs(value) <= limits.MAGNITUDE:
        raise ValueError(f"must be a finite number within ±{limits.MAGNITUDE:g}; leave it out if pending")
    if objection := family_of(endpoint).value_objection(endpoint, value):
        raise ValueError(objection)
    return float(value)


def is_below_limit(endpoint: Endpoint, value: Value) -> bool:
    if value is None or endpoint.lower_limit is None:
        return False
    return isinstance(value, str) or value < endpoint.lower_limit


def as_analysed(endpoint: Endpoint, value: Value) -> float:
    """The number that the analysis uses, in the endpoint's own units; NaN if there is none."""
    if endpoint.lower_limit is not None and is_below_limit(endpoint, value):
        return endpoint.lower_limit / 2
    return math.nan if value is None else float(value)


def widening_of(endpoint: Endpoint) -> float:
    """What an assay's limit adds to σ: half the jump in the analysed value there (docs/statistics.md)."""
    if endpoint.lower_limit is None:
        return 0.0
    scale = scale_of(endpoint)
    return abs(scale.level(endpoint.lower_limit) - scale.level(as_analysed(endpoint, "<"))) / 2


def _below_limit(endpoint: Endpoint, text: str) -> str:
    text = text.strip()
    if not text.startswith("<"):
        raise ValueError("must be a number, or null if it is missing for good")
    if endpoint.lower_limit is None:
        raise ValueError("a value like '<10' needs a lower_limit on the endpoint")
    try:
        bound = float(text[1:])
    except ValueError:
        bound = math.nan
    if not 0 < bound <= endpoint.lower_limit:
        raise ValueError(f"write a result below the assay's limit as '<{endpoint.lower_limit:g}'")
    return f"<{bound:.15g}"
