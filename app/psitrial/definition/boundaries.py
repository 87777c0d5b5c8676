"""The table of boundaries that goes into a protocol: what each planned look needs, to show each claim."""

import math
from collections.abc import Iterator
from typing import Literal

from pydantic import BaseModel, Field
from scipy.special import ndtr, ndtri

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.dose_response import trend_text
from psitrial.definition.phrases import counted, percent
from psitrial.definition.wording import Quantity, claim_text, quantities
from psitrial.engine.claims.evidence import Claim
from psitrial.engine.parts import Design, Guarantee
from psitrial.engine.problem import NOBODY
from psitrial.errors import Conflict
from psitrial.methods.staged.boundaries import planned_z
from psitrial.methods.staged.exact import planned_counts
from psitrial.methods.staged.interface.words import StagedWords
from psitrial.methods.staged.kinds import KindOfTest
from psitrial.methods.staged.multiplicity import procedure_of
from psitrial.methods.staged.plan import Planned, Purpose, planned_claims
from psitrial.methods.staged.schedule import Stages, stages_of
from psitrial.methods.staged.trend import planned_test

# The other arm's rates at which an exact test of two arms is put into words.
_SHOWN_RATES = (0.1, 0.3, 0.5)
PURPOSES = {
    "meets": "pass",
    "leads": "compare",
    "breaks": "drop",
    "meets-strictly": "displace others",
    "trend": "find a trend",
}
AS_PLANNED = (
    "Counts are for an arm with no value missing: each look finds its own, for the values that it has. "
    "Boundaries are as they stand before any arm is shown acceptable."
)


class Boundary(BaseModel):
    words: str = Field(description="The claim and what is needed to show it, as a sentence.")
    claim: str
    needs: str
    purpose: Purpose
    arms: list[str] = Field(description="The arms to which this boundary applies.")
    endpoint: str
    constraint: int | None = Field(description="An index into the definition's constraints.")
    direction: Literal["above", "below"]
    test: KindOfTest
    level: float = Field(
        description="The one-sided significance level over all looks, before another arm's share of δ is "
        "passed on."
    )
    n: int = Field(description="The number of values in the arm, if none is missing.")
    z: float | None = Field(
        description="The critical value of the combined z statistic. Null for an exact test."
    )
    events: int | None = Field(
        description="For one arm's rate, the critical number of events: a minimum if `direction` is "
        "`above`, and otherwise a maximum."
    )
    events_by_other: list[int | None] | None = Field(
        description="For a comparison of two rates, the critical number for each count in the other arm, "
        "from 0 up."
    )


class LookBoundaries(BaseModel):
    look: int
    per_arm: int
    participants: int = Field(description="The total sample size at this look, if only `keep` closes arms.")
    keep: int | None = Field(None, description="The most candidates that go on after it, if it selects.")
    spent: float = Field(
        description="The cumulative fraction of a claim's alpha that may be spent by this look."
    )
    z: float | None = Field(
        description="The critical value for the first experimental arm. Null if the look spends no alpha."
    )
    claims: list[Boundary]


class Boundaries(BaseModel):
    guarantee: Guarantee
    multiplicity: str | None = Field(None, description="Under `screen`: how the arms share δ, in a sentence.")
    added_arms: str | None = Field(None, description="With `max_arms`: how the table applies to later arms.")
    looks: list[LookBoundaries]


def boundaries_of(definition: TrialDefinition, design: Design) -> Boundaries:
    """With no value missing. Each look finds its exact counts anew, for the values that it has."""
    if not isinstance(design.schedule, Stages):
        raise Conflict(
            f"only stopping 'staged' has planned boundaries; this trial's is {definition.stopping!r}"
        )
    stages, groups = design.schedule, _alike(design)
    columns = [list(_by_look(definition, design, *group)) for group in groups]
    level = groups[0][1].levels if groups else (design.delta,)
    spent, z = stages.spent(level[0]), planned_z(stages, level)
    return Boundaries(
        guarantee=design.rule.guarantee,
        multiplicity=procedure_of(design).summary
        if design.problem.comparison.alone and definition.constraints
        else None,
        added_arms=" ".join(StagedWords().added_arms(definition)) if definition.max_arms else None,
        looks=[
            LookBoundaries(
                look=k + 1,
                per_arm=size,
                participants=stages.ends[k],
                keep=stages.keeps(k + 1),
                spent=spent[k] / level[0],
                z=_finite(z[k]),
                claims=[column[k] for column in columns],
            )
            for k, size in enumerate(stages.sizes)
        ],
    )


