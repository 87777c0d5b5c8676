"""Trying designs on scenarios: the step that reports, searches and calibration all repeat."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass
from itertools import tee
from typing import NamedTuple

from psitrial.definition.definition import TrialDefinition
from psitrial.engine.compiled import Records
from psitrial.simulations.report import ScenarioReport
from psitrial.simulations.runs.batch import Batch, batch_size, run_batch
from psitrial.simulations.runs.summary import Summary
from psitrial.simulations.runs.workers import in_order
from psitrial.simulations.scenarios.population import Population, population_of
from psitrial.simulations.scenarios.scenario import Scenario

# Told the runs done and the runs expected, after every batch. It may raise to end the work.
Progress = Callable[[int, int], None]
# Given each batch's records, with the design and the scenario's name.
Recorder = Callable[[TrialDefinition, str, Records], None]


class Order(NamedTuple):
    """Some runs of one design in one scenario."""

    definition: TrialDefinition
    scenario: str
    population: Population
    numbers: range
    add: Callable[[Records], None]  # given each batch's records, in order


@dataclass
class Bench:
    runs: int
    seed: int
    executor: Executor | None
    progress: Progress | None
    expected: int
    done: int = 0

    def trial(
        self,
        definition: TrialDefinition,
        scenario: Scenario,
        purpose: str,
        recorder: Recorder | None = None,
        runs: int | None = None,
    ) -> ScenarioReport:
        population = population_of(definition, scenario)
        summary = Summary(definition, population, scenario.name)

        def add(records: Records) -> None:
            summary.add(records)
            if recorder:
                recorder(definition, scenario.name, records)

        numbers = range(1, (runs or self.runs) + 1)
        self.run([Order(definition, scenario.name, population, numbers, add)], purpose)
        return summary.report()

    def run(self, orders: Sequence[Order], purpose: str) -> None:
        """Designs tried for one `purpose` meet the same participants; another purpose has fresh seeds."""
        ours, sent = tee((order, batch) for order in orders for batch in self._batches(order, purpose))
        with closing(in_order(self.executor, run_batch, (batch for _, batch in sent))) as results:
            for records, (order, _) in zip(results, ours, strict=True):
                order.add(records)
                self.done += len(records)
                if self.progress:
                    self.progress(self.done, max(self.done, self.expected))

    def _batches(self, order: Order, purpose: str) -> Iterator[Batch]:
        definition, scenario, population, numbers, _ = order
        size, stream = batch_size(definition, population), f"{self.seed} {purpose} {scenario}"
        for first in range(0, len(numbers), size):
            yield Batch(definition, population, stream, numbers[first : first + size], purpose == "report")
