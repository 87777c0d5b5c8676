"""A study's report: a few sentences, one table, and then each scenario with the designs side by side."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from string import ascii_uppercase
from typing import NamedTuple, TypeVar

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.directions import direction_warnings
from psitrial.definition.pace import per_day
from psitrial.definition.phrases import counted, number, percent
from psitrial.definition.wording import Quantity, quantities
from psitrial.reports import search as searching
from psitrial.reports.marks import STATUSES, Mark, mark_of
from psitrial.reports.plots import studies as plots
from psitrial.reports.plots.canvas import Plot
from psitrial.reports.presenting import Cell
from psitrial.service.jobs.attached import Study
from psitrial.service.web.design import variants
from psitrial.service.web.design.departures import departures
from psitrial.service.web.design.form.faults import reworded
from psitrial.simulations.report import (
    ArmReport,
    Average,
    DesignSummary,
    ScenarioReport,
    SelectionReport,
    SimulatedEstimate,
    TargetDoseReport,
)
from psitrial.simulations.scenarios.offered import content, is_offered, nothing_works, offered_scenarios

T = TypeVar("T")
PLOTTED_SCENARIOS = 6
_TABLED_LOOKS = 8


def chance(rate: float | None) -> str:
    """A simulated probability, rounded to its Monte Carlo precision and never to 0% or 100%."""
    if rate is None:
        return "–"
    if 0 < rate < 0.001 or 0.999 < rate < 1:
        return "<0.1%" if rate < 0.5 else ">99.9%"
    return f"{rate:.1%}" if 0 < rate < 0.0995 or 0.99 < rate < 1 else f"{rate:.0%}"


def time_left(seconds: float) -> str:
    if seconds < 50:
        return "a few seconds" if seconds < 5 else f"about {5 * round(seconds / 5)} seconds"
    return (
        f"about {counted(round(seconds / 60), 'minute')}"
        if seconds < 5400
        else f"about {seconds / 3600:.1f} hours"
    )


def asked(study: Study) -> str:
    """What a study was for, in a line."""
    sizing, request = study.report.sizing, study.request
    if sizing:
        found = f"{sizing.max_participants:,} participants" if sizing.max_participants else "none found"
        return f"The size for {percent(sizing.probability)} power: {found}"
    if search := study.report.search:
        return f"A search for a design {searching.asked(search)}: {len(search.designs) or 'none'} found"
    what = "A calibration" if request.calibrate else counted(len(study.designs), "design")
    return f"{what} in {counted(len(request.scenarios), 'scenario')}"


def _rate(result: ScenarioReport | SelectionReport, name: str) -> Cell | None:
    rate, error = getattr(result, f"{name}_rate"), getattr(result, f"{name}_rate_error")
    return None if rate is None else Cell(f"{rate:.1%}", f"± {100 * error:.1f}")


def _average(average: Average | None) -> Cell | None:
    return None if average is None else Cell(f"{average.mean:,.1f}", f"± {average.mean_error:,.1f}")


def _target_dose(found: TargetDoseReport | None) -> Cell | None:
    if found is None:
        return None
    truth = "above the highest" if found.truth is None else number(found.truth)
    estimate = "None found" if found.mean is None else f"{number(found.mean)} (SD {number(found.sd or 0)})"
    return Cell(estimate, f"truly {truth}; found in {found.found_rate:.0%}")


_MEASURES: dict[str, Callable[[ScenarioReport, DesignSummary], Cell | None]] = {
    "Ends certified": lambda s, d: _rate(s, "certified") if d.guarantee == "proven" else None,
    "Ends recommended": lambda s, d: (
        _rate(s, "recommended") if s.recommended_rate or d.guarantee != "proven" else None
    ),
    "Ends inconclusive": lambda s, _: _rate(s, "inconclusive"),
    "The selection or best guess is right": lambda s, _: _rate(s, "correct_overall") or _rate(s, "correct"),
    "A good arm is closed": lambda s, _: _rate(s, "closed_good") if s.closed_good_rate else None,
    "And so the selection is wrong": lambda s, _: (
        _rate(s, "wrong_by_closure") if s.wrong_by_closure_rate else None
    ),
    "A false claim at any look": lambda s, _: _rate(s, "false_claim_ever"),
    "Ends with a false claim": lambda s, _: Cell(
        f"{s.false_claim_rate:.1%}", f"upper 95% bound {s.false_claim_bound:.1%}"
    ),
    "The target dose, if a trend is shown": lambda s, _: _target_dose(s.target_dose),
    "It lies between the right doses": lambda s, _: (
        Cell(f"{found.right_step_rate:.0%}", f"its interval covers in {found.coverage:.0%}")
        if (found := s.target_dose)
        else None
    ),
    "About any one arm, which δ bounds": lambda s, _: (
        None if s.false_claim_per_arm_rate is None else Cell(f"{s.false_claim_per_arm_rate:.1%}", "")
    ),
    "Participants, on average": lambda s, _: _average(s.participants),
    "Given an infeasible arm": lambda s, _: _average(s.given_infeasible),
    "Good arms that are shown acceptable": lambda s, _: _average(
        s.selection.good_shown if s.selection else None
    ),
    "Good arms that are dropped, with nothing shown": lambda s, _: _average(
        s.selection.good_dropped if s.selection else None
    ),
    "No good arm is kept": lambda s, _: _rate(s.selection, "no_good_kept") if s.selection else None,
    "Given a dropped arm while enrolment ran on": lambda s, _: (
        _average(s.selection.follow_up) if s.selection and s.selection.follow_up.mean else None
    ),
    "Duration": lambda s, _: _average(s.duration),
    "Of that, with enrolment paused": lambda s, _: _average(s.paused),
    "Greatest imbalance in a stratum": lambda s, _: _average(s.strata.worst_stratum) if s.strata else None,
    "The next arm could be guessed": lambda s, _: (
        Cell(f"{s.strata.guessed_rate:.1%}", f"by chance {s.strata.chance_rate:.1%}") if s.strata else None
    ),
}


def _accuracies(results: list[ScenarioReport]) -> dict[str, list[Cell | None]]:
    by_design = [
        {
            f"{contrast}, against the control if selected: the {kind} estimate": Cell(
                "–" if bias == "–" else f"bias {bias}", f"RMS error {size}; coverage {coverage}"
            )
            for contrast, _, kind, bias, size, coverage in result.accuracy_rows()
        }
        for result in results
    ]
    return {label: [cells.get(label) for cells in by_design] for own in by_design for label in own}


class Design(NamedTuple):
    letter: str
    label: str
    definition: TrialDefinition
    summary: DesignSummary
    results: list[ScenarioReport]  # by scenario

    @property
    def name(self) -> str:
        return f"{self.letter}: {self.label}"


class Fate(NamedTuple):
    arm: ArmReport
    parts: list[tuple[Mark, float, float]]  # a status, and where its share of the bar starts, and its length


class Detail(NamedTuple):
    name: str
    departures: list[str]
    measures: dict[str, list[Cell | None]]
    plots: list[Plot]
    arms: list[tuple[str, str, list[Fate | None]]]  # the name, the truth, and the fate under each design


class Findings:
    def __init__(self, study: Study) -> None:
        self.study, self.report, first = study, study.report, study.designs[0]
        # Named afresh from the definitions, so that a name is never stale.
        labels = [variants.differences(first, other) or "The same" for other in study.designs[1:]]
        if search := self.report.search:
            labels = [design.choices.capitalize() for design in search.designs]
        self.designs = [
            Design(letter, label, definition, result.design, result.scenarios)
            for letter, label, definition, result in zip(
                ascii_uppercase, ["As designed", *labels], study.designs, study.results, strict=False
            )
        ]
        scenarios = study.request.scenarios
        self._hoped = [n for n, scenario in enumerate(scenarios) if not nothing_works(first, scenario)]
        self.own = self._hoped or list(range(len(scenarios)))
        results = [result for design in self.designs for result in design.results]
        self.has_duration = any(result.duration for result in results)
        seen = {
            status for r in results for arm in r.arms for status, rate in arm.status_rates.items() if rate
        }
        self.marks = [mark_of(status, proven=True) for status in STATUSES if status in seen]

    @cached_property
    def _owners(self) -> list[list[str]]:
        """By scenario, the designs whose null or least favourable case it is."""
        scenarios = self.study.request.scenarios
        own = [scenario for scenario in scenarios if not is_offered(scenario.name)]
        designs = self.designs if len(self.designs) > 1 and 0 < len(own) < len(scenarios) else []
        cases = {
            d.letter: [content(o.scenario) for o in offered_scenarios(d.definition, own)] for d in designs
        }
        return [
            [letter for letter in cases if is_offered(each.name) and content(each) in cases[letter]]
            for each in scenarios
        ]

    def tests(self, design: Design, scenario: int) -> bool:
        """Another design's least favourable case would flatter this one, so its result is not shown."""
        return design.letter in self._owners[scenario] or not self._owners[scenario]

    @cached_property
    def found(self) -> Design | None:
        """The design that a search for a size or a threshold found."""
        has_more = len(self.designs) > len(self.study.request.designs)
        return self.designs[-1] if has_more and not self.report.search else None

    @property
    def key(self) -> str:
        """To the table of chances."""
        error = 50 / self.report.runs**0.5
        null = (
            " Where no arm works, no answer is the good outcome."
            if len(self.own) < len(self.report.scenarios)
            else ""
        )
        duration = f" and duration, in {time_unit(self.designs[0].definition)}," if self.has_duration else ""
        hint = "" if self.has_duration else " For a duration, give a scenario its delays."
        return (
            "Right: the trial meets its goal with a true answer. Wrong: it ends with a false claim, or"
            f" selects wrongly. No answer: it ends inconclusive.{null} Participants{duration} are averages."
            f" With {counted(self.report.runs, 'run')}, a chance has a standard error of at most {error:.1f}"
            f" points.{hint}"
        )

    def sentences(self) -> list[str]:
        if self.report.search:
            return list(searching.verdict(self.report.search))
        first, *others = self.designs
        subject = "Design A" if others else "The design"
        results = [result for n, result in enumerate(first.results) if self.tests(first, n)]
        hoped = [first.results[n] for n in self._hoped]
        lines = [*self._searches(), *behaviour(first.definition, first.summary, results, hoped, subject)]
        return lines + [
            self._against_first(design) for design in others[:4] if hoped and hoped[0].right_rate is not None
        ]

    def warnings(self) -> list[str]:
        def whose(design: Design) -> str:
            return f"Design {design.letter}, under" if len(self.designs) > 1 else "Under"

        return [*map(reworded, direction_warnings(self.designs[0].definition))] + [
            f"{whose(design)} “{result.name}”: {warning}"
            for design in self.designs
            for result in design.results
            for warning in result.warnings
        ]

    def _searches(self) -> Iterator[str]:
        sizing, search, found = self.report.sizing, self.report.calibration, self.found
        if sizing and found:
            yield (
                f"For {percent(sizing.probability)} power, enrol up to {found.summary.max_participants:,}. "
                f"That is design {found.letter}."
            )
            yield from shortfall([found.results[n] for n in self.sized_for], sizing.probability)
        elif sizing:
            largest = max((size.max_participants for size in sizing.tried), default=0)
            yield f"No size up to {largest:,} gives {percent(sizing.probability)} power. Try wider margins."
        if search and search.calibration and found:
            calibration = search.calibration
            yield (
                f"Design {found.letter} lowers the threshold from {number(search.proven_threshold)} to"
                f" {number(calibration.threshold)}, and kept false claims to at most"
                f" {percent(calibration.false_claim_bound)} in"
                f" {counted(len(calibration.scenarios), 'scenario')}. It has no proof."
            )
        elif search:
            yield "No calibrated threshold was confirmed. Try more runs."

    @property
    def sized_for(self) -> list[int]:
        """The places of the scenarios in which its search for a size asked for power."""
        wanted, scenarios = self.study.request.sizing, enumerate(self.report.scenarios)
        return [n for n, each in scenarios if wanted and each.name in (wanted.scenarios or [each.name])]

    def _against_first(self, design: Design) -> str:
        def lowest(one: Design) -> str:
            return chance(min(one.results[n].right_rate or 0 for n in self.own))

        first = self.designs[0]
        gaps = [design.results[n].participants.mean - first.results[n].participants.mean for n in self.own]
        more = round(sum(gaps) / len(gaps))
        cost = f"{abs(more):,} {'more' if more > 0 else 'fewer'}" if more else "as many"
        what = "the lowest chance" if len(self.own) > 1 else "the chance"
        change = (
            f"leaves {what} of a right answer at"
            if lowest(first) == lowest(design)
            else (f"takes {what} of a right answer from {lowest(first)} to")
        )
        return f"{design.letter} ({design.label}) {change} {lowest(design)}, with {cost} participants."

    def power_plot(
        self, around: TrialDefinition | None = None, names: Mapping[int, str] | None = None
    ) -> Plot | None:
        """If the study has one design at several sizes. `names` are the scenarios to show, by place."""
        if self.report.search:  # its designs differ in the timing of their looks too
            return None
        first, sizing = around or self.designs[0].definition, self.report.sizing
        names = dict(enumerate(each.name for each in self.report.scenarios)) if names is None else names
        if sizing and len(sizing.tried) > 1 and variants.is_resized(first, self.designs[0].definition):
            if not all(n in names for n in self.sized_for):
                return None
            points = [(size.max_participants, size.certified_rate) for size in sizing.tried]
            hardest = {size.scenario for size in sizing.tried}
            name, *others = (names[n] for n in self.sized_for if self.report.scenarios[n].name in hardest)
            name = "The hardest scenario at each size" if others else name
            return plots.power({name: points}, sizing.probability, sizing.max_participants)
        sized = {
            d.summary.max_participants: d for d in self.designs if variants.is_resized(first, d.definition)
        }
        curves = {
            names[n]: [(size, 1 - d.results[n].inconclusive_rate) for size, d in sized.items()]
            for n in [n for n in self.own if n in names][:PLOTTED_SCENARIOS]
        }
        return plots.power(curves) if curves and len(sized) > 1 else None

    def details(self) -> Iterator[Detail]:
        for index, scenario in enumerate(self.study.request.scenarios):
            results = [design.results[index] for design in self.designs]
            pairs = [(design.results[index], design.summary) for design in self.designs]
            measures = {label: [measure(*pair) for pair in pairs] for label, measure in _MEASURES.items()}
            looks, drawn = max(result.looks[-1].look for result in results), []
            if looks <= _TABLED_LOOKS:
                measures |= {
                    f"Has stopped by look {n}": [_stopped(r, n) for r in results] for n in range(1, looks)
                }
            elif index in self.own[:PLOTTED_SCENARIOS]:
                drawn = plots.size_and_stopping([design.letter for design in self.designs], results)
            measures |= _accuracies(results)
            shown = {label: self._if_tested(cells, index) for label, cells in measures.items()}
            shown = {label: cells for label, cells in shown.items() if any(cells)}
            arms = [(arm, truth, self._if_tested(fates, index)) for arm, truth, fates in self._arms(results)]
            yield Detail(scenario.name, departures(scenario), shown, drawn, arms)

    def _if_tested(self, by_design: Sequence[T | None], scenario: int) -> list[T | None]:
        pairs = zip(self.designs, by_design, strict=True)
        return [each if self.tests(design, scenario) else None for design, each in pairs]

    def _arms(self, results: list[ScenarioReport]) -> Iterator[tuple[str, str, list[Fate | None]]]:
        by_design = [{arm.name: self._fate(arm) for arm in result.arms} for result in results]
        for name in self.study.request.arm_names:
            fates = [arms.get(name) for arms in by_design]
            arm = next(fate.arm for fate in fates if fate)
            pairs = zip(arm.estimates, truths(self.study.request.trial, arm), strict=True)
            truth = ", ".join(map(" ".join, pairs))
            yield name, truth if arm.feasible else f"{truth}; does not meet a requirement", fates

    def _fate(self, arm: ArmReport) -> Fate:
        parts, start = [], 0.0
        for mark in self.marks:
            if rate := arm.status_rates.get(mark.status):
                parts.append((mark, start, rate))
                start += rate
        return Fate(arm, parts)


