"""Baseline values, summed up for some groups side by side."""

from collections.abc import Iterator, Sequence

from psitrial.definition.phrases import number, percent
from psitrial.records.final.documents import BaselineSummary
from psitrial.reports.blocks import Entry


def baseline_rows(groups: Sequence[Sequence[BaselineSummary]]) -> Iterator[list[Entry]]:
    for summaries in zip(*groups, strict=True):
        name, levels = summaries[0].name, summaries[0].counts
        if levels is None:
            yield [Entry(name, "mean (SD), and range"), *map(_spread, summaries)]
        for level in levels or ():
            yield [Entry(f"{name}: {level}"), *(share((s.counts or {})[level], s.known) for s in summaries)]
        if any(each.unknown for each in summaries):
            yield [Entry(f"{name}: not known"), *(Entry(f"{each.unknown:,}") for each in summaries)]


def share(count: int, among: int) -> Entry:
    return Entry(f"{count:,} ({percent(count / among, 2)})" if among else "0")


def _spread(found: BaselineSummary) -> Entry:
    if found.mean is None or found.sd is None:
        return Entry("–" if found.mean is None else number(found.mean))
    ends = " to ".join(number(end or 0) for end in (found.lowest, found.highest))
    return Entry(f"{number(found.mean)} ({number(found.sd)})", ends)
