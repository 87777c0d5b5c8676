"""A cell that lists arms, as `exclude_arms` and `barred_arms` do."""

import re
from collections.abc import Iterable

from psitrial import limits
from psitrial.definition.fields import folded
from psitrial.errors import Invalid, quoted, unknown
from psitrial.intake.formats.table import Cell, FileTable
from psitrial.intake.meaning.cells import MISSING, PENDING, ArmReader, Nothing, seen_text

ARM_LISTS = ("exclude_arms", "barred_arms")
# A blank says nothing, so an export writes this for an empty list.
_NO_ARMS = "(none)"


def arms_text(names: Iterable[str]) -> str:
    return "; ".join(names) or _NO_ARMS


def arms_in(read_arm: ArmReader, cell: Cell) -> tuple[str, ...] | Nothing:
    """Between semicolons, commas or bars. A name may hold one of those itself, so the longest is taken."""
    text = seen_text(cell)
    pieces, arms = re.split(r"([;,|])", text), list[str]()
    if len(pieces) > 4 * limits.BARRING_ARMS:
        raise ValueError(f"list at most {limits.BARRING_ARMS} arms")
    while pieces:
        runs = ((end, read_arm.find("".join(pieces[:end]).strip())) for end in range(len(pieces), 0, -2))
        end, arm = next(((end, arm) for end, arm in runs if arm is not PENDING), (1, PENDING))
        if arm is not PENDING:
            arms.append(arm)
        elif not text or MISSING.fullmatch(text.lower()):
            return PENDING
        elif folded(text) in (_NO_ARMS, "none"):
            return ()
        elif stray := pieces[0].strip():
            raise ValueError(unknown("arm", stray, list(read_arm.by_name.values())))
        pieces = pieces[end + 1 :]
    return tuple(sorted(set(arms)))


def refuse_checkboxes(table: FileTable, column: str) -> None:
    """To pass over them would compare arms among those who could not have had both."""
    if split := next(
        (name for name in table.header if folded(name).startswith(f"{folded(column)}___")), None
    ):
        raise Invalid(
            f"{quoted(split)} is one box of a checkbox field; export one column {quoted(column)}, with the "
            "arms between semicolons"
        )
