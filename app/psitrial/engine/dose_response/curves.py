"""The modelling step: each model fitted to the arms' estimates, and their average (Pinheiro et al. 2014).

A fit is generalised least squares. The coefficients are solved for, and the nonlinear parameters are found by
a search on grids.
"""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import stdtrit

from psitrial.engine.compiled import Floats, Ints, kernel
from psitrial.engine.dose_response.grids import Search, first_grid
from psitrial.engine.dose_response.multivariate_t import normal_points
from psitrial.engine.dose_response.shapes import MODELS, ModelName
from psitrial.engine.families.normal import Z_95

# Why a model is left out of the average.
Failure = Literal["too-few-doses", "no-convergence"]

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
        self.doses = _doses_between(*own.tolist())
        self._shares, self._own = self.doses / self._top, self.doses.searchsorted(own)
        self._observed = responses.whitener @ responses.means
        self._tie = _TIE * (1 + float(self._observed @ self._observed))
        self._searches: dict[ModelName, Search] = {}
        found = {name: self._fit(name) for name in dict.fromkeys(models)}
        self.fits = {name: fit for name, fit in found.items() if isinstance(fit, Fit)}
        self.failures = {name: why for name, why in found.items() if not isinstance(why, Fit)}

    @cached_property
    def weights(self) -> dict[ModelName, float]:
        """Akaike's weights (Buckland, Burnham and Augustin 1997)."""
        aic = np.array([fit.aic for fit in self.fits.values()])
        return dict(zip(self.fits, _akaike_weights(aic).tolist(), strict=True)) if self.fits else {}

    @cached_property
    def average(self) -> Floats:
        """At each of `doses`. At least one model must have a fit."""
        return np.asarray(sum(self.weights[name] * fit.curve for name, fit in self.fits.items()))

    def target_dose(self, curve: Floats) -> float | None:
        """The least dose that gains the target over the control. None if no dose that was studied does."""
        if self._target is None:
            return None
        dose = float(least_doses(self.doses, curve[None], self._target)[0])
        return dose if np.isfinite(dose) else None

    def bands(self) -> Bands:
        """By a parametric bootstrap."""
        means = self._bootstrap(_DRAWS)
        return Bands(_ends(means), _ends(means - means[:, :1]), self._target_ends(means))

    def target_interval(self, draws: int) -> Floats | None:
        """That of `bands`, from so many draws."""
        return self._target_ends(self._bootstrap(draws))

    def _target_ends(self, curves: Floats) -> Floats | None:
        return None if self._target is None else _ends(least_doses(self.doses, curves, self._target))

    def _bootstrap(self, draws: int) -> Floats:
        """[draw, dose], from fixed points. Each draw refits the models on their first grids."""
        responses = self.responses
        noise = normal_points(draws // 2, len(responses.arms)).T
        noise = noise * (float(stdtrit(responses.freedom, _ENDS[1])) / Z_95)
        observed, aic, fits = self._observed + noise[:, :-1], [], []
        for name in self.fits:
            terms, search = _on_first_grid(name, self._shares.tobytes()), self._searches.get(name)
            best = search.on_first_grid(observed) if search else np.zeros(draws, np.int64)
            at_arms = terms.take(self._own, 2)
            coefficients, criteria = self._solved(at_arms.take(best, 0) if search else at_arms, observed)
            fits.append((terms, best, coefficients))
            aic.append(criteria + 2 * MODELS[name].size)
        means = np.zeros((draws, len(self.doses)))
        for (terms, best, coefficients), weights in zip(fits, _akaike_weights(np.array(aic)), strict=True):
            _add_curves(terms, best, np.ascontiguousarray(coefficients * weights[:, None]), means)
        level = responses.weights @ responses.means + responses.level_error * noise[:, -1]
        means += (level - means.take(self._own, 1) @ responses.weights)[:, None]
        return means

    def _fit(self, name: ModelName) -> Fit | Failure:
        model, logs = MODELS[name], np.zeros(0)
        if len(self.responses.arms) < model.size:
            return "too-few-doses"
        if model.nonlinear:
            search = Search(model, self._shares[self._own], self.responses.whitener, self._tie)
            if (best := search.best(self._observed)) is None:
                return "no-convergence"
            self._searches[name], logs = search, best
        nonlinear = np.exp(logs).tolist()
        terms = np.array(model.terms(self._shares, *nonlinear))
        coefficients, criterion = self._solved(terms.take(self._own, 1)[None], self._observed[None])
        curve = coefficients[0] @ terms
        intercept = float(self.responses.weights @ (self.responses.means - curve[self._own]))
        parameters, on_bound = {"e0": intercept}, []
        for (term, power), coefficient in zip(
            model.coefficients.items(), coefficients[0].tolist(), strict=True
        ):
            parameters[term] = coefficient / self._top**power
        for kind, value in zip(model.nonlinear, nonlinear, strict=True):
            parameters[kind.name] = value * (self._top if kind.is_dose else 1)
            on_bound += [kind.name] * (not kind.low * (1 + 1e-9) < value < kind.high * (1 - 1e-9))
        return Fit(parameters, on_bound, criterion.item() + 2 * model.size, intercept + curve)

    def _solved(self, terms: Floats, observed: Floats) -> tuple[Floats, Floats]:
        """By draw: the coefficients and the criterion. `terms` are [draw, term, arm], or one for all."""
        whitener = self.responses.whitener
        if terms.shape[1] == 1:
            columns = terms[:, 0] @ whitener.T
            coefficients = (
                np.einsum("dc,dc->d", columns, observed) / np.einsum("dc,dc->d", columns, columns)
            )[:, None]
            residuals = observed - coefficients * columns
        else:
            (columns,) = terms @ whitener.T
            coefficients = observed @ np.linalg.solve(columns @ columns.T, columns).T
            residuals = observed - coefficients @ columns
        return coefficients, np.einsum("dc,dc->d", residuals, residuals)


def least_doses(doses: Floats, curves: Floats, target: float) -> Floats:
    """For each row of `curves`: where it first gains the target over its start. Infinite if never."""
    found = np.empty(len(curves))
    _first_reached(
        np.ascontiguousarray(doses, np.float64), np.ascontiguousarray(curves), float(target), found
    )
    return found


@kernel
def _first_reached(doses: Floats, curves: Floats, target: float, found: Floats) -> None:
    for row in range(len(curves)):
        found[row], before = np.inf, 0.0
        for place in range(1, len(doses)):
            gain = curves[row, place] - curves[row, 0]
            if gain >= target:
                found[row] = doses[place - 1] + (target - before) / (gain - before) * (
                    doses[place] - doses[place - 1]
                )
                break
            before = gain


@kernel
def _add_curves(terms: Floats, points: Ints, coefficients: Floats, means: Floats) -> None:
    """To each draw's `means`, the curve that has its coefficients and the terms at its point of a grid."""
    for draw in range(len(means)):
        for term in range(terms.shape[1]):
            own, coefficient, sums = terms[points[draw], term], coefficients[draw, term], means[draw]
            for dose in range(len(sums)):
                sums[dose] += coefficient * own[dose]


def _akaike_weights(aic: Floats) -> Floats:
    """The first axis is the models'."""
    odds = np.exp((aic.min(axis=0) - aic) / 2)
    return np.asarray(odds / odds.sum(axis=0))


def _ends(draws: Floats) -> Floats:
    return np.sort(draws, axis=0)[[round(end * (len(draws) - 1)) for end in _ENDS]]


@lru_cache(maxsize=16)
def _doses_between(*of_arms: float) -> Floats:
    """With the arms' own. They lie closest at the control's, the last, where an Emax curve bends."""
    steps = of_arms[-1] + (max(of_arms) - of_arms[-1]) * np.linspace(0, 1, _DOSE_STEPS + 1)[:-1] ** 2
    return np.union1d(steps, of_arms)


@lru_cache(maxsize=32)
def _on_first_grid(name: ModelName, shares: bytes) -> Floats:
    """[point, term, dose]. It is kept, since the runs of a study all have the same doses."""
    model = MODELS[name]
    nonlinear = np.exp(first_grid(model.nonlinear)[0]).T[..., None]
    return np.stack(model.terms(np.frombuffer(shares)[None], *nonlinear), axis=1)
