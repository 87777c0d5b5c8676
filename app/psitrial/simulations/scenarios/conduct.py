"""What people do in a scenario: a sponsor who ends enrolment, and a recruiter who guesses the next arm."""

from typing import Annotated

from pydantic import Field

from psitrial import limits
from psitrial.definition.fields import Headcount, Model, Name


class EarlyEnd(Model):
    at: Headcount = Field(description="Enrolment is ended after so many participants.")
    if_strength: Annotated[float, Field(ge=-100, le=1)] | None = Field(
        None,
        description="Only if the latest look has an arm at least this near to being selected: 0.5 is half "
        "way to its boundary. Default: always.",
    )
    wait: bool = Field(True, description="False takes the last look without waiting for pending values.")


class Recruiter(Model):
    """Someone who sees every earlier arm, and expects the one that is furthest behind to come next."""

    prefers_by: Annotated[float, Field(gt=0, le=5)] = Field(
        description="In SDs. Patients are so much better when a favoured arm is expected, and so much worse "
        "when another is."
    )
    favours: list[Name] = Field(
        [], max_length=limits.ARMS, description="Default: every arm but the control, or else the last."
    )