def look_heading(look: LookBoundaries) -> str:
    size = f"{look.per_arm:,} an arm, and at most {look.participants:,} in all"
    kept = f"; {counted(look.keep, 'candidate')} kept" if look.keep else ""
    return f"Look {look.look}: {size}; {percent(look.spent)} of the error spent{kept}"


def _alike(design: Design) -> list[tuple[Claim, Planned, list[int]]]:
    """One claim of each kind, with the arms that have it. Those that select an arm come first."""
    ratios, groups = stages_of(design).ratios, dict[object, tuple[Claim, Planned, list[int]]]()
    for claim, planned in planned_claims(design).items():
        sizes = ratios[claim.arm], claim.other != NOBODY and ratios[claim.other]
        arms = groups.setdefault((claim[2:], planned[:4], sizes), (claim, planned, []))[2]
        if planned.purpose == "trend":
            arms += [arm for arm in range(design.arms) if arm != design.problem.control]
        elif claim.arm not in arms:
            arms.append(claim.arm)
    selects = [group for group in groups.values() if group[1].purpose in ("trend", "meets", "leads")]
    return selects + [group for group in groups.values() if group not in selects]


def _by_look(
    definition: TrialDefinition, design: Design, claim: Claim, planned: Planned, arms: list[int]
) -> Iterator[Boundary]:
    stages, quantity = stages_of(design), quantities(definition)[claim.measure]
    other = (
        "" if claim.other == NOBODY else "the control" if planned.constraint is not None else "another arm"
    )
    text, above = claim_text(claim, quantity, other), claim.side * quantity.scale.sign > 0
    if planned.purpose == "trend":
        text, above = trend_text(definition), quantity.scale.sign > 0
    counts = planned_counts(stages, claim, planned.levels) if planned.method == "exact" else None
    for k, size in enumerate(stages.sizes):
        n, z, events = size * int(stages.ratios[claim.arm]), None, None
        if counts is None:
            z = _finite(planned_z(stages, planned.levels)[k])
            needs = "" if z is None else _z_words(design, planned, z, is_first=not k)
            if planned.purpose == "trend" and z is not None and not k:
                critical = planned_test(design).largest.critical_value(float(ndtr(-z)))
                needs += f", which takes a contrast statistic of {critical:.2f}"
        else:
            events = _as_reported(counts[k], n, quantity)
            needs = _count_words(events, n, above, other)
        needs = needs or "cannot be shown yet"
        yield Boundary(
            words=f"{text}: {needs}",
            claim=text,
            needs=needs,
            purpose=planned.purpose,
            arms=[definition.arms[arm].name for arm in arms],
            endpoint=quantity.name,
            constraint=planned.constraint,
            direction="above" if above else "below",
            test=planned.method,
            level=planned.levels[0],
            n=n,
            z=z,
            events=events[0] if events and not other else None,
            events_by_other=events if other else None,
        )


def _z_words(design: Design, planned: Planned, z: float, *, is_first: bool) -> str:
    procedure = procedure_of(design)
    if planned.purpose != "meets" or not design.problem.comparison.alone:
        return f"z at least {z:.3f}"
    level, words = (float(ndtr(-z)),), f"{procedure.statistic} at least {z:.3f}"
    if is_first and (own := procedure.own_levels(design, level)) != level:
        return f"{words} (the leader's own z about {-ndtri(own[0]):.2f})"
    return words


def _as_reported(counts: list[int | None], n: int, quantity: Quantity) -> list[int | None]:
    """Where lower is better, the engine counts those without the event."""
    if quantity.scale.sign > 0:
        return counts
    return [None if count is None else n - count for count in reversed(counts)]


def _count_words(events: list[int | None], n: int, above: bool, other: str) -> str:
    bound, m = "at least" if above else "at most", len(events) - 1
    if not other:
        return "" if events[0] is None else f"{bound} {events[0]:,} of {n:,}"
    possible = [(count, y) for y, count in enumerate(events) if count is not None]
    usual = {round(rate * m) for rate in _SHOWN_RATES}
    cases = [case for case in possible if case[1] in usual] or possible[:1]
    if not cases:
        return ""
    (ours, theirs), *others = cases
    more = "".join(f"; {count:,} where it has {y:,}" for count, y in others)
    return f"{bound} {ours:,} of {n:,} where {other} has {theirs:,} of {m:,}{more}"


def _finite(z: float) -> float | None:
    return z if math.isfinite(z) else None
