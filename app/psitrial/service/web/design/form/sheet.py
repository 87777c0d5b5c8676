"""A design as the text in its form, mistakes included.

A cell is named `trial.delta`, `arms.a3.name` or `scenarios.s5.means.a3.e0`. A row keeps its key through
renaming, moving and the removal of others, so constraints and means stay with their arms and endpoints.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from psitrial import limits
from psitrial.simulations.scenarios.renaming import NAMED

Names = dict[str, dict[str, str]]  # by table, and then by key


class Clash(NamedTuple):
    """A change that was not taken, because someone else got there first."""

    cell: str
    typed: str
    gone: bool  # they removed the cell, rather than changing it


@dataclass
class Sheet:
    values: dict[str, str] = field(default_factory=dict)
    rows: dict[str, list[str]] = field(default_factory=dict)  # keys, by table
    made: int = 0  # rows ever made, so that no key is used twice
    # Inputs that would not apply, but came filled in with a definition. Hiding them would drop their values.
    pinned: list[str] = field(default_factory=list)
    based_on: str = ""  # the hash of the trial's definition when the two last agreed
    pending: bool = False  # the design has been edited since, and is not sound
    names: Names = field(default_factory=dict)  # as they were when the design was last sound
    studies: dict[str, Names] = field(default_factory=dict)  # those started here, with the names they have
    # By each other study, the scenarios that have been the draft's too. They go when the draft's do.
    taken_over: dict[str, list[str]] = field(default_factory=dict)

    def typed_names(self) -> Names:
        return {table: {key: self.name(table, key) for key in self.keys(table)} for table in NAMED}

    def renamed_since(self, then: Names) -> Names:
        """Each name's successor, by table."""
        return {
            table: {name: self.names[table].get(key, name) for key, name in rows.items()}
            for table, rows in then.items()
        }

    def keys(self, table: str) -> list[str]:
        return self.rows.get(table, [])

    def name(self, table: str, key: str) -> str:
        return self.values.get(f"{table}.{key}.name", "").strip()

    def add(self, table: str) -> str:
        key, self.made = f"{table[0]}{self.made}", self.made + 1
        self.rows.setdefault(table, []).append(key)
        return key

    def remove(self, table: str, key: str) -> None:
        """Remove a row, and its column in every grid. Inputs that named it become blank."""
        if key in self.keys(table):
            self.rows[table].remove(key)
            self.values = {cell: text for cell, text in self.values.items() if key not in cell.split(".")}

    def raise_row(self, table: str, key: str) -> None:
        keys = self.keys(table)
        if key in keys[1:]:
            place = keys.index(key)
            keys[place - 1 : place + 1] = key, keys[place - 1]

    def merge(
        self, typed: Mapping[str, str], shown: Mapping[str, str], cells: Collection[str]
    ) -> list[Clash]:
        """Take what one person changed since they were `shown` it, and nothing else that they sent."""
        clashes = []
        for cell, was in shown.items():
            mine, theirs = _kept(typed.get(cell, "")), self.values.get(cell, "")
            if mine == was:
                continue
            if cell in cells and theirs in (was, mine):
                self.values[cell] = mine
            else:
                clashes.append(Clash(cell, mine, cell not in cells))
        return clashes


def _kept(text: str) -> str:
    """A list of lines has room for more than a definition takes, so that one cut short is still refused."""
    most = (limits.CRITERIA + 1) * (limits.NAME_LENGTH + 1) if "\n" in text else limits.REASON_LENGTH
    return text.replace("\r\n", "\n")[:most]
