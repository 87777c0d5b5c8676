"""A trial's goal, and the settings that only one goal takes."""

from typing import Annotated, Literal

from pydantic import Field

from psitrial import limits
from psitrial.definition.fields import Name, Number, one_of
from psitrial.definition.stored import Stored
from psitrial.engine.dose_response.shapes import ModelName
from psitrial.engine.goals.registry import GOALS

GoalName = Annotated[str, one_of(lambda: GOALS)]


class ChooseBy(Stored):
    """What goal `choose` ranks arms by: one endpoint with its own margin, or a utility."""

    endpoint: Name | None = None
    weights: dict[Name, Number] | None = Field(
        None,
        min_length=1,
        max_length=limits.ENDPOINTS,
        description="The weight of each endpoint in a utility. A higher utility is better.",
    )
    margin: Annotated[Number, Field(ge=0)] | None = Field(
        None, description="The largest difference in utility that is too small to matter."
    )
    prefer: Literal["best", "first"] = Field(
        "best",
        description="If several arms qualify, take the one with the best estimate, or the first in `arms`.",
    )


class CandidateShape(Stored):
    """A dose-response model, with a guess at each parameter that fixes its shape."""

    model: ModelName
    ed50: Number | None = Field(None, description="Of an Emax shape: the dose that gives half its effect.")
    hill: Number | None = Field(None, description="Of a sigmoid Emax shape: its steepness.")
    peak: Number | None = Field(None, description="Of a quadratic shape: the dose with the best response.")
    delta: Number | None = Field(None, description="Of an exponential shape, which is exp(dose / delta).")


class DoseResponse(Stored):
    """What goal `dose-response` tests and models, by MCP-Mod."""

    endpoint: Name
    target: Number | None = Field(
        None,
        description="The benefit over the control whose dose is sought. Like a margin it is positive, and "
        "is a ratio for a lognormal endpoint.",
    )
    shapes: list[CandidateShape] | None = Field(
        None,
        min_length=1,
        max_length=limits.SHAPES,
        description="The candidate shapes. Default: one of each model that there are enough doses for.",
    )
