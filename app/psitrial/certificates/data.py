"""What follows from a bundle's data alone. Issuing and verifying share it."""

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from typing import Any

import numpy as np

from psitrial.certificates.documents.certificate import ClosureRecord, Data, LookRecord
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.families.base import Value
from psitrial.definition.families.registry import family_of
from psitrial.definition.phrases import percent
from psitrial.definition.scales import to_engine
from psitrial.definition.values import as_analysed, is_above_limit, is_below_limit
from psitrial.engine.compiled import Floats, Ints
from psitrial.engine.looks import Closure
from psitrial.engine.parts import Retirement
from psitrial.engine.statuses import Status

BREACH = "shown to break a constraint"
STOPPING_RULE = "the stopping rule"


def engine_values(definition: TrialDefinition, columns: Sequence[Sequence[Value]]) -> Floats:
    """Reported values, a column for each endpoint, as the engine takes them."""
    numbers = [
        [as_analysed(endpoint, value) for value in column]
        if endpoint.is_censored or not family_of(endpoint).is_number
        else column
        for endpoint, column in zip(definition.endpoints, columns, strict=True)
    ]
    return to_engine(definition, np.array(numbers, np.float64).T, coded=True)


def block_numbers(labels: Ints | None) -> list[int]:
    """In order of appearance, so that they tell no one's levels."""
    numbers: dict[int, int] = {}
    return [] if labels is None else [numbers.setdefault(label, len(numbers)) for label in labels.tolist()]


def barred_places(people: Sequence[Iterable[str]]) -> dict[str, list[int]]:
    """For `Data.barred`, from each participant's barred arms."""
    places: dict[str, list[int]] = {}
    for place, names in enumerate(people):
        for name in names:
            places.setdefault(name, []).append(place)
    return places


def decided_closures(closures: Sequence[ClosureRecord]) -> list[ClosureRecord]:
    """Those by people and safety rules, which a replay is told of. It finds the infeasible arms by itself."""
    return [closure for closure in closures if closure.cause != "infeasible"]


def engine_closures(definition: TrialDefinition, closures: Sequence[ClosureRecord]) -> list[Closure]:
    names = definition.arm_names
    told = decided_closures(closures)
    return [
        Closure(names.index(closure.arm), closure.action == "closed", closure.after_look) for closure in told
    ]


def infeasible_closures(looks: Sequence[LookRecord]) -> list[ClosureRecord]:
    return [
        ClosureRecord(
            arm=arm,
            action="closed",
            cause="infeasible",
            after_look=look.number,
            reason=BREACH,
            by=STOPPING_RULE,
            at=None,
        )
        for look in looks
        for arm in look.closed_as_infeasible
    ]


def all_closures(looks: Sequence[LookRecord], decided: Sequence[ClosureRecord]) -> list[ClosureRecord]:
    """Those for a breach among those by people and safety rules, in order."""
    return sorted([*infeasible_closures(looks), *decided], key=lambda closure: closure.after_look)


def shares_past_limits(
    definition: TrialDefinition, data: Data, left_out: Container[tuple[str, int]] = ()
) -> list[dict[str, Any]]:
    """By arm: the shares of its values that are past an assay's limits, but for some arms' cohorts."""
    result: dict[str, dict[str, Any]] = {name: {"share_below_limit": {}} for name in definition.arm_names}
    for endpoint in definition.endpoints:
        for share, limit, is_past in (
            ("share_below_limit", endpoint.lower_limit, is_below_limit),
            ("share_above_limit", endpoint.upper_limit, is_above_limit),
        ):
            if limit is None:
                continue
            rows = zip(data.arms, data.cohorts, data.values[endpoint.name], strict=True)
            column = [(arm, v) for arm, cohort, v in rows if v is not None and (arm, cohort) not in left_out]
            reported = Counter(arm for arm, _ in column)
            past = Counter(arm for arm, value in column if is_past(endpoint, value))
            for name, shares in result.items():
                found = past[name] / reported[name] if reported[name] else None
                shares.setdefault(share, {})[endpoint.name] = found
    return list(result.values())


def retirement_text(retirement: Retirement) -> str:
    """Why a look gave an arm no more slots."""
    if retirement.complete:
        return "having had its own last look"
    if retirement.chance is not None:
        chance = percent(retirement.chance, 2)
        if retirement.status == Status.NOT_SELECTED:
            return f"for not being among the arms kept: its chance of being shown acceptable was {chance}"
        return f"for futility: its chance of being shown acceptable had fallen to {chance}"
    if retirement.status == Status.OPTIMAL:
        return "shown to meet every constraint"
    return "shown to be below another arm"
