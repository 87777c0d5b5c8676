"""The settings of a stopping rule."""

from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError, ValidatorFunctionWrapHandler, WrapValidator

from psitrial import limits
from psitrial.definition.fields import Headcount, Id, Name, Number, one_of
from psitrial.definition.stored import Stored
from psitrial.errors import Message
from psitrial.methods.registry import rule_names
from psitrial.methods.staged.multiplicity import PROCEDURES

RuleName = Annotated[str, one_of(rule_names)]
ProcedureName = Annotated[str, one_of(lambda: PROCEDURES)]


def _one_fault(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    try:
        return handler(value)
    except ValidationError:
        kinds = "a power from 0.1 to 10, 'obrien-fleming', 'pocock', or a share from 0 to 1 for each look"
        raise ValueError(Message("must be {kinds}", code="spending", kinds=kinds)) from None


Spending = Annotated[
    Annotated[float, Field(ge=0.1, le=10)]
    | Literal["obrien-fleming", "pocock"]
    | Annotated[list[Annotated[float, Field(ge=0, le=1)]], Field(min_length=1, max_length=limits.LOOKS)],
    WrapValidator(_one_fault),
]


class Calibration(Stored):
    """What a calibration study found. Copy it from the study's report."""

    study: Name
    design: Name = Field(description="The fingerprint of the design that was studied.")
    threshold: Annotated[Number, Field(gt=0)]
    scenarios: list[Id] = Field(min_length=1, max_length=1_000)
    runs: Headcount
    false_claim_bound: float = Field(
        ge=0,
        le=1,
        description="The upper 95% bound on the type I error rate in the worst scenario, on fresh seeds.",
    )
    rules_version: int = Field(
        1,
        ge=1,
        description="The version of the rules that the study ran under. A new trial needs the latest.",
    )
