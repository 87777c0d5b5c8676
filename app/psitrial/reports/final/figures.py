"""A quantity's estimates in a final report, each with the same number of decimals."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from statistics import median

from psitrial.certificates.documents.result import Estimate
from psitrial.definition.phrases import number
from psitrial.definition.wording import Quantity

_MORE_DECIMALS = 3


@dataclass(frozen=True)
class Figures:
    quantity: Quantity
    decimals: int

    @classmethod
    def of(cls, quantity: Quantity, estimates: Iterable[Estimate]) -> "Figures":
        """Enough for two digits of a typical interval's half-width."""
        reaches = [(e.high - e.low) / 2 for e in estimates if e.low is not None and e.high is not None]
        reach = median(reaches or [1]) * (100 if quantity.is_rate else 1)
        decimals = 1 - math.floor(math.log10(reach)) if 0 < reach < math.inf else 2
        return cls(quantity, max(decimals, int(quantity.is_rate)))

    def level(self, estimate: float | None, low: float | None, high: float | None) -> str:
        """Such as "26.7% (12.3 to 45.9)"."""
        if estimate is None:
            return "–"
        ends = "" if low is None or high is None else f" ({self._plain(low)} to {self._plain(high)})"
        return f"{self._plain(estimate)}{'%' if self.quantity.is_rate else ''}{ends}"

    def difference(self, estimate: float, low: float, high: float) -> str:
        """A ratio, on a log scale."""
        if self.quantity.scale.log:
            return ratio_text(estimate, low, high)
        sign = "+" if round(estimate, 12) > 0 else ""
        return f"{sign}{self._plain(estimate)} ({self._end(low)} to {self._end(high)})"

    @property
    def kind_of_difference(self) -> str:
        if self.quantity.scale.log:
            return "ratio"
        unit = "points" if self.quantity.is_rate else self.quantity.family.unit
        return f"difference, in {unit}" if unit else "difference"

    def _end(self, value: float) -> str:
        """With enough decimals to show on which side of 0 it lies, as the p-value does."""
        texts = (replace(self, decimals=self.decimals + more)._plain(value) for more in range(_MORE_DECIMALS))
        return next((text for text in texts if text.strip("0.")), self._plain(value))

    def _plain(self, value: float) -> str:
        value *= 100 if self.quantity.is_rate else 1
        text = number(value) if self.decimals > 8 or abs(value) > 1e12 else f"{value:z,.{self.decimals}f}"
        return text.replace("-", "−")


def ratio_text(estimate: float | None, low: float | None, high: float | None) -> str:
    def plain(ratio: float | None) -> str:
        return "∞" if ratio is None else f"{ratio:.2f}" if 0.1 <= ratio < 100 else number(ratio, 2)

    def end(ratio: float | None) -> str:
        return f"{ratio:.3f}" if plain(ratio) == "1.00" else plain(ratio)

    return f"{plain(estimate)} ({end(low)} to {end(high)})"


def p_text(p_value: float | None) -> str:
    if p_value is None:
        return "–"
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.{3 if p_value < 0.1 else 2}f}"
