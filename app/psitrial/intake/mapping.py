"""A trial's mapping: where in a file each thing is, and what its codes mean."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field, ValidationError, model_validator

from psitrial import limits
from psitrial.definition.fields import Id, Model, Name, Number, faults_of
from psitrial.errors import Invalid

CODES, PARTS = 1_000, 50

# What a cell may hold. The empty text stands for a blank cell.
Code = Annotated[str, Field(max_length=limits.NAME_LENGTH, pattern=r"^[^\x00]*$")]
OneOrMore = Code | Annotated[list[Code], Field(min_length=1, max_length=CODES)]
# The values that a cell must have, or `{"not": values}`.
Condition = OneOrMore | Annotated[dict[Literal["not"], OneOrMore], Field(min_length=1)]
DecimalMark = Literal[".", ","]


class Source(Model):
    column: Name | None = Field(None, description="A column, or an ODM item. Default: the thing's own name.")
    event: OneOrMore | None = Field(None, description="Read only at this REDCap or ODM event, or these.")
    where: dict[Name, Condition] = Field(
        {}, max_length=10, description='Only rows whose columns hold these values, or `{"not": values}`.'
    )


def _column_alone(source: Any) -> Any:
    return {"column": source} if isinstance(source, str) else source


def _or_name(model: type[Source]) -> BeforeValidator:
    return BeforeValidator(_column_alone, json_schema_input_type=model | Name)


class ArmSource(Source):
    labels: dict[Code, Name] = Field({}, max_length=CODES, description="The arm that each code stands for.")


class DeviationSource(Source):
    labels: dict[Code, Literal["major", "minor", "none"]] = Field(
        {}, max_length=CODES, description='What each code stands for. `""` is a blank cell.'
    )


class ValueSource(Source):
    labels: dict[Code, Number | Code | None] = Field(
        {}, max_length=CODES, description='The value that each code stands for. `""` is a blank cell.'
    )
    missing: list[Code] = Field([], max_length=CODES, description="More codes for missing, here only.")
    decimal: DecimalMark | None = Field(None, description="The decimal mark, here only.")
    unit: Name | None = Field(None, description="A value that the file gives in another unit is refused.")


class EndpointSource(ValueSource):
    time: Name | None = Field(None, description="For a time to an event: the column of times.")
    event_flag: Name | None = Field(
        None, description="With it: the column that is 1 for an event. `labels` are of this."
    )
    censor_flag: Name | None = Field(
        None, description="Or the column that is 0 for an event, as ADaM's CNSR is."
    )
    count: Name | None = Field(None, description="For a count: the column of events.")
    exposure: Name | None = Field(None, description="With it: the column of times at risk.")
    columns: dict[Name, Annotated[ValueSource, _or_name(ValueSource)]] = Field(
        {}, max_length=PARTS, description="For a value that has several columns: each, by its key."
    )
    visits: dict[Name, Annotated[ValueSource, _or_name(ValueSource)]] = Field(
        {},
        max_length=limits.VISITS,
        description="For an endpoint with visits: each, by its name. What is said beside this holds for all.",
    )


class OutcomeMapping(Model):
    """Every field is optional. A column's name alone is short for `{"column": name}`."""

    is_for_analysis: ClassVar[bool] = False

    participant: Name | Annotated[list[Name], Field(min_length=1, max_length=5)] | None = Field(
        None, description="The column of ids, or several that are joined with `-`. Default: `participant`."
    )
    where: dict[Name, Condition] = Field({}, max_length=10, description="The rows that count at all.")
    arm: Annotated[ArmSource, _or_name(ArmSource)] | None = None
    sequence: Annotated[Source, _or_name(Source)] | None = None
    # As typed, since a stored definition may spell a name with an invisible character.
    enrolled_at: Annotated[Source, _or_name(Source)] | None = Field(
        None, description="Read in an external trial that has an endpoint with a `window`."
    )
    site: Annotated[Source, _or_name(Source)] | None = Field(
        None, description="Read in an external trial in which `site` is no covariate."
    )
    exclude_arms: Annotated[Source, _or_name(Source)] | None = Field(
        None, description="Read in an external trial: arms between semicolons, by name or by `arm`'s labels."
    )
    stage: Annotated[Source, _or_name(Source)] | None = Field(
        None, description="Read only by `psitrial analyse`, of a platform with planned looks."
    )
    deviation: Annotated[DeviationSource, _or_name(DeviationSource)] | None = Field(
        None, description="Each participant's worst protocol deviation. A per-protocol trial always reads it."
    )
    endpoints: dict[Id, Annotated[EndpointSource, _or_name(EndpointSource)]] = Field(
        {}, max_length=limits.ENDPOINTS
    )
    baseline: dict[Name, Annotated[EndpointSource, _or_name(EndpointSource)]] = Field(
        {}, max_length=limits.COVARIATES + 1, description="By covariate, as `endpoints` is by endpoint."
    )
    missing: list[Code] = Field([], max_length=CODES, description="Codes that mean missing for good.")
    decimal: DecimalMark | None = Field(None, description="The decimal mark. Default: what the file shows.")
    sheet: Name | None = Field(None, description="The sheet to read, if several in a workbook would do.")

    @model_validator(mode="before")
    @classmethod
    def _is_no_open_proposal(cls, given: Any) -> Any:
        if isinstance(given, dict) and "unanswered" in given.keys() - cls.model_fields.keys():
            raise ValueError(
                "this proposal has unanswered questions; ask for it again with an answer to each, "
                "and save the mapping that it then gives"
            )
        return given

    @property
    def value_sources(self) -> list[ValueSource]:
        whole = [*self.endpoints.values(), *self.baseline.values()]
        return [*whole, *(part for each in whole for part in (*each.columns.values(), *each.visits.values()))]

    @property
    def wheres(self) -> list[dict[str, Condition]]:
        facts = self.arm, self.sequence, self.enrolled_at, self.site, self.exclude_arms, self.deviation
        sources = filter(None, (*facts, self.stage, *self.value_sources))
        return [self.where, *(source.where for source in sources)]

    @property
    def picking_columns(self) -> list[str]:
        return [column for where in self.wheres for column in where]

    @property
    def codes(self) -> list[str]:
        """Every text that it gives a meaning in a value's cell, or picks rows by."""
        named = (code for where in self.wheres for each in where.values() for code in codes_of(each))
        own = (code for each in self.value_sources for code in (*each.missing, *each.labels))
        return [*self.missing, *own, *named]

    @property
    def id_columns(self) -> list[str]:
        return self.participant if isinstance(self.participant, list) else [self.participant or "participant"]


class AnalysisMapping(OutcomeMapping):
    """For a file that is a whole trial. An upload leaves cohorts and states to the trial's own records."""

    is_for_analysis: ClassVar[bool] = True


def codes_of(condition: Condition) -> list[str]:
    codes = condition["not"] if isinstance(condition, dict) else condition
    return [codes] if isinstance(codes, str) else codes


def parse_mapping(document: Any) -> OutcomeMapping:
    try:
        return OutcomeMapping.model_validate(document)
    except ValidationError as error:
        raise Invalid(faults_of(error.errors())) from None
