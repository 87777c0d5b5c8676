"""A scenario as arrays: simulated participants' values on the engine's scale, and their true means."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from types import MappingProxyType

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy.special import ndtr, poch, stdtr

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.families.registry import family_of
from psitrial.definition.population import is_per_protocol
from psitrial.definition.scales import scale_of, to_engine
from psitrial.definition.values import as_analysed
from psitrial.engine.compiled import Floats, Ints
from psitrial.engine.families.ordinal import Shifted
from psitrial.engine.geometry.pareto import with_sums
from psitrial.engine.parts import Design
from psitrial.engine.problem import Event, Problem
from psitrial.engine.truth import Truth
from psitrial.simulations.scenarios.barring import Bars, with_exclusions
from psitrial.simulations.scenarios.baselines import Cells, Traits
from psitrial.simulations.scenarios.estimated import Estimates
from psitrial.simulations.scenarios.leaving import Leaving
from psitrial.simulations.scenarios.scenario import Scenario, for_arm, with_assumptions
from psitrial.simulations.scenarios.timing import Timing
from psitrial.simulations.scenarios.visits import whole_correlation

_DRIFT_POINTS = (np.arange(64) + 0.5) / 64
# A true rate of 0 is taken as this, so that it has a logarithm.
_RAREST = 1e-15


class Population(ABC):
    """A participant's values are a function of their noise, their arm and their place in the queue."""

    drifts = False
    leaving: Leaving | None = None  # between visits
    bars: Bars | None = None  # if not everyone can have every arm
    draws_once = False  # its noise is one call to the generator, and so the same in blocks of any size
    # By column of the baseline values: the levels that a category takes.
    levels: Mapping[int, list[str]] = MappingProxyType({})

    def __init__(self, definition: TrialDefinition, scenario: Scenario) -> None:
        scales = [scale_of(endpoint) for endpoint in definition.endpoints]
        self.sign = np.array([scale.sign for scale in scales])
        self.missing = _table(definition, scenario.missing, 0.0) if scenario.missing else None
        self.has_gaps = bool(scenario.missing or scenario.dropout or scenario.data)  # values may be missing
        self.exclusion: Floats | None = None  # by arm: the chance of being left out for a major deviation
        if scenario.deviations and is_per_protocol(definition):
            self.exclusion = np.array([for_arm(scenario.deviations, arm, 0) for arm in definition.arm_names])
        self.rate = scenario.recruitment_rate or 1.0
        self.delayed = bool(scenario.delay or scenario.event_delay)
        self.early_end, self.preference = scenario.early_end, _preference(definition, scenario)
        self.timing = Timing(definition, scenario)
        self.estimates = Estimates(definition)
        added = scenario.added_arms
        self.joining = {arm: added[name] for arm, name in enumerate(definition.arm_names) if name in added}

    @abstractmethod
    def noise(self, size: int, rng: Generator) -> Floats:
        """One row for each of `size` participants."""

    @abstractmethod
    def values(self, noise: Floats, arms: Ints, first: int) -> Floats:
        """[participant, endpoint], for those from place `first` on."""

    def recorded(self, noise: Floats, attendance: Floats, arms: Ints, first: int) -> Floats:
        """Their `values`, without those that are missing. `attendance` has uniform numbers that say which."""
        values = self.values(noise, arms, first)
        if self.missing is not None:
            values[attendance[:, : values.shape[1]] < self.missing.take(arms, axis=0)] = np.nan
        if self.leaving is not None:
            self.leaving.lose(values, arms, attendance[:, -values.shape[1] :])
        return values

    def counted(self, values: Floats) -> Floats:
        """What a look takes of values that arrive at once."""
        return self.timing.counted(values) if self.has_gaps and self.timing.imputes else values

    def baseline(self, noise: Floats, arms: Ints) -> Floats:
        """[participant, covariate]. A design that uses none may meet a population that has none."""
        return np.zeros((len(arms), 0))

    @abstractmethod
    def true_means(self, participants: int) -> Floats:
        """[arm, endpoint]: the analysed values' mean, had the first `participants` all been given the arm."""

    def own_means(self, arms: Ints) -> Floats:
        """The same over each arm's own participants, if the first were given these arms."""
        return self.true_means(len(arms))

    def case_mix(self, participants: int) -> Floats | float:
        """[arm, endpoint]: how the true means of those who can have each arm differ from everyone's."""
        return 0.0

    def truth(self, design: Design, participants: int, own_means: Floats | None = None) -> Truth:
        """A limit on one arm is about the eligible. With `own_means`, at the times when the arm was given."""
        problem, means, mix = design.problem, self.true_means(participants), self.case_mix(participants)
        own = (means if own_means is None else own_means) + mix
        of_events = self._of_events(problem, means, participants, eligible=False)
        of_one = with_sums(problem, own, self._of_events(problem, own, participants, eligible=True))
        return Truth(design, means, of_one, self.estimates.event_rates(means + mix), of_events)

    def _of_events(self, problem: Problem, means: Floats, participants: int, *, eligible: bool) -> Floats:
        """[arm, event]: the measures that are an event's rate, or its logarithm."""
        found = []
        for event in problem.events.values():
            above = means[:, event.endpoint]
            if event.endpoint in self.estimates.families:
                above = self._shares_above(event, participants, eligible=eligible)
            rates = above if event.is_above else 1 - above
            found.append(np.log(np.maximum(rates, _RAREST)) if event.log else rates)
        return np.transpose(found)

    def _shares_above(self, event: Event, participants: int, *, eligible: bool) -> Floats:
        """By arm: the share of an ordinal endpoint's values above the cut, in everyone or the `eligible`."""
        return self.estimates.shares_above(event)


