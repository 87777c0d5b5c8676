"""Folding batches of runs into operating characteristics, in memory that does not grow with the runs."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import betaincinv

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.events import event_measures
from psitrial.definition.families.registry import family_of
from psitrial.definition.phrases import number, percent, plain_text
from psitrial.definition.scales import Scale, scale_of
from psitrial.definition.translate import translate
from psitrial.engine.compiled import Floats, Records
from psitrial.engine.parts import Design
from psitrial.engine.problem import NOBODY
from psitrial.engine.statuses import STATUS_NAMES
from psitrial.methods.anytime.sampling.registry import ALGORITHMS
from psitrial.methods.staged.multiplicity import is_familywise
from psitrial.simulations.report import (
    Accuracy,
    ArmReport,
    Average,
    LookReport,
    SampleSize,
    ScenarioReport,
    SelectedContrast,
    SelectionReport,
    SimulatedEstimate,
    TargetDoseReport,
)
from psitrial.simulations.runs import target_dose
from psitrial.simulations.runs.balance import Balance
from psitrial.simulations.runs.contrasts import ADJUSTED, COVERS, ERROR, ORDINARY
from psitrial.simulations.scenarios.population import Population

_LISTED_LOOKS = 1_000
# Past these a report warns: the share of the duration that is paused, and of runs that close a good arm.
_LONG_PAUSE, _MANY_CLOSED = 0.2, 0.1
_QUANTILES = {"min": 0, "p10": 10, "p25": 25, "median": 50, "p75": 75, "p90": 90, "max": 100}


def upper_bound(events: int, runs: int) -> float:
    """The exact one-sided 95% bound on a rate (Clopper and Pearson)."""
    return 1.0 if events == runs else float(betaincinv(events + 1, runs - events, 0.95))


def rate_error(rate: float, runs: int) -> float:
    return math.sqrt(rate * (1 - rate) / runs)


class _Moments:
    """Running sums over the first axis. NaN does not count."""

    def __init__(self) -> None:
        self.count = self.total = self.squares = np.zeros(())

    def add(self, values: Floats) -> None:
        values = np.where(is_known := ~np.isnan(values), values, 0.0)
        self.count = self.count + is_known.sum(axis=0)
        self.total = self.total + values.sum(axis=0)
        self.squares = self.squares + (values * values).sum(axis=0)

    def average(self, *index: int) -> Average:
        count = max(float(self.count[index]), 1)
        mean = float(self.total[index]) / count
        scatter = max(float(self.squares[index]) - count * mean * mean, 0)
        return Average(mean=mean, mean_error=math.sqrt(scatter / max(count - 1, 1) / count))


def _bias(scale: Scale, errors: Average) -> tuple[float, float]:
    """In the users' units, with its standard error."""
    bias = scale.user_difference(errors.mean)
    return bias, errors.mean_error * (min(bias, 1e15) if scale.log else 1)


def _accuracy(scale: Scale, moments: _Moments, *index: int) -> Accuracy:
    bias = bias_error = size = coverage = coverage_error = None
    if estimates := int(moments.count[*index, ERROR]):
        bias, bias_error = _bias(scale, moments.average(*index, ERROR))
        size = scale.user_difference(scale.sign * math.sqrt(moments.squares[*index, ERROR] / estimates))
    if intervals := int(moments.count[*index, COVERS]):
        coverage = moments.average(*index, COVERS).mean
        coverage_error = rate_error(coverage, intervals)
    return Accuracy(
        bias=bias,
        bias_error=bias_error,
        root_mean_square_error=size,
        coverage=coverage,
        coverage_error=coverage_error,
    )


