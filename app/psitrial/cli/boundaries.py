"""`psitrial boundaries`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from psitrial.definition.boundaries import Boundaries

commands = typer.Typer()


@commands.command()
def boundaries(
    trial: Annotated[Path, typer.Argument(help="A trial definition with planned looks, as JSON.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print the table as JSON.")] = False,
) -> None:
    """Print what each planned look needs to show each claim, for a protocol. Needs no server."""
    from psitrial.definition.boundaries import boundaries_of
    from psitrial.definition.translate import translate
    from psitrial.library.sources import read_definition

    definition = read_definition(trial)
    table = boundaries_of(definition, translate(definition))
    if as_json:
        typer.echo(table.model_dump_json(indent=2))
    else:
        _show(table)


def _show(table: "Boundaries") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    from psitrial.definition.boundaries import AS_PLANNED, PURPOSES, look_heading
    from psitrial.text import harmless

    console = Console(markup=False, emoji=False, highlight=False)
    for look in table.looks:
        rows = Table("To", "Show", "It takes", "Arms", box=box.SIMPLE_HEAD)
        for claim in look.claims:
            rows.add_row(
                *map(harmless, (PURPOSES[claim.purpose], claim.claim, claim.needs, ", ".join(claim.arms)))
            )
        console.print(look_heading(look), style="bold")
        console.print(rows)
    console.print(*filter(None, [AS_PLANNED, table.multiplicity, table.added_arms]))
