"""The baseline values in a board's reports."""

from psitrial.definition.covariates import SITE
from psitrial.definition.definition import TrialDefinition
from psitrial.records.final.baseline import summaries
from psitrial.reports.baseline import baseline_rows
from psitrial.reports.blocks import Section, Table
from psitrial.service.trials.reading.census import Group


def baseline_section(definition: TrialDefinition, groups: dict[str, Group]) -> Section | None:
    """Sites have a table of their own."""
    covariates = [covariate for covariate in definition.baseline if covariate.name != SITE]
    rows = list(baseline_rows([summaries(covariates, group.people) for group in groups.values()]))
    return Section("Baseline", [Table(["Value", *groups], rows)], half=len(groups) == 1) if rows else None
