"""Planned looks: how large each stage is, and how much of the error each look may spend."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from scipy.special import ndtr, ndtri

from psitrial.engine.compiled import Ints

# A power of the information time, one of Lan and DeMets's two functions, or the cumulative shares.
Spending = float | str | tuple[float, ...]


@dataclass(frozen=True, eq=False)
class Stages:
    looks: tuple[int, ...]  # as locked, in each open arm whose ratio is 1. The tests go by these
    sizes: tuple[int, ...]  # the same as amended. Enrolment goes by these
    ratios: Ints  # by arm
    spending: Spending
    futility: float | None
    gaussian: tuple[bool, ...]  # by endpoint: whether its values, as analysed, can be
    multiplicity: str = "holm"  # the name of the procedure by which a screen's arms share δ

    @cached_property
    def growth(self) -> tuple[int, ...]:
        """By stage."""
        return tuple(after - before for before, after in pairwise((0, *self.sizes)))

    @cached_property
    def weights(self) -> tuple[int, ...]:
        """By stage: its growth as locked, which no amendment moves."""
        return tuple(after - before for before, after in pairwise((0, *self.looks)))

    @cached_property
    def ends(self) -> tuple[int, ...]:
        """By stage: the participants in the whole trial when it ends, if no arm has closed."""
        return tuple(size * int(self.ratios.sum()) for size in self.sizes)

    def spent(self, level: float) -> tuple[float, ...]:
        """By look: how much of a one-sided `level` may be spent by then."""
        times = [size / self.looks[-1] for size in self.looks[:-1]]
        match self.spending:
            case "obrien-fleming":
                early = [2 * float(ndtr(ndtri(level / 2) / math.sqrt(t))) for t in times]
            case "pocock":
                early = [level * math.log1p((math.e - 1) * t) for t in times]
            case tuple(shares):
                early = [level * share for share in shares[:-1]]
            case power:
                early = [level * t ** float(power) for t in times]
        return (*early, level)