def behaviour(
    definition: TrialDefinition,
    summary: DesignSummary,
    results: Sequence[ScenarioReport],
    hoped: Sequence[ScenarioReport],
    subject: str,
) -> Iterator[str]:
    """`hoped` are those of the `results` in which some arm works."""
    own = sorted(hoped, key=lambda result: result.right_rate or 0)
    if own and own[0].right_rate is not None:
        said = [f"{chance(r.right_rate)} of trials under “{r.name}”" for r in (own[0], own[-1])[: len(own)]]
        yield f"{subject} gives a right answer in {', and '.join(said)}."
        subject = "It"
    worst = max(results, key=lambda result: result.false_claim_rate)
    allowed = f"δ allows {percent(summary.delta, 6)}"
    if per_arm := max(result.false_claim_per_arm_rate or 0 for result in results):
        yield (
            f"{subject} selects any one arm wrongly in at most {chance(per_arm)} of trials, where"
            f" {allowed}. It has no familywise guarantee: under “{worst.name}”,"
            f" {chance(worst.false_claim_rate)} select some arm wrongly."
        )
    elif worst.false_claim_rate:
        yield (
            f"{subject} makes a false claim most often under “{worst.name}”: in"
            f" {chance(worst.false_claim_rate)} ± {100 * worst.false_claim_rate_error:.1f}, where"
            f" {allowed}."
        )
    elif definition.goal == "screen" and not any(map(_has_an_unfit_arm, results)):
        yield f"{subject} is not tested against δ: in these scenarios, no candidate should fail."
    else:
        yield f"{subject} made no false claim in any run, where {allowed}."
    sizes = sorted({round(result.participants.mean) for result in own or results})
    span = f"{sizes[0]:,}" + (f" to {sizes[-1]:,}" if len(sizes) > 1 else "")
    yield f"It enrols {span} on average, of at most {summary.max_participants:,}."
    if selecting := [(result.name, result.selection) for result in own if result.selection]:
        name, selection = max(selecting, key=lambda pair: pair[1].good_dropped.mean)
        if selection.good_dropped.mean:
            yield f"Keeping only the leaders has a price under “{name}”. {selection.in_words}"


