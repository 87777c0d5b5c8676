"""The means nearest to the given ones at which an answer would be wrong: the best response.

The alternatives to a feasible Pareto set are a union of polyhedra (Kone 2025, Lemma 6.6.10): a chosen arm
breaks a limit, or one chosen arm outclasses another, or an arm left out meets every limit and escapes each
chosen arm on some endpoint. The nearest point of one polyhedron is a least-distance program. The thesis
lists the ways of escape (6.54); here a best-first search opens only those that could be nearest, which also
allows correlated endpoints and leaves a true lower bound whenever it is cut short.
"""

import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple, Self

import numpy as np

from psitrial.engine.compiled import Bools, Floats, Ints
from psitrial.engine.problem import NOBODY, Problem


class Geometry(NamedTuple):
    """A *score* is a compared endpoint or, after those, a constrained quantity, in its own SDs."""

    endpoints: Ints  # those that some score uses
    reading: Floats  # [endpoint, score]: turns means into scores
    direction: Floats  # [score, axis]: unit vectors, on axes where one participant's noise is white
    margin: Floats
    limit: Floats
    tolerance: Floats
    other: Ints  # by constraint: the control, or NOBODY

    @classmethod
    def of(cls, problem: Problem, sd: Floats, correlation: Floats) -> Self:
        measures = np.vstack([np.eye(len(sd)), problem.weights])
        rows = np.vstack([measures[problem.compared], problem.side[:, None] * measures[problem.constrained]])
        used = np.flatnonzero(rows.any(axis=0))
        white = (rows * sd)[:, used] @ np.linalg.cholesky(correlation[np.ix_(used, used)])
        spread = np.linalg.norm(white, axis=1)
        compared, limited = np.split(spread, [len(problem.compared)])
        return cls(
            endpoints=used,
            reading=rows.T / spread,
            direction=white / spread[:, None],
            margin=problem.margin / compared,
            limit=problem.side * problem.limit / limited,
            tolerance=problem.tolerance / limited,
            other=problem.other,
        )

    def scores(self, means: Floats) -> Floats:
        return means[:, : len(self.reading)] @ self.reading

    def involved(self, contender: Bools) -> Bools:
        """The contenders, and the control if a constraint refers to it."""
        involved = contender.copy()
        involved[self.other[self.other != NOBODY]] = True
        return involved


class Ask(NamedTuple):
    """On one score, arm `up` must gain at least `shortfall` on arm `down`. Either may be NOBODY."""

    up: int
    down: int
    score: int
    shortfall: float

    def cost_alone(self, variance: Floats) -> float:
        """`variance` is 1 / weight by arm, and then a zero for NOBODY."""
        return float(max(self.shortfall, 0.0) ** 2 / (2 * (variance[self.up] + variance[self.down])))


class Alternative(NamedTuple):
    cost: float  # Σ weight · |move|² / 2
    moves: Floats  # [arm, axis]
    exact: bool = True  # if not, the search was cut short and `cost` is only a lower bound

    @property
    def gradient(self) -> Floats:
        """Of the cost, with respect to the weights."""
        return np.asarray(np.square(self.moves).sum(axis=1) / 2)


@dataclass
class Allowance:
    """How many more least-distance programs may be solved."""

    programs: int


def project(geometry: Geometry, asks: list[Ask], weights: Floats) -> Alternative:
    """The cheapest moves that meet every ask (Lawson and Hanson's reduction to least squares)."""
    from scipy.optimize import nnls

    moves = np.zeros((len(weights), geometry.direction.shape[1]))
    if all(ask.shortfall <= 0 for ask in asks):
        return Alternative(0.0, moves)
    up, down, score, shortfall = map(np.array, zip(*asks, strict=True))
    arms = np.array(sorted({*up.tolist(), *down.tolist()} - {NOBODY}))
    ease = weights[arms] ** -0.5
    shares = (arms == up[:, None]) * ease - (arms == down[:, None]) * ease
    length = np.sqrt(np.square(shares).sum(axis=1))
    rows = ((shares / length[:, None])[:, :, None] * geometry.direction[score, None]).reshape(len(asks), -1)
    needs = shortfall / length
    target = np.zeros(rows.shape[1] + 1)
    target[-1] = 1
    prices = nnls(np.vstack([rows.T, needs / needs.max()]), target, maxiter=50 * len(asks))[0]
    # By duality any prices give a lower bound, so the solver's rounding never overstates the cost.
    step = prices @ rows
    step *= (prices @ needs) / max(step @ step, 1e-300)
    moves[arms] = step.reshape(len(arms), -1) * ease[:, None]
    return Alternative(float(step @ step) / 2, moves)


