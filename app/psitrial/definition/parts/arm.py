"""An arm, and who can have it."""

from typing import Annotated

from pydantic import Field

from psitrial import limits
from psitrial.definition.fields import Headcount, Name, Number
from psitrial.definition.stored import Stored

Eligible = Annotated[
    dict[Name, Annotated[list[Name], Field(min_length=1, max_length=limits.ELIGIBLE_LEVELS)]],
    Field(max_length=limits.COVARIATES),
]


class Arm(Stored):
    SPELT_OUT = ("control",)

    name: Name
    control: bool = Field(False, description="Marks the control arm, which is never selected.")
    max_participants: Headcount | None = Field(
        None, description="Under adaptive allocation, the maximum sample size of this arm."
    )
    features: list[Number] | None = Field(
        None,
        min_length=1,
        max_length=limits.FEATURES,
        description="Numbers that describe the arm, such as its dose, for GEGE's linear model.",
    )
    ratio: int = Field(
        1,
        ge=1,
        le=limits.RATIO,
        description="Under `staged`, the allocation ratio. The arm enrols this multiple of `looks`.",
    )
    error_share: Annotated[float, Field(ge=1e-3, le=1e3)] | None = Field(
        None,
        description="Under the goal `screen`, the arm's weight when δ is divided among the arms. Default: 1.",
    )
    dose: Annotated[Number, Field(ge=0)] | None = Field(
        None, description="Under the goal `dose-response`, the arm's dose. A placebo's is 0."
    )
    eligible: Eligible = Field(
        {},
        description="Who can have this arm: for `site`, or a covariate that has levels, the levels that "
        "allow it. Default: everyone.",
    )
