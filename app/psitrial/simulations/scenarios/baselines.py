"""Simulated participants' baseline values. Their levels never depend on their arms."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from psitrial.definition.baseline import read_baseline
from psitrial.definition.covariates import Baseline, Covariate, coded_baselines
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.families.registry import family_of
from psitrial.definition.fields import folded
from psitrial.engine.compiled import Floats, Ints
from psitrial.engine.families.ordinal import draw_levels
from psitrial.errors import Fault, Message, quoted
from psitrial.simulations.scenarios.influence import Influence, correlations, spelt_out


class _Category(NamedTuple):
    place: int  # among the traits
    shares: Floats  # by level
    shifts: Floats  # [level, endpoint]


class Traits:
    """A scenario's covariates. Numbers are standard normal, and covariates are independent of each other.

    A number is drawn given the endpoints' noise, which so stays as it would be without it.
    """

    def __init__(
        self, definition: TrialDefinition, given: Mapping[str, Influence], sign: Floats, correlation: Floats
    ) -> None:
        baseline = spelt_out(given, definition)
        ties = correlations(baseline, definition) * sign
        self._slopes = np.linalg.solve(correlation, ties.T)
        self._mixing = np.linalg.cholesky(np.eye(len(baseline)) - ties @ self._slopes).T
        self._categories = []
        for place, influence in enumerate(baseline.values()):
            if influence.is_category:
                shares = np.array(list(influence.level_shares().values()))
                shifts = [influence.shifts(e.name, family_of(e).log) for e in definition.endpoints]
                self._categories.append(_Category(place, shares / shares.sum(), np.array(shifts).T * sign))
        self._cuts = [category.shares.cumsum()[:-1] for category in self._categories]
        self._influential = [category for category in self._categories if category.shifts.any()]
        self._places = [list(baseline).index(name) for name in definition.baseline_names]
        # By the design's column: its name for each of the scenario's levels.
        self.levels = {
            column: list(baseline[covariate.name].level_shares())
            for column, covariate in enumerate(definition.baseline)
            if covariate.is_category
        }
        self._codes = {
            column: np.array([definition.baseline[column].coded(level) for level in levels])
            for column, levels in self.levels.items()
        }

    def draw(self, noise: Floats, rng: Generator) -> Floats:
        """[participant, trait], with a level as its place among the shares."""
        # From a stream of its own, so that the same participants come with or without them.
        own = np.random.default_rng(rng.bit_generator.state["state"]["state"])
        traits = np.empty((len(noise), len(self._mixing)))
        if len(self._categories) < len(self._mixing):
            traits = noise @ self._slopes + own.standard_normal(traits.shape) @ self._mixing
        for (place, _, _), cuts in zip(self._categories, self._cuts, strict=True):
            draw_levels(own.random(len(noise)), cuts, traits, place)
        return traits

    def shift(self, traits: Floats) -> Floats | float:
        """[participant, endpoint]: what their levels add to their arm's means."""
        return sum(
            shifts.take(traits[:, place].astype(np.int64), 0) for place, _, shifts in self._influential
        )

    def shift_among(self, shares: Mapping[int, Floats]) -> Floats | float:
        """[arm, endpoint]: the mean shift of those who can have each arm, given `Bars.shares`."""
        return sum(
            (shares[place] / shares[place].sum(axis=0)).T @ shifts
            for place, _, shifts in self._influential
            if place in shares
        )

    def kinds(self) -> tuple[Floats, Floats]:
        """Every combination of the levels that have effects: its shifts [kind, endpoint], and its share."""
        found = list(product(*(zip(c.shifts, c.shares, strict=True) for c in self._influential)))
        shifts = [sum((shift for shift, _ in kind), np.zeros(len(self._slopes))) for kind in found]
        return np.array(shifts), np.array([np.prod([share for _, share in kind]) for kind in found])

    def kinds_among(self, shares: Mapping[int, Floats]) -> Floats:
        """[kind, arm]: the shares of the `kinds` among those who can have each arm, given `Bars.shares`."""
        found = np.ones((1, next(iter(shares.values())).shape[1]))
        for place, of_all, _ in self._influential:
            own = shares.get(place, of_all[:, None])
            found = (found[:, None] * (own / own.sum(axis=0))).reshape(-1, found.shape[1])
        return found

    def baseline(self, traits: Floats) -> Floats:
        values = traits[:, self._places]
        for column, codes in self._codes.items():
            values[:, column] = codes[values[:, column].astype(np.int64)]
        return values


