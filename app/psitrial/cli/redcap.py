"""`psitrial redcap sync`."""

import os
from dataclasses import replace
from time import sleep
from typing import TYPE_CHECKING, Annotated, Any

import typer

from psitrial.cli.remote import (
    PANEL,
    Absent,
    Censored,
    DryRun,
    InOrder,
    KeepGoing,
    NewIds,
    Reason,
    Trial,
    connect,
    print_error,
    print_upload,
    warn,
)
from psitrial.errors import Fault, Invalid, PsitrialError, Unavailable, quoted

if TYPE_CHECKING:
    from psitrial.client import Client
    from psitrial.intake.redcap.project import Project
    from psitrial.intake.redcap.pull import Choices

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
        list[str] | None, typer.Option(help="Pull only these fields; repeat it. Default: the mapped ones.")
    ] = None,
    filter_logic: Annotated[
        str | None, typer.Option(help="Pull only records that this logic passes.")
    ] = None,
    batch_size: Annotated[int, typer.Option(min=1, help="Records to ask for at a time.")] = 100,
    timeout: Annotated[float, typer.Option(min=0.1, help="Seconds to wait for REDCap.")] = 120,
    dry_run: DryRun = False,
    reason: Reason = None,
    in_enrolment_order: InOrder = False,
    keep_going: KeepGoing = False,
    new_ids: NewIds = False,
    absent: Absent = None,
    censored: Censored = None,
) -> None:
    """Pull the mapped fields and post them. Set PSITRIAL_REDCAP_URL and PSITRIAL_REDCAP_TOKEN."""
    from psitrial.client import ApiError
    from psitrial.clock import timestamp
    from psitrial.intake.redcap.project import Project
    from psitrial.intake.redcap.pull import Choices

    if every and (reason or dry_run or new_ids or absent or censored):
        raise Invalid(
            "--reason, --dry-run, --new-ids, --absent and --censored are for a single pull; leave out --every"
        )
    url, token = (os.environ.get(f"PSITRIAL_REDCAP_{name}", "").strip() for name in ("URL", "TOKEN"))
    project, choices = Project(url, token, timeout), Choices(field or (), filter_logic, batch_size)
    options: dict[str, Any] = {"in_enrolment_order": in_enrolment_order, "keep_going": keep_going}
    options |= {"dry_run": dry_run, "reason": reason, "new_ids": new_ids, "absent": absent and absent.value}
    options["censored"] = censored and censored.value
    with connect() as client:
        while every:
            print(timestamp(), flush=True)
            try:
                _pull(project, choices, client, trial, options)
            except PsitrialError as error:
                # An outage passes and a value gets mended in REDCap, but a wrong token stays wrong.
                is_about_data = isinstance(error, ApiError) and error.status in (409, 422)
                if not (is_about_data or isinstance(error, Unavailable)):
                    raise
                print_error(error)
            sleep(every)
        if not _pull(project, choices, client, trial, options):
            raise typer.Exit(1)


def _pull(
    project: "Project", choices: "Choices", client: "Client", trial: str, options: dict[str, Any]
) -> bool:
    """Whether nothing was refused."""
    from psitrial.client import ApiError
    from psitrial.intake.columns import MappedColumns
    from psitrial.intake.redcap.pull import pull

    def are_true_ids(ids: list[str]) -> bool:
        return options["new_ids"] or not set(ids).isdisjoint(
            a["participant"] for a in client.allocations(trial)
        )

    def by_record(fault: Fault) -> Fault:
        # Nobody sees the file that was pulled, so its row numbers mean nothing.
        if fault.row is None or fault.row < 2:
            return fault
        return replace(fault, row=None, field=f"record {quoted(pulled.records[fault.row - 2])}")

    pulled = pull(project, MappedColumns(**client.mapped_columns(trial)), choices, are_true_ids)
    warn(pulled.warnings)
    if not pulled.records:
        print("REDCap has no records to export.", flush=True)
        return True
    try:
        reply = client.record(trial, pulled.body, "text/csv", missing=pulled.missing_codes, **options)
    except ApiError as error:
        error.faults = list(map(by_record, error.faults))
        raise
    print_upload(reply, options["keep_going"], by_record)
    return not reply.get("refused")
