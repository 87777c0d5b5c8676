"""An outcome value as users report it, and what each type of endpoint accepts."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from psitrial import limits
from psitrial.definition.columns import Column, number_within, range_objections
from psitrial.definition.covariates import Covariate
from psitrial.definition.families.base import Objections
from psitrial.definition.families.base import Value as Value
from psitrial.definition.families.registry import FAMILIES, family_of
from psitrial.definition.parts.endpoint import Endpoint
from psitrial.definition.phrases import plain_text
from psitrial.definition.scales import scale_of
from psitrial.errors import Message

LIMIT_FIELDS = {"<": "lower_limit", ">": "upper_limit"}


def accepted(endpoint: Endpoint, value: Any) -> Value:
    """The value as it is stored. Raises ValueError with what would work."""
    if value is None:
        return None
    if not (family := family_of(endpoint)).is_number:
        return family.accepted(value)
    if isinstance(value, str):
        return _past_limit(endpoint, value)
    number = number_within(None, float(value) if isinstance(value, bool) and family.takes_booleans else value)
    if objection := family.value_objection(endpoint, number):
        raise ValueError(objection)
    return number_within(endpoint.range, number) if endpoint.range else number


def columns_of(measured: Endpoint | Covariate) -> list[Column]:
    """Those that a value takes in a file or an export, each under its default heading."""
    if isinstance(measured, Covariate):
        return [_covariate_column(measured)]
    family = family_of(measured)
    columns = family.columns or [_only_column(measured)]
    return [replace(column, name=column.name.format(measured.name)) for column in columns]


def _only_column(endpoint: Endpoint) -> Column:
    family = family_of(endpoint)
    assay_limits = {sign: limit_of(endpoint, sign) for sign in LIMIT_FIELDS}
    past = zip(("Below", "Above"), assay_limits.items(), strict=True)
    return Column(
        partial(accepted, endpoint),
        expected=family.expected,
        words=family.words,
        levels=family.levels,
        log=family.log,
        assay_limits=assay_limits,
        # A stated range has already decided what is possible.
        is_measured=family.has_sd and endpoint.range is None,
        sd=endpoint.sd,
        hint=" ".join(f"{side} the assay's limit, type {sign}{at:g}." for side, (sign, at) in past if at),
        choices={"1": "Yes", "0": "No"} if family.takes_booleans else {each: each for each in family.levels},
    )


def _covariate_column(covariate: Covariate) -> Column:
    advice = Message(
        'a covariate has no limits; give the number that this counts as {with "labels" in the mapping}',
        code="covariate_past_limit",
    )
    return Column(
        covariate.accepted,
        name=covariate.name,
        levels=tuple(covariate.levels or ()),
        is_category=covariate.is_category,
        log=covariate.log,
        without_limits=advice,
        is_measured=not covariate.is_category and covariate.range is None,
        choices={level: level for level in covariate.levels or ()},
    )


def cell_of(column: Column, value: Any) -> float | str | None:
    """A value's part in one of its columns."""
    cell = value.get(column.key) if isinstance(value, dict) else value
    return float(cell) if isinstance(cell, bool) else cell


def value_text(value: Any) -> str:
    """A value in full, or a list or an object of values. Its keys show which family words a value."""
    if isinstance(value, list):
        return ", ".join(map(value_text, value))
    if not isinstance(value, Mapping):
        return plain_text(value)
    for family in FAMILIES.values():
        with suppress(ValueError):
            if family.columns and family.accepted(value) is not None:
                return family.text(value)
    return ", ".join(f"{name} {value_text(part)}" for name, part in value.items())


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
        raise ValueError(Message("must be a number, or null if it is missing for good", code="not_a_number"))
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


def limit_objections(endpoint: Endpoint) -> Objections:
    yield from range_objections(endpoint.range)
    if (endpoint.upper_limit or math.inf) <= (endpoint.lower_limit or 0):
        yield "upper_limit", Message("must be above {lower_limit}")
