"""`psitrial redcap sync`."""

import os
from time import sleep
from typing import TYPE_CHECKING, Annotated

import typer

from app.cli.remote import PANEL, DryRun, InOrder, Reason, Trial, connect, print_error, print_upload
from app.errors import Invalid, PsitrialError, Unavailable

if TYPE_CHECKING:
    from app.client import Client
    from app.intake.redcap.project import Project

commands = typer.Typer()
redcap = typer.Typer(help="Pull outcomes from a REDCap project.", no_args_is_help=True)
commands.add_typer(redcap, name="redcap", rich_help_panel=PANEL)


@redcap.command()
def sync(
    trial: Trial,
    every: Annotated[
        int | None, typer.Option(min=1, help="Seconds between pulls. Default: pull once.")
    ] = None,
    field: Annotated[
        list[str] | None, typer.Option(help="Pull only these fields. Repeat it, and name the record id too.")
    ] = None,
    filter_logic: Annotated[str | None, typer.Option(help="Pull only rows that this logic passes.")] = None,
    timeout: Annotated[float, typer.Option(min=0.1, help="Seconds to wait for REDCap.")] = 120,
    dry_run: DryRun = False,
    reason: Reason = None,
    in_enrolment_order: InOrder = False,
) -> None:
    """Pull every record and post it. Set PSITRIAL_REDCAP_URL and PSITRIAL_REDCAP_TOKEN."""
    from app.client import ApiError
    from app.clock import timestamp
    from app.intake.redcap.project import Project

    if every and (reason or dry_run):
        raise Invalid("--reason and --dry-run are for a single pull; leave out --every")
    url, token = (os.environ.get(f"PSITRIAL_REDCAP_{name}", "").strip() for name in ("URL", "TOKEN"))
    project = Project(url, token, field or (), filter_logic, timeout)
    with connect() as client:
        while every:
            print(timestamp(), flush=True)
            try:
                _pull(project, client, trial, in_enrolment_order=in_enrolment_order)
            except PsitrialError as error:
                # An outage passes and a value gets mended in REDCap, but a wrong token stays wrong.
                is_about_data = isinstance(error, ApiError) and error.status in (409, 422)
                if not (is_about_data or isinstance(error, Unavailable)):
                    raise
                print_error(error)
            sleep(every)
        _pull(project, client, trial, in_enrolment_order=in_enrolment_order, dry_run=dry_run, reason=reason)


def _pull(
    project: "Project",
    client: "Client",
    trial: str,
    *,
    in_enrolment_order: bool,
    dry_run: bool = False,
    reason: str | None = None,
) -> None:
    records, content_type = project.pull()
    if not records.strip():
        print("REDCap has no records to export.", flush=True)
        return
    reply = client.record(
        trial, records, content_type, reason=reason, in_enrolment_order=in_enrolment_order, dry_run=dry_run
    )
    print_upload(reply)
    if reply.get("refused"):
        raise typer.Exit(1)
