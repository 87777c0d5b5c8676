"""The part of an upload that can be recorded although some of it is refused."""

from dataclasses import replace

from psitrial.errors import Fault, quoted
from psitrial.intake.rows import Intake
from psitrial.records.reconcile import Reconciliation


def without_the_refused(intake: Intake, found: Reconciliation) -> Reconciliation:
    """Someone whose value is refused is still enrolled, or the order would depend on the outcomes."""
    faults = [*found.invalid, *found.conflicts]
    refused = {fault.participant for fault in faults}
    enrolled = {participant.id for participant in found.newcomers}
    unplaced = refused - enrolled - found.stored_ids.keys()
    # The first row that might have taken a place in the order: a stranger's, or one that names nobody.
    strangers = (row.row for row in intake.rows if row.participant in unplaced)
    nameless = (fault.row for fault in faults if not fault.participant)
    gap = min(filter(None, [*strangers, *nameless]), default=None)
    behind = [
        row
        for row in intake.rows
        if gap and row.participant in enrolled and row.sequence is None and (row.row or 0) >= gap
    ]
    waiting = {row.participant for row in behind}
    held_back: list[Fault] = [
        row.fault(f"{quoted(row.participant)} waits to be enrolled until the faults above them are mended")
        for row in behind
    ]
    left_out = {found.stored_ids.get(name or "", name) for name in refused} | waiting
    return replace(
        found,
        newcomers=[participant for participant in found.newcomers if participant.id not in waiting],
        changes=[change for change in found.changes if change.participant.id not in left_out],
        invalid=[*found.invalid, *held_back],
    )
