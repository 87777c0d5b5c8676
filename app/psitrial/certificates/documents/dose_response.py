"""What MCP-Mod found."""

from pydantic import BaseModel, Field

from psitrial.certificates.documents.tests import TestStep


class ShapeResult(BaseModel):
    """A candidate shape's test, and the fit of its model. The fit is descriptive."""

    model: str
    words: str
    statistic: float | None = Field(
        description="The t statistic of its optimal contrast. After several stages, their weighted sum."
    )
    p_value: float | None = Field(
        description="One-sided, guarded, and adjusted for the shapes and the looks."
    )
    converged: bool = Field(description="False if the model has no fit, and so is left out of the average.")
    reason: str | None = Field(description="Why it was left out.")
    parameters: dict[str, float] | None = Field(description="For a lognormal endpoint, of its logarithm.")
    on_bound: list[str] = Field(description="The parameters whose estimate is one of their bounds.")
    weight: float = Field(description="Its Akaike weight. Shapes of one model share that model's weight.")
    target_dose: float | None = Field(description="Null if its curve does not gain the target at any dose.")


class DoseEstimate(BaseModel):
    """What the curves are fitted to: an arm's response, allowing for the stages and any adjustment."""

    arm: str
    dose: float
    mean: float
    low: float
    high: float


class CurvePoint(BaseModel):
    """The averaged curve at one dose, and its `effect` against the control, each with a 95% interval."""

    dose: float
    mean: float
    low: float
    high: float
    effect: float
    effect_low: float
    effect_high: float


class TargetDose(BaseModel):
    """Of the averaged curve, with a 95% interval. Null stands for a dose above the highest studied."""

    estimate: float | None
    low: float | None
    high: float | None


class DoseResponseResult(BaseModel):
    """MCP-Mod. The error guarantee covers `shown` and the p-values, and none of the estimates."""

    endpoint: str
    shown: bool = Field(description="Whether the response is shown to depend on the dose.")
    shown_at: int | None = Field(description="The look that showed it.")
    p_value: float | None = Field(description="One-sided: the smallest δ at which the design would show it.")
    critical_value: float | None = Field(
        description="After one stage, what a shape's `statistic` must reach. Its guard must agree."
    )
    steps: list[TestStep]
    shapes: list[ShapeResult]
    estimates: list[DoseEstimate]
    curve: list[CurvePoint]
    target_dose: TargetDose | None = Field(description="Null if there is no `target`, or no curve.")
    visit: str | None = Field(None, description="The endpoint's primary visit, if it has several.")

    @property
    def response(self) -> str:
        return f"{self.endpoint} at {self.visit}" if self.visit else self.endpoint
