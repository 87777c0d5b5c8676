"""Figures that allow for the design: its arms, its looks and its selection (docs/adjusted.md)."""

import math
from abc import ABC, abstractmethod
from typing import Literal, NamedTuple

from psitrial.engine.claims.evidence import Claim
from psitrial.engine.families.estimates import Contrast

Estimator = Literal["conditionally-unbiased", "penalised-likelihood", "ordinary"]


class Corrected(NamedTuple):
    value: float
    method: Estimator


class Inference(ABC):
    """The adjusted figures of one look, for those claims about two arms that it `tests`."""

    @abstractmethod
    def tests(self, claim: Claim) -> bool:
        """Whether the design spends error on the claim, and has data on it."""

    @abstractmethod
    def p_value(self, claim: Claim) -> float | None:
        """The least δ at which the design shows the claim on these data."""

    @abstractmethod
    def interval(self, claim: Claim, ordinary: Contrast) -> tuple[float, float] | None:
        """The repeated confidence interval. One measure's intervals are simultaneous, at level 1 − 2δ."""

    def covers(self, claim: Claim, ordinary: Contrast, truth: float) -> bool | None:
        interval = self.interval(claim, ordinary)
        return None if interval is None else interval[0] < truth < interval[1]

    def estimate(self, claim: Claim, ordinary: Contrast) -> Corrected | None:
        return None


def on_the_side_of(p_value: float, delta: float, *, shown: bool) -> float:
    """Keep a p-value on the side of δ that agrees with the verdict, despite rounding or discreteness."""
    return min(p_value, delta) if shown else min(max(p_value, math.nextafter(delta, 1.0)), 1.0)


def pairs_in_question(candidates: int, *, versus_control: bool) -> int:
    """How many comparisons need a Bonferroni share. With no control, every pair of arms does."""
    return candidates if versus_control else candidates * (candidates - 1) // 2
