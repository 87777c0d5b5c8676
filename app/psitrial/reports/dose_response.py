"""The section on a dose response, for pages and PDFs alike."""

from psitrial.certificates.documents.dose_response import DoseResponseResult, ShapeResult
from psitrial.certificates.dose_response import target_dose_text
from psitrial.definition.phrases import number, percent
from psitrial.reports.blocks import Block, Entry, Picture, Section, Table, Text
from psitrial.reports.plots.canvas import Plot
from psitrial.reports.plots.dose_response import dose_response_curve
from psitrial.reports.presenting import Standing


def curve_plots(standing: Standing) -> list[Plot]:
    """One, if the result has a curve."""
    if not ((found := standing.result.dose_response) and found.curve):
        return []
    return [dose_response_curve(found, next(m for m in standing.measures if m.name == found.endpoint))]


def dose_response_section(standing: Standing | None) -> Section | None:
    if not (standing and (found := standing.result.dose_response) and found.steps):
        return None
    blocks: list[Block] = [Text(_test(found), "strong")]
    if target := target_dose_text(standing.definition, found):
        blocks.append(Text(target))
    if plots := curve_plots(standing):
        caption = (
            "The line is the average of the fitted models, with its pointwise 95% band. The points are the "
            "arms' estimates from the same analysis, with 95% intervals."
        )
        if found.target_dose and found.target_dose.estimate is not None:
            caption += " The dashed line is at the target dose."
        blocks.append(Picture(plots, caption))
    has_target = found.target_dose is not None
    head = ["Shape, and its fit", "Statistic", "Adjusted p", "Weight", *["Target dose"] * has_target]
    blocks.append(Table(head, [_row(shape)[: len(head)] for shape in found.shapes]))
    return Section("Dose response", [*blocks, Text(_notes(standing, found), "note")], "dose-response")


def _p(p_value: float | None) -> str:
    return "–" if p_value is None else "<0.0001" if p_value < 1e-4 else number(p_value, 2)


def _test(found: DoseResponseResult) -> str:
    verdict = f"shown at look {found.shown_at}" if found.shown else "not shown"
    return f"A dose response of {found.response} is {verdict} (one-sided adjusted p: {_p(found.p_value)})."


def _row(shape: ShapeResult) -> list[str | Entry]:
    parameters = ", ".join(
        f"{name} {number(value)}{' (at its bound)' * (name in shape.on_bound)}"
        for name, value in (shape.parameters or {}).items()
    )
    dose = "not reached" if shape.converged else "–"
    return [
        Entry(shape.words[0].upper() + shape.words[1:], shape.reason or parameters),
        "–" if shape.statistic is None else f"{shape.statistic:.2f}",
        _p(shape.p_value),
        percent(round(shape.weight, 2)) if shape.converged else "left out",
        dose if shape.target_dose is None else number(shape.target_dose),
    ]


def _notes(standing: Standing, found: DoseResponseResult) -> str:
    lines = [
        f"At look {step.look} the trend's z was {step.z:.2f}, and "
        + ("no error was spent." if step.boundary is None else f"its boundary was {step.boundary:.2f}.")
        for step in found.steps
    ]
    if found.critical_value is not None:
        lines.append(f"A shape's statistic had to reach {found.critical_value:.2f}, and its guard to agree.")
    lines.append(
        "The p-values allow for the shapes and the looks. The fits, the curve and the target dose are "
        "descriptive: they do not allow for the test or for an early stop."
    )
    if any(measure.name == found.endpoint and measure.scale.log for measure in standing.measures):
        lines.append("The parameters are those of the natural logarithm.")
    return " ".join(lines)
