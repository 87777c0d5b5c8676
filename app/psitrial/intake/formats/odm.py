"""CDISC ODM 1.3 clinical data, as a table with a row for each item group. A row's number is its line."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator

from psitrial import limits
from psitrial.definition.fields import folded
from psitrial.definition.phrases import listed
from psitrial.errors import Invalid, Message, TooLarge, quoted
from psitrial.intake.formats import redcap
from psitrial.intake.formats.delimited import decoded, known_charset
from psitrial.intake.formats.odm_data import KEYS, ClinicalData, Node
from psitrial.intake.formats.table import (
    ABSENT,
    LEVELS,
    Cell,
    FileTable,
    NoHeader,
    OrBlank,
    Removal,
    Unreadable,
    Wanted,
    is_blank,
)

KEY_HEADINGS = ("StudyOID", *(key for keys in KEYS.values() for key in keys))
SITE_HEADINGS = ("StudyOID", "LocationOID")
NOT_UNICODE = re.compile(rb"""<\?xml[^>]{0,99}encoding\s*=\s*["'](?!utf)([\w.-]{1,40})["']""", re.IGNORECASE)
Homes = tuple[set[str], ...]


def read_odm(document: bytes | str, wanted: Wanted) -> FileTable:
    """Bytes are decoded as their XML declaration says."""
    data = ClinicalData(wanted)
    # Expat cannot read a charset such as Shift_JIS.
    if isinstance(document, bytes) and (declared := NOT_UNICODE.match(document)):
        document = decoded(document, known_charset(declared[1].decode()))
    if isinstance(document, str):
        data.walk(io.BytesIO(document.encode(errors="surrogatepass")), "utf-8")
    else:
        data.walk(io.BytesIO(document))
    if not data.studies:
        raise Invalid("the XML has no ClinicalData of CDISC ODM 1.3; export the data, not only the metadata")
    subjects = {subject: list(subject.rows()) for subject in data.root.children.values()}
    rows = [row for each in subjects.values() for row in each]
    _follow_moves(data, subjects)
    keys = _key_headings(data, rows)
    if not wanted.participant:
        labels = {heading: data.item_names.get(heading, "") for heading in data.headings.values()}
        raise NoHeader([(0, [*_keys_to_offer(data, rows, keys), *labels])], labels)

    table = FileTable(list(data.headings.values()), {}, [row.line for row in rows], keys=keys)
    table.missing_codes = data.missing_codes
    _name_repeats(data, rows, wanted)
    _check_attributes(data)
    for name in filter(wanted.needs, keys):
        table.columns[name] = [row.keys.get(name, ABSENT) for row in rows]
    homes = _homes(rows)
    for name, oid in _items_to_keep(data, homes, len(rows)).items():
        table.columns[name] = [row.items.get(name, ABSENT) for row in rows]
        table.units[name] = [row.units.get(name, "") for row in rows]
        table.labels[name] = data.item_names.get(oid, "")
        table.decodes[name] = data.decodes(oid)
        table.forms[name] = min(homes[name][1], default="").removeprefix("Form.").lower()
        if name in wanted.picking or not wanted.needs(name):
            table.nearby[name] = [c for each in subjects.values() for c in _nearby(name, each, homes[name])]
    for name in wanted.participant:
        table.columns[name] = _ids(name, data, subjects, keys)
    _check_studies(data, table)
    for heading in SITE_HEADINGS:
        sites = [subject.keys.get(heading.lower(), "") for subject, each in subjects.items() for _ in each]
        if len(set(sites)) > 1:
            table.sites[heading] = sites
    if data.moved:
        who = listed(list(map(quoted, data.moved)))
        table.warnings.append(f"these were updated at a second site, and are read as having moved: {who}")
    table.updates = {
        at: row.change == "Update" for at, row in enumerate(rows) if row.change and not row.is_whole
    }
    table.removals = list(_removals(data, rows, homes))
    return table


def _follow_moves(data: ClinicalData, subjects: dict[Node, list[Node]]) -> None:
    """Someone who has moved is wholly at the later site."""
    for subject, rows in subjects.items():
        if subject.keys["subjectkey"] in data.moved and "locationoid" in subject.keys:
            for row in rows:
                row.keys["locationoid"] = subject.keys["locationoid"]


def _key_headings(data: ClinicalData, rows: list[Node]) -> dict[str, str]:
    """The columns that are attributes, by folded name."""
    present = {"studyoid", "subjectkey"} | {key for row in rows for key in row.keys}
    keys = {heading.lower(): heading for heading in KEY_HEADINGS if heading.lower() in present}
    if data.removed:
        keys = {heading.lower(): heading for heading in KEY_HEADINGS}
    return keys | data.attributes | {name: name for name in (redcap.INSTRUMENT, redcap.INSTANCE)}


def _keys_to_offer(data: ClinicalData, rows: list[Node], keys: dict[str, str]) -> list[str]:
    """The headings by which a mapping could name them."""
    offered = dict(keys)
    for heading, levels in data.attribute_levels.items():
        if len(levels) > 1:
            offered.pop(folded(heading), None)
            offered |= {folded(f"{level}.{heading}"): f"{level}.{heading}" for level in levels}
    if not any(str(row.keys.get("formoid")).startswith("Form.") for row in rows):
        del offered[redcap.INSTRUMENT], offered[redcap.INSTANCE]
    return list(offered.values())


def _ids(name: str, data: ClinicalData, subjects: dict[Node, list[Node]], keys: dict[str, str]) -> list[Cell]:
    """A subject has one id, wherever it stands. It is the subject's key unless the mapping names another."""
    if name == "participant" or (name == folded(data.record_id_field) and name not in data.oids):
        name = "subjectkey"
    if name not in data.oids and name not in keys:
        raise Invalid(
            f"no item or attribute is named {quoted(name)}; map the participant to one, or to SubjectKey"
        )
    column: list[Cell] = []
    for subject, rows in subjects.items():
        cells = (row.items if name in data.oids else row.keys for row in rows)
        ids = {each[name] for each in [subject.keys, *cells] if not is_blank(each.get(name, ""))}
        only = Unreadable("this subject has two different ids") if len(ids) > 1 else next(iter(ids), "")
        column += [only] * len(rows)
    return column


def _check_attributes(data: ClinicalData) -> None:
    """OpenClinica gives a subject, an event and a form a `Status` each."""
    named = data.wanted.picking.union(data.wanted.participant) - data.oids.keys()
    for column, heading in data.attributes.items():
        if column in named and len(levels := data.attribute_levels.get(heading, [])) > 1:
            choices = listed([quoted(f"{level}.{heading}") for level in levels], word="or")
            raise Invalid(f"several elements have a {quoted(heading)}; in the mapping, name {choices}")


def _check_studies(data: ClinicalData, table: FileTable) -> None:
    """Each site may have its own ClinicalData, whose metadata includes the study's."""
    if len(data.studies) == 1 or "studyoid" in data.wanted.picking:
        return
    mains = sorted({data.includes[study] for study in data.studies if study in data.includes})
    if len(mains) > 1 and "studyoid" not in data.wanted.participant:
        raise Invalid(
            Message(
                "the file has the clinical data of several studies, such as {first!r} and {second!r}; "
                'pick yours by StudyOID, with {a "where" in the mapping}',
                code="several_studies",
                first=mains[0],
                second=mains[1],
            )
        )
    if not data.includes.keys() >= data.studies.keys():
        named = ", ".join(map(quoted, list(data.studies)[:8]))
        table.warnings.append(f"these were read as sites of one study: {named}")


def _name_repeats(data: ClinicalData, rows: list[Node], wanted: Wanted) -> None:
    """REDCap's CSV numbers what repeats and leaves the rest blank, where its ODM numbers everything."""
    if not (wanted.needs(redcap.INSTRUMENT) or wanted.needs(redcap.INSTANCE)):
        return
    # Each row is within a form and an event, either of which may repeat.
    scopes = [
        (
            ((event, str(row.keys.get("formoid", "-")).removeprefix("Form.")), row.keys.get("formrepeatkey")),
            ((event, ""), row.keys.get("studyeventrepeatkey")),
        )
        for row in rows
        for event in [str(row.keys.get(redcap.EVENT, "event_1_arm_1"))]
    ]
    seen = {scope for pair in scopes for scope, key in pair if key not in (None, "", "1")}
    repeating = (data.repeating or set()) | seen
    for row, pair in zip(rows, scopes, strict=True):
        cells: tuple[Cell, Cell] = ("", "")
        if found := [(form, key or "1") for (event, form), key in pair if (event, form) in repeating]:
            cells = found[0]
        elif data.repeating is None:
            # With no word on what repeats, this may be a first repeat or none.
            cells = OrBlank(pair[0][0][1]), OrBlank("1")
        row.keys[redcap.INSTRUMENT], row.keys[redcap.INSTANCE] = cells


def _homes(rows: list[Node]) -> dict[str, Homes]:
    """For each item, the events, forms and item groups in which this file has it."""
    homes: defaultdict[str, Homes] = defaultdict(lambda: (set(), set(), set()))
    for row in rows:
        for name in row.items:
            for level, oids in zip(LEVELS, homes[name], strict=True):
                if level in row.keys:
                    oids.add(str(row.keys[level]))
    return homes


def _items_to_keep(data: ClinicalData, homes: dict[str, Homes], rows: int) -> dict[str, str]:
    """An item that only bears on another, as a status does, must share its form. Each takes a column."""
    forms = {form for name in data.oids if data.wanted.needs(name) for form in homes[name][1]}
    kept = {name: oid for name, oid in data.oids.items() if data.wanted.needs(name) or homes[name][1] & forms}
    if len(kept) * rows > 5 * limits.WORKBOOK_CELLS:
        raise TooLarge(
            f"the file has {rows:,} item groups and {len(kept):,} items to read; export fewer forms"
        )
    return kept


def _nearby(name: str, rows: list[Node], homes: Homes) -> Iterator[Cell]:
    """For each of a subject's rows, the item's one value in its group, or else its form, event or subject.

    The search ends at a level that has the item of its own, so no visit or repeat borrows another's.
    """
    within: defaultdict[Node, set[Cell]] = defaultdict(set)
    for row in rows:
        if not is_blank(cell := row.items.get(name, "")):
            for node in _outwards(row):
                within[node].add(cell)
    for row in rows:
        for node in _outwards(row):
            level = KEYS[node.level][0].lower()
            if within[node] or level not in LEVELS or node.keys[level] in homes[LEVELS.index(level)]:
                yield next(iter(within[node])) if len(within[node]) == 1 else ABSENT
                break


def _outwards(node: Node) -> Iterator[Node]:
    while node.parent:
        yield node
        node = node.parent


def _removals(data: ClinicalData, rows: list[Node], seen: dict[str, Homes]) -> Iterator[Removal]:
    if not data.removed:
        return
    homes = {name: each for name, each in seen.items() if any(each)}
    for oid in data.item_names:
        if name := data.column_of(oid):
            own = homes.get(name, (set(), set(), set()))
            homes[name] = tuple(a | b for a, b in zip(own, data.homes(oid), strict=True))
    places = {row: place for place, row in enumerate(rows)}
    for node, line in data.removed.items():
        yield Removal(line, places[next(node.rows())], node.keys, node.level, homes, bool(data.item_names))
