"""The final report's section on a dose response: the result's own, and then the same on all the data."""

from dataclasses import replace

from psitrial.certificates.documents.dose_response import TargetDose
from psitrial.definition.phrases import number
from psitrial.records.final.documents import TrendOnData
from psitrial.reports.blocks import Section, Text
from psitrial.reports.dose_response import dose_response_section
from psitrial.reports.final.figures import p_text
from psitrial.reports.final.shown import Row, Shown, tables


def dose_response(shown: Shown) -> Section | None:
    found, section = shown.report.result.dose_response, dose_response_section(shown.standing)
    if not (found and section):
        return None
    statistics = [shape.statistic for shape in found.shapes if shape.statistic is not None]
    trends = [shown.report.all_data[population].trend for population in shown.populations]
    columns = [
        _cells(max(statistics, default=None), found.p_value, found.target_dose),
        *map(_on_data, trends),
    ]
    labels = ["Largest statistic", "One-sided p", "Target dose (95% interval)"]
    rows: list[Row] = [[label, *cells] for label, *cells in zip(labels, *columns, strict=True)]
    note = (
        f"The curve and the shapes above are those of the {shown.conclusion}. On all the data, one test "
        "pools the stages. Its p-value allows for the shapes, but not for the looks, and it has no guard."
    )
    has_target = found.target_dose is not None
    beside = tables(["Trend", *shown.analyses_head], rows[: 2 + has_target], most=3)
    return replace(section, blocks=[*section.blocks, *beside, Text(note, "note")])


def _on_data(trend: TrendOnData | None) -> list[str]:
    return _cells(trend.statistic, trend.p_value, trend.target_dose) if trend else _cells(None, None, None)


def _cells(statistic: float | None, p_value: float | None, dose: TargetDose | None) -> list[str]:
    return ["–" if statistic is None else f"{statistic:.2f}", p_text(p_value), _dose(dose) if dose else "–"]


def _dose(dose: TargetDose) -> str:
    if dose.estimate is None:
        return "not reached"
    low, high = ("above the highest" if end is None else number(end) for end in (dose.low, dose.high))
    return f"{number(dose.estimate)} ({low} to {high})"
