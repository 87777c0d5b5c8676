"""The final report's forest plots, and the table of their figures."""

from collections.abc import Iterator, Sequence

from psitrial.definition.population import population_text
from psitrial.records.final.documents import Forest, SubgroupEffect
from psitrial.records.final.subgroups import MOST_ARMS
from psitrial.reports.blocks import Block, Entry, Picture, Section, Text
from psitrial.reports.final.figures import Figures, p_text
from psitrial.reports.final.shown import Row, Shown, tables
from psitrial.reports.plots.forest import forest_plot, shared_span

_NOTE = (
    "The definition named these subgroups. They are descriptive: no claim is about one. n is the number with "
    "a value. The test of interaction is Cochran's Q, from the subgroups' intervals. It is approximate, and "
    "not adjusted for multiplicity."
)


def subgroups(shown: Shown) -> Iterator[Section]:
    forests = shown.report.forests
    if not forests:
        why = "No arm was put forward" if shown.definition.subgroups else "The definition named no subgroups"
        yield Section("Subgroups", [Text(f"{why}, so there is no forest plot.")], "subgroups")
    for place, name in enumerate(dict.fromkeys(forest.endpoint for forest in forests)):
        own, figures = [forest for forest in forests if forest.endpoint == name], shown.figures[name]
        span = shared_span(own, figures.quantity)
        plots = [forest_plot(forest, figures.quantity, span) for forest in own]
        head = [f"{forest.arm} against {forest.versus}" if forest.versus else forest.arm for forest in own]
        blocks: list[Block] = [
            Picture(plots, _caption(shown, name)),
            *tables(["Subgroup", *head], list(_rows(own, figures)), most=3),
            Text(_NOTE, "note"),
        ]
        yield Section(f"Subgroups: {shown.heading(name)}", blocks, f"subgroups-{place + 1}")


def _caption(shown: Shown, name: str) -> str:
    definition = shown.definition
    lines = [
        f"All the data of {population_text(definition.population)}, with 95% intervals.",
        "The dotted line is the estimate in everyone.",
    ]
    better = (e.better for e in definition.endpoints if e.name == name and e.better != "neither")
    lines += [f"{way.capitalize()} is better." for way in better]
    if sum(not arm.control for arm in definition.arms) > MOST_ARMS:
        lines.append("Only the leading arms are drawn.")
    return " ".join(lines)


def _rows(forests: Sequence[Forest], figures: Figures) -> Iterator[Row]:
    yield ["Everyone", *(_effect(forest.overall, figures) for forest in forests)]
    for alike in zip(*(forest.factors for forest in forests), strict=True):
        yield [Entry(alike[0].name, "test of interaction"), *(p_text(each.heterogeneity) for each in alike)]
        for effects in zip(*(factor.levels for factor in alike), strict=True):
            yield [Entry(effects[0].level, within=True), *(_effect(each, figures) for each in effects)]


def _effect(effect: SubgroupEffect, figures: Figures) -> Entry:
    if effect.n_versus is None:
        return Entry(figures.level(effect.estimate, effect.low, effect.high), f"n = {effect.n:,}")
    sizes = f"n = {effect.n:,} and {effect.n_versus:,}"
    if effect.estimate is None or effect.low is None or effect.high is None:
        return Entry("too few values", sizes)
    return Entry(figures.difference(effect.estimate, effect.low, effect.high), sizes)
