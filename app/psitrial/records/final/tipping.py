"""How far the missing values would have to differ to overturn a claim (docs/ending.md#tipping-points).

If a share f of an arm's values is missing, and they differ by d from what the analysis assumes, the arm's
mean moves by f d. So does a claim's confidence bound, whose distance from the estimate is kept.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from psitrial.records.final.analyses import Fitted
from psitrial.records.final.documents import Gap
from psitrial.records.final.finished import Finished

_BEYOND_ANY_VALUE = 1e30
_LARGEST_LOG = 700.0


@dataclass(frozen=True)
class Missing:
    """One arm's missing values, moved against a claim."""

    arm: str
    analysed: int
    rooms: Sequence[float]  # for each: how far it could move that way, and still be a possible value
    downwards: bool
    # The arm's mean, if the claim is on its logarithm and the values are not.
    ratio_to: float | None = None
    weight: float = 1.0  # of the arm's mean in what the claim is about
    shares: Sequence[float] = ()  # for each: how much of it is missing, where that is not all

    def moves(self, shift: float) -> float:
        """How far the claim's bound moves, if each value moves by `shift` or as far as it can."""
        parts = zip_longest(self.rooms, self.shares, fillvalue=1.0)
        moved = sum(share * min(shift, room) for room, share in parts) / max(self.analysed, 1)
        if self.ratio_to is None or not moved:
            return moved
        after = self.ratio_to - moved if self.downwards else self.ratio_to + moved
        return abs(math.log(after / self.ratio_to)) if min(after, self.ratio_to) > 0 else math.inf


def tipping_shift(arms: Sequence[Missing], slack: float) -> float | None:
    """The least shift that uses up a claim's `slack`. None if no possible values would."""

    def overturns(shift: float) -> bool:
        return sum(arm.weight * arm.moves(shift) for arm in arms) > slack

    if not overturns(high := _BEYOND_ANY_VALUE):
        return None
    low = 0.0
    while high - low > 1e-9 * high and high > 1 / _BEYOND_ANY_VALUE:
        middle = (low + high) / 2
        low, high = (low, middle) if overturns(middle) else (middle, high)
    return high


def gaps_of(
    trial: Finished,
    sides: Sequence[Sequence[Missing]],
    measure: int,
    shift_of: Callable[[Sequence[Missing]], float | None],
) -> tuple[list[Gap], float | None]:
    """Each side of a claim by itself, and the shift in all of them at once."""

    def shift_in(arms: Sequence[Missing]) -> float | None:
        shift = shift_of(arms)
        is_logged = _has_logged_values(trial, measure)
        return math.exp(min(shift, _LARGEST_LOG)) if shift is not None and is_logged else shift

    gaps = [
        Gap(
            arms=[arm.arm for arm in side],
            analysed=sum(arm.analysed for arm in side),
            missing=sum(len(arm.rooms) for arm in side),
            direction="lower" if side[0].downwards else "higher",
            shift=shift_in(side),
        )
        for side in sides
    ]
    return gaps, shift_in([arm for side in sides for arm in side])


def _has_logged_values(trial: Finished, measure: int) -> bool:
    quantity = trial.measures[measure]
    return quantity.scale.log and quantity.family.has_sd


def missing_in(trial: Finished, concluded: Fitted, arm: int, measure: int, *, downwards: bool) -> Missing:
    definition, quantity = trial.definition, trial.measures[measure]
    people, family = [p for p in concluded.people if p.arm == arm], quantity.family
    mean, is_logged = concluded.estimate(arm, measure).mean, _has_logged_values(trial, measure)
    low, high = _possible(trial, measure)
    if not family.is_transitive and arm == trial.design.problem.control:
        # Its values matter by how they rank against another arm's, and not against its own.
        chances = [concluded.estimate(other, measure).mean for other in range(trial.design.arms)]
        mean = 1 - (min if downwards else max)((each for each in chances if each is not None), default=0.5)

    def room(assumed: float | None) -> float:
        if assumed is None or is_logged:
            return math.inf
        return max(assumed - low if downwards else high - assumed, 0.0)

    event = trial.design.problem.events.get(measure)
    name = definition.endpoint_names[event.endpoint] if event else quantity.name
    shares = [share for person in people if (share := family.unobserved(person.values.get(name)))]
    rooms = [room(mean)] * (len(shares) + len(people) - concluded.with_value(arm, measure))
    for person in people:
        value = person.values.get(name)
        if name in (imputed := person.imputed(definition)):
            rooms.append(room(imputed[name]))
        elif family.is_unfinished(value) and (followed := family.follow_up(value)):
            # Their time could lie anywhere from the last contact to the horizon.
            rooms.append(high - followed.time)
    ratio_to = mean if quantity.scale.log and not is_logged else None
    return Missing(definition.arm_names[arm], len(people), rooms, downwards, ratio_to, shares=shares)


def _possible(trial: Finished, measure: int) -> tuple[float, float]:
    """The lowest and the highest mean, in the endpoint's units."""
    if measure in trial.design.problem.events:
        return 0.0, 1.0
    quantity, endpoints = trial.measures[measure], trial.definition.endpoints
    low, high = (0.0, math.inf) if quantity.scale.log else quantity.family.possible_means
    stated = (endpoints[measure].range if measure < len(endpoints) else None) or (None, None)
    return low if stated[0] is None else stated[0], high if stated[1] is None else stated[1]
