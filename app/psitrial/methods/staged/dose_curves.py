"""The arms' responses over all the stages, and the dose-response curves that are fitted to them."""

import math
from collections.abc import Iterator
from itertools import groupby

import numpy as np

from psitrial.engine.dose_response.contrasts import whitener
from psitrial.engine.dose_response.curves import Curves, Responses
from psitrial.engine.families.estimates import Estimates
from psitrial.engine.slow import kept_for_caller
from psitrial.methods.staged.data import Span, StageData
from psitrial.methods.staged.trend import arms_with_values, plan_of


def curves_of(data: StageData) -> Curves | None:
    """None until some dose can be compared with the control."""
    plan = plan_of(data.design)

    def fitted() -> Curves | None:
        responses = _responses(data)
        return responses and Curves(
            plan.doses, [shape.model for shape in plan.shapes], responses, plan.target
        )

    return kept_for_caller(lambda: (data, "curves"), fitted)


def _responses(data: StageData) -> Responses | None:
    """Arms are compared only within a period, so a shift over time that they all share cancels."""
    if not (periods := list(_periods(data))):
        return None
    size, control = data.design.arms, data.design.problem.control
    precision, weighted = np.zeros((size, size)), np.zeros(size)
    for arms, fit, _ in periods:
        basis = whitener(fit.covariance)
        precision[np.ix_(arms, arms)] += basis.T @ basis
        weighted[list(arms)] += basis.T @ (basis @ fit.means)
    doses = sorted({arm for arms, *_ in periods for arm in arms} - {control})
    covariance, gains = np.zeros((len(doses) + 1,) * 2), np.zeros(size)
    covariance[:-1, :-1] = np.linalg.inv(precision[np.ix_(doses, doses)])
    gains[doses] = covariance[:-1, :-1] @ weighted[doses]

    # The level is that of the first period's own means. A control that is the yardstick has it exactly.
    arms, _, plain = periods[0]
    variances, weights = plain.covariance.diagonal(), np.zeros(size)
    shares = 1 / variances if variances[-1] else np.array(arms) == control
    weights[list(arms)] = shares = shares / shares.sum()
    means, order = gains + shares @ plain.means - weights @ gains, np.array([*doses, control])
    error, freedom = math.sqrt(shares @ plain.covariance @ shares), sum(fit.freedom for _, fit, _ in periods)
    return Responses(order, means[order], whitener(covariance), weights[order], error, freedom)


def _periods(data: StageData) -> Iterator[tuple[tuple[int, ...], Estimates, Estimates]]:
    """For each run of stages that had the same arms: those arms, their fit, and their unadjusted fit."""
    measure = plan_of(data.design).measure

    def arms_in(stage: int) -> list[bool]:
        return [data.sample(arm, measure, Span(stage, stage)).n > 0 for arm in range(data.design.arms)]

    for _, group in groupby(range(1, data.stages + 1), arms_in):
        stages = list(group)
        arms = arms_with_values(data, span := Span(stages[0], stages[-1]))
        is_compared = len(arms) > 1 and arms[-1] == data.design.problem.control
        if is_compared and (plain := data.unadjusted(arms, measure, span)):
            yield arms, data.adjusted_fit(arms, measure, span) or plain, plain
