"""What the commands that talk to a service share."""

import enum
import json
import re
import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from psitrial.definition.phrases import pending_text, plain_text
from psitrial.errors import Fault, PsitrialError, quoted
from psitrial.replies import UploadReply

if TYPE_CHECKING:
    from psitrial.client import Client

PANEL = "Daily work, with PSITRIAL_URL and PSITRIAL_TOKEN"
Trial = Annotated[str, typer.Argument(help="The trial's id.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the service's reply as JSON.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show what would happen, and store nothing.")]
NOT_STORED = "Dry run: nothing was stored."
Reason = Annotated[str | None, typer.Option(help="Why a recorded value changes. Goes in the audit trail.")]
InOrder = Annotated[
    bool, typer.Option("--in-enrolment-order", help="Number an external trial's new rows in their order.")
]
NewIds = Annotated[bool, typer.Option("--new-ids", help="Enrol new ids, though they look like known ones.")]
KeepGoing = Annotated[
    bool, typer.Option("--keep-going", help="Record the participants who have no fault, and list the faults.")
]


class Absentees(enum.Enum):
    MISSING = "missing"


Absent = Annotated[
    Absentees | None, typer.Option(help="Make missing what a participant in the file has no row for.")
]


class Censoring(enum.Enum):
    FINAL = "final"


Censored = Annotated[
    Censoring | None, typer.Option(help="Follow-up has ended for those with no event, short of the horizon.")
]
# A dry run on the terminal shows this many of its changes, and every correction.
SHOWN_CHANGES = 20
QUERY = re.compile(r"pass (in_enrolment_order|new_ids|absent|censored)=(true|missing|final)")


def connect() -> "Client":
    from psitrial.client import Client

    return Client()


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2))


def in_flags(message: str) -> str:
    """The API's advice, as the command's user would follow it."""
    return QUERY.sub(
        lambda match: f"pass --{match[1].replace('_', '-')} {match[2]}".removesuffix(" true"), message
    )


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(f"warning: {in_flags(warning)}", file=sys.stderr)


def print_error(error: PsitrialError) -> None:
    for line in [*map(str, error.faults)] or [error.detail]:
        print(f"error: {in_flags(line)}", file=sys.stderr)
    if error.fault_count > len(error.faults):
        print(f"and {error.fault_count - len(error.faults):,} more", file=sys.stderr)


def print_upload(
    reply: UploadReply, keep_going: bool = False, placed: Callable[[Fault], Fault] = replace
) -> None:
    """`placed` may give a fault a place that means more to the reader than its row."""
    from psitrial.client import fault_of

    moved = reply.get("arms_corrected", 0)
    noted, amended = reply.get("details_noted", 0), reply.get("details_corrected", 0)
    shown = max(SHOWN_CHANGES, moved + amended + reply["corrected"])
    for change in reply.get("changes", [])[:shown]:
        was = f" (was {value_text(change['previous'])})" if "previous" in change else ""
        value = value_text(change["value"])
        if change.get("pending"):
            value = pending_text(None if change["value"] is None else value)
        print(f"  {change['participant']}  {change['endpoint']} = {value}{was}")
    if reply["dry_run"] and (left := reply["recorded"] + moved + noted + amended - shown) > 0:
        print(f"  and {left:,} more")
    kinds = {"missing": reply["missing"], "corrected": reply["corrected"], "follow-up": reply["follow_up"]}
    of_which = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items() if count)
    counts = [
        f"Values {'to record' if reply['dry_run'] else 'recorded'}: {reply['recorded']:,}"
        + (f" ({of_which})" if of_which else ""),
        f"Unchanged: {reply['unchanged']:,}",
        *([f"Arms corrected: {moved:,}"] if moved else []),
        *([f"Times or sites corrected: {amended:,}"] if amended else []),
        *([f"Times or sites noted: {noted:,}"] if noted else []),
        *([f"Deviations: {reply['deviations']:,}"] if reply.get("deviations") else []),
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
    for absence in reply.get("absent", []) if reply["dry_run"] else ():
        print(f"No row: {absence['participant']}  {', '.join(absence['endpoints'])}")
    warn(reply["warnings"])
    for error in reply.get("errors", []):
        print(f"refused: {in_flags(str(placed(fault_of(error))))}")
    if reply.get("refused"):
        outcome = "Participants with a fault are left out" if keep_going else "The upload would be refused"
        print(f"{outcome}. Faults: {reply['refused']:,}.")


def value_text(value: object) -> str:
    if not isinstance(value, dict):
        return plain_text(value)
    # The families load NumPy, which most commands can do without.
    from psitrial.definition import values

    return values.value_text(value)
