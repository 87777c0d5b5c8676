"""CDISC ODM 1.3 clinical data, as a table with a row for each item group. A row's number is its line."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, field

from app import limits
from app.design.fields import folded
from app.errors import Invalid, TooLarge, quoted
from app.intake.formats.markup import Walker
from app.intake.formats.table import (
    ABSENT,
    REMOVED,
    Cell,
    Table,
    Unreadable,
    Wanted,
    check_row_count,
    heading_of,
    is_blank,
)

NAMESPACES = ("http://www.cdisc.org/ns/odm/v1.3", "")
REDCAP_EVENT = "https://projectredcap.org UniqueEventName"
# The levels of clinical data, and the attributes that tell one element from its siblings.
KEYS = {
    "SubjectData": ("SubjectKey",),
    "StudyEventData": ("StudyEventOID", "StudyEventRepeatKey"),
    "FormData": ("FormOID", "FormRepeatKey"),
    "ItemGroupData": ("ItemGroupOID", "ItemGroupRepeatKey"),
}
TRANSACTIONS = ("Insert", "Update", "Upsert", "Remove", "Context")
TWICE = Unreadable("this item has two different values in one item group; keep one")


@dataclass(slots=True)
class Node:
    """A subject, event, form or item group, as the transactions so far have left it."""

    line: int
    keys: dict[str, Cell]
    items: dict[str, Cell] = field(default_factory=dict)
    children: dict[tuple[str, ...], "Node"] = field(default_factory=dict)
    # The children entered since the last removal, so that repeated removals take linear time.
    entered: list["Node"] = field(default_factory=list)

    def rows(self, above: dict[str, Cell]) -> Iterator[tuple[int, dict[str, Cell]]]:
        cells = above | self.keys
        if self.items or not self.children:
            yield self.line, cells | self.items
        for child in self.children.values():
            yield from child.rows(cells)

    def remove(self) -> None:
        self.items = dict.fromkeys(self.items, REMOVED)
        while self.entered:
            self.entered.pop().remove()


def read_odm(document: bytes | str, wanted: Wanted) -> Table:
    """Bytes are decoded as their XML declaration says."""
    reader = _Reader(wanted)
    if isinstance(document, str):
        reader.walk(io.BytesIO(document.encode(errors="surrogatepass")), "utf-8")
    else:
        reader.walk(io.BytesIO(document))
    if not reader.studies:
        raise Invalid("the XML has no ClinicalData of CDISC ODM 1.3; export the data, not only the metadata")

    # The subject's key is the participant, unless the mapping names an item.
    participant = wanted.participant[0]
    by_key = participant in ("participant", "subjectkey")
    if not by_key and participant not in reader.headings:
        raise Invalid(f"no item is named {quoted(participant)}; map the participant to one, or to SubjectKey")
    names = [participant, *(name for name in (*reader.key_names, *reader.headings) if name in wanted)]
    table = Table(list(reader.headings.values()), {name: [] for name in names}, warnings=reader.warnings)
    for subject in reader.root.children.values():
        rows = list(subject.rows({}))
        who = subject.keys["subjectkey"] if by_key else _id_among(rows, participant)
        for line, cells in rows:
            cells[participant] = who
            table.rows.append(line)
            for name, column in table.columns.items():
                column.append(cells.get(name, ABSENT))
    return table


def _id_among(rows: list[tuple[int, dict[str, Cell]]], name: str) -> Cell:
    ids = {cells[name] for _, cells in rows if not is_blank(cells.get(name, ""))}
    return Unreadable("this subject has two different ids") if len(ids) > 1 else next(iter(ids), "")


class _Reader(Walker):
    def __init__(self, wanted: Wanted) -> None:
        super().__init__()
        self.wanted = wanted
        self.root = Node(0, {})
        self.studies: set[str] = set()
        self.headings: dict[str, str] = {}
        self.key_names: set[str] = set()
        self.warnings: list[str] = []
        # Each item's column if it is wanted, by OID; and the names that the metadata gives.
        self._columns: dict[str, str | None] = {}
        self._item_names: dict[str, str] = {}
        self._is_transactional = False
        # The open elements, each with the type of transaction that its children inherit.
        self._open: list[tuple[Node, str]] = []
        self._item: tuple[str, dict[str, str]] | None = None
        self._nodes = 0

    def start(self, namespace: str, name: str, attributes: dict[str, str]) -> None:
        if namespace not in NAMESPACES:
            return
        if name.startswith("ItemData") and self._open:
            if column := self._column(attributes.get("ItemOID", "")):
                self._item = column, attributes
                self.listen()
        elif name in KEYS and self._open:
            self._enter(name, attributes)
        elif name == "ItemDef":
            self._item_names[attributes.get("OID", "")] = attributes.get("Name", "")
        elif name == "ODM":
            self._is_transactional = attributes.get("FileType") == "Transactional"
        elif name == "ClinicalData" and not self._open:
            self.studies.add(attributes.get("StudyOID", ""))
            if len(self.studies) > 1:
                raise Invalid("the file has the clinical data of several studies; export one")
            self._open.append((self.root, "Upsert"))

    def end(self, namespace: str, name: str) -> None:
        if namespace not in NAMESPACES or not self._open:
            return
        if name.startswith("ItemData") and self._item:
            column, attributes = self._item
            # A typed element, such as ItemDataFloat, has its value as text.
            text = self.heard()
            self._set(column, attributes, attributes.get("Value") if name == "ItemData" else text)
            self._item = None
        elif name in KEYS or name == "ClinicalData":
            self._open.pop()

    def _transaction(self, attributes: dict[str, str]) -> str:
        inherited = self._open[-1][1]
        transaction = attributes.get("TransactionType", inherited)
        if transaction not in TRANSACTIONS:
            raise Invalid(f"line {self.line}: TransactionType must be one of {', '.join(TRANSACTIONS)}")
        return "Remove" if inherited == "Remove" else transaction

    def _enter(self, level: str, attributes: dict[str, str]) -> None:
        parent, transaction = self._open[-1][0], self._transaction(attributes)
        if parent is self.root and level != "SubjectData":
            raise Invalid(f"line {self.line}: {level} must be inside SubjectData")
        keys = {key: attributes.get(key, "") for key in KEYS[level]}
        identity = tuple(keys.values())
        if identity not in parent.children:
            self._nodes += 1
            check_row_count(self._nodes)
            if REDCAP_EVENT in attributes:
                keys["redcap_event_name"] = attributes[REDCAP_EVENT]
            self.key_names.update(map(str.lower, keys))
            parent.children[identity] = Node(self.line, {key.lower(): value for key, value in keys.items()})
            if transaction == "Remove" and len(self.warnings) < limits.LISTED_FAULTS:
                subject = self._open[1][0].keys["subjectkey"] if len(self._open) > 1 else identity[0]
                self.warnings.append(
                    f"line {self.line} removes {level} of {quoted(heading_of(subject))} that this file does "
                    "not hold; if outcomes were recorded from it, correct them"
                )
        node = parent.children[identity]
        parent.entered.append(node)
        if transaction == "Remove":
            node.remove()
        self._open.append((node, transaction))

    def _column(self, oid: str) -> str | None:
        """An item goes by its OID or, if only that is wanted, by its name in the metadata."""
        if oid not in self._columns:
            if len(self._columns) == limits.FILE_COLUMNS:
                raise TooLarge(f"a file may have {limits.FILE_COLUMNS:,} different items; export fewer")
            names = (name for name in (oid, self._item_names.get(oid, "")) if folded(name) in self.wanted)
            heading = next(names, oid)
            column = folded(heading) if folded(heading) in self.wanted else None
            if column and column in self.headings:
                raise Invalid(f"two items are named {quoted(heading)}; name one by its OID in the mapping")
            self._columns[oid] = column
            self.headings[folded(heading)] = heading
        return self._columns[oid]

    def _set(self, column: str, attributes: dict[str, str], value: Cell | None) -> None:
        transaction, items = self._transaction(attributes), self._open[-1][0].items
        if transaction == "Remove":
            value = REMOVED
        elif attributes.get("IsNull") == "Yes":
            value = "NA"
        elif value is None:
            return
        elif self._is_transactional and transaction == "Update" and is_blank(value):
            value = REMOVED
        # Only a transaction can change a value. An insert or a snapshot that does so contradicts itself.
        may_change = self._is_transactional and transaction not in ("Insert", "Context")
        earlier = items.get(column, "")
        items[column] = value if may_change or is_blank(earlier) or earlier == value else TWICE
