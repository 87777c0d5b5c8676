"""The section with each arm's curve or levels, for pages and PDFs alike."""

from psitrial.reports.blocks import Block, Picture, Section
from psitrial.reports.plots.distributions import MOST_CURVES, curves, shares
from psitrial.reports.presenting import Standing

_CURVES = (
    "Kaplan–Meier curves of those analysed. An arm's restricted mean is the area under its curve. "
    "A tick marks someone whose follow-up ended early."
)
_SHARES = "The share at each level, lowest on the left, among those analysed."


def distributions(standing: Standing | None) -> Section | None:
    if standing is None:
        return None
    control = next((arm.name for arm in standing.definition.arms if arm.control), None)
    plots, captions = [], {}
    for measure in standing.measures:
        estimates = {arm.name: arm.estimates[measure.name] for arm in standing.result.arms}
        if counts := {arm: found.counts for arm, found in estimates.items() if found.counts}:
            plots.append(shares(measure.name, counts, measure.family.levels))
            captions[_SHARES] = True
        drawn = {arm: found.curve for arm, found in estimates.items() if found.curve}
        others = [arm for arm in drawn if arm != control]
        for first in range(0, len(others), MOST_CURVES):
            together = {control, *others[first : first + MOST_CURVES]}
            group = {arm: curve for arm, curve in drawn.items() if arm in together}
            horizon = measure.family.possible_means[1]
            plots.append(curves(measure.name, group, control, horizon, measure.family.unit))
            captions[_CURVES] = True
    blocks: list[Block] = [Picture(plots, " ".join(captions))]
    return Section("Each arm's outcomes", blocks, "distributions") if plots else None
