"""The command that amends a running trial."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from psitrial.cli.remote import NOT_STORED, PANEL, AsJson, DryRun, Trial, connect, print_json, warn
from psitrial.errors import Fault, Invalid
from psitrial.numerals import typed_number

commands = typer.Typer()


@commands.command(rich_help_panel=PANEL)
def amend(
    trial: Trial,
    file: Annotated[
        Path | None,
        typer.Argument(exists=True, dir_okay=False, help="The amendment in JSON, as for `eligible`."),
    ] = None,
    reason: Annotated[
        str | None, typer.Option(help="Why. Goes in the audit trail and the certificate.")
    ] = None,
    max_participants: Annotated[int | None, typer.Option(help="A higher cap.")] = None,
    add_arm: Annotated[list[str] | None, typer.Option(help="A new arm's name. Repeat for more.")] = None,
    looks: Annotated[str | None, typer.Option(help="All the looks, such as 20,60.")] = None,
    max_open_cohorts: Annotated[int | None, typer.Option(help="How many may await outcomes.")] = None,
    criterion: Annotated[list[str] | None, typer.Option(help="Repeat it to give the whole new list.")] = None,
    name: Annotated[str | None, typer.Option(help="A new name for the trial.")] = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Amend a running trial: a higher cap, new arms, larger stages, safety rules or who can have an arm."""
    options = {
        "reason": reason,
        "max_participants": max_participants,
        "add_arms": [{"name": arm} for arm in add_arm] if add_arm else None,
        "looks": None if looks is None else _sizes(looks),
        "max_open_cohorts": max_open_cohorts,
        "name": name,
        "criteria": criterion or None,
    }
    given = {field: value for field, value in options.items() if value is not None}
    with connect() as client:
        answer = client.amend(trial, (_read(file) if file else {}) | given, dry_run=dry_run)
    if as_json:
        print_json(answer)
        return
    print(NOT_STORED if dry_run else f"Amendment {answer['number']} is in force.")
    for words in answer["words"]:
        print(f"  {words}.")
    warn(f"a safety rule closes {arm}" for arm in answer["closed_arms"])
    if answer["state"] == "finished":
        warn(["this finishes the trial"])


def _sizes(text: str) -> list[int]:
    try:
        return [int(typed_number(size, whole=True)) for size in text.replace(",", " ").split()]
    except ValueError:
        raise Invalid(Fault("must be whole numbers, such as 20,60", "--looks")) from None


def _read(file: Path) -> dict[str, Any]:
    try:
        document = json.loads(file.read_bytes())
    except ValueError as error:
        raise Invalid(f"{file.name} is not JSON: {error}") from None
    if not isinstance(document, dict):
        raise Invalid(f'{file.name} must hold one object, such as {{"max_participants": 900}}')
    return document
