"""A simulation's report, arranged by scenario with the designs side by side."""

import json
from collections.abc import Callable, Iterator
from string import ascii_uppercase
from typing import NamedTuple

from app.design.wording import quantities
from app.simulations.report import ArmReport, Average, Comparison, DesignSummary, Report, ScenarioReport
from app.simulations.studies.request import SimulationRequest
from app.web.design.plots import size_and_stopping_plot
from app.web.display.marks import STATUSES, Mark, mark_of
from app.web.display.plots.canvas import Plot
from app.web.display.presenting import Cell, design_facts

PLOTTED_SCENARIOS = 12


def _rate(rate: float, error: float) -> Cell:
    return Cell(f"{rate:.1%}", f"± {100 * error:.1f}")


def _average(average: Average | None) -> Cell | None:
    return None if average is None else Cell(f"{average.mean:,.1f}", f"± {average.mean_error:,.1f}")


_MEASURES: dict[str, Callable[[ScenarioReport, DesignSummary], Cell | None]] = {
    "Participants, on average": lambda s, _: _average(s.participants),
    "Given an infeasible arm": lambda s, _: _average(s.given_infeasible),
    "Duration": lambda s, _: _average(s.duration),
    "Ends certified": lambda s, d: (
        _rate(s.certified_rate, s.certified_rate_error) if d.guarantee == "proven" else None
    ),
    "Ends recommended, without proof": lambda s, d: (
        None if d.guarantee == "proven" else _rate(s.recommended_rate, s.recommended_rate_error)
    ),
    "Ends inconclusive": lambda s, _: _rate(s.inconclusive_rate, s.inconclusive_rate_error),
    "The selection or best guess is right": lambda s, _: _rate(s.correct_rate, s.correct_rate_error),
    "Any false status": lambda s, _: Cell(
        f"{s.false_claim_rate:.1%}", f"upper 95% bound {s.false_claim_bound:.1%}"
    ),
}


class Fate(NamedTuple):
    arm: ArmReport
    parts: list[
        tuple[Mark, float, float]
    ]  # a status, and where its share of the bar starts and how long it is


class Section(NamedTuple):
    name: str
    departures: str
    measures: dict[str, list[Cell | None]]
    plot: Plot | None
    arms: list[tuple[str, str, list[Fate | None]]]  # the name, the truth, and the fate under each design


class Study:
    def __init__(self, request: SimulationRequest, report: Report) -> None:
        self.report, self._request = report, request
        self._all = [Comparison(design=report.design, scenarios=report.scenarios), *report.comparisons]
        self.designs = {letter: each.design for letter, each in zip(ascii_uppercase, self._all, strict=False)}
        # The benchmark is named after the first design, which is too long to repeat.
        benchmark = f"{report.design.name} (equal allocation)"
        self.labels = [
            f"{letter}: {'Equal allocation' if design.name == benchmark else design.name}"
            for letter, design in self.designs.items()
        ]
        self.facts = design_facts(request.trial)
        seen = {
            s
            for each in self._all
            for r in each.scenarios
            for a in r.arms
            for s, rate in a.status_rates.items()
            if rate
        }
        self.marks = [mark_of(status, proven=True) for status in STATUSES if status in seen]

    def sections(self) -> Iterator[Section]:
        for index, scenario in enumerate(self._request.scenarios):
            results = [each.scenarios[index] for each in self._all]
            pairs = list(zip(results, self.designs.values(), strict=True))
            measures = {label: [measure(*pair) for pair in pairs] for label, measure in _MEASURES.items()}
            departures = scenario.model_dump(
                mode="json", exclude_defaults=True, exclude={"name", "means", "data"}
            )
            yield Section(
                scenario.name,
                json.dumps(departures, ensure_ascii=False) if departures else "",
                {label: cells for label, cells in measures.items() if any(cells)},
                size_and_stopping_plot(self.labels, results) if index < PLOTTED_SCENARIOS else None,
                list(self._arms(results)),
            )

    def _arms(self, results: list[ScenarioReport]) -> Iterator[tuple[str, str, list[Fate | None]]]:
        by_design = [{arm.name: self._fate(arm) for arm in result.arms} for result in results]
        measures = quantities(self._request.trial)[: len(self._request.trial.endpoints)]
        for name in self._request.arm_names:
            fates = [arms.get(name) for arms in by_design]
            arm = next(fate.arm for fate in fates if fate)
            truth = ", ".join(f"{m.name} {m.level(arm.estimates[m.name].true_mean)}" for m in measures)
            yield name, truth + "; infeasible" * (not arm.feasible), fates

    def _fate(self, arm: ArmReport) -> Fate:
        parts, start = [], 0.0
        for mark in self.marks:
            if rate := arm.status_rates.get(mark.status):
                parts.append((mark, start, rate))
                start += rate
        return Fate(arm, parts)
