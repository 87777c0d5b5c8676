"""An ODM file's clinical data as a tree, with its transactions applied in order."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from psitrial import limits
from psitrial.definition.fields import folded
from psitrial.errors import Invalid, TooLarge, quoted
from psitrial.intake.formats import redcap
from psitrial.intake.formats.odm_metadata import NAMESPACES, REDCAP, Metadata
from psitrial.intake.formats.table import (
    CLEARED,
    REMOVED,
    Cell,
    Unreadable,
    Wanted,
    check_row_count,
    is_blank,
)

# The levels of clinical data, and the attributes that tell one element from its siblings.
KEYS = {
    "SubjectData": ("SubjectKey",),
    "StudyEventData": ("StudyEventOID", "StudyEventRepeatKey"),
    "FormData": ("FormOID", "FormRepeatKey"),
    "ItemGroupData": ("ItemGroupOID", "ItemGroupRepeatKey"),
}
TRANSACTIONS = ("Insert", "Update", "Upsert", "Remove", "Context")
TWICE = Unreadable("this item has two different values in one item group; correct the wrong one")
BINARY = Unreadable("is in hexadecimal or Base64, which is not read; export it as float, double or text")
NULL_WITH_VALUE = Unreadable('this item has both a value and IsNull="Yes"; keep whichever is true')


@dataclass(slots=True, eq=False)
class Node:
    """A subject, event, form or item group, as the transactions so far have left it."""

    line: int
    level: str
    # Its own attributes and those of the elements around it, by folded name.
    keys: dict[str, Cell]
    parent: "Node | None" = None
    # Whether this file made it, and so shows all that is in it.
    is_whole: bool = False
    # How this file changed its items, which it may do without showing the others: "Update" or "Upsert".
    change: str = ""
    items: dict[str, Cell] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    children: dict[tuple[str, ...], "Node"] = field(default_factory=dict)
    # The children entered since the last removal, so that repeated removals take linear time.
    entered: list["Node"] = field(default_factory=list)

    def rows(self) -> Iterator["Node"]:
        if self.items or not self.children:
            yield self
        for child in self.children.values():
            yield from child.rows()

    def remove(self) -> None:
        self.items = dict.fromkeys(self.items, REMOVED)
        while self.entered:
            self.entered.pop().remove()


class ClinicalData(Metadata):
    def __init__(self, wanted: Wanted) -> None:
        super().__init__()
        self.wanted = wanted
        self.root = Node(0, "", {})
        self.studies: dict[str, None] = {}
        # By folded name: the heading of every item and every attribute, and the OID of each wanted item.
        self.headings: dict[str, str] = {}
        self.attributes: dict[str, str] = {}
        self.oids: dict[str, str] = {}
        # What was removed with contents that this file may not show, and the line that did it.
        self.removed: dict[Node, int] = {}
        # The subjects whom a transaction gave another site.
        self.moved: dict[str, None] = {}
        # For each vendor's attribute, by its heading: the elements that have it.
        self.attribute_levels: dict[str, list[str]] = {}
        self._columns: dict[str, str | None] = {}
        self._attribute_names: dict[tuple[str, str], list[str]] = {}
        self._is_transactional = False
        # The open elements, each with the type of transaction that its children inherit.
        self._open: list[tuple[Node, str]] = []
        self._item: tuple[str, dict[str, str]] | None = None
        # A subject's attributes and line, until it is known whether a site follows.
        self._arriving: tuple[dict[str, str], int] | None = None
        # The keys that subjects at several sites have, each after its study.
        self._shared_keys: set[tuple[str, str]] = set()
        self._nodes = 0

    def start(self, namespace: str, name: str, attributes: dict[str, str]) -> None:
        if not self._open:
            super().start(namespace, name, attributes)
        if namespace not in NAMESPACES:
            if name == "ODM":
                raise Invalid(
                    f"the file is ODM of another version, {quoted(namespace)}; export it as ODM 1.3"
                )
            return
        if self._arriving and (name in KEYS or name.startswith("ItemData")):
            self._arrive()
        if name == "ODM":
            self._is_transactional = attributes.get("FileType") == "Transactional"
        elif not self._open:
            if name == "ClinicalData":
                self.root.keys = {"studyoid": (study := attributes.get("StudyOID", ""))}
                self.studies[study] = None
                self._open.append((self.root, "Upsert"))
        elif name.startswith("ItemData"):
            if column := self._column(attributes.get("ItemOID", "")):
                self._item = column, attributes
                self.listen()
        elif name == "SubjectData":
            self._arriving = attributes, self.line
        elif name in KEYS:
            self._enter(name, attributes, self.line)
        elif name == "MeasurementUnitRef" and self._item:
            self._item[1].update(attributes)
        elif name == "SiteRef":
            self._arrive(site := attributes.get("LocationOID", ""))
            self._open[-1][0].keys["locationoid"] = site
            self.attributes["locationoid"] = "LocationOID"

    def end(self, namespace: str, name: str) -> None:
        if not self._open:
            super().end(namespace, name)
        elif namespace not in NAMESPACES:
            return
        elif name.startswith("ItemData") and self._item:
            column, attributes = self._item
            # A typed element, such as ItemDataFloat, has its value as text.
            text = self.heard()
            value = attributes.get("Value") if name == "ItemData" else text
            kind = name.removeprefix("ItemData") or self.item_types.get(attributes.get("ItemOID", ""), "")
            is_binary = value and kind.lower().startswith(("hex", "base64"))
            self._set(column, attributes, BINARY if is_binary else value)
            self._item = None
        elif name in KEYS or name == "ClinicalData":
            self._arrive()
            self._open.pop()

    def column_of(self, oid: str) -> str | None:
        """An item goes by its OID or, if only that is wanted, by its name in the metadata."""
        names = (folded(name) for name in (oid, self.item_names.get(oid, "")))
        return max((name for name in names if name in self.wanted), key=self.wanted.needs, default=None)

    def _transaction(self, attributes: dict[str, str]) -> str:
        inherited = self._open[-1][1]
        transaction = attributes.get("TransactionType", inherited)
        if transaction not in TRANSACTIONS:
            raise Invalid(f"line {self.line}: TransactionType must be one of {', '.join(TRANSACTIONS)}")
        if inherited == "Remove" != transaction:
            raise Invalid(
                f"line {self.line}: ODM allows no {transaction} inside a Remove; "
                "make the outer element Context if it is to stay"
            )
        if transaction == "Remove" and not self._is_transactional:
            raise Invalid(f'line {self.line}: ODM allows a Remove only where FileType is "Transactional"')
        return transaction

    def _arrive(self, site: str = "") -> None:
        """ODM gives a key to one subject in a study, but some systems start their keys again at each site."""
        if not self._arriving:
            return
        (attributes, line), self._arriving = self._arriving, None
        key = (str(self.root.keys["studyoid"]), attributes.get("SubjectKey", ""))
        if key in self._shared_keys and not site:
            raise Invalid(
                f"line {line}: subjects at two sites have the key {quoted(key[1])}; give its SiteRef"
            )
        first = self.root.children.get(key)
        is_elsewhere = bool(site and first and first.keys.get("locationoid", site) != site)
        may_move = self._is_transactional and self._transaction(attributes) != "Insert"
        if is_elsewhere and may_move and not (key in self._shared_keys or "locationoid" in self.wanted.ids):
            self.moved[key[1]], is_elsewhere = None, False
        elif is_elsewhere:
            self._shared_keys.add(key)
        self._enter("SubjectData", attributes, line, site if is_elsewhere else "")

    def _enter(self, level: str, attributes: dict[str, str], line: int, site: str = "") -> None:
        """`site` tells a subject from another who has the same key."""
        (parent, inherited), transaction = self._open[-1], self._transaction(attributes)
        if parent is self.root and level != "SubjectData":
            raise Invalid(f"line {self.line}: {level} must be inside SubjectData")
        identity = (str(parent.keys["studyoid"]), *(attributes.get(key, "") for key in KEYS[level]))
        if site:
            identity += (site,)
        if (node := parent.children.get(identity)) is None:
            self._nodes += 1
            check_row_count(self._nodes)
            keys = parent.keys | {key.lower(): attributes.get(key, "") for key in KEYS[level]}
            node = parent.children[identity] = Node(line, level, keys, parent, transaction == "Insert")
        for key, value in attributes.items():
            for column in self._attribute(level, key) if " " in key else ():
                node.keys[column] = value
        parent.entered.append(node)
        if transaction == "Remove":
            node.remove()
            if inherited != "Remove" and not node.is_whole:
                self.removed[node] = line
        self._open.append((node, transaction))

    def _attribute(self, level: str, key: str) -> list[str]:
        """A vendor's attribute goes by its own name, with or without its prefix, or after its element's."""
        if (level, key) not in self._attribute_names:
            self._check_width()
            heading = redcap.EVENT if key == f"{REDCAP} UniqueEventName" else key.rpartition(" ")[2]
            prefixed = (
                n for n in (*self.wanted.others, *self.wanted.ids) if n.endswith(f":{folded(heading)}")
            )
            own, full = next(prefixed, folded(heading)), f"{level}.{heading}"
            levels = self.attribute_levels.setdefault(heading, [])
            if level not in levels:
                levels.append(level)
            self.attributes[own] = heading
            if self.wanted.needs(folded(full)):
                self.attributes[folded(full)] = full
            self._attribute_names[level, key] = list(filter(self.wanted.needs, (own, folded(full))))
        return self._attribute_names[level, key]

    def _column(self, oid: str) -> str | None:
        if oid not in self._columns:
            self._check_width()
            column = self.column_of(oid)
            heading = oid if column in (None, folded(oid)) else self.item_names[oid]
            if column in self.oids:
                if self.wanted.needs(column):
                    raise Invalid(
                        f"two items are named {quoted(heading)}; name one by its OID in the mapping"
                    )
                column, heading = None, oid
            elif column:
                self.oids[column] = oid
            self._columns[oid] = column
            self.headings[folded(heading)] = heading
        return self._columns[oid]

    def _check_width(self) -> None:
        if len(self._columns) + len(self._attribute_names) >= limits.FILE_COLUMNS:
            raise TooLarge(f"a file may have {limits.FILE_COLUMNS:,} different items; export fewer")

    def _set(self, column: str, attributes: dict[str, str], value: Cell | None) -> None:
        transaction, node = self._transaction(attributes), self._open[-1][0]
        # Only a transaction can change a value. An insert or a snapshot that does so contradicts itself.
        may_change = self._is_transactional and transaction not in ("Insert", "Context")
        if self._is_transactional and transaction != "Context" and (group := self._open[-1][1]) != "Remove":
            was_there = group in ("Update", "Context") or transaction in ("Update", "Remove")
            node.change = "Update" if was_there else node.change or "Upsert"
        if transaction == "Remove":
            value = REMOVED
        elif attributes.get("IsNull") == "Yes":
            # Null is ODM's blank. OpenClinica adds a reason where the value will never come.
            has_reason = any(key.endswith(" ReasonForNull") and text for key, text in attributes.items())
            value = NULL_WITH_VALUE if not is_blank(value or "") else "NA" if has_reason else ""
        elif value is None:
            return
        if may_change and value is not REMOVED and is_blank(value):
            value = CLEARED
        earlier = node.items.get(column, "")
        node.items[column] = value if may_change or is_blank(earlier) or earlier == value else TWICE
        own = attributes.get("MeasurementUnitOID")
        # An update leaves alone what it does not mention.
        if (own or earlier is REMOVED or column not in node.units) and (
            unit := self.unit(own, self.oids[column], str(node.keys["studyoid"]))
        ):
            node.units[column] = unit
