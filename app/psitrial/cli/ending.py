"""Commands for who is analysed, and for the end of a trial."""

import json
from pathlib import Path
from typing import Annotated

import typer

from psitrial.cli.remote import NOT_STORED, PANEL, AsJson, DryRun, Trial, connect, print_json, warn
from psitrial.errors import Invalid
from psitrial.replies import Document, TrialView

commands = typer.Typer()
Participant = Annotated[str, typer.Argument(help="The participant's id.")]
Why = Annotated[str, typer.Option("--reason", help="It goes in the audit trail.")]


@commands.command(rich_help_panel=PANEL)
def withdraw(
    trial: Trial,
    participant: Participant,
    reason: Why,
    category: Annotated[str | None, typer.Option(help="One of the trial's reasons for withdrawal.")] = None,
    after_days: Annotated[float | None, typer.Option(help="From enrolment to leaving.")] = None,
    because_of_event: Annotated[bool | None, typer.Option(help="Whether a recorded event is why.")] = None,
    dry_run: DryRun = False,
) -> None:
    """Withdraw a participant. Their pending values become missing."""
    with connect() as client:
        client.withdraw(
            trial,
            participant,
            reason,
            category=category,
            after_days=after_days,
            because_of_event=because_of_event,
            dry_run=dry_run,
        )
    print(NOT_STORED if dry_run else f"{participant} is withdrawn.")


@commands.command(rich_help_panel=PANEL)
def deviation(
    trial: Trial,
    participant: Participant,
    reason: Why,
    kind: Annotated[str | None, typer.Option(help="major or minor.")] = None,
    category: Annotated[
        str, typer.Option(help="eligibility, treatment, other medication, assessment, consent or other.")
    ] = "other",
    undo: Annotated[int | None, typer.Option(metavar="NUMBER", help="Undo this deviation instead.")] = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Record a participant's protocol deviation, or undo one."""
    if (kind is None) == (undo is None):
        raise Invalid("give --kind to record a deviation, or --undo with the number of one")
    with connect() as client:
        if kind is None:
            reply = client.undo_deviation(trial, participant, reason, number=undo, dry_run=dry_run)
        else:
            reply = client.record_deviation(
                trial, participant, kind, reason, category=category, dry_run=dry_run
            )
    if as_json:
        print_json(reply)
        return
    for each in reply["deviations"]:
        undone = f" (undone: {each['undone']})" if each["undone"] else ""
        print(f"{each['number']}. {each['kind']}, {each['category']}: {each['reason']}{undone}")
    warn(reply["warnings"])
    if dry_run:
        print(NOT_STORED)


@commands.command("lock-data", rich_help_panel=PANEL)
def lock_data(trial: Trial, reason: Why, dry_run: DryRun = False, as_json: AsJson = False) -> None:
    """Lock a finished trial's data. A dry run lists what is still pending."""
    with connect() as client:
        reply = client.lock_data(trial, reason, dry_run=dry_run)
    _print_lock(reply, NOT_STORED if dry_run else "The data are locked.", as_json)


@commands.command("unlock-data", rich_help_panel=PANEL)
def unlock_data(trial: Trial, reason: Why, dry_run: DryRun = False, as_json: AsJson = False) -> None:
    """Unlock a trial's data. The final report then tells of it."""
    with connect() as client:
        reply = client.unlock_data(trial, reason, dry_run=dry_run)
    _print_lock(reply, NOT_STORED if dry_run else "The data are unlocked.", as_json)


@commands.command("final-report", rich_help_panel=PANEL)
def final_report(
    trial: Trial,
    output: Annotated[Path, typer.Option("--output", "-o", help="A .pdf, .docx or .json.")] = Path(
        "final.pdf"
    ),
) -> None:
    """Save a finished trial's final report. It is a draft until the data are locked."""
    if (suffix := output.suffix.lower()) not in (".pdf", ".docx", ".json"):
        raise Invalid("--output must end in .pdf, .docx or .json")
    with connect() as client:
        if suffix == ".json":
            output.write_bytes(json.dumps(client.final_report(trial), indent=2).encode())
        else:
            output.write_bytes(client.final_report_file(trial, "pdf" if suffix == ".pdf" else "docx"))
        _print_saved(output, client.trial(trial))


@commands.command(rich_help_panel=PANEL)
def archive(
    trial: Trial,
    output: Annotated[Path, typer.Option("--output", "-o", help="Where to save it.")] = Path("archive.zip"),
) -> None:
    """Save a finished trial's signed archive, which `psitrial verify` checks."""
    with connect() as client:
        output.write_bytes(client.archive(trial))
        _print_saved(output, client.trial(trial))


def _print_saved(output: Path, trial: TrialView) -> None:
    print(f"Saved {output}.")
    is_final = trial.get("data_locked_at") and not trial.get("data_lock_is_provisional")
    warn([] if is_final else ["the data are not locked, so this is a draft"])


def _print_lock(reply: Document, done: str, as_json: bool) -> None:
    if as_json:
        print_json(reply)
        return
    print(f"Participants with a value pending: {reply['pending_count']:,}")
    for each in reply["pending"]:
        print(f"  {each['participant']}: {', '.join(each['values'])}")
    print(done)