class Modelled(Population):
    """Correlated normal or t variables, which each endpoint's family makes into its own values."""

    def __init__(self, definition: TrialDefinition, scenario: Scenario) -> None:
        super().__init__(definition, scenario)
        endpoints, means = definition.endpoints, scenario.means or {}
        given = [[means[arm][name] for name in definition.endpoint_names] for arm in definition.arm_names]
        self._means = to_engine(definition, np.array(given))
        self._sd = _table(definition, scenario.sd, 1.0)
        self._families = [family_of(endpoint) for endpoint in endpoints]
        # The Gaussian ones are drawn all at once, and these after them.
        self._others = [
            (e, f.statistics)
            for e, f in enumerate(self._families)
            if f.is_number and not f.statistics.gaussian
        ]
        # One family draws all the endpoints at once, if it has them all.
        kinds = {f.statistics if f.is_number else None for f in self._families}
        self._shared = kinds.pop() if len(kinds) == 1 else None
        self._models = self.estimates.models(scenario.shares, scenario.settings)
        correlation = whole_correlation(definition, scenario.correlation, scenario.visits)
        correlation *= np.outer(self.sign, self.sign)
        self._mixing = np.linalg.cholesky(correlation).T if np.triu(correlation, 1).any() else None
        self._freedom = scenario.degrees_of_freedom
        # With any, a participant's traits follow the endpoints' columns of their noise.
        self._traits = None
        if traits := with_exclusions(scenario.baseline, scenario.exclude_arms):
            self._traits = Traits(definition, traits, self.sign, correlation)
            self.levels = self._traits.levels
            if (bars := Bars(definition, traits)).shares:
                self.bars = bars
        self.draws_once = not (self._freedom or traits)

        # By column: an assay's limit, and what a value below it counts as.
        self._floors = {
            column: (scale_of(e).level(e.lower_limit), scale_of(e).level(as_analysed(e, "<")))
            for column, e in enumerate(endpoints)
            if e.lower_limit is not None and scenario.apply_lower_limit
        }
        self._ceilings = {
            column: scale_of(e).level(e.upper_limit)
            for column, e in enumerate(endpoints)
            if e.upper_limit is not None and scenario.apply_lower_limit
        }
        if scenario.drift:
            logs = np.array([family.log for family in self._families])
            change = _table(definition, scenario.drift.change, math.nan)
            change[:, logs] = np.log(change[:, logs])
            self._change, self._over = self.sign * np.nan_to_num(change), scenario.drift.over or 1
            self.drifts, self._step = True, scenario.drift.at

    def noise(self, size: int, rng: Generator) -> Floats:
        noise = rng.standard_normal((size, len(self.sign)))
        if self._mixing is not None:
            noise = noise @ self._mixing
        if self._freedom:
            stretch = np.sqrt((self._freedom - 2) / rng.chisquare(self._freedom, (size, 1)))
            noise *= np.where([family.has_sd for family in self._families], stretch, 1.0)
        return (
            noise if self._traits is None else np.concatenate([noise, self._traits.draw(noise, rng)], axis=1)
        )

    def baseline(self, noise: Floats, arms: Ints) -> Floats:
        assert self._traits is not None
        return self._traits.baseline(noise[:, len(self.sign) :])

    def values(self, noise: Floats, arms: Ints, first: int) -> Floats:
        means = self._means.take(arms, axis=0)
        if self._traits is not None:
            means += self._traits.shift(noise[:, len(self.sign) :])
            noise = noise[:, : len(self.sign)]
        if self.drifts:
            elapsed = self._elapsed(first + 0.5 + np.arange(len(arms)))
            means += self._change[arms] * elapsed[:, None]
        sd = self._sd.take(arms, axis=0)
        if self._shared is not None and not self.drifts:
            values = self._shared.draw(noise, means, sd)
        else:
            values = noise * sd + means
            for column, family in self._others:
                level = means[:, column].clip(*family.span) if self.drifts else means[:, column]
                values[:, column] = family.draw(noise[:, column], level, sd[:, column])
        for column, model in self._models.items():
            values[:, column] = model.draw(noise[:, column], means[:, column], arms)
        for column, (limit, substitute) in self._floors.items():
            values[self.sign[column] * (values[:, column] - limit) < 0, column] = substitute
        for column, limit in self._ceilings.items():
            values[self.sign[column] * (values[:, column] - limit) > 0, column] = limit
        return values

    def true_means(self, participants: int) -> Floats:
        return self._true_means(*self._course(participants))

    def case_mix(self, participants: int) -> Floats | float:
        if self.bars is None:
            return 0.0
        course = self._course(participants)
        return self._averages(*course, self.bars) - self._averages(*course)

    def _shares_above(self, event: Event, participants: int, *, eligible: bool) -> Floats:
        means, weights = self._kinds(*self._course(participants))
        model, means = self._models[event.endpoint], means[..., event.endpoint]
        assert isinstance(model, Shifted)
        if not (eligible and self.bars and self._traits):
            return model.shares_above(event.cut, means, weights)
        kinds = self._traits.kinds_among(self.bars.shares)
        in_time = weights.reshape(len(kinds), -1).sum(axis=0)
        by_arm = (model.shares_above(event.cut, means, np.outer(own, in_time).ravel()) for own in kinds.T)
        return np.array(list(by_arm)).diagonal()

    def _course(self, participants: int) -> tuple[Floats, Floats | None]:
        """Points of the drift that so many participants meet, and their shares unless those are even."""
        if not self.drifts:
            return np.zeros(1), None
        if self._step is None:
            return self._elapsed(_DRIFT_POINTS * participants), None
        before = min(self._step / max(participants, 1), 1)
        return np.array([0.0, 1.0]), np.array([[before], [1 - before]])

    def own_means(self, arms: Ints) -> Floats:
        if not self.drifts:
            return super().own_means(arms)
        # Each participant's part of the drift, to the nearest 64th.
        parts = len(_DRIFT_POINTS)
        counts = np.zeros((parts + 1, len(self._means)))
        np.add.at(counts, (np.rint(self._elapsed(np.arange(len(arms)) + 0.5) * parts).astype(int), arms), 1)
        counts[0, ~counts.any(axis=0)] = 1
        return self._true_means(np.linspace(0, 1, parts + 1), counts / counts.sum(axis=0))

    def _elapsed(self, places: ArrayLike) -> Floats:
        """How much of the drift has happened."""
        if self._step is None:
            return np.minimum(np.asarray(places, np.float64) / self._over, 1)
        return np.greater(places, self._step).astype(np.float64)

    def _true_means(self, elapsed: Floats, shares: Floats | None) -> Floats:
        found = self._averages(elapsed, shares)
        if self._models:
            means, weights = self._kinds(elapsed, shares)
            for column, model in self._models.items():
                found[:, column] = model.true_means(means[..., column], weights)
        return found

    def _kinds(self, elapsed: Floats, shares: Floats | None) -> tuple[Floats, Floats]:
        """Each kind of participant's means, [kind, arm, endpoint], and its weight."""
        shifts, kinds = self._traits.kinds() if self._traits else (np.zeros((1, 1)), np.ones(1))
        weights = np.outer(kinds, np.ones(len(elapsed)) if shares is None else shares[:, 0]).ravel()
        return np.concatenate(
            [self._as_analysed(elapsed, shift) for shift in shifts]
        ), weights / weights.sum()

    def _averages(self, elapsed: Floats, shares: Floats | None, bars: Bars | None = None) -> Floats:
        """Averaged over so much of the drift: evenly, or in `shares` [elapsed, arm].

        With `bars`, each arm's are of those who can have it.
        """

        def shifted(shift: Floats | float) -> Floats:
            means = self._as_analysed(elapsed, shift)
            average = means.mean(axis=0) if shares is None else (means * shares[..., None]).sum(axis=0)
            return self.timing.with_failures(np.asarray(average), self.missing)

        if self._traits is None:
            return shifted(0.0)
        if not (self._floors or self._ceilings):
            return shifted(self._traits.shift_among(bars.shares) if bars else 0.0)
        # The levels' effects are centred, but move values across an assay's limit.
        shifts, kinds = self._traits.kinds()
        weights = self._traits.kinds_among(bars.shares) if bars else kinds[:, None]
        return np.asarray((np.array([shifted(shift) for shift in shifts]) * weights[..., None]).sum(axis=0))

    def _as_analysed(self, elapsed: Floats, shift: Floats | float) -> Floats:
        """[elapsed, arm, endpoint]: the means once an assay's limits have acted."""
        means = self._means[None] + shift
        if self.drifts:
            means = means + self._change * elapsed[:, None, None]
        # What an upper limit cuts off is of the values as drawn, so it is found before the lower one acts.
        excess = np.zeros_like(means)
        for column, limit in self._ceilings.items():
            mean, reach = means[..., column], self.sign[column] * self._sd[:, column]
            below, moment = self._tail((limit - mean) / reach)
            excess[..., column] = reach * moment - (1 - below) * (limit - mean)
        for column, (limit, substitute) in self._floors.items():
            mean, reach = means[..., column], self.sign[column] * self._sd[:, column]
            below, moment = self._tail((limit - mean) / reach)
            means[..., column] = below * substitute + (1 - below) * mean + reach * moment
        return np.asarray(means - excess)

    def _tail(self, cut: Floats) -> tuple[Floats, Floats]:
        """P(Z < cut) and E[Z; Z ≥ cut], for the noise Z of unit variance."""
        if self._freedom is None:
            return ndtr(cut), np.exp(-cut * cut / 2) / math.sqrt(2 * math.pi)
        df = self._freedom
        unit = math.sqrt((df - 2) / df)
        t = cut / unit
        density = poch(df / 2, 0.5) / math.sqrt(df * math.pi) * np.exp(-(df + 1) / 2 * np.log1p(t * t / df))
        return stdtr(df, t), unit * density * (df + t * t) / (df - 1)


