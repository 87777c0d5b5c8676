"""Which endpoints an ODM `Remove` takes back, when it names only the subject, event, form or group."""

from psitrial.definition.fields import folded
from psitrial.intake.formats import redcap
from psitrial.intake.formats.table import LEVELS, FileTable, Removal
from psitrial.intake.mapping import Condition, Source
from psitrial.intake.meaning.conditions import Test
from psitrial.intake.meaning.participants import Owners
from psitrial.intake.meaning.records import EVENT_COLUMNS

# Each repeat's key, and the columns by which a mapping may pick it.
REPEATS = {
    "studyeventrepeatkey": ("studyeventrepeatkey", redcap.INSTANCE),
    "formrepeatkey": ("formrepeatkey", redcap.INSTANCE),
    "itemgrouprepeatkey": ("itemgrouprepeatkey",),
}


def take_back(
    table: FileTable, owners: Owners, sources: dict[str, Source], where: dict[str, Condition]
) -> None:
    """After the values are read, since a value that the file gives again stands."""
    for removal in table.removals:
        if (owner := owners[removal.place]) is None:
            if all(
                Test(c).passes(removal.keys[k]) for n, c in where.items() if (k := folded(n)) in removal.keys
            ):
                message = (
                    f"removes {removal.element}, and the file does not say whose it is; export the item "
                    "that holds the id with it, as Context"
                )
                table.refuse(message, removal.line)
            continue
        for name, source in sources.items():
            if name in owner.values or name in owner.removed:
                continue
            is_inside = _holds(removal, folded(source.column or name), source)
            if is_inside:
                owner.removed += (name,)
            elif is_inside is None:
                owner.perhaps_removed += ((name, removal.line),)


def _holds(removal: Removal, column: str, source: Source) -> bool | None:
    """None if neither the mapping, the metadata nor the other subjects' data show where the item is."""
    keys, homes = removal.keys, removal.homes.get(column)
    if homes is None and removal.defines_items:
        return False
    tests = {folded(name): Test(condition) for name, condition in source.where.items()}
    if not all(test.passes(keys[name]) for name, test in tests.items() if name in keys):
        return False
    pinned = {name for name, test in tests.items() if not test.excludes}
    if source.event is not None and (events := [keys[name] for name in EVENT_COLUMNS if name in keys]):
        if not any(map(Test(source.event).passes, events)):
            return False
        pinned.add(LEVELS[0])
    is_known = True
    for level, known in zip(LEVELS, homes or [set()] * len(LEVELS), strict=True):
        if level in keys:
            if level not in pinned and known and keys[level] not in known:
                return False
            is_known = level in pinned or bool(known)
    # A repeat that is picked by one of its items, such as a test's code, may or may not be this one.
    by_item = removal.element == "ItemGroupData" and not tests.keys() <= keys.keys()
    # A later repeat need not be the one that the value came from.
    by_chance = any(
        keys.get(name, "") not in ("", "1") and pinned.isdisjoint(names) for name, names in REPEATS.items()
    )
    return True if is_known and not (by_item or by_chance) else None
