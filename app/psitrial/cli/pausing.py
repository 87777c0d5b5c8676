"""Pausing enrolment and resuming it. `psitrial resume` is for the hold after a restore."""

from collections.abc import Sequence
from typing import Annotated

import typer

from psitrial.cli.ending import Why
from psitrial.cli.remote import NOT_STORED, PANEL, AsJson, DryRun, Trial, connect, print_json
from psitrial.replies import Document

commands = typer.Typer()
Site = Annotated[str | None, typer.Option(help="Default: the whole trial.")]


@commands.command(rich_help_panel=PANEL)
def pause_enrolment(
    trial: Trial, reason: Why, site: Site = None, dry_run: DryRun = False, as_json: AsJson = False
) -> None:
    """Pause enrolment, in the whole trial or at a site. Outcomes and unblinding go on."""
    with connect() as client:
        _print(client.pause_enrolment(trial, reason, site=site, dry_run=dry_run), as_json)


@commands.command(rich_help_panel=PANEL)
def resume_enrolment(
    trial: Trial, reason: Why, site: Site = None, dry_run: DryRun = False, as_json: AsJson = False
) -> None:
    """End a pause of enrolment."""
    with connect() as client:
        _print(client.resume_enrolment(trial, reason, site=site, dry_run=dry_run), as_json)


def pauses_text(paused: Sequence[Document]) -> str:
    places = [f"{each['site'] or 'the whole trial'}, since {each['since'][:10]}" for each in paused]
    return f"Paused: {'; '.join(places) or 'nothing'}."


def _print(reply: Document, as_json: bool) -> None:
    if as_json:
        print_json(reply)
        return
    print(pauses_text(reply["paused"]))
    if reply.get("dry_run"):
        print(NOT_STORED)
