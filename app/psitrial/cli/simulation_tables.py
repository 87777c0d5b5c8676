"""A simulation's report as tables for the terminal."""

from collections.abc import Callable, Iterable, Sequence

from rich import box
from rich.console import Console, JustifyMethod
from rich.padding import Padding
from rich.table import Column, Table

from psitrial.reports import search
from psitrial.simulations.report import (
    ACCURACY_HEADINGS,
    ArmReport,
    Average,
    CalibrationReport,
    Report,
    ScenarioReport,
    SearchReport,
    SizingReport,
)

_LOOKS_SHOWN = 10


def _rate(rate: float | None, error: float | None) -> str:
    return "" if rate is None or error is None else f"{100 * rate:.1f}% ± {100 * error:.1f}"


def _average(average: Average | None) -> str:
    return "" if average is None else f"{average.mean:,.1f} ± {average.mean_error:,.1f}"


_ROWS: dict[str, Callable[[ScenarioReport], str]] = {
    "Participants": lambda s: _average(s.participants),
    "  10%, 50%, 90%": lambda s: (
        f"{s.participants.p10:,} / {s.participants.median:,} / {s.participants.p90:,}"
    ),
    "  lower bound": lambda s: "" if s.lower_bound is None else f"{s.lower_bound:,.0f}",
    "  analysed": lambda s: _average(s.analysed) if s.duration else "",
    "  on infeasible arms": lambda s: _average(s.given_infeasible),
    "Duration": lambda s: _average(s.duration),
    "  paused": lambda s: _average(s.paused),
    "Certified": lambda s: (
        _rate(s.certified_rate, s.certified_rate_error) if s.certified_rate or not s.recommended_rate else ""
    ),
    "Recommended": lambda s: (
        _rate(s.recommended_rate, s.recommended_rate_error) if s.recommended_rate else ""
    ),
    "Inconclusive": lambda s: _rate(s.inconclusive_rate, s.inconclusive_rate_error),
    "Correct": lambda s: _rate(s.correct_overall_rate, s.correct_overall_rate_error),
    "  but for safety closures": lambda s: (
        _rate(s.correct_rate, s.correct_rate_error) if s.correct_rate != s.correct_overall_rate else ""
    ),
    "Closed a good arm": lambda s: _rate(s.closed_good_rate or None, s.closed_good_rate_error),
    "  and so selected wrongly": lambda s: _rate(
        s.wrong_by_closure_rate or None, s.wrong_by_closure_rate_error
    ),
    "False claim at any look": lambda s: _rate(s.false_claim_ever_rate, s.false_claim_ever_rate_error),
    "  upper 95% bound": lambda s: f"{s.false_claim_ever_bound or s.false_claim_bound:.1%}",
    "  at the last look": lambda s: _rate(s.false_claim_rate, s.false_claim_rate_error),
    "  about one arm (δ bounds this)": lambda s: (
        "" if s.false_claim_per_arm_rate is None else f"{s.false_claim_per_arm_rate:.1%}"
    ),
    "Good arms shown": lambda s: _average(s.selection.good_shown) if s.selection else "",
    "  dropped, with nothing shown": lambda s: _average(s.selection.good_dropped) if s.selection else "",
    "Kept no good arm": lambda s: (
        _rate(s.selection.no_good_kept_rate, s.selection.no_good_kept_rate_error) if s.selection else ""
    ),
    "Follow-up in dropped arms": lambda s: (
        _average(s.selection.follow_up) if s.selection and s.selection.follow_up.mean else ""
    ),
    "Imbalance of arms": lambda s: _average(s.strata.imbalance) if s.strata else "",
    "  in the worst stratum": lambda s: _average(s.strata.worst_stratum) if s.strata else "",
    "Next arm guessed": lambda s: (
        _rate(s.strata.guessed_rate, s.strata.guessed_rate_error) if s.strata else ""
    ),
}


def show_report(console: Console, report: Report) -> None:
    if report.search:
        _show_search(console, report.search)
        more = "each design's definition, and its figures in each scenario"
    else:
        _show_designs(console, report)
        more = "bias and stopping by look"
    console.print(
        f"{report.runs:,} simulated runs each, seed {report.seed}, psitrial {report.versions['psitrial']}. "
        f"± is the Monte Carlo standard error. --json adds {more}.",
        style="dim",
    )


