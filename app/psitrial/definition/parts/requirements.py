"""The limits on an arm: those that it must meet, and those that close it."""

from typing import Annotated, Literal

from pydantic import Field

from psitrial import limits
from psitrial.definition.fields import Headcount, Name, Number
from psitrial.definition.parts.endpoint import Level
from psitrial.definition.stored import Stored


class Constraint(Stored):
    endpoint: Name | None = Field(None, description="The endpoint that is limited. Give this or `weights`.")
    weights: dict[Name, Number] | None = Field(
        None,
        min_length=1,
        max_length=limits.ENDPOINTS,
        description="The weight of each endpoint in a weighted sum that is limited.",
    )
    at_least: Number | None = Field(
        None, description="A lower limit on the arm's true mean, geometric mean or rate."
    )
    at_most: Number | None = Field(None, description="An upper limit. Give this or `at_least`.")
    tolerance: Annotated[Number, Field(ge=0)] | None = Field(
        None,
        description="How far beyond the limit a selected arm may truly be. It is a ratio for a lognormal "
        "endpoint.",
    )
    versus: Literal["control"] | None = Field(
        None,
        description="Puts the limit on the difference from the control arm, or on the ratio for a "
        "lognormal endpoint or a count.",
    )
    scale: Literal["ratio"] | None = Field(
        None, description="Puts a limit on a rate `versus` the control on the risk ratio, not the difference."
    )
    from_level: Level | None = Field(
        None, description="For an ordinal endpoint, puts the limit on the share at this level or higher."
    )

    @property
    def is_on_event(self) -> bool:
        return self.endpoint is not None and (self.scale is not None or self.from_level is not None)

    @property
    def measure_weights(self) -> dict[str, float] | None:
        """The endpoints that it reads, if what it limits is a measure of its own."""
        return {str(self.endpoint): 1.0} if self.is_on_event else self.weights

    @property
    def limit(self) -> float:
        limit = self.at_most if self.at_least is None else self.at_least
        assert limit is not None, "checks refuse a constraint without a limit"
        return limit

    @property
    def limit_field(self) -> str:
        return "at_most" if self.at_least is None else "at_least"

    @property
    def side(self) -> int:
        """+1 if the quantity must lie above its limit, −1 if below."""
        return -1 if self.at_least is None else 1


class SafetyRule(Stored):
    SPELT_OUT = ("min_participants",)

    endpoint: Name
    at_most: Annotated[float, Field(gt=0, lt=1)] | None = Field(
        None, description="The highest tolerable event rate. Give this or `at_least`."
    )
    at_least: Annotated[float, Field(gt=0, lt=1)] | None = Field(
        None, description="The lowest tolerable response rate, to close an arm for lack of response."
    )
    probability: float = Field(
        gt=0,
        lt=1,
        description="The arm is closed when the posterior probability that its rate is beyond the limit "
        "exceeds this.",
    )
    min_participants: Headcount = Field(
        1, description="The number of values that an arm must have before the rule applies."
    )

    @property
    def limit(self) -> float:
        limit = self.at_most or self.at_least
        assert limit is not None, "checks refuse a rule without a limit"
        return limit

    @property
    def beyond(self) -> str:
        """The side of the limit on which an arm closes."""
        return "above" if self.at_least is None else "below"
