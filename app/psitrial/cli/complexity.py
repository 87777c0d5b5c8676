"""`psitrial complexity`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from psitrial.simulations.studies.complexity import Complexity

commands = typer.Typer()


@commands.command()
def complexity(
    trial: Annotated[Path, typer.Argument(help="A trial definition, as JSON.")],
    scenario: Annotated[Path, typer.Argument(help="A scenario, as JSON.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Work out how few participants any trial could need in a scenario. Needs no server."""
    from psitrial.library.sources import read_request
    from psitrial.simulations.studies.complexity import ComplexityRequest
    from psitrial.simulations.studies.complexity import complexity as solve

    request = read_request(trial, [scenario], [], runs=1)
    found = solve(ComplexityRequest(trial=request.trial, scenario=request.scenarios[0]))
    if as_json:
        typer.echo(found.model_dump_json(indent=2))
    else:
        _show(found)


def _show(found: "Complexity") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    def figure(value: float | None, style: str, otherwise: str = "infinite") -> str:
        return otherwise if value is None else format(value, style)

    numbers = (Column(heading, justify="right") for heading in ("Gap, in SDs", "Best share"))
    table = Table("Arm", "Optimal", *numbers, box=box.SIMPLE_HEAD)
    for arm in found.arms:
        table.add_row(
            arm.name, "yes" if arm.optimal else "", figure(arm.gap, ".3f", ""), figure(arm.share, ".1%", "")
        )
    console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
    console.print(f"Scenario: {found.scenario}. Question: {found.problem}, exactly.", style="bold")
    console.print(table, soft_wrap=False)
    console.print(f"H: {figure(found.h, ',.1f')}")
    console.print(f"Characteristic time T*: {figure(found.characteristic_time, ',.1f')}")
    console.print(
        f"Lower bound on mean participants at δ = {found.delta:g}: {figure(found.lower_bound, ',.0f')}"
    )
    if found.notes:
        console.print("That is no bound for this design:", *(f"  - {note}" for note in found.notes), sep="\n")