class Cells:
    """Resampling that stays a randomised trial: in every arm, the covariates are spread as in all the rows.

    A participant first gets a combination of levels, and then a row of their arm that has it. Each arm's
    numbers are moved to one mean. Otherwise the rows' chance imbalance would be a bias in every run.
    """

    def __init__(self, definition: TrialDefinition, arms: Ints, reported: Sequence[dict[str, Any]]) -> None:
        people = [_read(definition, baseline, "", []) for baseline in reported]
        self._baseline = coded_baselines(definition.baseline, people)
        keys = [_cell(definition, person) for person in people]
        places = {key: place for place, key in enumerate(dict.fromkeys(keys))}
        cells = np.array([places[key] for key in keys])
        self._ends = np.bincount(cells).cumsum() / len(cells)
        self._order = np.lexsort((cells, arms))
        self._count = np.zeros((len(definition.arms), len(places)), np.int64)
        np.add.at(self._count, (arms, cells), 1)
        self._start = self._count.cumsum().reshape(self._count.shape) - self._count
        self._arms, self.weights = arms, np.bincount(cells)[cells] / self._count[arms, cells]
        numbers = [
            column for column, covariate in enumerate(definition.baseline) if not covariate.is_category
        ]
        self._baseline[:, numbers] -= self.means(self._baseline[:, numbers])[arms]
        self.levels = {
            column: list(
                {covariate.coded(level): level for level in _present(people, covariate.name)}.values()
            )
            for column, covariate in enumerate(definition.baseline)
            if covariate.is_category
        }

    def rows(self, noise: Floats, arms: Ints) -> Ints:
        """From two uniform numbers for each participant."""
        cells = self._ends[:-1].searchsorted(noise[:, 0], side="right")
        chosen = self._start[arms, cells] + (noise[:, 1] * self._count[arms, cells]).astype(np.int64)
        return np.asarray(self._order[chosen])

    def baseline(self, rows: Ints) -> Floats:
        return self._baseline[rows]

    def means(self, values: Floats) -> Floats:
        """[arm, column] of the rows' values, as they are drawn."""
        totals, weights = np.zeros((2, len(self._count), values.shape[1]))
        np.add.at(totals, self._arms, np.nan_to_num(values) * self.weights[:, None])
        np.add.at(weights, self._arms, ~np.isnan(values) * self.weights[:, None])
        return np.asarray(totals / np.where(weights > 0, weights, 1))


def resampled_faults(trial: TrialDefinition, rows: Sequence[tuple[str, dict[str, Any]]]) -> Iterator[Fault]:
    """`rows` are each one's arm and baseline values. A design that uses none passes over them."""
    if not (trial.strata or trial.adjusted_for):
        return
    faults, found = list[Fault](), dict[tuple[float | None, ...], tuple[Baseline, set[str]]]()
    lacking = set(trial.adjusted_for)
    for index, (arm, reported) in enumerate(rows):
        if arm not in trial.arm_names:
            continue
        person = _read(trial, reported, f"data[{index}].baseline", faults)
        if not faults and (name := next((name for name in trial.strata if person.get(name) is None), None)):
            faults.append(Fault(f"lacks the stratum {quoted(name)}; give it", f"data[{index}].baseline"))
        if faults:
            yield faults[0]
            return
        lacking -= {name for name, value in person.items() if value is not None}
        found.setdefault(_cell(trial, person), (person, set()))[1].add(arm)
    if lacking:
        yield Fault(
            Message("no row has a {`baseline`} value of {name!r} to resample", name=min(lacking)), "data"
        )
    for person, present in found.values():
        if absent := next((arm for arm in trial.arm_names if arm not in present), None):
            levels = ", ".join(f"{c.name} {person.get(c.name) or 'missing'}" for c in _used_categories(trial))
            yield Fault(f"arm {quoted(absent)} has no row with {levels}; merge rare levels", "data")
            return


def _read(trial: TrialDefinition, reported: dict[str, Any], path: str, faults: list[Fault]) -> Baseline:
    """Rows may have more covariates than a design."""
    names = set(map(folded, trial.baseline_names))
    return read_baseline(
        trial, {key: value for key, value in reported.items() if folded(key) in names}, path, faults
    )


def _used_categories(trial: TrialDefinition) -> list[Covariate]:
    used = {*trial.strata, *trial.adjusted_for}
    return [covariate for covariate in trial.baseline if covariate.is_category and covariate.name in used]


def _cell(trial: TrialDefinition, person: Baseline) -> tuple[float | None, ...]:
    return tuple(
        None if (level := person.get(covariate.name)) is None else covariate.coded(level)
        for covariate in _used_categories(trial)
    )


def _present(people: Sequence[Baseline], name: str) -> list[str]:
    return sorted({level for person in people if isinstance(level := person.get(name), str)})
