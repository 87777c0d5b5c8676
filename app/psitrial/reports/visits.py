"""The section with each arm's means by visit, for pages and PDFs alike."""

from collections.abc import Iterator

from psitrial.definition.parts.endpoint import Endpoint
from psitrial.definition.visits import names_by_visit, repeated
from psitrial.reports.blocks import Block, Entry, Picture, Section, Table
from psitrial.reports.plots.canvas import Plot
from psitrial.reports.plots.distributions import MOST_CURVES
from psitrial.reports.plots.visits import means_by_visit
from psitrial.reports.presenting import Standing, cell_of

_CAPTION = (
    "Each arm's estimate at each visit, from the mixed model with no covariates, so it allows for those who "
    "left. The 95% intervals are not adjusted for multiplicity or interim looks."
)
_ROWS_SHOWN = 8


def visits_section(standing: Standing | None) -> Section | None:
    if standing is None or not (plots := visit_plots(standing)):
        return None
    endpoints = repeated(standing.definition)
    blocks: list[Block] = [Picture(plots, _CAPTION), *(_table(standing, endpoint) for endpoint in endpoints)]
    return Section("Means by visit", blocks, "visits")


def visit_plots(standing: Standing) -> list[Plot]:
    return [plot for endpoint in repeated(standing.definition) for plot in _plots(standing, endpoint)]


def _plots(standing: Standing, endpoint: Endpoint) -> Iterator[Plot]:
    definition, names = standing.definition, names_by_visit(endpoint)
    quantity = standing.measures[definition.endpoint_names.index(endpoint.name)]
    control = next((arm.name for arm in definition.arms if arm.control), None)
    found = {arm.name: [arm.estimates[name] for name in names.values()] for arm in standing.result.arms}
    drawn = {arm: own for arm, own in found.items() if any(each.n for each in own)}
    others = [arm for arm in drawn if arm != control]
    for first in range(0, len(others), MOST_CURVES):
        together = {control, *others[first : first + MOST_CURVES]}
        group = {arm: own for arm, own in drawn.items() if arm in together}
        yield means_by_visit(quantity, list(names), group, control)


def _table(standing: Standing, endpoint: Endpoint) -> Table:
    quantity = standing.measures[standing.definition.endpoint_names.index(endpoint.name)]
    rows: list[list[str | Entry]] = []
    # The primary visit comes first, since the later rows may be folded away.
    for visit, name in sorted(names_by_visit(endpoint).items(), key=lambda each: each[0] != endpoint.primary):
        for arm in standing.result.arms:
            cell = cell_of(arm.estimates[name], quantity)
            when = Entry(visit, "primary" if visit == endpoint.primary else "")
            rows.append([arm.name, when, Entry(cell.mean, cell.interval), f"{cell.n:,}"])
    head = ["Arm", "Visit", f"{endpoint.name} ({quantity.average})", "Seen"]
    return Table(head, rows, (0, 1), shown=_ROWS_SHOWN)
