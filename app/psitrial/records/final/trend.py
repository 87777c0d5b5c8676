"""The claim of a dose response, held against all the data and against its missing values."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from psitrial.certificates.dose_response import target_dose_of
from psitrial.definition.definition import Population
from psitrial.definition.dose_response import trend_text
from psitrial.engine.dose_response.contrasts import ContrastTest, contrast_test, varies
from psitrial.engine.families.estimates import Estimates
from psitrial.methods.staged.data import StageData
from psitrial.methods.staged.dose_curves import curves_of
from psitrial.methods.staged.trend import plan_of
from psitrial.records.final.analyses import Fitted
from psitrial.records.final.documents import Agreement, ClaimCheck, TrendOnData
from psitrial.records.final.finished import Finished
from psitrial.records.final.tipping import Missing, gaps_of, missing_in, tipping_shift

_ONE_SIDED = 0.025


class _Pooled:
    """One multiple contrast test of all the stages, on the estimates that the curves are fitted to."""

    def __init__(self, trial: Finished, fitted: Fitted) -> None:
        self._shapes = plan_of(trial.design).means
        self.curves = curves_of(StageData(trial.design, fitted.by_cohort()))
        self.arms: list[int] = self.curves.responses.arms.tolist() if self.curves else []

    @cached_property
    def test(self) -> ContrastTest | None:
        if not (self.curves and (used := varies(shapes := self._shapes[:, self.arms])).any()):
            return None
        responses = self.curves.responses
        root = np.linalg.pinv(responses.whitener)
        return contrast_test(shapes[used], Estimates(responses.means, root @ root.T, responses.freedom))


def trend_on(trial: Finished, fitted: Fitted) -> TrendOnData | None:
    if not (trial.design.dose_response and (test := (pooled := _Pooled(trial, fitted)).test)):
        return None
    curves = pooled.curves
    return TrendOnData(
        statistic=float(test.statistics.max()),
        p_value=float(test.p_values.min()),
        target_dose=target_dose_of(curves, curves.bands()) if curves and curves.fits else None,
    )


def trend_check(
    trial: Finished, concluded: Fitted, on_data: Mapping[Population, TrendOnData | None]
) -> ClaimCheck | None:
    """The doses' missing values move together. The claim stands while any shape's contrast does."""
    found = trial.result.dose_response
    if not (found and found.shown and (test := (pooled := _Pooled(trial, concluded)).test)):
        return None
    measure, names = plan_of(trial.design).measure, trial.definition.arm_names
    # In standard errors, as the contrasts are.
    lead = max(step.z - step.boundary for step in found.steps if step.boundary is not None)
    slacks = lead - (test.statistics.max() - test.statistics)
    *doses, control = pooled.arms
    weights = {names[arm]: test.contrasts[:, place] for place, arm in enumerate(pooled.arms)}
    weights[names[control]] = -weights[names[control]]

    def shift_of(arms: Sequence[Missing]) -> float | None:
        shifts = [
            tipping_shift([replace(arm, weight=float(weights[arm.arm][shape])) for arm in arms], slack)
            for shape, slack in enumerate(slacks.tolist())
            if slack >= 0
        ]
        return None if None in shifts else max(filter(None, shifts), default=0.0)

    is_higher_better = trial.measures[measure].scale.sign > 0
    sides = [
        [missing_in(trial, concluded, arm, measure, downwards=is_higher_better) for arm in doses],
        [missing_in(trial, concluded, control, measure, downwards=not is_higher_better)],
    ]
    gaps, joint_shift = gaps_of(trial, sides, measure, shift_of)
    return ClaimCheck(
        words=f"The doses: {trend_text(trial.definition)}",
        endpoint=found.endpoint,
        on_all_data={population: each and _agreement(each) for population, each in on_data.items()},
        gaps=gaps,
        joint_shift=joint_shift,
    )


def _agreement(trend: TrendOnData) -> Agreement:
    return "interval" if trend.p_value < _ONE_SIDED else "estimate" if trend.statistic > 0 else "neither"