class Resampled(Population):
    """Whole rows of real data, drawn with replacement within the arm. The rows' own means are the truth."""

    def __init__(self, definition: TrialDefinition, scenario: Scenario) -> None:
        super().__init__(definition, scenario)
        by_arm: dict[str, list[list[float]]] = {arm: [] for arm in definition.arm_names}
        for row in scenario.data or []:
            if row.arm in by_arm:
                by_arm[row.arm].append([as_analysed(e, row.values.get(e.name)) for e in definition.endpoints])
        tables = [to_engine(definition, np.array(rows), coded=True) for rows in by_arm.values()]
        self._rows = np.concatenate(tables)
        self._count = np.array([len(table) for table in tables])
        self._start = self._count.cumsum() - self._count
        means, arms = (
            np.array([np.nanmean(self.timing.counted(table), axis=0) for table in tables]),
            np.arange(len(tables)),
        )
        self._means = self.estimates.resampled(
            means, self._rows, arms.repeat(self._count), np.ones(len(self._rows))
        )

    def noise(self, size: int, rng: Generator) -> Floats:
        return rng.random(size)

    def values(self, noise: Floats, arms: Ints, first: int) -> Floats:
        chosen: Ints = self._start[arms] + (noise * self._count[arms]).astype(np.int64)
        return self._rows.take(chosen, axis=0)

    def true_means(self, participants: int) -> Floats:
        return self.timing.with_failures(self._means, self.missing)


