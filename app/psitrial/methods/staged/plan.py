"""The claims that a design may make, each with its test and its level. All of it is fixed at the lock."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import permutations
from typing import Literal, NamedTuple

from psitrial.engine.claims.evidence import Claim, breaks, leads, meets, meets_strictly
from psitrial.engine.parts import Design
from psitrial.methods.staged.kinds import KindOfTest, method_for
from psitrial.methods.staged.multiplicity import procedure_of
from psitrial.methods.staged.sequential import Levels, Targets

Purpose = Literal["meets", "breaks", "meets-strictly", "leads", "trend"]


class Planned(NamedTuple):
    purpose: Purpose
    constraint: int | None
    method: KindOfTest
    levels: Levels  # before any arm is accepted
    looser: Claim | None = None  # it is shown only if this one is


@lru_cache(maxsize=32)
def planned_claims(design: Design) -> dict[Claim, Planned]:
    claims: dict[Claim, Planned] = {}
    for claim, planned in _claims(design):
        # Two constraints may ask the same thing.
        if claim not in claims or (claims[claim].purpose == "breaks" and planned.purpose == "meets"):
            claims[claim] = planned
    return claims


class Alike(NamedTuple):
    """The planned claims about the same arms and measure, which are tested on the same data."""

    claims: list[Claim]
    targets: Targets
    method: KindOfTest


@lru_cache(maxsize=32)
def alike_claims(design: Design) -> list[Alike]:
    """All but that of a trend."""
    groups = defaultdict[tuple[object, ...], list[Claim]](list)
    for claim, planned in (planned_by_claim := planned_claims(design)).items():
        if planned.purpose != "trend":
            groups[claim[:3]].append(claim)
    return [
        Alike(claims, tuple(claim[3:] for claim in claims), planned_by_claim[claims[0]].method)
        for claims in groups.values()
    ]


@lru_cache(maxsize=32)
def placed_claims(design: Design) -> dict[Claim, tuple[int, Planned]]:
    """Each with the place of its test: that of a trend comes first, and then those of the `alike_claims`."""
    planned, claims = planned_claims(design), [trend_claim(design)] if design.dose_response else []
    claims += [claim for alike in alike_claims(design) for claim in alike.claims]
    return {claim: (place, planned[claim]) for place, claim in enumerate(claims)}


@lru_cache(maxsize=32)
def screened_claims(design: Design) -> dict[Claim, int]:
    """Those among which a multiplicity procedure shares δ, with their places."""
    is_screen, placed = design.problem.comparison.alone, placed_claims(design)
    planned = planned_claims(design).items()
    return {claim: placed[claim][0] for claim, its in planned if is_screen and its.purpose == "meets"}


def unproven_measures(design: Design) -> list[int]:
    """The measures that have a test whose level holds only in large samples."""
    covariates = design.covariates
    return sorted(
        {
            claim.measure
            for claim, planned in planned_claims(design).items()
            if planned.method == "large-sample"
            or (covariates and not covariates.allows_proof(claim.measure, claim.other))
        }
    )


def trend_claim(design: Design) -> Claim:
    """That the response depends on the dose. It has no side, and its two arms only stand for them all."""
    assert design.dose_response is not None
    top = int(design.dose_response.doses.argmax())
    return Claim(top, design.problem.control, design.dose_response.measure, 0.0, 0.0)


def _claims(design: Design) -> Iterator[tuple[Claim, Planned]]:
    problem, comparison = design.problem, design.problem.comparison
    candidates = [arm for arm in range(design.arms) if arm != problem.control]
    level = design.delta / design.goal.ways_to_err(design)
    # Where every status is promised, a tie makes a claim with no margin false in both directions.
    tied = level / 2 if design.goal.simultaneous else level

    # The trend is a gatekeeper: no arm is shown to meet a constraint before it is shown.
    gate = design.dose_response and trend_claim(design)
    if gate:
        is_exact = method_for(design, *gate[:3]) == "gaussian"
        yield gate, Planned("trend", None, "gaussian" if is_exact else "large-sample", (design.delta,))

    for arm in candidates:
        screened = procedure_of(design).levels(design, arm, frozenset()) if comparison.alone else None
        for k, measure in enumerate(problem.constrained.tolist()):
            method = method_for(design, arm, int(problem.other[k]), measure)
            levels = screened or (level if problem.tolerance[k] else tied,)
            yield meets(problem, arm, k), Planned("meets", k, method, levels, gate)
            yield breaks(problem, arm, k), Planned("breaks", k, method, levels[:1])
            if comparison.strict and problem.tolerance[k]:
                strictly = Planned("meets-strictly", k, method, levels, meets(problem, arm, k))
                yield meets_strictly(problem, arm, k), strictly

    for arm, other in () if comparison.alone else permutations(candidates, 2):
        for c, measure in enumerate(problem.compared.tolist()):
            method = method_for(design, arm, other, measure)
            margins = sorted({0.0, problem.margin[c], problem.cover_margin[c]}, reverse=True)
            for wider, margin in zip([None, *margins], margins, strict=False):
                looser = None if wider is None else leads(problem, arm, other, c, wider)
                planned = Planned("leads", None, method, (level if margin else tied,), looser)
                yield leads(problem, arm, other, c, margin), planned
