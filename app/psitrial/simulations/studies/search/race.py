"""Many designs on the same simulated participants. All their batches are sent out at once."""

import math
from collections.abc import Sequence

from psitrial.definition.definition import TrialDefinition
from psitrial.simulations.report import Performance
from psitrial.simulations.runs.bench import Bench, Order
from psitrial.simulations.scenarios.population import population_of
from psitrial.simulations.studies.search.layouts import choices_in
from psitrial.simulations.studies.search.measures import Case, Sums, performance

# Of the runs, for a scenario that counts for the size alone. A mean needs fewer than a chance does.
SIZE_ONLY_SHARE = 0.2


class Race:
    def __init__(self, bench: Bench, cases: Sequence[Case], purpose: str) -> None:
        """A race for another `purpose` has fresh seeds, so that no design carries its luck into it."""
        self._bench, self._purpose = bench, purpose
        self._cases = [case for case in cases if case.for_size]
        self._sums: dict[str, list[Sums]] = {}

    def run(self, designs: Sequence[TrialDefinition], runs: int) -> list[Performance]:
        """Bring each design up to so many runs of each scenario."""
        keys, orders = [choices_in(design) for design in designs], []
        for key, design in dict(zip(keys, designs, strict=True)).items():
            for sums in self._sums.setdefault(key, [Sums(case) for case in self._cases]):
                scenario = sums.case.scenario
                wanted = runs if sums.case.for_power else math.ceil(runs * SIZE_ONLY_SHARE)
                numbers, population = range(sums.runs + 1, wanted + 1), population_of(design, scenario)
                orders.append(Order(design, scenario.name, population, numbers, sums.add))
        self._bench.run(orders, self._purpose)
        return [performance(design, self._sums[key]) for key, design in zip(keys, designs, strict=True)]
