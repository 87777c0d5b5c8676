"""The planned tests, look by look."""

from typing import Literal

from pydantic import BaseModel, Field


class TestStep(BaseModel):
    look: int
    z: float = Field(
        description="The test statistic, which is positive if the data favour the claim. For a rate it is "
        "the score statistic. Under `dunnett` it is adjusted for the other arms."
    )
    boundary: float | None = Field(
        description="The critical value. Null if no result could show the claim at this look."
    )


class PlannedTest(BaseModel):
    """Under `staged`: one of the tests that an arm must pass to be selected."""

    arm: str
    versus: str | None
    endpoint: str
    constraint: int | None
    words: str
    test: Literal["exact", "gaussian", "large-sample"]
    level: float = Field(
        description="The one-sided significance level, including any share of δ that other arms passed on."
    )
    shown_at: int | None = Field(description="The first look whose data show the claim at that level.")
    steps: list[TestStep]
