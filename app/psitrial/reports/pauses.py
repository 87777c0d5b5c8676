"""A trial's pauses of enrolment, as a table."""

from collections.abc import Sequence

from psitrial.certificates.documents.account import Pause
from psitrial.reports.blocks import Entry, Section, Table
from psitrial.reports.presenting import moment


def pauses_section(pauses: Sequence[Pause]) -> Section | None:
    rows = [
        [
            Entry(pause.site or "The whole trial", f"{pause.participants:,} enrolled in all"),
            Entry(pause.reason, f"{moment(pause.at)}, by {pause.by}"),
            Entry(pause.resumed_reason or "", f"{moment(pause.resumed_at)}, by {pause.resumed_by}")
            if pause.resumed_at
            else Entry("Not resumed"),
        ]
        for pause in pauses
    ]
    table = Table(["Where", "Paused", "Resumed"], rows, range(3))
    return Section("Pauses of enrolment", [table], "pauses") if pauses else None
