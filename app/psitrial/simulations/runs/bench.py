"""Trying one design on one scenario: the step that reports, sizing and calibration all repeat."""

from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass

from psitrial.definition.definition import TrialDefinition
from psitrial.engine.compiled import Records
from psitrial.simulations.report import ScenarioReport
from psitrial.simulations.runs.batch import Batch, batch_size, run_batch
from psitrial.simulations.runs.summary import Summary
from psitrial.simulations.runs.workers import in_order
from psitrial.simulations.scenarios.population import population_of
from psitrial.simulations.scenarios.scenario import Scenario

# Told the runs done and the runs expected, after every batch. It may raise to end the work.
Progress = Callable[[int, int], None]
# Given each batch's records, with the design and the scenario's name.
Recorder = Callable[[TrialDefinition, str, Records], None]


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
        """Designs tried for one `purpose` meet the same participants; another purpose has fresh seeds."""
        population = population_of(definition, scenario)
        size = batch_size(definition, population)
        summary, numbers = Summary(definition, population, scenario.name), range(1, (runs or self.runs) + 1)
        stream = f"{self.seed} {purpose} {scenario.name}"
        batches = (
            Batch(definition, population, stream, numbers[i : i + size], purpose == "report")
            for i in range(0, len(numbers), size)
        )
        with closing(in_order(self.executor, run_batch, batches)) as results:
            for records in results:
                summary.add(records)
                if recorder:
                    recorder(definition, scenario.name, records)
                self.done += len(records)
                if self.progress:
                    self.progress(self.done, max(self.done, self.expected))
        return summary.report()
