"""What the commands that talk to a service share."""

import json
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

import typer

from app.errors import PsitrialError, quoted
from app.replies import UploadReply

if TYPE_CHECKING:
    from app.client import Client

PANEL = "Daily work, with PSITRIAL_URL and PSITRIAL_TOKEN"
Trial = Annotated[str, typer.Argument(help="The trial's id.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the service's reply as JSON.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show what would happen, and store nothing.")]
Reason = Annotated[str | None, typer.Option(help="Why a recorded value changes. Goes in the audit trail.")]
InOrder = Annotated[
    bool, typer.Option("--in-enrolment-order", help="Number an external trial's new rows in their order.")
]
# A dry run on the terminal shows this many of its changes, and every correction.
SHOWN_CHANGES = 20


def connect() -> "Client":
    from app.client import Client

    return Client()


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2))


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)


def print_error(error: PsitrialError) -> None:
    for line in [*map(str, error.faults)] or [error.detail]:
        print(f"error: {line}", file=sys.stderr)
    if error.fault_count > len(error.faults):
        print(f"and {error.fault_count - len(error.faults):,} more", file=sys.stderr)


def print_upload(reply: UploadReply) -> None:
    from app.client import fault_of

    moved = reply.get("arms_corrected", 0)
    shown = max(SHOWN_CHANGES, moved + reply["corrected"])
    for change in reply.get("changes", [])[:shown]:
        was = f" (was {_value(change['previous'])})" if "previous" in change else ""
        print(f"  {change['participant']}  {change['endpoint']} = {_value(change['value'])}{was}")
    if reply["dry_run"] and reply["recorded"] + moved > shown:
        print(f"  and {reply['recorded'] + moved - shown:,} more")
    kinds = {"missing": reply["missing"], "corrected": reply["corrected"], "follow-up": reply["follow_up"]}
    of_which = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items() if count)
    counts = [
        f"Values {'to record' if reply['dry_run'] else 'recorded'}: {reply['recorded']:,}"
        + (f" ({of_which})" if of_which else ""),
        f"Unchanged: {reply['unchanged']:,}",
        *([f"Arms corrected: {moved:,}"] if moved else []),
        *([f"New participants: {reply['enrolled']:,}"] if reply["enrolled"] else []),
        "Dry run: nothing was stored" if reply["dry_run"] else f"Trial: {reply['state']}",
    ]
    print(". ".join(counts) + ".", flush=True)
    if forecast := reply.get("conclusion"):
        print(
            f"The conclusion would become: {forecast['after']}"
            if forecast["changes"]
            else "The conclusion would stay."
        )
    for label, names in (
        ("Ignored columns", reply["ignored_columns"]),
        ("Void, not analysed", reply["voided"]),
    ):
        if names:
            more = f" and {len(names) - 10:,} more" if len(names) > 10 else ""
            print(f"{label}: {', '.join(map(quoted, names[:10]))}{more}")
    warn(reply["warnings"])
    for error in reply.get("errors", []):
        print(f"refused: {fault_of(error)}")
    if reply.get("refused"):
        print(f"The upload would be refused. Faults: {reply['refused']:,}.")


def _value(value: float | str | None) -> str:
    return "missing" if value is None else value if isinstance(value, str) else f"{value:.15g}"
