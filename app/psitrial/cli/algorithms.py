"""`psitrial algorithms`."""

import json
from typing import Annotated

import typer

commands = typer.Typer()


@commands.command()
def algorithms(
    as_json: Annotated[bool, typer.Option("--json", help="Print what GET /algorithms gives.")] = False,
) -> None:
    """List the algorithms, with what each supports."""
    from psitrial.definition.catalogue import catalogue

    if as_json:
        print(json.dumps({"items": [entry.model_dump() for entry in catalogue()], "next": None}, indent=2))
        return
    for entry in catalogue():
        rules = ", ".join(f"{rule.name} (guarantee: {rule.guarantee})" for rule in entry.stopping)
        print(f"{entry.name}: {entry.summary}")
        print(f"  source       {entry.source}")
        print(f"  goals        {', '.join(entry.goals)}")
        print(f"  constraints  {'yes' if entry.constraints else 'no'}")
        print(f"  stopping     {rules}\n")
