"""What a design does with baseline values. They are columns of `Rows.baseline`, with a category as a code."""

from typing import NamedTuple

from psitrial.engine.baseline.fits import Fit
from psitrial.engine.problem import NOBODY


class Adjustment(NamedTuple):
    """How two arms are compared on one endpoint."""

    fit: Fit
    columns: list[int]


class Covariates(NamedTuple):
    is_category: list[bool]  # by column
    strata: list[int]  # the columns within which arms are balanced
    randomisation: str | None  # how they are balanced there
    adjustments: dict[int, Adjustment]  # by measure

    @property
    def minimised(self) -> bool:
        return self.randomisation == "minimisation"

    def adjustment(self, measure: int, other: int) -> Adjustment | None:
        """Of a comparison with the `other` arm. One arm by itself, and a weighted sum, have none."""
        return None if other == NOBODY else self.adjustments.get(measure)

    def allows_proof(self, measure: int, other: int) -> bool:
        """Whether a test keeps its exact level: any adjustment is exact, and includes every stratum."""
        adjustment = self.adjustment(measure, other)
        if adjustment is None:
            return not self.strata
        return adjustment.fit.exact and set(self.strata) <= set(adjustment.columns)
