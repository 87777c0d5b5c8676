"""The modelling step: each model fitted to the arms' estimates, and their average (Pinheiro et al. 2014).

A fit is generalised least squares. The coefficients are solved for, and the nonlinear parameters are found by
a search on grids. Unlike a gradient method, that ends at the same point on every machine, even where the
criterion is almost level.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import product
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import softmax, stdtrit

from psitrial.engine.compiled import Floats, Ints
from psitrial.engine.dose_response.contrasts import varies
from psitrial.engine.dose_response.multivariate_t import normal_points
from psitrial.engine.dose_response.shapes import MODELS, Model, ModelName
from psitrial.engine.families.normal import Z_95

# Why a model is left out of the average.
Failure = Literal["too-few-doses", "no-convergence"]

# Of the first grid, for each nonlinear parameter, by their number.
_GRID_SIZES: tuple[tuple[int, ...], ...] = ((), (81,), (41, 13))
_WINDOW, _FINEST_STEP, _MOST_ROUNDS = 4, 2e-5, 200
# A fit must gain this share of the flat model's criterion to count as better. Less could be rounding.
_TIE = 1e-10
_DOSE_STEPS, _DRAWS = 200, 4_096
_ENDS = (0.025, 0.975)


class Responses(NamedTuple):
    """The arms' estimated responses. The last arm is the control."""

    arms: Ints
    means: Floats
    whitener: Floats  # [contrast, arm]: contrasts that are uncorrelated, and have a variance of 1
    weights: Floats  # of the mean over the arms that is uncorrelated with every contrast
    level_error: float  # that mean's standard error
    freedom: float

    @property
    def errors(self) -> Floats:
        """By arm."""
        inverse = np.linalg.inv(np.vstack([self.whitener, self.weights]))
        return np.asarray(np.hypot(np.linalg.norm(inverse[:, :-1], axis=1), self.level_error))


class Fit(NamedTuple):
    parameters: dict[str, float]  # on the engine's scale, and in the units of the doses
    on_bound: list[str]  # the nonlinear parameters whose estimate is a bound
    aic: float
    curve: Floats  # the mean at each of `Curves.doses`


class Bands(NamedTuple):
    """95% intervals, each as its lower and then its upper end."""

    means: Floats  # [end, dose]
    gains: Floats  # the same, less the control's
    target_dose: Floats | None  # infinite for an end beyond the highest dose


