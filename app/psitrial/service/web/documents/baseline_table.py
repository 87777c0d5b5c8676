"""The participants' baseline values, summed up for some groups side by side."""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean, stdev

from psitrial.definition.covariates import SITE, Covariate
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.phrases import number, percent
from psitrial.reports.blocks import Entry, Section, Table
from psitrial.service.trials.reading.census import Group


def baseline_section(definition: TrialDefinition, groups: dict[str, Group]) -> Section | None:
    """Sites have a table of their own."""
    covariates = [covariate for covariate in definition.baseline if covariate.name != SITE]
    if not covariates:
        return None
    rows = [row for covariate in covariates for row in _rows(covariate, list(groups.values()))]
    return Section("Baseline", [Table(["Value", *groups], rows)], half=len(groups) == 1)


def _rows(covariate: Covariate, groups: Sequence[Group]) -> Iterator[list[Entry]]:
    name = covariate.name
    columns = [[person.baseline.get(name) for person in group.people] for group in groups]
    if covariate.levels:
        counts = [Counter(column) for column in columns]
        for level in covariate.levels:
            yield [
                Entry(f"{name}: {level}"),
                *(_share(each[level], each.total() - each[None]) for each in counts),
            ]
    else:
        numbers = [[value for value in column if isinstance(value, float)] for column in columns]
        yield [Entry(name, "mean (SD), and range"), *map(_summary, numbers)]
    if any(None in column for column in columns):
        yield [Entry(f"{name}: not known"), *(Entry(f"{column.count(None):,}") for column in columns)]


def _share(count: int, known: int) -> Entry:
    return Entry(f"{count:,} ({percent(count / known, 2)})" if known else "0")


def _summary(values: list[float]) -> Entry:
    if len(values) < 2:
        return Entry(number(values[0]) if values else "–")
    spread = f"{number(min(values))} to {number(max(values))}"
    return Entry(f"{number(fmean(values))} ({number(stdev(values))})", spread)