class Summary:
    def __init__(self, definition: TrialDefinition, population: Population, name: str) -> None:
        self._definition, self._population, self._name = definition, population, name
        self._runs = 0
        self._moments: defaultdict[str, _Moments] = defaultdict(_Moments)
        self._sizes: Counter[int] = Counter()
        self._stopped: Counter[int] = Counter()
        self._concluded: Counter[int] = Counter()
        self._statuses = np.zeros((len(definition.arms), len(STATUS_NAMES)), np.int64)

    def add(self, records: Records) -> None:
        self._runs += len(records)
        sizes = records["enrolled"].sum(axis=1)
        for field in records.dtype.names or ():
            self._moments[field].add(records[field].astype(np.float64))
        self._moments["size"].add(sizes.astype(np.float64))
        self._moments["share"].add(records["enrolled"] / np.maximum(sizes, 1)[:, None])
        self._sizes.update(sizes.tolist())
        self._stopped.update(records["looks"].tolist())
        self._concluded.update(records["looks"][records["met"]].tolist())
        self._statuses += (records["status"][..., None] == np.arange(len(STATUS_NAMES))).sum(axis=0)

    def report(self) -> ScenarioReport:
        design, moments = translate(self._definition), self._moments
        met, false_claims = int(moments["met"].total), int(moments["false_claim"].total)
        ever = int(moments["false_claim_ever"].total)
        right, wrong = int(moments["right"].total), int(moments["wrong"].total)
        certified = int(moments["certified"].total)
        truth = self._population.truth(design, design.max_participants)
        means, feasible = truth.means, truth.good.tolist()
        per_arm = None
        if not is_familywise(self._definition.multiplicity):
            per_arm = int(moments["falsely_selected"].total.max())
        return ScenarioReport(
            name=self._name,
            runs=self._runs,
            participants=self._sample_size(),
            analysed=moments["analysed"].average(),
            duration=moments["duration"].average() if self._population.delayed else None,
            paused=moments["paused"].average() if self._population.delayed else None,
            **self._rate("right", right),
            **self._rate("wrong", wrong),
            **self._rate("wrong_by_closure", wrong - false_claims),
            **self._rate("no_answer", self._runs - right - wrong),
            **self._rate("certified", certified),
            **self._rate("recommended", met - certified),
            **self._rate("inconclusive", self._runs - met),
            **self._rate("correct_overall", int(moments["correct_overall"].total)),
            **self._rate("closed_good", int(moments["closed_good"].total)),
            **self._rate("correct", int(moments["correct"].total)),
            **self._rate("false_claim", false_claims),
            false_claim_bound=upper_bound(false_claims, self._runs),
            **self._rate("false_claim_ever", ever),
            false_claim_ever_bound=upper_bound(ever, self._runs),
            false_claim_per_arm_rate=None if per_arm is None else per_arm / self._runs,
            warnings=list(self._warnings(ever, per_arm)),
            given_infeasible=moments["given_infeasible"].average(),
            arms=[
                self._arm(arm, truth.by_measure, design.problem.control, feasible[arm])
                for arm in range(design.arms)
            ],
            looks=self._looks(),
            target_dose=self._target_dose(design, means),
            strata=Balance(self._definition, design, self._population).report(moments["balance"].average)
            if self._definition.strata
            else None,
            selection=self._selection(
                sum(good for arm, good in enumerate(feasible) if arm != design.problem.control)
            ),
        )

    def _selection(self, good_arms: int) -> SelectionReport | None:
        if "kept" not in (moments := self._moments):
            return None
        return SelectionReport(
            good_arms=good_arms,
            good_shown=moments["good_shown"].average(),
            good_dropped=moments["good_dropped"].average(),
            **self._rate("no_good_kept", int(moments["no_good_kept"].total)),
            follow_up=moments["follow_up"].average(),
        )

    def _warnings(self, ever: int, per_arm: int | None) -> Iterator[str]:
        definition, runs = self._definition, self._runs
        errors, what = (ever, "made a false claim at some look")
        if per_arm is not None:
            errors, what = per_arm, "selected one and the same arm wrongly"
        if errors and betaincinv(errors, runs - errors + 1, 0.05) > definition.delta:
            yield f"{percent(errors / runs)} of runs {what}, which is above δ."
        if (closed := float(self._moments["closed_good"].total) / runs) > _MANY_CLOSED:
            yield f"{percent(closed)} of runs closed an arm that is feasible and within the safety limits."
        paused, duration = (self._moments[name].average().mean for name in ("paused", "duration"))
        if paused > _LONG_PAUSE * duration:
            remedy = (
                f"To go on, allow more open cohorts (max_open_cohorts is {definition.max_open_cohorts:,})."
                if ALGORITHMS[definition.algorithm].burn_in
                else "This algorithm waits for each of its rounds."
            )
            yield (
                f"Enrolment waits for outcomes for {number(paused)} of the trial's {number(duration)} "
                f"units of time. {remedy}"
            )

    def _rate(self, name: str, events: int) -> dict[str, Any]:
        rate = events / self._runs
        return {f"{name}_rate": rate, f"{name}_rate_error": rate_error(rate, self._runs)}

    def _sample_size(self) -> SampleSize:
        sizes = sorted(self._sizes)
        at_most = np.cumsum([self._sizes[size] for size in sizes]) * 100
        quantiles = {name: sizes[at_most.searchsorted(q * self._runs)] for name, q in _QUANTILES.items()}
        average = self._moments["size"].average()
        return SampleSize(**average.model_dump(), sd=average.mean_error * math.sqrt(self._runs), **quantiles)

    def _arm(self, arm: int, means: Floats, control: int, feasible: bool) -> ArmReport:
        share = self._moments["share"].average(arm)
        rates = dict(zip(STATUS_NAMES, (self._statuses[arm] / self._runs).tolist(), strict=True))
        names, kept = self._definition.endpoint_names, self._moments.get("kept")
        return ArmReport(
            name=self._definition.arms[arm].name,
            feasible=feasible,
            participants=self._moments["enrolled"].average(arm),
            share=share.mean,
            share_error=share.mean_error,
            **self._rate("selected", int(self._moments["guess"].total[arm])),
            **({} if kept is None or arm == control else self._rate("kept", int(kept.total[arm]))),
            status_rates=rates,
            status_rate_errors={status: rate_error(rate, self._runs) for status, rate in rates.items()},
            estimates={name: self._estimate(arm, e, means[arm], control) for e, name in enumerate(names)},
            contrasts=dict(self._contrasts(arm, means[arm] - means[control])),
        )

    def _estimate(self, arm: int, e: int, means: Floats, control: int) -> SimulatedEstimate:
        endpoint, errors = self._definition.endpoints[e], self._moments["error"]
        scale, has_mean = scale_of(endpoint), control != NOBODY or family_of(endpoint).is_transitive
        shares = {
            plain_text(level): math.exp(means[measure]) if each.family.log else float(means[measure])
            for measure, each in event_measures(self._definition).items()
            if each.endpoint.name == endpoint.name and (level := each.constraint.from_level) is not None
        }
        is_known = has_mean and errors.count[arm, e]
        bias, error = _bias(scale, errors.average(arm, e)) if is_known else (None, None)
        mean = scale.user_level(float(means[e])) if has_mean else None
        return SimulatedEstimate(true_mean=mean, true_shares=shares, bias=bias, bias_error=error)

    def _contrasts(self, arm: int, truths: Floats) -> Iterator[tuple[str, SelectedContrast]]:
        if (moments := self._moments.get("contrasts")) is None:
            return
        for e, endpoint in enumerate(self._definition.endpoints):
            if runs := int(moments.count[arm, e, ORDINARY, ERROR]):
                scale = scale_of(endpoint)
                ordinary, adjusted = (
                    _accuracy(scale, moments, arm, e, kind) for kind in (ORDINARY, ADJUSTED)
                )
                truth = scale.user_difference(float(truths[e]))
                yield (
                    endpoint.name,
                    SelectedContrast(runs=runs, truth=truth, ordinary=ordinary, adjusted=adjusted),
                )

    def _target_dose(self, design: Design, means: Floats) -> TargetDoseReport | None:
        moments = self._moments.get("target_dose")
        if moments is None or not (runs := int(moments.count[target_dose.FOUND])):
            return None
        found, dose, step, covers = map(moments.average, target_dose.FIGURES)
        truth, estimates = target_dose.true_target_dose(design, means), int(moments.count[target_dose.DOSE])
        return TargetDoseReport(
            runs=runs,
            truth=truth if math.isfinite(truth) else None,
            found_rate=found.mean,
            found_rate_error=found.mean_error,
            mean=dose.mean if estimates else None,
            sd=dose.mean_error * math.sqrt(estimates) if estimates else None,
            right_step_rate=step.mean,
            right_step_rate_error=step.mean_error,
            coverage=covers.mean,
            coverage_error=covers.mean_error,
        )

    def _looks(self) -> list[LookReport]:
        looks, stopped, concluded = [], 0, 0
        for look in sorted({*range(1, min(max(self._stopped), _LISTED_LOOKS) + 1), *self._stopped}):
            stopped, concluded = stopped + self._stopped[look], concluded + self._concluded[look]
            rates = self._rate("stopped", stopped) | self._rate("concluded", concluded)
            looks.append(LookReport(look=look, **rates, **self._rate("here", self._stopped[look])))
        return looks
