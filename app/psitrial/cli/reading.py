"""Commands that read a trial from a service."""

import enum
import sys
from pathlib import Path
from typing import Annotated

import typer

from psitrial.cli.pausing import pauses_text
from psitrial.cli.remote import PANEL, AsJson, Trial, connect, print_json, warn
from psitrial.errors import Invalid
from psitrial.replies import Document, TrialSummary
from psitrial.text import REHEARSAL

commands = typer.Typer()


class Records(enum.Enum):
    ALLOCATIONS = "allocations"
    OUTCOMES = "outcomes"
    VALUES = "values"
    LOOKS = "looks"
    AUDIT = "audit"


@commands.command(rich_help_panel=PANEL)
def status(
    trial: Annotated[str | None, typer.Argument(help="Without one: all that the token reaches.")] = None,
    analysis: Annotated[
        bool, typer.Option("--analysis", help="Also the latest look. Reading an interim one is audited.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show where a trial stands."""
    if analysis and not trial:
        raise Invalid("--analysis is of one trial; give its id")
    with connect() as client:
        view = client.trial(trial) if trial else None
        trials: list[TrialSummary] = [view] if view else list(client.trials())
        look = client.analysis(trial) if trial and analysis else None
    if as_json:
        print_json(look or (trials[0] if trial else trials))
        return
    for each in trials:
        enrolled = f"{each['participants']:,} of at most {each['max_participants']:,} participants"
        enrolled += ", in a REHEARSAL" if each.get("rehearsal") else ""
        print(f"{each['id']}  {each['name']}: {each['state']}, {enrolled}")
    for signed in view.get("approvals", []) if view else []:
        print(f"Approved by {signed['by']} on {signed['at'][:10]}: {signed['hash']}")
    if view and view.get("awaits_approval"):
        print("A second person has yet to approve the design, on the trial's page.")
    if view and view.get("paused"):
        print(pauses_text(view["paused"]))
    if look:
        _print_look(look)


def _print_look(look: Document) -> None:
    from psitrial.cli.results import print_result

    print_result(look, look["account"]["harms"])
    if hold_up := look["waiting_for"]:
        print(
            f"The next look waits for cohort {hold_up['cohort']}:",
            f"{hold_up['pending']:,} with values pending, {hold_up['not_enrolled']:,} not yet enrolled.",
        )
        for awaited in hold_up["participants"][:20]:
            print(f"  {awaited['participant']}: {', '.join(awaited['endpoints'])}")
        if hold_up["missing_sequence"]:
            print(f"  No participant has sequence {hold_up['missing_sequence']}.")
    warn(look["follow_up"]["safety_alerts"] if look["follow_up"] else [])


@commands.command(rich_help_panel=PANEL)
def certificate(
    trial: Trial,
    bundle: Annotated[
        Path | None, typer.Option(help="Save the signed bundle, for `psitrial verify`.")
    ] = None,
    pdf: Annotated[Path | None, typer.Option(help="Save the PDF.")] = None,
    version: Annotated[int | None, typer.Option(min=1, help="Default: the latest.")] = None,
    as_json: AsJson = False,
) -> None:
    """Fetch a finished trial's certificate."""
    from psitrial.cli.results import print_result

    with connect() as client:
        document = client.certificate(trial, version)
        for file, fetch in ((bundle, client.bundle), (pdf, client.certificate_pdf)):
            if file:
                file.write_bytes(fetch(trial, document["version"]))
    if as_json:
        print_json(document)
        return
    if document.get("rehearsal"):
        print(REHEARSAL)
    print(f"Certificate of trial {document['trial']}, version {document['version']}.")
    print_result(document["result"], document["harms"])
    warn([f"version {document['superseded_by']} supersedes this one"] if document["superseded_by"] else [])
    warn(document["follow_up"]["safety_alerts"] if document["follow_up"] else [])


@commands.command(rich_help_panel=PANEL)
def protocol(
    trial: Trial,
    output: Annotated[Path, typer.Option("--output", "-o", help="Where to save it.")] = Path("protocol.docx"),
) -> None:
    """Save the statistical section of a trial's protocol, as a Word document."""
    with connect() as client:
        output.write_bytes(client.protocol(trial))
    print(f"Saved {output}.")


@commands.command(rich_help_panel=PANEL)
def export(
    trial: Trial,
    records: Records,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Default: standard output.")] = None,
) -> None:
    """Download records as CSV."""
    with connect() as client:
        content = client.export(trial, records.value)
    if output:
        output.write_bytes(content)
    elif sys.stdout.buffer.isatty():
        print(content.decode(), end="")
    else:
        sys.stdout.buffer.write(content)


@commands.command(rich_help_panel=PANEL)
def audit(trial: Trial) -> None:
    """Recompute the audit trail's chain here, and show the service's check. Exits with 0 only if all hold."""
    from psitrial.service.audit.chain import first_break

    with connect() as client:
        # The heads are fetched before the events, so that a trail that grows meanwhile still reaches them.
        signed = client.certificate(trial) if client.trial(trial)["state"] == "finished" else None
        check = client.audit_check(trial)
        events = list(client.audit_events(trial))
    checks = {
        f"The chain of {len(events):,} events, recomputed here": first_break(
            events, check["events"], check["head"]
        )
    }
    if signed:
        head = signed["audit"]
        label = f"Its first {head['events']:,} events, against certificate {signed['version']}"
        checks[label] = first_break(events[: head["events"]], head["events"], head["head"])
    checks["The stored data against the trail, checked by the service"] = "; ".join(check["problems"]) or None
    for label, failure in checks.items():
        print(f"{label}: {f'FAILED: {failure}' if failure else 'intact'}")
    print(f"Head: {check['head']}")
    if any(checks.values()):
        raise typer.Exit(1)
