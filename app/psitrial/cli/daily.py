"""Commands that run a trial on a service."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from psitrial.cli.mapping import Charset, content_of
from psitrial.cli.remote import (
    NOT_STORED,
    PANEL,
    Absent,
    AsJson,
    Censored,
    DryRun,
    InOrder,
    KeepGoing,
    NewIds,
    Reason,
    Trial,
    connect,
    print_json,
    print_upload,
    warn,
)
from psitrial.errors import Invalid, Unavailable, quoted
from psitrial.numerals import typed_number
from psitrial.replies import Document, Entrant
from psitrial.text import REHEARSAL

commands = typer.Typer()
_WAITING = {
    "outcomes": "Waiting for outcomes",
    "decision": "Waiting for a decision on the latest look",
    "approval": "Waiting for a second person to approve the design",
    "paused": "Enrolment is paused",
    "arms": "Waiting for an arm to be added, or for enrolment to be closed",
    "enrolment_ended": "Enrolment has ended",
}


@commands.command(rich_help_panel=PANEL)
def create(
    definition: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="A definition, in JSON.")],
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Create a trial, and print its id."""
    with connect() as client:
        trial = client.create_trial(definition.read_bytes(), dry_run=dry_run)
    if as_json:
        print_json(trial)
    else:
        warn(trial["warnings"])
        print(NOT_STORED if dry_run else trial["id"])


@commands.command(rich_help_panel=PANEL)
def copy(
    trial: Trial,
    rehearsal: Annotated[bool, typer.Option("--rehearsal", help="The copy is for training.")] = False,
    dry_run: DryRun = False,
) -> None:
    """Copy a trial's design as a new draft, and print its id."""
    with connect() as client:
        made = client.copy_trial(trial, rehearsal=rehearsal, dry_run=dry_run)
    print(NOT_STORED if dry_run else made["id"])


@commands.command(rich_help_panel=PANEL)
def allocate(
    trial: Trial,
    participants: Annotated[
        list[str] | None, typer.Argument(help="Ids. Without any: the rest of the cohort, with generated ids.")
    ] = None,
    site: str | None = None,
    as_json: AsJson = False,
    baseline: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="Of one participant. Repeat for more values."),
    ] = None,
    exclude_arm: Annotated[
        list[str] | None, typer.Option(help="An arm that these participants must not have. Repeat for more.")
    ] = None,
    eligible: Annotated[bool, typer.Option("--eligible", help="They all meet the trial's criteria.")] = False,
    dry_run: DryRun = False,
) -> None:
    """Give participants their arms. Exits with 3 if anyone was left without one."""
    if baseline and len(participants or []) != 1:
        raise Invalid("--baseline is one participant's; give exactly one id")
    if exclude_arm and not participants:
        raise Invalid("--exclude-arm needs the ids of the participants whom it is for")
    with connect() as client:
        named: Sequence[str | Entrant] | None = participants or None
        if participants and (baseline or exclude_arm):
            values = _typed_baseline(baseline, client.trial(trial)["definition"]) if baseline else {}
            named = [
                Entrant(participant=each, baseline=values, exclude_arms=exclude_arm or [])
                for each in participants
            ]
        answer = client.allocate(trial, named, site=site, eligible=eligible, dry_run=dry_run)
    warn([REHEARSAL] if answer.get("rehearsal") else [])
    if as_json:
        print_json(answer)
    elif answer["status"] == "allocated":
        for slot in answer["allocations"]:
            print(slot["participant"], *filter(None, (slot.get("arm"), slot.get("code"))), sep="\t")
        warn(f"{participant} has no slot yet" for participant in answer["unallocated"])
        warn(answer.get("warnings", []))
    elif answer["status"] == "waiting":
        why = _WAITING[answer["reason"]]
        print(f"{why}. Participants with a value pending: {answer['pending']:,}.", file=sys.stderr)
    else:
        print("The trial has finished.", file=sys.stderr)
    if dry_run:
        print(NOT_STORED, file=sys.stderr)
    if answer["status"] != "allocated" or answer["unallocated"]:
        raise typer.Exit(3)


def _typed_baseline(pairs: list[str], definition: Document) -> dict[str, float | str | None]:
    """A level stays as typed, and `NA` is missing unless it is one. The service judges the rest."""
    covariates = {covariate["name"].casefold(): covariate for covariate in definition.get("covariates", [])}
    values: dict[str, float | str | None] = {}
    for pair in pairs:
        name, equals, text = (part.strip() for part in pair.partition("="))
        if not equals or name in values:
            raise Invalid(f"--baseline {quoted(pair)}: give each value once, as NAME=VALUE")
        covariate = covariates.get(name.casefold(), {})
        values[name] = None if text == "NA" and text not in covariate.get("levels", []) else text
        if covariate.get("type") == "number":
            with suppress(ValueError):
                values[name] = typed_number(text)
    return values


@commands.command(rich_help_panel=PANEL)
def upload(
    trial: Trial,
    file: Annotated[
        Path, typer.Argument(exists=True, dir_okay=False, help="CSV, TSV, xlsx, xpt, ODM, JSON or NDJSON.")
    ],
    dry_run: DryRun = False,
    reason: Reason = None,
    charset: Charset = None,
    in_enrolment_order: InOrder = False,
    new_ids: NewIds = False,
    absent: Absent = None,
    censored: Censored = None,
    keep_going: KeepGoing = False,
    as_json: AsJson = False,
) -> None:
    """Record a file of outcomes, all or nothing."""
    body, content_type = content_of(file, charset)
    with connect() as client:
        reply = client.record(
            trial,
            body,
            content_type,
            reason=reason,
            in_enrolment_order=in_enrolment_order,
            dry_run=dry_run,
            new_ids=new_ids,
            absent="missing" if absent else None,
            censored="final" if censored else None,
            keep_going=keep_going,
        )
    if as_json:
        print_json(reply)
    else:
        print_upload(reply, keep_going)
    if reply.get("refused"):
        raise typer.Exit(1)


@commands.command(rich_help_panel=PANEL)
def token(
    name: Annotated[str, typer.Argument(help="Who will use it. The audit trail shows this.")],
    role: Annotated[
        str,
        typer.Option(
            help="statistician, investigator, edc, pharmacist, data-manager, monitor, reviewer or board."
        ),
    ],
    trial: Annotated[list[str] | None, typer.Option(help="A trial that it reaches. Repeat for more.")] = None,
    expires_at: Annotated[str | None, typer.Option(help="Such as 2030-01-01T00:00:00Z.")] = None,
    site: Annotated[
        list[str] | None, typer.Option(help="A site that it is limited to. Repeat for more.")
    ] = None,
    dry_run: DryRun = False,
) -> None:
    """Make a token, and print its secret this once. Needs the admin's token."""
    with connect() as client:
        issued = client.create_token(
            name, role, trial or [], expires_at=expires_at, sites=site or [], dry_run=dry_run
        )
    if dry_run:
        print(NOT_STORED, file=sys.stderr)
        return
    if issued["token"] is None:
        raise Unavailable(
            f"token {issued['id']} was made, but its secret was lost; revoke it and make another"
        )
    print(
        f"Token {issued['id']}, role {issued['role']}. Its secret is shown only this once:", file=sys.stderr
    )
    print(issued["token"])
