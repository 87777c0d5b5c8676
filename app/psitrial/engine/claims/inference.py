"""Figures that allow for the design: its arms, its looks and its selection (docs/adjusted.md)."""

import math
from abc import ABC, abstractmethod
from typing import Literal, NamedTuple

from psitrial.engine.claims.evidence import Claim
from psitrial.engine.families.estimates import Contrast

Estimator = Literal["penalised-likelihood", "ordinary"]


class Corrected(NamedTuple):
    value: float
    method: Estimator


class Inference(ABC):
    """For one look. The figures are of claims about two arms, and only of those that it `tests`."""

    @abstractmethod
    def tests(self, claim: Claim) -> bool:
        """Whether the design spends error on the claim, and has data on it."""

    @abstractmethod
    def p_value(self, claim: Claim) -> float | None:
        """The least δ at which the design shows the claim on these data."""

    @abstractmethod
    def interval(self, claim: Claim, ordinary: Contrast) -> tuple[float, float] | None:
        """For the claim's difference. Those of one measure hold together at 1 − 2δ, over arms and looks."""

    def covers(self, claim: Claim, ordinary: Contrast, truth: float) -> bool | None:
        interval = self.interval(claim, ordinary)
        return None if interval is None else interval[0] < truth < interval[1]

    def estimate(self, claim: Claim, ordinary: Contrast) -> Corrected | None:
        return None


def on_the_side_of(p_value: float, delta: float, *, shown: bool) -> float:
    """The trial's own verdict settles what rounding, or a boundary's steps, would leave in doubt at δ."""
    return min(p_value, delta) if shown else min(max(p_value, math.nextafter(delta, 1.0)), 1.0)


def pairs_in_question(candidates: int, *, versus_control: bool) -> int:
    """With no control, any arm may be the one that is selected and set against the rest."""
    return candidates if versus_control else candidates * (candidates - 1) // 2
