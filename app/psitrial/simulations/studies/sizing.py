"""Finding the smallest `max_participants` that meets the goal often enough in every scenario."""

from bisect import bisect_left
from collections.abc import Sequence

from psitrial.definition.checks import checked
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.translate import method_of
from psitrial.errors import Invalid
from psitrial.simulations.report import SizeTried, SizingReport
from psitrial.simulations.runs.bench import Bench
from psitrial.simulations.scenarios.scenario import Scenario
from psitrial.simulations.studies.request import Sizing, variant


def sized(trial: TrialDefinition, size: int) -> TrialDefinition:
    return variant(trial, f"up to {size:,}", **method_of(trial).resized(trial, size))


def find_size(
    bench: Bench, trial: TrialDefinition, scenarios: Sequence[Scenario], sizing: Sizing
) -> SizingReport:
    """By bisection. The cap sets the prior weight of the evidence, so each size needs runs of its own."""
    tried, scenarios = [], [s for s in scenarios if not sizing.scenarios or s.name in sizing.scenarios]

    def is_enough(size: int) -> bool:
        try:
            definition = checked(sized(trial, size))
        except Invalid:
            return False
        reports = (bench.trial(definition, scenario, "sizing") for scenario in scenarios)
        worst = max(reports, key=lambda report: report.inconclusive_rate)
        tried.append(
            SizeTried(
                max_participants=size,
                scenario=worst.name,
                certified_rate=worst.certified_rate + worst.recommended_rate,
                certified_rate_error=worst.inconclusive_rate_error,
            )
        )
        return tried[-1].certified_rate >= sizing.probability

    sizes = sizing.sizes(trial)
    place = bisect_left(sizes, True, key=is_enough)
    return SizingReport(
        probability=sizing.probability,
        max_participants=sizes[place] if place < len(sizes) else None,
        looks=sized(trial, sizes[place]).looks if place < len(sizes) else None,
        tried=sorted(tried, key=lambda size: size.max_participants),
    )
