"""Putting a backup back, and recovering what happened after it."""

import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

import typer

from psitrial.cli.mapping import Charset, content_of
from psitrial.cli.pausing import pauses_text
from psitrial.cli.remote import NOT_STORED, DryRun, Trial, connect, warn
from psitrial.errors import Invalid, quoted

commands = typer.Typer()
_PANEL = "After a restore, with PSITRIAL_URL and PSITRIAL_TOKEN"
Why = Annotated[str, typer.Option(help="Why. Goes in the audit trail.")]


@commands.command()
def restore(
    folder: Annotated[Path | None, typer.Argument(help="One that `psitrial backup` made.")] = None,
    in_place: Annotated[
        bool, typer.Option("--in-place", help="The database was restored, or failed over, by other means.")
    ] = False,
) -> None:
    """Restore a backup into an empty database. Enrolment is held and access suspended until reviewed."""
    from psitrial.service.settings import Settings
    from psitrial.service.storage.backup import mark_in_place, put_back
    from psitrial.service.storage.database import Database

    if (folder is None) != in_place:
        raise Invalid("name a backup's folder, or give --in-place")
    settings = Settings()
    if folder is None:
        mark_in_place(settings)
    else:
        put_back(settings, folder)
    # Only now, since it loads the engine, and the mark must not wait for that.
    from psitrial.service.access import links
    from psitrial.service.trials.running.restoring import hold_everything

    with closing(Database(settings)) as database:
        database.migrate()
        hold = hold_everything(database)
    print(f"Restored. Trials held: {len(hold.trials):,}. Tokens suspended: {hold.tokens:,}.")
    for trial, name in hold.trials.items():
        print(f"  {trial}  {name}")
    if hold.locked:
        print(f"Finished trials whose data it locked, for a statistician to confirm: {hold.locked:,}.")
    if hold.link_key:
        link = links.address(settings.public_url or "http://127.0.0.1:8000", hold.link_key)
        print(f"People suspended: {hold.people:,}. An administrator gets back in with this link:\n  {link}")
    print("Start the service. Then: psitrial tokens, psitrial lost-allocations, and psitrial resume.")


@commands.command(rich_help_panel=_PANEL)
def tokens(
    confirm: Annotated[
        list[str] | None, typer.Option(help="A suspended token's id. Repeat for more.")
    ] = None,
    revoke: Annotated[list[str] | None, typer.Option(help="A token's id. Repeat for more.")] = None,
    dry_run: DryRun = False,
) -> None:
    """List the tokens, after confirming or revoking some. Needs the admin's token."""
    with connect() as client:
        for token_id in revoke or []:
            client.request("DELETE", f"/tokens/{quote(token_id, safe='')}", dry_run=dry_run or None)
        for token_id in confirm or []:
            client.request("POST", f"/tokens/{quote(token_id, safe='')}/confirm", dry_run=dry_run or None)
        for token in client.request("GET", "/tokens").json()["items"]:
            state = "revoked" if token["revoked_at"] else "suspended" if token["suspended_at"] else "issued"
            print(token["id"], state, token["role"], token["name"], ",".join(token["trials"]), sep="\t")
    if dry_run:
        print(NOT_STORED, file=sys.stderr)


@commands.command(rich_help_panel=_PANEL)
def people(
    confirm: Annotated[
        list[str] | None, typer.Option(help="A suspended person's id. Repeat for more.")
    ] = None,
    remove: Annotated[list[str] | None, typer.Option(help="A person's id. Repeat for more.")] = None,
    dry_run: DryRun = False,
) -> None:
    """List the accounts, after confirming or removing some. Needs the admin's token."""
    with connect() as client:
        for person_id in remove or []:
            client.request("DELETE", f"/people/{quote(person_id, safe='')}", dry_run=dry_run or None)
        for person_id in confirm or []:
            client.request("POST", f"/people/{quote(person_id, safe='')}/confirm", dry_run=dry_run or None)
        for person in client.request("GET", "/people").json()["items"]:
            roles = ",".join(f"{each['trial']}:{each['role']}" for each in person["roles"])
            print(*(person[name] for name in ("id", "status", "standing", "name", "email")), roles, sep="\t")
    if dry_run:
        print(NOT_STORED, file=sys.stderr)


@commands.command(rich_help_panel=_PANEL)
def lost_allocations(
    trial: Trial,
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="The EDC's list: CSV or xlsx.")],
    reason: Why,
    charset: Charset = None,
    dry_run: DryRun = False,
) -> None:
    """Enter the allocations that a restore has lost, with the arms that they had."""
    path, (body, kind) = f"/trials/{quote(trial, safe='')}/restore/allocations", content_of(file, charset)
    with connect() as client:
        done = client.request(
            "POST", path, body, content_type=kind, reason=reason, dry_run=dry_run or None
        ).json()
    print(f"Entered again: {done['entered']:,}. There already: {done['unchanged']:,}.")
    warn(f"the column {quoted(name)} was not read" for name in done.get("ignored_columns", []))
    if dry_run:
        print(NOT_STORED)


@commands.command(rich_help_panel=_PANEL)
def resume(
    trial: Trial,
    allocated: Annotated[int, typer.Option(help="How many the EDC has had allocated, the voided included.")],
    reason: Why,
    closed: Annotated[
        list[str] | None, typer.Option(help="An arm that was closed when the data was lost. Repeat for more.")
    ] = None,
    none_closed: Annotated[bool, typer.Option("--none-closed", help="No arm was closed.")] = False,
    ended: Annotated[
        bool | None, typer.Option("--ended/--not-ended", help="Whether enrolment had ended for good.")
    ] = None,
    dry_run: DryRun = False,
) -> None:
    """End a restored trial's hold. It closes again the arms that you name, and ends if it had ended.

    First make any lost pause again. To end a pause, use `resume-enrolment`.
    """
    if bool(closed) == none_closed:
        raise Invalid("name each arm that was closed with --closed, or else give --none-closed")
    body = {"allocated": allocated, "closed_arms": closed or [], "ended": ended, "reason": reason}
    with connect() as client:
        path = f"/trials/{quote(trial, safe='')}/restore/resume"
        done = client.request("POST", path, body, dry_run=dry_run or None).json()
    print(NOT_STORED if dry_run else "Resumed.", f"Trial: {done['state']}.")
    print(f"Closed arms: {', '.join(done['closed_arms']) or 'none'}.")
    print(pauses_text(done["paused"]))
