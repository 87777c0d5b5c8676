"""`psitrial mapping`."""

import shlex
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from psitrial import limits
from psitrial.cli.remote import NOT_STORED, PANEL, Trial, connect, print_json, value_text, warn
from psitrial.errors import Invalid, TooLarge
from psitrial.replies import Document

commands = typer.Typer()
Charset = Annotated[str | None, typer.Option(help="If not UTF-8: windows-1252, utf-16, ...")]


def content_of(file: Path, charset: str | None) -> tuple[bytes, str]:
    """A file of outcomes, and its content type."""
    from psitrial.intake.files import media_type_of

    content_type = media_type_of(file.name, charset)
    if file.stat().st_size > limits.BODY_BYTES:
        raise TooLarge(f"a file may have {limits.BODY_BYTES // 1_000_000} MB; send it in parts")
    return file.read_bytes(), content_type


@commands.command(rich_help_panel=PANEL)
def mapping(
    trial: Trial,
    file: Annotated[Path | None, typer.Argument(exists=True, dir_okay=False, help="A new mapping.")] = None,
    reason: Annotated[str | None, typer.Option(help="Why it changes. Goes in the audit trail.")] = None,
    export: Annotated[
        Path | None,
        typer.Option(
            "--from", exists=True, dir_okay=False, help="Propose one from this export, and save it."
        ),
    ] = None,
    answer: Annotated[
        list[str] | None, typer.Option(metavar="KEY=ANSWER", help="Answer one of the proposal's questions.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Save the proposal, if no question is open.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the proposal or check the file, and save nothing.")
    ] = False,
    charset: Charset = None,
    sheet: Annotated[str | None, typer.Option(help="The export's sheet, if several would do.")] = None,
) -> None:
    """Show how the trial reads files, replace that with a JSON file, or have it proposed from an export."""
    if file and export:
        raise Invalid("give a mapping or --from, not both")
    if (reason or dry_run) and not (file or export):
        raise Invalid(f"{'--reason' if reason else '--dry-run'} goes with a new mapping; name its file")
    if (answer or yes or charset or sheet) and not export:
        raise Invalid("--answer, --yes, --charset and --sheet go with --from")
    if not all("=" in each for each in answer or ()):
        raise Invalid("write each --answer as KEY=ANSWER")
    with connect() as client:
        if file:
            print_json(client.set_mapping(trial, file.read_bytes(), reason=reason, dry_run=dry_run))
            if dry_run:
                _say(NOT_STORED)
            return
        if not export:
            print_json(client.mapping(trial))
            return
        propose = partial(client.propose_mapping, trial, *content_of(export, charset), sheet=sheet)
        answers = dict(each.split("=", 1) for each in answer or ())
        while (proposal := propose(answers=answers))["questions"]:
            answers |= _asked(proposal["questions"])
        print_json(proposal["mapping"])
        _show(proposal)
        if dry_run:
            _say("Dry run: the mapping was not saved.")
        elif yes or _is_agreed(proposal):
            client.set_mapping(trial, proposal["mapping"], reason=reason)
            _say("The mapping is saved. No outcome was recorded.")
        else:
            _say(
                "Not saved. Repeat this with --yes, or edit the JSON and give its file to `psitrial mapping`."
            )
            raise typer.Exit(3)


def _asked(questions: list[Document]) -> dict[str, str]:
    """With nobody to ask, it lists the flag for each option, and stops."""
    answers, is_attended = dict[str, str](), sys.stdin.isatty()
    for question in questions:
        _say(question["text"])
        key, options = question["key"], question["options"]
        for number, option in enumerate(options, 1):
            flag = "--answer " + shlex.quote(f"{key}={option['answer']}")
            _say(f"  {number}. {option['answer']}" if is_attended else f"  {flag}")
            if values := [f"{who}: {value or 'blank'}" for who, value in option["values"].items()]:
                _say(f"     reads {option['participants']:,}, such as {'; '.join(values)}")
        while is_attended and key not in answers:
            number = typer.prompt(f"Choose from 1 to {len(options)}", type=int, err=True)
            if 1 <= number <= len(options):
                answers[key] = options[number - 1]["answer"]
    if not is_attended:
        _say("Not saved. Repeat this with one --answer for each question.")
        raise typer.Exit(3)
    return answers


def _is_agreed(proposal: Document) -> bool:
    """With nobody to ask, only what the file itself settles is saved."""
    is_sure = not (proposal["guesses"] or proposal["refused"])
    return typer.confirm("Save this mapping?", is_sure, err=True) if sys.stdin.isatty() else is_sure


def _show(proposal: Document) -> None:
    from psitrial.client import fault_of

    counts = proposal["counts"]
    lines = [["participant", "arm", *counts]]
    for row in proposal["rows"]:
        values = (row["values"].get(name, "pending") for name in counts)
        lines.append([row["participant"], row["arm"] or "", *map(value_text, values)])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        _say("  ".join(map(str.ljust, line, widths)).rstrip())
    _say(f"Participants: {proposal['participants']:,}.")
    for name, count in counts.items():
        _say("{}: {values:,} with a value, {missing:,} missing, {pending:,} pending.".format(name, **count))
    warn(proposal["warnings"])
    for guess in proposal["guesses"]:
        _say(f"check: {guess}")
    for error in proposal["errors"][:20]:
        _say(f"refused: {fault_of(error)}")


def _say(text: str) -> None:
    """Standard output has the mapping alone, so that it can be kept in a file."""
    print(text, file=sys.stderr)
