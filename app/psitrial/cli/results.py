"""A result, for the terminal."""

from collections.abc import Mapping
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

_STYLES = {"optimal": "bold cyan", "acceptable": "bold cyan", "infeasible": "magenta", "undecided": "yellow"}


def print_result(result: Mapping[str, Any]) -> None:
    """Everything goes through Text, so that a name is never read as markup."""
    table = Table("Arm", "Status", "n", "Why", box=box.SIMPLE_HEAD, leading=0)
    for arm in sorted(result["arms"], key=lambda arm: arm["name"] not in result["selected"]):
        status = Text(arm["status"], style=_STYLES.get(arm["status"], ""))
        table.add_row(Text(arm["name"]), status, f"{arm['participants']:,}", Text(arm["explanation"]))
    console = Console()
    console.print(table)
    console.print(Text(result["summary"], style="bold"), soft_wrap=True)
    console.print(
        Text(
            f"Conclusion: {result['conclusion']}. Guarantee: {result['guarantee']}, δ = {result['delta']:g}."
        )
    )
    if result["conclusion"] in ("ongoing", "inconclusive") and result["best_guess"]:
        console.print(Text(f"Best guess, not proven: {', '.join(result['best_guess'])}"), soft_wrap=True)
    for warning in result.get("warnings", ()):
        console.print(Text(f"Warning: {warning}", style="yellow"), soft_wrap=True)
