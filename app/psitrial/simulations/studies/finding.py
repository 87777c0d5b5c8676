"""A whole search for a design: the heats, and then the report on its finalists' fresh runs."""

from collections.abc import Sequence

from psitrial import limits
from psitrial.definition.definition import TrialDefinition
from psitrial.engine.compiled import Records
from psitrial.simulations.report import DesignFound, SearchReport
from psitrial.simulations.runs.bench import Bench, Recorder
from psitrial.simulations.scenarios.scenario import Scenario
from psitrial.simulations.studies.request import Search, variant
from psitrial.simulations.studies.search.heats import Heats
from psitrial.simulations.studies.search.layouts import choices_in
from psitrial.simulations.studies.search.measures import Sums, cases_of, performance
from psitrial.simulations.studies.search.shortlist import Finalist, gives_up, shortlist

_NOTE = limits.NAME_LENGTH * 3 // 4


class Finding:
    """Made by running the heats. The study then runs its `finalists`, and has it `record` them."""

    def __init__(
        self,
        bench: Bench,
        trial: TrialDefinition,
        scenarios: Sequence[Scenario],
        search: Search,
        recorder: Recorder | None,
    ) -> None:
        self._trial, self._search, self._recorder = trial, search, recorder
        self._cases = cases_of(trial, scenarios, search.for_power(trial, scenarios))
        heats = Heats(bench, trial, self._cases, search.largest(trial))
        found = heats.for_power(search.power) if search.power else heats.for_budget()
        unlike = {choices_in(design): design for design in found if design.plain() != trial.plain()}
        self.finalists = [variant(design, choices[:_NOTE]) for choices, design in unlike.items()]
        self._tried, self._runs = len(heats.tried), bench.done
        self._sums = {
            design.name: {case.scenario.name: Sums(case) for case in self._cases}
            for design in (trial, *self.finalists)
        }

    def record(self, design: TrialDefinition, scenario: str, records: Records) -> None:
        self._sums[design.name][scenario].add(records)
        if self._recorder:
            self._recorder(design, scenario, records)

    def report(self) -> tuple[SearchReport, list[int]]:
        """With the place among the finalists of each design that it lists."""
        present, *finalists = map(self._measured, (self._trial, *self.finalists))
        budget = self._search.largest(self._trial)

        def found(each: Finalist) -> DesignFound:
            return DesignFound(
                **dict(each.figures),
                choices=choices_in(each.design),
                gives_up=list(gives_up(each, present)),
                definition=each.design.plain() | {"name": self._trial.name},
            )

        listed = shortlist(present, finalists, self._search.power, budget)
        report = SearchReport(
            power=self._search.power,
            budget=budget,
            scenarios=[case.scenario.name for case in self._cases if case.for_power],
            designs_tried=self._tried,
            search_runs=self._runs,
            present=found(present),
            designs=[found(each) for each in listed],
        )
        return report, [finalists.index(each) for each in listed]

    def _measured(self, design: TrialDefinition) -> Finalist:
        sums = list(self._sums[design.name].values())
        by_scenario = [performance(design, [each]) for each in sums if each.case.for_power]
        return Finalist(design, performance(design, sums), by_scenario)