def shortfall(results: Sequence[ScenarioReport], wanted: float) -> Iterator[str]:
    """A search stops at the first size whose runs look good enough, so its luck tends to run one way."""
    worst = max(results, key=lambda result: result.inconclusive_rate)
    power, error = 1 - worst.inconclusive_rate, worst.inconclusive_rate_error
    if power + error < wanted:
        yield (
            f"In fresh runs that size has a power of only {chance(power)} ± {100 * error:.1f}, under"
            f" “{worst.name}”. A search with more runs would settle it."
        )


def time_unit(definition: TrialDefinition) -> str:
    return "days" if per_day(definition) else "the scenario's unit of time"


def _has_an_unfit_arm(result: ScenarioReport) -> bool:
    return any(not (arm.feasible or arm.status_rates.get("control")) for arm in result.arms)


def truths(definition: TrialDefinition, arm: ArmReport) -> list[str]:
    """An arm's true means in a scenario, by endpoint."""
    measures = quantities(definition)[: len(definition.endpoints)]
    return [_truth(measure, arm.estimates[measure.name]) for measure in measures]


def _truth(measure: Quantity, found: SimulatedEstimate) -> str:
    if found.true_mean is not None:
        return measure.level(round(found.true_mean, 12))
    shares = [f"{percent(round(share, 12))} {level} or higher" for level, share in found.true_shares.items()]
    return " and ".join(shares) or "–"


def _stopped(result: ScenarioReport, look: int) -> Cell:
    found = result.looks[min(look, len(result.looks)) - 1]
    return Cell(f"{found.stopped_rate:.1%}", f"± {100 * found.stopped_rate_error:.1f}")
