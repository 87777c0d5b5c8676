"""An endpoint, and each of its visits."""

from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapSerializer,
    WrapValidator,
)

from psitrial import limits
from psitrial.definition.fields import Name, Number, one_of
from psitrial.definition.stored import Stored
from psitrial.errors import unknown


def _families() -> list[str]:
    # Imported late, because the families read an endpoint's fields.
    from psitrial.definition.families.registry import FAMILIES

    return list(FAMILIES)


def _known_family(name: str) -> str:
    if name not in (known := _families()):
        raise ValueError(unknown("type", name, known))
    return name


FamilyName = Annotated[str, AfterValidator(_known_family), one_of(_families)]


def _one_level_fault(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    try:
        return handler(value)
    except ValidationError:
        raise ValueError(f"must be a number, or a name of up to {limits.NAME_LENGTH} characters") from None


Level = Annotated[
    Name | Annotated[int, Field(ge=-(10**9), le=10**9)] | Number, WrapValidator(_one_level_fault)
]


class Endpoint(Stored):
    name: Name
    type: FamilyName
    better: Literal["higher", "lower", "neither"] = Field(
        description="The direction of benefit. Use `neither` for an endpoint that is secondary or only in a "
        "constraint."
    )
    sd: Annotated[Number, Field(ge=1 / limits.MAGNITUDE)] | None = Field(
        None,
        description="The largest standard deviation in any arm. For a lognormal endpoint, that of the "
        "natural logarithm. Only normal and lognormal endpoints have one.",
    )
    margin: Annotated[Number, Field(ge=0)] | None = Field(
        None,
        description="The largest difference between arms that is too small to matter. It is a ratio for a "
        "lognormal endpoint.",
    )
    cover_margin: Annotated[Number, Field(ge=0)] | None = Field(
        None,
        description="Under the goal `cover`, how much worse a selected arm may be than an arm that it "
        "stands in for. Default: `margin`.",
    )
    lower_limit: Annotated[Number, Field(ge=1 / limits.MAGNITUDE)] | None = Field(
        None,
        description="The assay's lower limit of quantification. A value below it is analysed as half the "
        "limit.",
    )
    upper_limit: Annotated[Number, Field(ge=1 / limits.MAGNITUDE)] | None = Field(
        None,
        description="The assay's upper limit of quantification. A value above it is analysed as the limit.",
    )
    range: Annotated[list[Number | None], Field(min_length=2, max_length=2)] | None = Field(
        None,
        description="The lowest and highest possible values, either of which may be null. A value outside "
        "them is refused.",
    )
    window: Annotated[float, Field(ge=0.01, le=limits.DAYS)] | None = Field(
        None,
        description="For a binary endpoint, the number of days for which a participant is observed for the "
        "event.",
    )
    delay: Annotated[float, Field(ge=0, le=limits.DAYS)] | None = Field(
        None,
        description="For planning, the days from enrolment until its value is known. With "
        "`planned_per_week` it sets the default `max_open_cohorts`, and the times of a simulation.",
    )
    early_leavers: Literal["missing", "failure"] = Field(
        "missing",
        description="How a participant who withdraws within the `window` is analysed, whether or not they "
        "had the event.",
    )
    one_visit: bool = Field(
        False,
        description="For a binary endpoint, true if both outcomes are learnt at the same visit. A missing "
        "value is then left out. Otherwise it is imputed as the worse outcome.",
    )
    levels: Annotated[list[Level], Field(min_length=2, max_length=limits.LEVELS)] | None = Field(
        None, description="The categories of an ordinal endpoint, as names or numbers from lowest to highest."
    )
    horizon: Annotated[float, Field(ge=0.01, le=limits.DAYS)] | None = Field(
        None,
        description="For a time to an event, the length of each participant's follow-up, in `time_unit`.",
    )
    exposure: Annotated[float, Field(ge=0.01, le=limits.DAYS)] | None = Field(
        None,
        description="For a count, each participant's planned time at risk, in `time_unit`. A count may then "
        "be reported without its own.",
    )
    time_unit: Literal["days", "weeks", "months", "years"] = Field(
        "days", description="The unit of `horizon` or `exposure`, and of the endpoint's times and rates."
    )

    @property
    def is_censored(self) -> bool:
        """Whether values beyond an assay's limit count as others."""
        return self.lower_limit is not None or self.upper_limit is not None

    adjust_for: list[Name] = Field(
        [],
        max_length=limits.COVARIATES,
        description="The covariates, or `site`, for which comparisons of two arms are adjusted.",
    )
    visits: Annotated[list[Name], Field(min_length=2, max_length=limits.VISITS)] | None = Field(
        None,
        description="The visits after baseline at which a normal or lognormal endpoint is measured, in their "
        "order. It is then analysed by a mixed model for repeated measures.",
    )
    primary_visit: Name | None = Field(
        None, description="The visit that claims are about. Default: the last."
    )

    @property
    def lower_is_better(self) -> bool:
        return self.better == "lower"

    @property
    def primary(self) -> str | None:
        return self.primary_visit or (self.visits[-1] if self.visits else None)

    @property
    def heading(self) -> str:
        """What its own value is called beside those of its other visits."""
        return self.heading_at(self.primary) if self.primary else self.name

    def heading_at(self, visit: str) -> str:
        return f"{self.name}_{visit}"


class Visit(Endpoint):
    """One visit of an endpoint, as an endpoint of its own. No one writes these: see `visits.py`."""

    endpoint: str
    visit: str
    direction: str  # its endpoint's `better`. Its own is "neither", since no goal compares arms on it

    @property
    def lower_is_better(self) -> bool:
        return self.direction == "lower"

    @classmethod
    def of(cls, endpoint: Endpoint, visit: str) -> "Visit":
        alike = {
            field: getattr(endpoint, field) for field in ("type", "sd", "lower_limit", "upper_limit", "range")
        }
        own: dict[str, Any] = {
            "name": endpoint.heading_at(visit),
            "better": "neither",
            "direction": endpoint.better,
        }
        return cls.model_construct(**alike, **own, endpoint=endpoint.name, visit=visit)


def without_visits(endpoints: list[Endpoint]) -> list[Endpoint]:
    return [endpoint for endpoint in endpoints if not isinstance(endpoint, Visit)]


AS_DECLARED = WrapSerializer(lambda endpoints, write: write(without_visits(endpoints)))
