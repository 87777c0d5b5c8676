"""A result's `dose_response`: the test for trend, the curves and the target dose, in the users' units."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np
from scipy.special import stdtrit

from psitrial.certificates.documents.dose_response import (
    CurvePoint,
    DoseEstimate,
    DoseResponseResult,
    ShapeResult,
    TargetDose,
)
from psitrial.certificates.documents.result import Result
from psitrial.certificates.documents.tests import TestStep
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.dose_response import shape_text, shapes_of, target_text, trend_text
from psitrial.definition.phrases import counted, listed, number
from psitrial.definition.scales import scale_of
from psitrial.engine.claims.inference import on_the_side_of
from psitrial.engine.dose_response.curves import Bands, Curves, Failure
from psitrial.engine.dose_response.shapes import MODELS, ModelName
from psitrial.engine.parts import Design, Look
from psitrial.engine.slow import kept_for_caller
from psitrial.methods.staged.dose_curves import curves_of
from psitrial.methods.staged.inference import sequential_p_value
from psitrial.methods.staged.look import tests_of
from psitrial.methods.staged.trend import has_closure_within_a_stage, plan_of, trend_of, unadjusted_stages

# A result has one in so many of the doses at which the curves are worked out, and those of the arms.
_EVERY = 5
_FAILURES: dict[Failure, str] = {
    "too-few-doses": "has more parameters than there are arms with values",
    "no-convergence": "did not converge",
}


def dose_response_result(
    definition: TrialDefinition, design: Design, look: Look
) -> DoseResponseResult | None:
    if design.dose_response is None:
        return None
    writer = _Writer(definition, design, look)
    return kept_for_caller(lambda: (writer.data, "dose response"), writer.result)


class _Writer:
    def __init__(self, definition: TrialDefinition, design: Design, look: Look) -> None:
        self._definition, self._design, self._plan = definition, design, plan_of(design)
        self._endpoint = definition.endpoints[self._plan.measure]
        self._scale, self._family = scale_of(self._endpoint), design.problem.families[self._plan.measure]
        self.data = tests_of(design, look).data
        self._trend, self._curves = trend_of(self.data), curves_of(self.data)

    def result(self) -> DoseResponseResult:
        steps, stages = self._trend.test().steps((self._design.delta,)), self._trend.stages
        shown_at = next((step.look for step in steps if step.crossed), None)
        curves = self._curves if self._curves and self._curves.fits else None
        bands, critical = curves and curves.bands(), None
        if len(stages) == 1 and math.isfinite(steps[0].boundary):
            critical = stages[0].fit.largest.critical_value(math.erfc(steps[0].boundary / math.sqrt(2)) / 2)
        return DoseResponseResult(
            visit=self._endpoint.primary if self._endpoint.visits else None,
            endpoint=self._endpoint.name,
            shown=shown_at is not None,
            shown_at=shown_at,
            p_value=self._p_value(None),
            critical_value=critical,
            steps=[
                TestStep(look=look, z=z, boundary=boundary if math.isfinite(boundary) else None)
                for look, z, boundary, _ in steps
            ],
            shapes=list(self._shapes()),
            estimates=list(self._estimates()),
            curve=list(self._curve(curves, bands)) if curves and bands else [],
            target_dose=target_dose_of(curves, bands) if curves and bands else None,
        )

    def _p_value(self, shape: int | None) -> float | None:
        if not self._trend.stages:
            return None
        test, delta = self._trend.test(shape), self._design.delta
        if len(test.plan.looks) == 1:
            # The search for a sequential p-value would give 1 to any that is above a half.
            p_value = math.erfc(test.statistics()[0] / math.sqrt(2)) / 2
        else:
            p_value = sequential_p_value(test)
        return on_the_side_of(p_value, delta, shown=test.strength((delta,)) > 1)

    def _shapes(self) -> Iterator[ShapeResult]:
        shapes, curves = shapes_of(self._definition), self._curves
        alike = Counter(shape.model for shape in shapes)
        for place, shape in enumerate(shapes):
            fit = curves.fits.get(shape.model) if curves else None
            yield ShapeResult(
                model=shape.model,
                words=shape_text(shape),
                statistic=float(self._trend.statistics[place]) if self._trend.stages else None,
                p_value=self._p_value(place),
                converged=fit is not None,
                reason=f"The fit {_FAILURES[curves.failures[shape.model]]}." if curves and not fit else None,
                parameters=self._parameters(shape.model, fit.parameters) if fit else None,
                on_bound=fit.on_bound if fit else [],
                weight=curves.weights[shape.model] / alike[shape.model] if curves and fit else 0.0,
                target_dose=curves.target_dose(fit.curve) if curves and fit else None,
            )

    def _parameters(self, model: ModelName, found: dict[str, float]) -> dict[str, float]:
        """In the users' direction. A lognormal endpoint's are those of its logarithm."""
        sign, turned = self._scale.sign, MODELS[model].coefficients
        own = {name: sign * value + 0.0 if name in turned else value for name, value in found.items()}
        return own | {"e0": self._scale.offset + sign * found["e0"]}

    def _levels(self, mean: float, low: float, high: float) -> dict[str, float]:
        """A model does not know what values are possible, so its figures are cut off there."""
        mean, *ends = map(self._scale.user_level, np.clip([mean, low, high], *self._family.span).tolist())
        return {"mean": mean, "low": min(ends), "high": max(ends)}

    def _estimates(self) -> Iterator[DoseEstimate]:
        if self._curves is None:
            return
        responses, doses = self._curves.responses, self._plan.doses
        reaches = float(stdtrit(responses.freedom, 0.975)) * responses.errors
        for place in doses[responses.arms].argsort().tolist():
            arm, mean, reach = responses.arms[place], responses.means[place], reaches[place]
            levels = self._levels(mean, mean - reach, mean + reach)
            yield DoseEstimate(arm=self._definition.arms[arm].name, dose=float(doses[arm]), **levels)

    def _curve(self, curves: Curves, bands: Bands) -> Iterator[CurvePoint]:
        average, widest = curves.average, self._family.widest_difference
        of_arms = np.isin(curves.doses, self._plan.doses)
        for place in np.flatnonzero(of_arms | (np.arange(len(average)) % _EVERY == 0)).tolist():
            gains = np.clip([average[place] - average[0], *bands.gains[:, place]], -widest, widest)
            effect, *ends = map(self._scale.user_difference, gains.tolist())
            yield CurvePoint(
                dose=float(curves.doses[place]),
                **self._levels(average[place], *bands.means[:, place]),
                effect=effect,
                effect_low=min(ends),
                effect_high=max(ends),
            )


def target_dose_of(curves: Curves, bands: Bands) -> TargetDose | None:
    if (ends := bands.target_dose) is None:
        return None
    low, high = (end if math.isfinite(end) else None for end in ends.tolist())
    return TargetDose(estimate=curves.target_dose(curves.average), low=low, high=high)


def without_p_values(found: DoseResponseResult) -> DoseResponseResult:
    """For a result that has lost its guarantee."""
    shapes = [shape.model_copy(update={"p_value": None}) for shape in found.shapes]
    return found.model_copy(update={"p_value": None, "shapes": shapes})


def trend_summary(result: Result, basis: str) -> str:
    """Where a trial of dose response stands. `basis` opens the sentence if the goal is met."""
    found, after = result.dose_response, f"after {counted(result.participants, 'participant')}"
    assert found is not None
    if not found.shown:
        if result.conclusion == "ongoing":
            return f"Ongoing {after}: {found.response} is not yet shown to depend on the dose."
        return f"Inconclusive {after}: {found.response} is not shown to depend on the dose."
    opening = "Ongoing" if result.conclusion == "ongoing" else basis
    sentence = f"{opening} {after}: {found.response} depends on the dose"
    if result.selected:
        verb = "is" if len(result.selected) == 1 else "are"
        return f"{sentence}, and {listed(result.selected)} {verb} selected."
    if result.tests:
        return (
            f"{sentence}, but no dose is {'yet ' * (result.conclusion == 'ongoing')}shown to be acceptable."
        )
    return f"{sentence}."


def target_dose_text(definition: TrialDefinition, found: DoseResponseResult) -> str:
    """A sentence. Empty if there is no target, or no curve."""
    if (dose := found.target_dose) is None:
        return ""
    target, beyond = target_text(definition), "above the highest dose"
    if dose.estimate is None:
        could = (
            ""
            if dose.low is None
            else f" The 95% interval allows that a dose of {number(dose.low)} or more does."
        )
        return f"On the averaged curve, no dose that was studied {target}.{could}"
    low, high = (beyond if end is None else number(end) for end in (dose.low, dose.high))
    estimate = f"{number(dose.estimate)} (95% interval {low} to {high})"
    return f"The least dose that {target} is estimated at {estimate}."


def dose_response_warnings(
    definition: TrialDefinition, design: Design, look: Look, result: Result
) -> Iterator[str]:
    if (found := result.dose_response) is None:
        return
    pairs = zip(shapes_of(definition), found.shapes, strict=True)
    failures = {shape.model: fit.reason for shape, fit in pairs if fit.reason}
    for model, reason in failures.items():
        yield f"The {MODELS[model].title} model is left out of the averaged curve. {reason}"
    sign = scale_of(definition.endpoints[plan_of(design).measure]).sign
    if (
        found.shown
        and found.estimates
        and all(sign * (e.mean - found.estimates[0].mean) <= 0 for e in found.estimates)
    ):
        yield f"It is shown that {trend_text(definition)}, but no dose did better than the control."
    trend = trend_of(tests_of(design, look).data)
    if stages := unadjusted_stages(trend):
        yield (
            f"The adjusted fit of all the doses failed, or had too few values, in stage "
            f"{listed(list(map(str, stages)))}. As planned, the trend was tested there without adjustment."
        )
    if has_closure_within_a_stage(trend):
        yield (
            "An arm was closed within a stage, perhaps on that stage's own values. The stage was tested for "
            "trend both with that arm and without it, and the weaker result counts. That has no exact proof."
        )
