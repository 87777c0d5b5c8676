"""The finalists that no other beats, and what each gives up. All of it is judged on their fresh runs."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.phrases import counted, number
from psitrial.definition.translate import translate
from psitrial.simulations.report import Chance, Performance
from psitrial.simulations.studies.search.layouts import interim_looks, waits_for_looks

# Smaller differences are not worth a row of the table: in a chance, and as a share of a size or a duration.
_POINTS, _SHARE = 0.015, 0.03
_DOES = {
    "power": "meets the goal",
    "right": "gives a right answer",
    "finds_all": "finds every acceptable arm",
}


class Finalist(NamedTuple):
    design: TrialDefinition
    figures: Performance
    by_scenario: Sequence[Performance]  # in each that counts for power


def shortlist(
    present: Finalist, finalists: Sequence[Finalist], power: float | None, budget: int
) -> list[Finalist]:
    """The most powerful first or, if a `power` was asked for, the smallest that has it."""

    def has_power(each: Finalist) -> bool:
        return power is not None and not each.figures.power.falls_short_of(power)

    def by_size(each: Finalist) -> tuple[bool, int, float]:
        """One that has the power only to within its Monte Carlo error comes after the others."""
        rate = each.figures.power.rate
        return rate < (power or 0), each.figures.max_participants, -rate

    def by_power(each: Finalist) -> tuple[float, float]:
        return -each.figures.power.rate, each.figures.expected_size.mean

    # A design that cannot be afforded beats none that can.
    affordable = [present] if present.figures.max_participants <= budget else []
    # Those that miss the power are shown only if none has it, and never stand in for one that has.
    if enough := [each for each in finalists if has_power(each)]:
        ordered, kept = sorted(enough, key=by_size), list(filter(has_power, affordable))
    else:
        ordered, kept = sorted(finalists, key=by_power), list(affordable)
    rivals = [each.figures for each in (*affordable, *ordered)]
    for each in ordered:
        mine = each.figures
        is_beaten = any(_is_as_good(other, mine) and not _is_as_good(mine, other) for other in rivals)
        if not (is_beaten or any(_is_as_good(other.figures, mine, roughly=True) for other in kept)):
            kept.append(each)
    return [each for each in kept if each is not present]


def _is_as_good(one: Performance, other: Performance, *, roughly: bool = False) -> bool:
    """On every measure. `roughly` overlooks a difference that is slight, or within its Monte Carlo error."""

    def costs(figures: Performance) -> list[float]:
        return [figures.max_participants, *(a.mean for a in (figures.expected_size, figures.duration) if a)]

    # Power counts a wrong selection too, so it is not enough to have more of it.
    pairs = (one.power, other.power), (one.right, other.right), (one.finds_all, other.finds_all)
    chances = [(a, b) for a, b in pairs if a and b]
    if any(_is_lower(a, b, errors=1) if roughly else a.rate < b.rate for a, b in chances):
        return False
    return all(a <= b * (1 + _SHARE if roughly else 1) for a, b in zip(costs(one), costs(other), strict=True))


def gives_up(found: Finalist, present: Finalist) -> Iterator[str]:
    """Where it is worse than the present design, in sentences."""
    (design, ours, _), (before, theirs, _) = found, present
    if design.keep and min(design.keep) < min(before.keep or [len(before.arms)]):
        most = counted(min(design.keep), "candidate")
        yield f"It keeps only {most} to the end, so it may drop an acceptable arm."
        if not ours.finds_all:
            yield "Add a scenario in which several arms work to see what that costs."
    if design.futility and design.futility > (before.futility or 0):
        yield "Its futility rule can close an arm that works."
    # A right answer meets the goal, so one sentence serves for both.
    yield from islice(chain(_loss(found, present, "right"), _loss(found, present, "power")), 1)
    yield from _loss(found, present, "finds_all")
    if _is_lower(theirs.false_claim, ours.false_claim):
        yield (
            f"It makes a false claim in {ours.false_claim.rate:.1%} of trials under "
            f"“{ours.false_claim.scenario}”, up from {theirs.false_claim.rate:.1%}. δ is unchanged."
        )
    if ours.max_participants > theirs.max_participants:
        yield f"It may enrol {ours.max_participants - theirs.max_participants:,} more."
    if (more := ours.expected_size.mean - theirs.expected_size.mean) > _SHARE * theirs.expected_size.mean:
        yield f"It enrols {number(more, 2)} more on average."
    if ours.duration and theirs.duration and ours.duration.mean > (1 + _SHARE) * theirs.duration.mean:
        yield f"It lasts {ours.duration.mean / theirs.duration.mean - 1:.0%} longer."
    if waits_for_looks(design) and not waits_for_looks(before):
        unknown = "" if ours.duration else " Give the scenarios delays to see what that costs."
        yield f"Enrolment pauses for each interim look.{unknown}"
    if interim_looks(design) > interim_looks(before):
        yield f"It has {counted(interim_looks(design), 'interim look')} to conduct."
    if translate(design).rule.guarantee != "proven" == translate(before).rule.guarantee:
        yield "Its error rate rests on a large-sample test, so its result is recommended and never certified."


def _loss(found: Finalist, present: Finalist, measure: str) -> Iterator[str]:
    """In the scenario where it is greatest, which need not be the one with the least power."""
    pairs = (
        (getattr(ours, measure), getattr(theirs, measure))
        for ours, theirs in zip(found.by_scenario, present.by_scenario, strict=True)
    )
    if lower := [(mine, other) for mine, other in pairs if mine and _is_lower(mine, other, errors=0)]:
        mine, other = min(lower, key=lambda pair: pair[0].rate - pair[1].rate)
        doubt = "" if _is_lower(mine, other) else ", though that may be Monte Carlo error"
        yield (
            f"It {_DOES[measure]} in {mine.rate:.0%} of trials under “{mine.scenario}”, down from "
            f"{other.rate:.0%}{doubt}."
        )


def _is_lower(one: Chance, other: Chance, errors: float = 2) -> bool:
    """By enough to matter, and by so many standard errors."""
    return other.rate - one.rate > max(_POINTS, errors * math.hypot(one.rate_error, other.rate_error))