class Curves:
    def __init__(
        self, doses: Floats, models: Sequence[ModelName], responses: Responses, target: float | None
    ) -> None:
        """`doses` are by arm of the design. No curve goes past the highest one that has an estimate."""
        self.responses, self._target, own = responses, target, doses[responses.arms]
        self._top = float(own.max())
        # They lie closest at the lowest doses, where an Emax curve bends.
        steps = own[-1] + (self._top - own[-1]) * np.linspace(0, 1, _DOSE_STEPS + 1)[:-1] ** 2
        self.doses = np.union1d(steps, own)
        self._shares, self._own = self.doses / self._top, self.doses.searchsorted(own)
        self._observed = responses.whitener @ responses.means
        self._tie = _TIE * (1 + float(self._observed @ self._observed))
        found = {name: self._fit(MODELS[name]) for name in dict.fromkeys(models)}
        self.fits = {name: fit for name, fit in found.items() if isinstance(fit, Fit)}
        self.failures = {name: why for name, why in found.items() if not isinstance(why, Fit)}

    @cached_property
    def weights(self) -> dict[ModelName, float]:
        """Akaike's weights (Buckland, Burnham and Augustin 1997)."""
        aic = np.array([fit.aic for fit in self.fits.values()])
        return dict(zip(self.fits, softmax(-aic / 2).tolist(), strict=True)) if self.fits else {}

    @cached_property
    def average(self) -> Floats:
        """At each of `doses`. At least one model must have a fit."""
        return np.asarray(sum(self.weights[name] * fit.curve for name, fit in self.fits.items()))

    def target_dose(self, curve: Floats) -> float | None:
        """The least dose that gains the target over the control. None if no dose that was studied does."""
        if self._target is None:
            return None
        dose = float(least_doses(self.doses, curve[None] - curve[0], self._target)[0])
        return dose if np.isfinite(dose) else None

    def bands(self, draws: int = _DRAWS) -> Bands:
        """A parametric bootstrap on fixed points. Each refits the models on their first grids."""
        responses = self.responses
        noise = normal_points(draws // 2, len(responses.arms)).T
        noise = noise * (float(stdtrit(responses.freedom, _ENDS[1])) / Z_95)
        observed, aic, curves = self._observed + noise[:, :-1], [], []
        for model in (MODELS[name] for name in self.fits):
            logs = _first_grid(model)[0]
            best = _first_best(self._criteria(model, logs, observed), self._tie)
            used, places = np.unique(best, return_inverse=True)
            terms = _terms(model, self._shares, logs[used])[places]
            coefficients, criteria = self._solved(terms, observed)
            curves.append((coefficients[:, None] @ terms)[:, 0])
            aic.append(criteria + 2 * model.size)
        means = (softmax(-np.array(aic) / 2, axis=0)[..., None] * curves).sum(axis=0)
        level = responses.weights @ responses.means + responses.level_error * noise[:, -1]
        means += (level - means[:, self._own] @ responses.weights)[:, None]
        gains, ends = means - means[:, :1], [round(end * (len(means) - 1)) for end in _ENDS]
        doses = None if self._target is None else np.sort(least_doses(self.doses, gains, self._target))[ends]
        return Bands(np.sort(means, axis=0)[ends], np.sort(gains, axis=0)[ends], doses)

    def _fit(self, model: Model) -> Fit | Failure:
        if len(self.responses.arms) < model.size:
            return "too-few-doses"
        if (logs := self._search(model)) is None:
            return "no-convergence"
        terms = _terms(model, self._shares, logs[None])
        (coefficients,), (criterion,) = self._solved(terms, self._observed[None])
        curve = coefficients @ terms[0]
        intercept = float(self.responses.weights @ (self.responses.means - curve[self._own]))
        parameters, on_bound = {"e0": intercept}, []
        for (name, power), coefficient in zip(model.coefficients.items(), coefficients.tolist(), strict=True):
            parameters[name] = coefficient / self._top**power
        for kind, value in zip(model.nonlinear, np.exp(logs).tolist(), strict=True):
            parameters[kind.name] = value * (self._top if kind.is_dose else 1)
            on_bound += [kind.name] * (not kind.low * (1 + 1e-9) < value < kind.high * (1 - 1e-9))
        return Fit(parameters, on_bound, float(criterion) + 2 * model.size, intercept + curve)

    def _search(self, model: Model) -> Floats | None:
        """The logarithms of the nonlinear parameters. None if the data prefer none, or it does not settle."""
        grid, steps = _first_grid(model)
        if not model.nonlinear:
            return np.asarray(grid[0])
        (criteria,) = self._criteria(model, grid, self._observed[None])
        if np.ptp(criteria) <= self._tie:
            return None
        centre = grid[_first_best(criteria, self._tie)]
        # The nearest come first, so that a tie never moves the centre.
        offsets = np.array(list(product(range(-_WINDOW, _WINDOW + 1), repeat=len(steps))))
        offsets = offsets[np.argsort((offsets**2).sum(axis=1), kind="stable")]
        steps = steps / _WINDOW
        for _ in range(_MOST_ROUNDS):
            window = (centre + offsets * steps).clip(grid[0], grid[-1])
            best = _first_best(self._criteria(model, window, self._observed[None])[0], self._tie)
            centre = window[best]
            if not best and steps.max() < _FINEST_STEP:
                return np.asarray(centre)
            # It strides along a valley, and closes in once it has stopped moving.
            steps = steps * 2 if best and np.abs(offsets[best]).max() > 2 else steps / _WINDOW
        return None

    def _criteria(self, model: Model, logs: Floats, observed: Floats) -> Floats:
        """[draw, row of `logs`]: the least squares criterion of a model with one term, less a constant."""
        at_doses = _terms(model, self._shares[self._own], logs)[:, 0]
        terms = at_doses @ self.responses.whitener.T
        # A curve that has risen fully before the lowest dose explains nothing, whatever rounding says.
        squares = np.where(varies(at_doses), (terms * terms).sum(axis=1), np.inf)
        return np.asarray(-((observed @ terms.T) ** 2) / squares)

    def _solved(self, terms: Floats, observed: Floats) -> tuple[Floats, Floats]:
        """By draw: the coefficients of its `terms`, which are [draw, term, dose], and its criterion."""
        columns = terms[..., self._own] @ self.responses.whitener.T
        coefficients = np.linalg.solve(columns @ columns.transpose(0, 2, 1), columns @ observed[..., None])
        residuals = observed - (coefficients * columns).sum(axis=1)
        return np.asarray(coefficients[..., 0], np.float64), (residuals * residuals).sum(axis=1)


def least_doses(doses: Floats, gains: Floats, target: float) -> Floats:
    """For each row of `gains`, which begins at 0: where it first reaches the target. Infinite if never."""
    reached, rows = gains >= target, np.arange(len(gains))
    after = np.maximum(reached.argmax(axis=1), 1)
    before, rise = gains[rows, after - 1], gains[rows, after] - gains[rows, after - 1]
    share = np.divide(target - before, rise, out=np.full(len(gains), np.inf), where=reached.any(axis=1))
    return np.asarray(doses[after - 1] + share * (doses[after] - doses[after - 1]))


def _first_grid(model: Model) -> tuple[Floats, Floats]:
    """[point, parameter] from the lower bounds to the upper, in logarithms, and each parameter's step."""
    sizes = zip(model.nonlinear, _GRID_SIZES[len(model.nonlinear)], strict=True)
    axes = [np.linspace(np.log(kind.low), np.log(kind.high), size) for kind, size in sizes]
    return np.array(list(product(*axes))), np.array([axis[1] - axis[0] for axis in axes])


def _terms(model: Model, shares: Floats, logs: Floats) -> Floats:
    """[row of `logs`, term, dose]."""
    return np.stack(model.terms(shares[None], *np.exp(logs).T[..., None]), axis=1)


def _first_best(criteria: Floats, tie: float) -> Ints:
    return np.asarray((criteria <= criteria.min(axis=-1, keepdims=True) + tie).argmax(axis=-1))
