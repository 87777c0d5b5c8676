"""A draft's figures. Each stands while the design and the scenario that it was run on do."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pydantic import ValidationError

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.phrases import listed
from psitrial.methods.registry import latest_rules
from psitrial.service.jobs.attached import Study
from psitrial.service.web.design.form.filling import Reading
from psitrial.service.web.design.form.inputs import At
from psitrial.service.web.design.form.review import ticked
from psitrial.service.web.design.form.sheet import Sheet
from psitrial.simulations.report import DesignSummary, ScenarioReport
from psitrial.simulations.scenarios.offered import content, is_offered, offered_scenarios
from psitrial.simulations.scenarios.renaming import Renaming
from psitrial.simulations.scenarios.scenario import (
    Scenario,
    scenario_faults,
    with_assumptions,
    with_own_names,
)


class Figure(NamedTuple):
    """One scenario's result, under the names that the draft now has."""

    study: Study
    place: int  # of the design in the study
    number: int  # of the scenario
    scenario: Scenario
    result: ScenarioReport

    @property
    def summary(self) -> DesignSummary:
        return self.study.results[self.place].design

    @property
    def run_as(self) -> str:
        return self.study.request.scenarios[self.number].name


class _Tried(NamedTuple):
    """This design, in one scenario of one study."""

    study: Study
    place: int
    number: int
    renaming: Renaming
    truth: object

    @property
    def scenario(self) -> Scenario:
        return self.study.request.scenarios[self.number]

    def figure(self, scenario: Scenario) -> Figure:
        result = self.study.results[self.place].scenarios[self.number]
        arms, endpoints = (self.renaming.names[table] for table in ("arms", "endpoints"))
        renamed = [
            arm.model_copy(
                update={
                    "name": arms.get(arm.name, arm.name),
                    "estimates": {endpoints.get(name, name): each for name, each in arm.estimates.items()},
                }
            )
            for arm in result.arms
        ]
        result = result.model_copy(update={"name": scenario.name, "arms": renamed})
        return Figure(self.study, self.place, self.number, scenario, result)


class Figures:
    def __init__(self, definition: TrialDefinition, sheet: Sheet, studies: Sequence[Study]) -> None:
        """`sheet` has this definition's names, and `studies` come oldest first."""
        self._definition = definition
        self._tried = [tried for study in reversed(studies) for tried in self._tried_in(study)]
        self.valid: list[Figure] = []  # of every study, newest first within a scenario
        self.own: list[Figure] = []  # those of them that are of the draft's scenarios
        self.best: list[Figure] = []  # for each scenario, the one with the most runs
        self.lacking: list[str] = []  # the draft's scenarios that have none
        if not studies:
            return
        own = dict(_own(sheet, definition))
        sound = [scenario for scenario in own.values() if scenario]
        offered = offered_scenarios(definition, sound) if next(iter(own.values()), None) else []
        for name, scenario in (own | {each.name: each for each in ticked(sheet, offered)}).items():
            if not (scenario and self._add(scenario)):
                self.lacking.append(name)
        self.own = list(self.valid)
        # A study that came through the API brings scenarios of its own.
        for tried in self._tried:
            name, study_id = tried.scenario.name, tried.study.id
            is_outside = study_id not in sheet.studies and name not in sheet.taken_over.get(study_id, ())
            is_known = name in own or any(
                name == figure.scenario.name or (figure.study.id, figure.number) == (study_id, tried.number)
                for figure in self.valid
            )
            if is_outside and not is_known and not (is_offered(name) and (own or tried.place)):
                self._add(tried.renaming.scenario(tried.scenario))

    @property
    def studies(self) -> list[Study]:
        """Those with a figure that stands, newest first."""
        return list({tried.study.id: tried.study for tried in self._tried if self.of(tried.study)}.values())

    def of(self, study: Study) -> list[Figure]:
        return [figure for figure in self.valid if figure.study.id == study.id]

    def names_in(self, study: Study) -> dict[int, str]:
        """The present names of its scenarios that still stand, by their places in it."""
        return {figure.number: figure.scenario.name for figure in self.of(study)}

    def state(self, study: Study) -> str:
        """Why a study is stale, or nothing if it is not."""
        if study.place_of(self._definition) is None:
            return "Of another design"
        standing = self.names_in(study)
        own = [n for n, scenario in enumerate(study.request.scenarios) if not is_offered(scenario.name)]
        return "" if standing and all(n in standing for n in own) else "Its scenarios have changed"

    def _tried_in(self, study: Study) -> Iterator[_Tried]:
        if (place := study.place_of(self._definition)) is None:
            return
        design = study.designs[place]
        renaming = Renaming.between(design, self._definition)
        for number, scenario in enumerate(study.request.scenarios):
            # Every design of a study meets the first one's assumptions.
            truth = with_assumptions(with_assumptions(scenario, study.request.trial), design)
            yield _Tried(study, place, number, renaming, content(truth, renaming))

    def _add(self, scenario: Scenario) -> bool:
        truth = content(with_assumptions(with_assumptions(scenario, self._definition), self._definition))
        found = [t for t in self._tried if t.truth == truth or self._was_offered(t, scenario)]
        if found:
            self.valid += [tried.figure(scenario) for tried in found]
            best = max(found, key=lambda t: (t.study.report.runs, t.scenario.name == scenario.name))
            self.best.append(best.figure(scenario))
        return bool(found)

    def _was_offered(self, tried: _Tried, scenario: Scenario) -> bool:
        """For this design and this first scenario, by a release that worked its values out in another way."""
        first = self.best[0].scenario.name if self.best and not self.lacking else None
        return (
            is_offered(scenario.name)
            and (tried.place, tried.scenario.name) == (0, scenario.name)
            and self._definition.rules_version < latest_rules().version
            and self.names_in(tried.study).get(0) == first is not None
        )


def stale_text(figures: Figures) -> str:
    if not figures.lacking:
        return ""
    names = listed([f"“{name}”" for name in figures.lacking], word="or") if figures.best else "any scenario"
    return f"There are no figures for {names}, because the draft has changed since it was simulated."


def _own(sheet: Sheet, definition: TrialDefinition) -> Iterator[tuple[str, Scenario | None]]:
    """The sheet's scenarios by name. None for one that has a fault."""
    reading = Reading(sheet)
    for at, document in zip(At(sheet, "").rows("scenarios"), reading.scenarios, strict=True):
        try:
            scenario = with_own_names(Scenario.model_validate(document), definition)
        except ValidationError:
            yield at.title, None
            continue
        is_unread = any(cell.startswith(f"{at.prefix}.") for cell in reading.faults)
        is_sound = not (is_unread or any(scenario_faults(scenario, definition, definition.arm_names)))
        yield scenario.name, scenario if is_sound else None