def _show_search(console: Console, found: SearchReport) -> None:
    designs = search.lettered(found)
    console.print(" ".join(search.verdict(found)), style="bold")
    rows = [[heading, *cells] for heading, cells in search.texts(found, "\n").items()]
    console.print(_table(["", *designs], rows))
    for letter, design in designs.items():
        console.print(f"{letter}: {design.choices}", style="bold")
        console.print(Padding(search.price(found, design), (0, 0, 0, 3), expand=False))
    console.print("", *search.key(found), "", sep="\n")


def _show_designs(console: Console, report: Report) -> None:
    names = [report.design.name, *(other.design.name for other in report.comparisons)]
    for index, scenario in enumerate(report.scenarios):
        designs = [scenario, *(other.scenarios[index] for other in report.comparisons)]
        rows = [[label, *map(cell, designs)] for label, cell in _ROWS.items()]
        console.print(f"Scenario: {scenario.name}", style="bold")
        console.print(_table(["", *names], [row for row in rows if any(row[1:])]))
        console.print(_table(["Arm", "Share", "Selected", "Status"], map(_arm, scenario.arms), last="left"))
        if accuracy := scenario.accuracy_rows():
            console.print(_table(ACCURACY_HEADINGS, accuracy))
        if scenario.target_dose:
            console.print(f"{scenario.target_dose.in_words}\n")
        if 1 < len(scenario.looks) <= _LOOKS_SHOWN:
            stops = (f"look {look.look}, {look.here_rate or 0:.0%}" for look in scenario.looks)
            console.print(f"Stops at: {'; '.join(stops)}\n")
        for name, tried in zip(names, designs, strict=True):
            for warning in tried.warnings:
                console.print(f"{name}: {warning}\n", style="yellow", markup=False)
    if report.design.guessability:
        console.print(report.design.guessability.in_words)
    if report.sizing:
        _show_sizing(console, report.sizing)
    if report.calibration:
        _show_calibration(console, report.calibration)


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]], last: JustifyMethod = "right") -> Table:
    columns = [Column(heading, justify="right", overflow="fold") for heading in headings]
    columns[0].justify, columns[-1].justify = "left", last
    table = Table(*columns, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*row)
    return table


def _arm(arm: ArmReport) -> list[str]:
    likeliest = sorted(arm.status_rates.items(), key=lambda item: -item[1])
    statuses = ", ".join(f"{status} {rate:.0%}" for status, rate in likeliest if rate >= 0.01)
    statuses += "" if arm.kept_rate is None else f"; kept {arm.kept_rate:.0%}"
    return [arm.name, f"{arm.share:.1%}", f"{arm.selected_rate:.0%}", statuses]


def _show_sizing(console: Console, sizing: SizingReport) -> None:
    answer = f"max_participants {sizing.max_participants:,}" if sizing.max_participants else "no size tried"
    answer += f" (looks {sizing.looks})" if sizing.looks else ""
    console.print(f"Sizing: {answer} meets the goal with probability {sizing.probability:g}", style="bold")
    rows = [
        [size.scenario, f"{size.max_participants:,}", _rate(size.certified_rate, size.certified_rate_error)]
        for size in sizing.tried
    ]
    console.print(_table(["Worst scenario", "max_participants", "Goal met"], rows))


def _show_calibration(console: Console, report: CalibrationReport) -> None:
    if found := report.calibration:
        error = f" ± {report.threshold_error:.2f}" if report.threshold_error else ""
        verdict = f"threshold {found.threshold:g}{error}, against {report.proven_threshold:.2f} for the proof"
        tried = [test for test in report.confirmation if test.threshold == found.threshold]
    else:
        verdict = "no threshold was confirmed; use more runs, or look at the scenario that failed"
        tried = (report.confirmation or report.search)[-1:]
    console.print(f"Calibration: {verdict}", style="bold")
    rows = [
        [
            test.scenario,
            _rate(test.false_claim_rate, test.false_claim_rate_error),
            f"{test.false_claim_bound:.1%}",
        ]
        for test in tried
    ]
    console.print(_table(["Scenario", "False claim", "Upper 95% bound"], rows))
    if found:
        console.print("A live trial needs a calibration that its own server made: see POST /simulations.\n")