class ResampledWithBaseline(Population):
    """The same, for a design that uses baseline values. The truth is of the rows as `Cells` weights them."""

    def __init__(self, definition: TrialDefinition, scenario: Scenario) -> None:
        super().__init__(definition, scenario)
        names = definition.arm_names
        rows = [row for row in scenario.data or [] if row.arm in names]
        arms = np.array([names.index(row.arm) for row in rows])
        self._cells = Cells(definition, arms, [row.baseline for row in rows])
        values = [[as_analysed(e, row.values.get(e.name)) for e in definition.endpoints] for row in rows]
        self._rows, self.levels = to_engine(definition, np.array(values), coded=True), self._cells.levels
        self._means = self.estimates.resampled(
            self._cells.means(self.timing.counted(self._rows)), self._rows, arms, self._cells.weights
        )

    def noise(self, size: int, rng: Generator) -> Floats:
        return rng.random((size, 2))

    def values(self, noise: Floats, arms: Ints, first: int) -> Floats:
        return self._rows.take(self._cells.rows(noise, arms), axis=0)

    def baseline(self, noise: Floats, arms: Ints) -> Floats:
        return self._cells.baseline(self._cells.rows(noise, arms))

    def true_means(self, participants: int) -> Floats:
        return self.timing.with_failures(self._means, self.missing)


