"""Participants' baseline values: their summary in a group, and the subgroups that a category makes."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean, stdev

from psitrial.definition.covariates import SITE, Covariate
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.ids import loose
from psitrial.records.final.documents import BaselineSummary
from psitrial.records.participant import Participant

_MOST_LEVELS = 20
_THE_REST = "all others"


def summaries(covariates: Sequence[Covariate], people: Sequence[Participant]) -> list[BaselineSummary]:
    return [_summary(covariate, [p.baseline.get(covariate.name) for p in people]) for covariate in covariates]


def category_summary(
    name: str, levels: Sequence[str], values: Sequence[float | str | None]
) -> BaselineSummary:
    counts = Counter(values)
    return BaselineSummary(
        name=name,
        known=len(values) - counts[None],
        unknown=counts[None],
        counts={level: counts[level] for level in levels},
    )


def _summary(covariate: Covariate, values: Sequence[float | str | None]) -> BaselineSummary:
    if covariate.is_category:
        return category_summary(covariate.name, covariate.levels or (), values)
    numbers = [value for value in values if isinstance(value, float)]
    return BaselineSummary(
        name=covariate.name,
        known=len(numbers),
        unknown=len(values) - len(numbers),
        mean=fmean(numbers) if numbers else None,
        sd=stdev(numbers) if len(numbers) > 1 else None,
        lowest=min(numbers, default=None),
        highest=max(numbers, default=None),
    )


def levels_of(
    definition: TrialDefinition, name: str, people: Sequence[Participant]
) -> tuple[list[str], list[str | None]]:
    """The levels of a category or of the site, and each participant's. Of many, the rarest are pooled."""
    declared = next((each.levels for each in definition.baseline if each.name == name), None)
    found = (p.baseline.get(name) or (p.site if name == SITE else None) for p in people)
    spellings: dict[str, str] = {}
    values = [
        None
        if level is None
        else str(level)
        if declared
        else spellings.setdefault(loose(str(level)), str(level))
        for level in found
    ]
    counts = Counter(filter(None, values))
    levels = [level for level in declared or sorted(counts) if counts[level]]
    if len(levels) <= _MOST_LEVELS:
        return levels, values
    kept = {level for level, _ in counts.most_common(_MOST_LEVELS - 1)}
    pooled = [level if level is None or level in kept else _THE_REST for level in values]
    return [*(level for level in levels if level in kept), _THE_REST], pooled
