"""Many designs on the same simulated participants. All their batches are sent out at once."""

import math
from collections.abc import Sequence
from contextlib import closing

from psitrial.definition.definition import TrialDefinition
from psitrial.simulations.report import Performance
from psitrial.simulations.runs.batch import Batch, batch_size, run_batch
from psitrial.simulations.runs.bench import Bench
from psitrial.simulations.runs.workers import in_order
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
        bench, keys = self._bench, [choices_in(design) for design in designs]
        work: list[tuple[Sums, Batch]] = []
        for key, design in dict(zip(keys, designs, strict=True)).items():
            for sums in self._sums.setdefault(key, [Sums(case) for case in self._cases]):
                scenario = sums.case.scenario
                wanted = runs if sums.case.for_power else math.ceil(runs * SIZE_ONLY_SHARE)
                numbers, population = range(sums.runs + 1, wanted + 1), population_of(design, scenario)
                stream, size = f"{bench.seed} {self._purpose} {scenario.name}", batch_size(design, population)
                work += [
                    (sums, Batch(design, population, stream, numbers[first : first + size]))
                    for first in range(0, len(numbers), size)
                ]
        with closing(in_order(bench.executor, run_batch, (batch for _, batch in work))) as results:
            for (sums, _), records in zip(work, results, strict=True):
                sums.add(records)
                bench.done += len(records)
                if bench.progress:
                    bench.progress(bench.done, max(bench.done, bench.expected))
        return [performance(design, self._sums[key]) for key, design in zip(keys, designs, strict=True)]
