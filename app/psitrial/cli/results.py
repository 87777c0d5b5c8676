"""A result, for the terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

_MOST_CONTRASTS = 12
_STYLES = {"optimal": "bold cyan", "acceptable": "bold cyan", "infeasible": "magenta", "undecided": "yellow"}


def print_result(result: Mapping[str, Any], harms: Sequence[Mapping[str, Any]] = ()) -> None:
    """Everything goes through Text, so that a name is never read as markup."""
    table = Table("Arm", "Status", "Analysed", "Why", box=box.SIMPLE_HEAD, leading=0)
    for arm in sorted(result["arms"], key=lambda arm: arm["name"] not in result["selected"]):
        status = Text(arm["status"], style=_STYLES.get(arm["status"], ""))
        table.add_row(Text(arm["name"]), status, Text(_analysed(arm)), Text(arm["explanation"]))
    console = Console()
    console.print(table)
    if claimed := [contrast for contrast in result.get("contrasts", ()) if contrast.get("words")]:
        console.print(_contrasts(claimed))
    if (trend := result.get("dose_response")) and trend["steps"]:
        console.print(_shapes(trend))
    console.print(Text(result["summary"], style="bold"), soft_wrap=True)
    console.print(
        Text(
            f"Conclusion: {result['conclusion']}. Guarantee: {result['guarantee']}, δ = {result['delta']:g}."
        )
    )
    if result["conclusion"] in ("ongoing", "inconclusive") and result["best_guess"]:
        console.print(Text(f"Best guess, not proven: {', '.join(result['best_guess'])}"), soft_wrap=True)
    for endpoint in dict.fromkeys(harm["endpoint"] for harm in harms):
        counts = {h["arm"]: f"{h['events']:,} of {h['n']:,}" for h in harms if h["endpoint"] == endpoint}
        line = "; ".join(f"{arm} {count}" for arm, count in counts.items())
        console.print(Text(f"Events in {endpoint}, among everyone: {line}"), soft_wrap=True)
    for warning in result.get("warnings", ()):
        console.print(Text(f"Warning: {warning}", style="yellow"), soft_wrap=True)


def _figure(value: float | None) -> str:
    return "" if value is None else f"{value:.3g}"


def _shapes(trend: Mapping[str, Any]) -> Table:
    table = Table("Shape", "Statistic", "Adjusted p", "Weight", "Target dose", box=box.SIMPLE_HEAD)
    for shape in trend["shapes"]:
        figures = (shape[name] for name in ("statistic", "p_value", "weight", "target_dose"))
        table.add_row(shape["words"], *map(_figure, figures))
    ends = {
        name: "> highest" if d is None else f"{d:.3g}" for name, d in (trend["target_dose"] or {}).items()
    }
    target = "{estimate} ({low} to {high})".format_map(ends) if ends else ""
    table.add_row("All together", "", _figure(trend["p_value"]), "", target, style="bold")
    return table


def _contrasts(claimed: Sequence[Mapping[str, Any]]) -> Table:
    level = max(contrast["adjusted_level"] or 0 for contrast in claimed)
    adjusted = f"Adjusted ({100 * level:g}% jointly)" if level else "Adjusted"
    table = Table("Contrast, and its claim", "Estimate (95%)", adjusted, "Adjusted p", box=box.SIMPLE_HEAD)
    for contrast in claimed[:_MOST_CONTRASTS]:
        table.add_row(
            Text(f"{contrast['arm']} against {contrast['versus']}\n{contrast['words']}"),
            _with_interval(contrast, ""),
            _with_interval(contrast, "adjusted_"),
            _figure(contrast["adjusted_p_value"]),
        )
    if len(claimed) > _MOST_CONTRASTS:
        table.caption = f"The first {_MOST_CONTRASTS} of {len(claimed):,}. The JSON has them all."
    return table


def _with_interval(contrast: Mapping[str, Any], prefix: str) -> str:
    estimate, low, high = (contrast[prefix + figure] for figure in ("estimate", "low", "high"))
    lines = [] if estimate is None else [f"{estimate:.3g}"]
    return "\n".join(lines if low is None else [*lines, f"{low:.3g} to {high:.3g}"])


def _analysed(arm: Mapping[str, Any]) -> str:
    fewer = {name: found["n"] for name, found in arm["estimates"].items() if found["n"] < arm["participants"]}
    return "\n".join([f"{arm['participants']:,}", *(f"{n:,} with {name}" for name, n in fewer.items())])
