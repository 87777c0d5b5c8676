"""The search for a model's nonlinear parameters, on grids of their logarithms.

Unlike a gradient method, it ends at the same point on every machine, even where the criterion is almost
level. Each model that it serves has one term.
"""

import math
from functools import cache
from itertools import product

import numpy as np

from psitrial.engine.compiled import Floats, Ints, kernel, least, most
from psitrial.engine.dose_response.contrasts import spans
from psitrial.engine.dose_response.shapes import Model, Parameter, term_at

# Of the first grid, for each nonlinear parameter, by their number.
_GRID_SIZES: tuple[tuple[int, ...], ...] = ((), (81,), (41, 13))
_WINDOW, _FINEST_STEP, _MOST_ROUNDS = 4, 2e-5, 200


@cache
def first_grid(nonlinear: tuple[Parameter, ...]) -> tuple[Floats, Floats]:
    """[point, parameter] from the lower bounds to the upper, and each parameter's step."""
    sizes = zip(nonlinear, _GRID_SIZES[len(nonlinear)], strict=True)
    axes = [np.linspace(np.log(kind.low), np.log(kind.high), size) for kind, size in sizes]
    return np.array(list(product(*axes))), np.array([axis[1] - axis[0] for axis in axes])


@cache
def _offsets(parameters: int) -> Floats:
    """[point, parameter] of a window, in steps. The nearest come first, so a tie never moves the centre."""
    offsets = np.array(list(product(range(-_WINDOW, _WINDOW + 1), repeat=parameters)), np.float64)
    return offsets[np.argsort((offsets**2).sum(axis=1), kind="stable")]


class Search:
    def __init__(self, model: Model, shares: Floats, whitener: Floats, tie: float) -> None:
        """`shares` are the arms' doses. A point must gain more than `tie` to count as better."""
        (self._formula,), self._tie = model.formulas, tie
        self._shares, self._whitener = shares, np.ascontiguousarray(whitener)
        self._grid, self._steps = first_grid(model.nonlinear)
        self._directions = np.empty((len(whitener), len(self._grid)))
        _aim(self._formula, shares, self._whitener, self._grid, self._directions)

    def on_first_grid(self, observed: Floats) -> Ints:
        """For each row of whitened contrasts, its best point."""
        best, explained = np.empty(len(observed), np.int64), np.empty(len(self._grid))
        _first_best(self._directions, np.ascontiguousarray(observed), self._tie, explained, best)
        return best

    def best(self, observed: Floats) -> Floats | None:
        """The logarithms of the nonlinear parameters. None if the data prefer none, or it does not settle."""
        grid, observed, explained, best = (
            self._grid,
            observed[None],
            np.empty(len(self._grid)),
            np.empty(1, np.int64),
        )
        _first_best(self._directions, observed, self._tie, explained, best)
        if explained.max() - explained.min() <= self._tie:
            return None
        offsets, centre, steps = _offsets(len(self._steps)), grid[best[0]].copy(), self._steps / _WINDOW
        window, directions = np.empty(offsets.shape), np.empty((len(self._whitener), len(offsets)))
        asked = self._formula, self._shares, self._whitener, observed, self._tie, grid, offsets
        return centre if _close_in(*asked, centre, steps, window, directions, explained, best) else None


@kernel
def _close_in(
    formula: int,
    shares: Floats,
    whitener: Floats,
    observed: Floats,
    tie: float,
    grid: Floats,
    offsets: Floats,
    centre: Floats,
    steps: Floats,
    window: Floats,
    directions: Floats,
    explained: Floats,
    best: Ints,
) -> bool:
    """Moves the `centre` to the best point of one window after another. Gives whether it settles."""
    for _ in range(_MOST_ROUNDS):
        for point in range(len(offsets)):
            for axis in range(len(centre)):
                moved = centre[axis] + offsets[point, axis] * steps[axis]
                window[point, axis] = least(most(moved, grid[0, axis]), grid[-1, axis])
        _aim(formula, shares, whitener, window, directions)
        _first_best(directions, observed, tie, explained, best)
        point = best[0]
        if not point and most(steps[0], steps[-1]) < _FINEST_STEP:
            return True
        # It strides along a valley, and closes in once it has stopped moving.
        strides = most(abs(offsets[point, 0]), abs(offsets[point, -1])) > 2
        for axis in range(len(centre)):
            centre[axis], steps[axis] = window[point, axis], steps[axis] * (2 if strides else 1 / _WINDOW)
    return False


@kernel
def _aim(formula: int, shares: Floats, whitener: Floats, logs: Floats, directions: Floats) -> None:
    """[contrast, point]: the whitened contrasts of each point's curve, as a unit vector."""
    for point in range(len(logs)):
        first, last, low, high = math.exp(logs[point, 0]), math.exp(logs[point, -1]), math.inf, -math.inf
        for arm in range(len(shares)):
            term = term_at(formula, shares[arm], first, last)
            low, high = least(low, term), most(high, term)
            for contrast in range(len(whitener)):
                so_far = directions[contrast, point] if arm else 0.0
                directions[contrast, point] = so_far + whitener[contrast, arm] * term
        squares = 0.0
        for contrast in range(len(whitener)):
            squares += directions[contrast, point] * directions[contrast, point]
        # A curve that has risen fully before the lowest dose explains nothing, whatever rounding says.
        scale = 1 / math.sqrt(squares) if spans(low, high) else 0.0
        for contrast in range(len(whitener)):
            directions[contrast, point] *= scale


@kernel
def _first_best(directions: Floats, observed: Floats, tie: float, explained: Floats, best: Ints) -> None:
    """For each row of `observed`, the first point that explains within `tie` of the most of its squares."""
    points = directions.shape[1]
    for draw in range(len(observed)):
        for point in range(points):
            explained[point] = 0.0
        for contrast in range(len(directions)):
            own = observed[draw, contrast]
            for point in range(points):
                explained[point] += own * directions[contrast, point]
        # From the end, so the last point to come within reach of the highest so far is the one sought.
        highest, found = 0.0, 0
        for point in range(points - 1, -1, -1):
            explained[point] *= explained[point]
            if explained[point] >= highest - tie:
                highest, found = most(highest, explained[point]), point
        best[draw] = found
