"""Which designs a search tries, and which go on. Each heat changes some choices in the last one's leaders,
and halves its field as the runs double (successive halving).

Designs of unlike power are compared by what each would cost if it were scaled to the same power. That is
only a guide to what is worth trying, and no figure that is reported comes from it.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import NamedTuple, TypeVar

from scipy.special import ndtri

from psitrial.definition.definition import TrialDefinition
from psitrial.simulations.report import Average, Performance
from psitrial.simulations.runs.bench import Bench
from psitrial.simulations.runs.summary import rate_error
from psitrial.simulations.scenarios.scenario import joining_faults
from psitrial.simulations.studies.search.layouts import Layout, Layouts, choices_in
from psitrial.simulations.studies.search.measures import Case
from psitrial.simulations.studies.search.race import SIZE_ONLY_SHARE, Race

T = TypeVar("T")
FINALISTS = 5
_LEADERS = 4
# In each round of a heat: the most designs, and their runs so far as a share of the study's.
_ROUNDS = ((24, 1 / 8), (12, 1 / 4), (6, 1 / 2))
_LAST_ROUND = (6, 1.0)
_PILOTS, _PILOT_SHARE, _FITTINGS = 3, 1 / 4, 3
# A budget's leader is also shown at this share of it.
_SMALLER = 0.8
# In power. An interim look is work, so a design that has another must gain at least this much by it.
_PRICE_OF_A_LOOK = 0.005
# A step to a new size is at most this factor.
_LONGEST_STEP = 3


class Entrant(NamedTuple):
    layout: Layout
    design: TrialDefinition


class Standing(NamedTuple):
    entrant: Entrant
    figures: Performance
    runs: int


def passes(for_power: int, others: int, *, sizes: bool) -> int:
    """The most runs that a search takes before its finalists are confirmed, in units of the study's runs."""
    shares = [0, *(share for _, share in _ROUNDS)]
    heat = sum(most * (share - before) for (most, share), before in zip(_ROUNDS, shares, strict=False))
    last = _PILOTS * _PILOT_SHARE + FINALISTS * _FITTINGS if sizes else _LAST_ROUND[0] * (1 - shares[-1])
    return math.ceil((3 * heat + last) * (for_power + SIZE_ONLY_SHARE * others))


