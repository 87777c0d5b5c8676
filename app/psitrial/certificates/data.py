"""What follows from a bundle's data alone. Issuing and verifying share it."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from psitrial.certificates.documents import ClosureRecord, Data, LookRecord
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.families.base import Value
from psitrial.definition.families.registry import family_of
from psitrial.definition.phrases import percent
from psitrial.definition.scales import to_engine
from psitrial.definition.values import as_analysed, is_above_limit, is_below_limit
from psitrial.engine.compiled import Floats
from psitrial.engine.looks import Closure
from psitrial.engine.parts import Retirement
from psitrial.engine.statuses import Status

BREACH = "shown to break a constraint"


def engine_values(definition: TrialDefinition, columns: Sequence[Sequence[Value]]) -> Floats:
    """Reported values, a column for each endpoint, as the engine takes them."""
    numbers = [
        [as_analysed(endpoint, value) for value in column]
        if endpoint.is_censored or not family_of(endpoint).is_number
        else column
        for endpoint, column in zip(definition.endpoints, columns, strict=True)
    ]
    return to_engine(definition, np.array(numbers, np.float64).T)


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
            by="the stopping rule",
            at=None,
        )
        for look in looks
        for arm in look.closed_as_infeasible
    ]


def analysed_flow(definition: TrialDefinition, data: Data) -> list[dict[str, Any]]:
    """By arm, the fields of its flow that count analysed participants."""
    analysed = Counter(data.arms)
    result: dict[str, dict[str, Any]] = {
        name: {"analysed": analysed[name], "missing": {}, "share_below_limit": {}}
        for name in definition.arm_names
    }
    for endpoint in definition.endpoints:
        column = list(zip(data.arms, data.values[endpoint.name], strict=True))
        missing = Counter(arm for arm, value in column if value is None)
        for name, counts in result.items():
            counts["missing"][endpoint.name] = missing[name]
        for share, limit, is_past in (
            ("share_below_limit", endpoint.lower_limit, is_below_limit),
            ("share_above_limit", endpoint.upper_limit, is_above_limit),
        ):
            if limit is None:
                continue
            past = Counter(arm for arm, value in column if is_past(endpoint, value))
            for name, counts in result.items():
                reported = analysed[name] - missing[name]
                counts.setdefault(share, {})[endpoint.name] = past[name] / reported if reported else None
    return list(result.values())


def retirement_text(retirement: Retirement) -> str:
    """Why a look gave an arm no more slots."""
    if retirement.chance is not None:
        chance = percent(retirement.chance, 2)
        return f"for futility: its chance of being shown acceptable had fallen to {chance}"
    if retirement.status == Status.OPTIMAL:
        return "shown to meet every constraint"
    return "shown to be below another arm"
