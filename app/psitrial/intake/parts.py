"""Each column of each endpoint and covariate, with where a mapping says that it is."""

from typing import NamedTuple

from psitrial.definition.columns import YES_OR_NO, Column
from psitrial.definition.covariates import SITE, Covariate
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.fields import folded
from psitrial.definition.parts.endpoint import Endpoint, Visit
from psitrial.definition.values import columns_of
from psitrial.definition.visits import by_visit
from psitrial.intake.mapping import EndpointSource, OutcomeMapping, ValueSource
from psitrial.intake.plausibility import USUAL_CODES
from psitrial.intake.visits import visit_source


class Part(NamedTuple):
    owner: str  # the endpoint or the covariate
    column: Column
    source: ValueSource

    @property
    def heading(self) -> str:
        return self.source.column or self.column.name


def labelled(columns: list[Column]) -> Column:
    """The one whose codes an endpoint's `labels` give."""
    return next((column for column in columns if column.is_flag), columns[0])


def parts_of(measured: Endpoint | Covariate, mapping: OutcomeMapping) -> list[Part]:
    """The columns of one value share their rows and their codes for missing, unless one has its own."""
    sources = mapping.baseline if isinstance(measured, Covariate) else mapping.endpoints
    source, columns, parts = sources.get(measured.name, EndpointSource()), columns_of(measured), []
    if isinstance(measured, Visit):
        source = visit_source(measured, mapping)
    for column in columns:
        own: dict[str, object] = {} if column is columns[0] else {"column": None, "unit": None}
        own["labels"] = source.labels if column is labelled(columns) else {}
        if column.is_flag and source.censor_flag:
            own |= {"column": source.censor_flag, "labels": _as_events(source, source.censor_flag, mapping)}
        elif column.mapped_as and (heading := getattr(source, column.mapped_as)):
            own["column"] = heading
        elif column.key in source.columns:
            own |= source.columns[column.key].model_dump(exclude_defaults=True)
        parts.append(Part(measured.name, column, source.model_copy(update=own)))
    return parts


def parts_read(definition: TrialDefinition, mapping: OutcomeMapping) -> dict[str, Part]:
    """By their default headings."""
    # The site came with the allocation, and an export may well have other codes for it.
    reads_site = SITE in mapping.baseline or definition.allocation == "external"
    measured: list[Endpoint | Covariate] = [*by_visit(definition).endpoints]
    measured += [covariate for covariate in definition.baseline if covariate.name != SITE or reads_site]
    return {part.column.name: part for each in measured for part in parts_of(each, mapping)}


def _as_events(source: ValueSource, heading: str, mapping: OutcomeMapping) -> dict[str, float | None]:
    """The labels under which a censoring flag reads as 1 for an event."""
    labels = source.labels
    if not any(code.strip().isdecimal() and value is not None for code, value in labels.items()):
        taken = set(map(folded, [*labels, *source.missing, *mapping.missing]))
        # ADaM gives each reason for censoring its own number. In another column, 7 to 9 may mean missing.
        reasons = range(1000 if "cnsr" in folded(heading) else 7)
        usual = YES_OR_NO | {str(n): float(n > 0) for n in reasons if n not in USUAL_CODES}
        labels = {code: value for code, value in usual.items() if code not in taken} | labels
    return {code: None if value is None else float(not value) for code, value in labels.items()}