class Heats:
    def __init__(self, bench: Bench, trial: TrialDefinition, cases: Sequence[Case], budget: int) -> None:
        self._bench, self._trial, self._cases, self._budget = bench, trial, cases, budget
        self._layouts = Layouts(trial)
        self.tried: set[str] = set()

    def for_budget(self) -> list[TrialDefinition]:
        """The finalists, with at most the budget's participants."""
        leaders = self._leaders(self._budget, None)[: FINALISTS - 1]
        smaller = self._entrants([each.entrant.layout for each in leaders[:1]], int(_SMALLER * self._budget))
        return [entrant.design for entrant in chain((each.entrant for each in leaders), smaller)]

    def for_power(self, power: float) -> list[TrialDefinition]:
        """The finalists, each at about the smallest size at which it has this power."""
        size, race = min(self._trial.max_participants, self._budget), self._race("pilot")
        for _ in range(_PILOTS):
            # A design too small for its looks starts from the budget, at which some design is possible.
            entrants = chain.from_iterable(
                self._entrants(self._layouts.first(), each) for each in (size, self._budget)
            )
            for standing in self._run(race, list(islice(entrants, 1)), _PILOT_SHARE):
                size = self._size_for(standing, power)
        return self._fitted(self._leaders(size, power)[:FINALISTS], power)

    def _leaders(self, size: int, power: float | None) -> list[Standing]:
        """After three heats. With a `power`, each is run at the size that the last one's leader needs."""
        layouts, last = self._layouts, () if power else (_LAST_ROUND,)
        leaders = self._heat("looks", layouts.first(), size, _ROUNDS)
        for name, varied, rounds in (
            ("allocation", layouts.allocations, _ROUNDS),
            ("stopping", layouts.stopping_rules, (*_ROUNDS, *last)),
        ):
            if power and leaders:
                size = self._size_for(leaders[0], power)
            parents = [each.entrant.layout for each in leaders[:_LEADERS]]
            field = chain(parents, _in_turn(map(varied, parents)))
            leaders = self._heat(name, field, size, rounds) or leaders
        return leaders

    def _heat(
        self, name: str, layouts: Iterable[Layout], size: int, rounds: Sequence[tuple[int, float]]
    ) -> list[Standing]:
        race, standings = self._race(name), []
        entrants: Iterable[Entrant] = self._entrants(layouts, size)
        for most, share in rounds:
            standings = self._ranked(self._run(race, list(islice(entrants, most)), share))
            entrants = [each.entrant for each in standings]
        return standings

    def _fitted(self, leaders: Sequence[Standing], power: float) -> list[TrialDefinition]:
        """An exact test's power is a sawtooth in the size, so a size is taken only once it has been tried.
        It must clear the power by half a standard error, or half of those taken would truly fall short."""
        race, error = self._race("size"), rate_error(power, self._bench.runs)
        least = min(power + error / 2, (1 + power) / 2)
        aim = min(least + error, (1 + least) / 2)
        latest = dict(enumerate(leaders))
        tried: dict[int, list[Standing]] = {place: [] for place in latest}
        for _ in range(_FITTINGS):
            entrants = {
                place: entrant
                for place, standing in latest.items()
                for entrant in self._entrants([standing.entrant.layout], self._size_for(standing, aim))
            }
            latest = dict(zip(entrants, self._run(race, list(entrants.values()), 1), strict=True))
            for place, standing in list(latest.items()):
                tried[place].append(standing)
                if abs(standing.figures.power.rate - aim) <= aim - least:
                    del latest[place]

        def best(standings: Sequence[Standing]) -> TrialDefinition:
            def shortfall_and_size(standing: Standing) -> tuple[float, int]:
                return max(least - standing.figures.power.rate, 0), standing.figures.max_participants

            return min(standings, key=shortfall_and_size).entrant.design

        return [best(tried[place] or [leader]) for place, leader in enumerate(leaders)]

    def _entrants(self, layouts: Iterable[Layout], size: int) -> Iterator[Entrant]:
        """Those that are possible at this size, each once."""
        seen = set[str]()
        for layout in layouts:
            design = self._layouts.design(layout, size)
            if design is None or choices_in(design) in seen:
                continue
            seen.add(choices_in(design))
            if not any(any(joining_faults(case.scenario, design)) for case in self._cases):
                yield Entrant(layout, design)

    def _race(self, name: str) -> Race:
        return Race(self._bench, self._cases, f"search {name}")

    def _run(self, race: Race, entrants: Sequence[Entrant], share: float) -> list[Standing]:
        runs, designs = math.ceil(share * self._bench.runs), [entrant.design for entrant in entrants]
        self.tried.update(choices_in(design) for design in designs)
        return [Standing(*pair, runs) for pair in zip(entrants, race.run(designs, runs), strict=True)]

    def _ranked(self, standings: Sequence[Standing]) -> list[Standing]:
        """Each measure picks its next best in turn, so that every kind of trade-off goes on."""

        def power(each: Standing) -> float:
            return each.figures.power.rate - _PRICE_OF_A_LOOK * len(each.entrant.layout.times)

        def scaled(each: Standing, cost: Average | None) -> float:
            return (cost.mean if cost else 0) / self._drift(max(power(each), 0), each.runs) ** 2

        def missed(each: Standing) -> float:
            return 1 - each.figures.finds_all.rate if each.figures.finds_all else 0

        # The largest size needs no order, since a heat's designs share it.
        orders = [
            sorted(standings, key=lambda each: (-power(each), each.figures.expected_size.mean)),
            sorted(standings, key=lambda each: scaled(each, each.figures.expected_size)),
        ]
        if any(each.figures.duration for each in standings):
            orders.append(sorted(standings, key=lambda each: scaled(each, each.figures.duration)))
        if any(each.figures.finds_all for each in standings):
            orders.append(sorted(orders[0], key=missed))
        ranked: dict[int, Standing] = {}
        while len(ranked) < len(standings):
            for order in orders:
                ranked |= islice(((id(each), each) for each in order if id(each) not in ranked), 1)
        return list(ranked.values())

    def _drift(self, power: float, runs: int) -> float:
        """The mean of a z statistic that would have this power. It grows as the root of the size."""
        critical = -ndtri(self._trial.delta / len(self._trial.arms))
        return max(float(critical + ndtri((power * runs + 0.5) / (runs + 1))), 0.1)

    def _size_for(self, standing: Standing, power: float) -> int:
        now, runs = standing.figures, standing.runs
        factor = (self._drift(power, runs) / self._drift(now.power.rate, runs)) ** 2
        factor = min(max(factor, 1 / _LONGEST_STEP), _LONGEST_STEP)
        size = min(math.ceil(now.max_participants * factor), self._budget)
        # Back off from a size at which the layout is not possible.
        while self._layouts.design(standing.entrant.layout, size) is None and size != now.max_participants:
            size = now.max_participants + int((size - now.max_participants) / 2)
        return size


def _in_turn(lists: Iterable[Iterable[T]]) -> Iterator[T]:
    """The first of each, then the second of each, and so on."""
    return (each for row in zip_longest(*lists) for each in row if each is not None)
