"""Adjustment under `concurrent`: each value less a prediction from the baseline (docs/concurrent.md).

The coefficients come from earlier cohorts alone, so randomisation leaves the arms' differences as they were.
"""

from typing import NamedTuple, Self

import numpy as np

from psitrial.engine.baseline.terms import VALUES_PER_TERM, filled
from psitrial.engine.claims.bounds import sd_in_use
from psitrial.engine.compiled import Floats, Ints
from psitrial.engine.parts import Design, Look, Memory
from psitrial.engine.tally import Rows, Tally

# So that a site for each participant cannot make a look slow. Later levels get no term.
MOST_LEVELS = 64


class Regression(NamedTuple):
    """The running sums of one endpoint's regression on its terms, with an intercept for each arm.

    The variables are the endpoint, each number, and an indicator of each level in `levels`.
    """

    levels: Floats  # [term, 2]: a category's place among the categories, and a level's code
    n: Floats  # by arm
    means: Floats  # [arm, variable]
    scatter: Floats  # [variable, variable], about the arms' own means

    @classmethod
    def of(cls, design: Design, memory: Memory, endpoint: int, numbers: int) -> Self:
        if f"n {endpoint}" not in memory:
            size = 1 + numbers
            return cls(
                np.zeros((0, 2)), np.zeros(design.arms), np.zeros((design.arms, size)), np.zeros((size, size))
            )
        levels, n, means, scatter = (memory[f"{name} {endpoint}"] for name in cls._fields)
        return cls(levels, _with_added_arms(design, n), _with_added_arms(design, means), scatter)

    def predict(self, numbers: Floats, categories: Floats) -> Floats:
        """By how much each participant's baseline puts them above the average so far."""
        freedom = self.n.sum() - np.count_nonzero(self.n)
        if freedom == 0:
            return np.zeros(len(numbers))
        spread = np.sqrt(np.diag(self.scatter)[1:] / freedom)
        spread[numbers.shape[1] :] = 1
        scale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
        # A ridge, with the weight of a few values, keeps the first coefficients from adding noise.
        ridged = self.scatter[1:, 1:] * np.outer(scale, scale) + VALUES_PER_TERM * np.eye(len(scale))
        slopes = scale * np.linalg.solve(ridged, scale * self.scatter[0, 1:])
        centred = self._terms(numbers, categories) - self.n @ self.means[:, 1:] / self.n.sum()
        return np.asarray(np.where(np.isnan(centred), 0.0, centred) @ slopes)

    def adding(self, arms: Ints, values: Floats, numbers: Floats, categories: Floats) -> "Regression":
        """With one more cohort, by the pooling formula of Chan, Golub and LeVeque."""
        sums = self._with_levels(categories)
        table = np.column_stack([values, sums._terms(numbers, categories)])
        is_whole = ~np.isnan(table).any(axis=1)
        arms, table = arms[is_whole], table[is_whole]
        more, means = np.bincount(arms, minlength=len(self.n)), np.zeros_like(sums.means)
        np.add.at(means, arms, table / more[arms, None])
        within, step, share = table - means[arms], means - sums.means, more / np.maximum(self.n + more, 1)
        scatter = sums.scatter + within.T @ within + (step.T * self.n * share) @ step
        return Regression(sums.levels, self.n + more, sums.means + step * share[:, None], scatter)

    def _terms(self, numbers: Floats, categories: Floats) -> Floats:
        return np.column_stack(
            [numbers, categories[:, self.levels[:, 0].astype(np.int64)] == self.levels[:, 1]]
        )

    def _with_levels(self, categories: Floats) -> "Regression":
        """Levels are taken as they first come, so that their codes have no say."""
        levels = dict.fromkeys(map(tuple, self.levels.tolist()))
        levels |= dict.fromkeys(level for row in categories.tolist() for level in enumerate(row))
        if not (new := min(len(levels), MOST_LEVELS) - len(self.levels)):
            return self
        means, scatter = np.pad(self.means, ((0, 0), (0, new))), np.pad(self.scatter, (0, new))
        return Regression(np.array(list(levels)[:MOST_LEVELS], np.float64), self.n, means, scatter)


def adjusted_endpoints(design: Design) -> list[int]:
    return list(design.covariates.adjustments) if design.covariates else []


def adjusted_values(design: Design, memory: Memory, rows: Rows) -> Floats:
    """Those of one cohort, by the coefficients in a look's `memory`."""
    values = rows.values.copy() if design.covariates else rows.values
    for endpoint in adjusted_endpoints(design):
        numbers, categories = _covariates(design, rows, endpoint)
        regression = Regression.of(design, memory, endpoint, numbers.shape[1])
        values[:, endpoint] -= regression.predict(numbers, categories)
    return values


def learn(design: Design, memory: Memory, cohort: Rows, adjusted: Floats) -> Memory:
    """The regressions with a cohort counted in, and the sums of its `adjusted` values."""
    if not (endpoints := adjusted_endpoints(design)):
        return {}
    tally = _adjusted_tally(design, memory).adding(design, cohort.arm, adjusted)
    learnt = {f"adjusted {name}": sums for name, sums in tally._asdict().items()}
    for endpoint in endpoints:
        numbers, categories = _covariates(design, cohort, endpoint)
        regression = Regression.of(design, memory, endpoint, numbers.shape[1])
        regression = regression.adding(cohort.arm, cohort.values[:, endpoint], numbers, categories)
        learnt |= {f"{name} {endpoint}": sums for name, sums in regression._asdict().items()}
    return learnt


def adjusted_sd(design: Design, look: Look) -> Floats:
    """[arm, adjusted endpoint]: σ of the adjusted values. The declared SD shrinks as the pooled one did."""
    problem, endpoints = design.problem, adjusted_endpoints(design)
    left = _adjusted_tally(design, look.memory)
    before, after = (_pooled_variance(tally)[endpoints] for tally in (look.tally, left))
    declared = problem.sd.copy()
    declared[endpoints] *= np.sqrt(
        np.divide(after, before, out=np.ones(len(after)), where=before * after > 0)
    )
    return sd_in_use(problem, left, declared)[:, endpoints]


def _pooled_variance(tally: Tally) -> Floats:
    return np.asarray(
        tally.squares.sum(axis=0) / np.maximum(np.maximum(tally.observed - 1, 0).sum(axis=0), 1)
    )


def _adjusted_tally(design: Design, memory: Memory) -> Tally:
    if "adjusted total" not in memory:
        return Tally.empty(design)
    return Tally._make(_with_added_arms(design, memory[f"adjusted {name}"]) for name in Tally._fields)


def _covariates(design: Design, cohort: Rows, endpoint: int) -> tuple[Floats, Floats]:
    """The numbers and the categories that an endpoint is adjusted for, with any gaps filled."""
    assert design.covariates is not None and cohort.baseline is not None
    columns = design.covariates.adjustments[endpoint].columns
    is_category = [design.covariates.is_category[column] for column in columns]
    baseline = filled(cohort.baseline[:, columns], is_category)
    return baseline[:, np.logical_not(is_category)], baseline[:, is_category]


def _with_added_arms(design: Design, by_arm: Floats) -> Floats:
    if not (added := design.arms - len(by_arm)):
        return by_arm
    return np.concatenate([by_arm, np.zeros((added, *by_arm.shape[1:]), by_arm.dtype)])