class Answer:
    """The feasible Pareto set of some scores.

    With margins or tolerances several sets are right. Judging by half of each picks one that is still
    right after a small error in any direction.
    """

    def __init__(self, geometry: Geometry, scores: Floats, contender: Bools) -> None:
        self.geometry, compared = geometry, len(geometry.margin)
        self.scores = np.ascontiguousarray(scores[:, :compared])
        self.slack = scores[:, compared:] - geometry.limit
        self.feasible = contender
        if len(geometry.limit):
            self.slack -= (geometry.other != NOBODY) * scores[geometry.other.max(), compared:]
            self.feasible = contender & (self.slack >= -geometry.tolerance / 2).all(axis=1)
        beats = (self.scores[self.feasible, None] - self.scores > geometry.margin / 2).all(axis=2)
        self.chosen: Bools = self.feasible & ~beats.any(axis=0)
        self.front, self.rest = self.chosen.nonzero()[0], (contender & ~self.chosen).nonzero()[0]

    def to_meet_limits(self, arm: int) -> list[Ask]:
        first = len(self.geometry.margin)
        return [Ask(arm, o, first + k, -self.slack[arm, k]) for k, o in enumerate(self.geometry.other)]

    def to_break_limit(self, arm: int, k: int) -> Ask:
        geometry = self.geometry
        return Ask(
            geometry.other[k], arm, len(geometry.margin) + k, self.slack[arm, k] + geometry.tolerance[k]
        )

    def to_overtake(self, arm: int, rival: int, score: int, by: float = 0.0) -> Ask:
        return Ask(arm, rival, score, self.scores[rival, score] - self.scores[arm, score] + by)

    def alternatives(
        self, weights: Floats, allowance: Allowance, below: float = math.inf
    ) -> Iterator[Alternative]:
        """The nearest alternative for each way of being wrong that costs less than `below`, nearest first.

        Weights are positive. If the allowance runs out, the last one given is not exact.
        """
        variance = np.append(1 / weights, 0.0)  # NOBODY indexes the zero
        floors = self._floors(variance)
        ways = iter(np.argsort(floors, kind="stable").tolist())
        latest = project(self.geometry, [], weights)
        # A cost that it cannot beat, a tie-break, the way, the asks so far, and the solution once whole.
        heap: list[tuple[float, int, int, list[Ask] | None, Alternative | None]] = []
        order, done = count(), set()

        def queue_next_way() -> None:
            way = next(ways, None)
            if way is not None:
                heapq.heappush(heap, (floors[way], next(order), way, None, None))

        queue_next_way()
        while heap and heap[0][0] < below:
            floor, _, way, asks, solution = heapq.heappop(heap)
            if way in done:
                continue
            if solution is not None:
                done.add(way)
                yield solution
                continue
            if allowance.programs <= 0:
                yield Alternative(floor, latest.moves, exact=False)
                return
            if asks is None:
                asks = self._first_asks(way)
                queue_next_way()
            allowance.programs -= 1
            nearest = project(self.geometry, asks, weights)
            latest = nearest if nearest.cost else latest
            escapes = self._escapes(self.rest[way], asks, nearest, variance) if way < len(self.rest) else []
            if not escapes:
                heapq.heappush(heap, (nearest.cost, -next(order), way, asks, nearest))
            for ask in escapes:
                at_least = max(floor, nearest.cost, ask.cost_alone(variance))
                heapq.heappush(heap, (at_least, -next(order), way, [*asks, ask], None))

    def _floors(self, variance: Floats) -> Floats:
        """The cost of the hardest single ask: for each arm left out, chosen pair, and chosen arm's limit."""
        front, rest, geometry = self.front, self.rest, self.geometry
        lead = self.scores[front, None] - self.scores
        pair = 2 * (variance[front, None] + variance[:-1])
        rises = (np.maximum(lead.min(axis=2), 0) ** 2 / pair).max(axis=0, initial=0.0)
        outclasses = np.maximum((geometry.margin - lead[:, front]).max(axis=2), 0) ** 2 / pair[:, front]
        np.fill_diagonal(outclasses, math.inf)
        alone = 2 * (variance[:-1, None] + variance[geometry.other])
        rises = np.maximum(rises, (np.minimum(self.slack, 0) ** 2 / alone).max(axis=1, initial=0.0))
        breaks = (self.slack + geometry.tolerance) ** 2 / alone
        return np.concatenate([rises[rest], outclasses.ravel(), breaks[front].ravel()])

    def _first_asks(self, way: int) -> list[Ask]:
        if way < len(self.rest):
            return self.to_meet_limits(self.rest[way])
        way, front = way - len(self.rest), self.front
        if way < len(front) ** 2:
            arm, rival = front[way // len(front)], front[way % len(front)]
            return [self.to_overtake(arm, rival, c, by) for c, by in enumerate(self.geometry.margin)]
        place, k = divmod(way - len(front) ** 2, len(self.geometry.limit))
        return [self.to_break_limit(front[place], k)]

    def _escapes(self, arm: int, asks: list[Ask], so_far: Alternative, variance: Floats) -> list[Ask]:
        """The ways past the chosen arm that still beats `arm` most surely; none if none does."""
        if not len(self.front):
            return []
        compared = len(self.geometry.margin)
        moved = self.scores + so_far.moves @ self.geometry.direction[:compared].T
        lead = (moved - moved[arm]).min(axis=1) / np.sqrt(variance[:-1] + variance[arm])
        lead[[ask.down for ask in asks if ask.score < compared]] = 0
        rival = self.front[lead[self.front].argmax()]
        return [self.to_overtake(arm, rival, c) for c in range(compared)] if lead[rival] > 0 else []
