"""The columns that a mapping reads, for a link that should fetch no others."""

from pydantic import BaseModel, Field

from psitrial.definition.definition import TrialDefinition
from psitrial.intake.mapping import DecimalMark, OutcomeMapping
from psitrial.intake.meaning.layout import LONG_NAME, LONG_VALUE, sources_of
from psitrial.intake.parts import parts_read


class MappedColumns(BaseModel):
    """It has no labels, so it tells a blinded reader nothing of the arms."""

    participant: list[str] = Field(description="The columns that make up an id.")
    where: list[str] = Field(description="Those that pick the rows that count at all.")
    values: dict[str, list[str]] = Field(
        description="Each column that is read, and those that pick its rows."
    )
    decimal: DecimalMark | None = Field(description="The mark that suits every endpoint, if one does.")


def mapped_columns(definition: TrialDefinition, mapping: OutcomeMapping, *, with_arms: bool) -> MappedColumns:
    values: dict[str, list[str]] = {} if mapping.endpoints else {LONG_VALUE: [LONG_NAME]}
    for name, source in sources_of(definition, mapping, with_arms=with_arms).items():
        values.setdefault(source.column or name, []).extend(source.where)
    parts = parts_read(definition, mapping).values()
    marks = {part.source.decimal or mapping.decimal or "." for part in parts if not part.column.is_category}
    return MappedColumns(
        participant=mapping.id_columns,
        where=list(mapping.where),
        values=values,
        decimal=marks.pop() if len(marks) == 1 else None,
    )