def population_of(definition: TrialDefinition, scenario: Scenario) -> Population:
    """For a scenario that has no faults."""
    scenario = with_assumptions(scenario, definition)
    resampled = ResampledWithBaseline if definition.strata or definition.adjusted_for else Resampled
    population = (Modelled if scenario.data is None else resampled)(definition, scenario)
    if any(each.dropout for each in scenario.visits.values()):
        rng = np.random.default_rng(0)
        population.leaving = Leaving(
            definition,
            scenario.visits,
            lambda arms: population.values(population.noise(len(arms), rng), arms, 0),
        )
    return population


def _preference(definition: TrialDefinition, scenario: Scenario) -> Floats | None:
    """By arm, in SDs: how much better a patient is whom the recruiter expects to get it."""
    if scenario.recruiter is None or definition.blinded:
        return None
    candidates = [arm.name for arm in definition.arms if not arm.control]
    by_default = candidates if len(candidates) < len(definition.arms) else candidates[-1:]
    is_favoured = np.isin(definition.arm_names, scenario.recruiter.favours or by_default)
    return np.where(is_favoured, 1.0, -1.0) * scenario.recruiter.prefers_by


def _table(
    definition: TrialDefinition, setting: Mapping[str, float | Mapping[str, float]], default: float
) -> Floats:
    names = definition.endpoint_names
    return np.array(
        [[for_arm(setting.get(name), arm, default) for name in names] for arm in definition.arm_names], float
    )
