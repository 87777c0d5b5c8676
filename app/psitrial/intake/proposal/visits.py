"""Which of a participant's rows an endpoint or a covariate is read from."""

from collections import defaultdict
from collections.abc import Collection

from psitrial.definition.fields import folded
from psitrial.errors import quoted
from psitrial.intake.meaning.records import EVENT_COLUMNS
from psitrial.intake.proposal import names
from psitrial.intake.proposal.draft import Document, Draft, one_or_more, only_where
from psitrial.intake.proposal.sample import events_of

# A column with more codes than this is a measurement, and picks no rows.
MOST_KINDS = 30


def visits_of(draft: Draft, source: Document, *, is_time: bool = False) -> dict[str, Document]:
    """The source at each of the file's visits, in their order. Empty if the file has no visits."""
    if events := next((column for column in EVENT_COLUMNS if column in draft.table.columns), None):
        found = events_of(draft.cells(events))
        return {visit: source | {"event": one_or_more(same)} for visit, same in found.items()}
    visits, seen = {}, set()
    # Beside a time, a column of days is no visit. ADaM's AVISIT is the visit that a row is analysed as.
    for column in [] if is_time else draft.called("avisit") or draft.called(names.VISITS):
        rows = defaultdict(list)
        for at, visit in enumerate(draft.cells(column)):
            rows[visit].append(at)
        repeats = any(len(each) > 1 for each in draft.held({"column": column}).values())
        if column == source["column"] or not (repeats or column in draft.called(names.PLANNED_VISITS)):
            continue
        for visit in draft.codes(column, draft.layout.places):
            # VISITNUM picks the rows that VISIT does.
            if (places := tuple(rows[visit])) not in seen:
                seen.add(places)
                name = _name_of(column, visit)
                visits[f"{name} in {column}" if name in visits else name] = only_where(source, column, visit)
    return visits


def _name_of(column: str, visit: str) -> str:
    unit = "visit" if "visit" in folded(column) else column
    return visit if any(map(str.isalpha, visit)) else f"{unit} {visit}"


def _visits_by_their_cells(draft: Draft, source: Document) -> dict[str, Document]:
    """Whatever its heading, a column is one of visits if it says that values are from baseline."""
    cells, of_time = draft.cells(source["column"]), draft.called(names.VISITS)
    filled = [at for at in draft.places(source) if cells[at]]
    known = {*draft.definition.arm_names, *draft.owners}
    for column in draft.columns:
        found = draft.codes(column, filled)
        if column == source["column"] or not 0 < len(found) <= MOST_KINDS or known.issuperset(found):
            continue
        worded = [visit for visit in found if any(map(str.isalpha, visit))]
        # A 0 is a time only under a heading such as `month`. "Dose 0" among other doses is none.
        is_all_before = (column in of_time or worded == found) and all(map(names.is_baseline, found))
        if is_all_before or any(names.is_baseline(visit) and not names.stem_of(visit) for visit in worded):
            visits = draft.codes(column, draft.layout.places)
            return {_name_of(column, visit): only_where(source, column, visit) for visit in visits}
    return {}


def at_outcome_visit(
    draft: Draft, name: str, source: Document, *, is_time: bool, planned: str = ""
) -> Document | None:
    """Asked unless the endpoint's name says which. A file's only visit may precede the one that is meant."""
    visits = visits_of(draft, source, is_time=is_time)
    if not (visits or is_time or _clashes(draft, source)):
        visits = _visits_by_their_cells(draft, source)
    read = {visit: values for visit, each in visits.items() if (values := draft.values(each))}
    if not visits:
        return source
    # One that has no value yet may be the one that is meant.
    order = list(visits)
    since = [visit for visit in order if not read or visit in read or _follows(visit, read, order)]
    later = [visit for visit in since if names.is_baseline(name) or not names.is_baseline(visit)]
    named = [visit for visit in visits if planned and names.squeezed(visit) == names.squeezed(planned)]
    named = named or [visit for visit in visits if names.is_same_time(planned or name, visit)]
    is_said = bool(named or (later and names.is_same_time(name, source["column"])))
    options = {visit: visits[visit] for visit in named or later or since}
    if len(options) > 1 and not _clashes(draft, source) and not (draft.layout.events or planned):
        options["any visit"] = source
    return draft.pick(
        f"{name}.visit",
        f"At which visit is {quoted(name)} read? If nobody has reached it yet, use a later export.",
        options,
        sure=len(options) == 1 and is_said,
        or_none=folded(source["column"]) != folded(name),
    )


def _follows(visit: str, others: Collection[str], order: list[str]) -> bool:
    """Week 12 follows week 4 wherever it stands, but only the file can order a dose and a visit."""
    ours = dict(names.times_in(visit))
    for other in others:
        same = [ours[unit] > number for unit, number in names.times_in(other) if unit in ours]
        if any(same) if same else order.index(visit) > order.index(other):
            return True
    return False


def at_baseline(draft: Draft, name: str, source: Document, taken: set[int]) -> Document | None:
    """`taken` are the rows in which an endpoint is read from the same column."""
    flagged = {f"{flag} is Y": only_where(source, flag, "Y") for flag in draft.called(names.BASELINE_FLAGS)}
    flagged = {answer: each for answer, each in flagged.items() if draft.values(each)}
    if not (visits := flagged or visits_of(draft, source)):
        return source
    free = {v: at for v, at in visits.items() if draft.values(at) and taken.isdisjoint(draft.places(at))}
    before = flagged or {visit: each for visit, each in free.items() if names.is_baseline(visit)}
    text, is_own = f"At which visit is {quoted(name)} read?", folded(source["column"]) == folded(name)
    # REDCap has a field of its own, such as the age, at one event alone.
    is_sure = bool(before) or (len(free) == 1 and is_own)
    return draft.pick(f"{name}.visit", text, before or free, sure=is_sure, or_none=not is_own)


def in_one_row(draft: Draft, name: str, source: Document, skip: Collection[str] = ()) -> Document:
    """While someone still has two values, asks which rows count, by the columns that tell theirs apart."""
    usual, cells = draft.called(names.REPEATS) + draft.called(names.MEASURES), draft.cells(source["column"])
    while clashing := _clashes(draft, source):
        places = [at for at in draft.places(source) if cells[at] and draft.owners[at] in clashing]
        options: dict[str, Document] = {}
        for column in draft.columns:
            kinds = draft.codes(column, places)
            if column in (source["column"], *source.get("where", ()), *skip) or len(kinds) > MOST_KINDS:
                continue
            beside = draft.cells(column)
            rows = {(draft.owners[at], beside[at], cells[at]) for at in places}
            parts = len({row[:2] for row in rows})
            if parts == len(rows) or (parts > len(clashing) and column in usual):
                options |= {f"{column} is {kind}": only_where(source, column, kind) for kind in kinds}
        key = f"{name}.rows{len(source.get('where', {})) or ''}"
        text = f"Some participants have several values of {quoted(name)}. Which rows count?"
        if not (chosen := draft.pick(key, text, options, sure=False, or_none=True)):
            break
        source = chosen
    return source


def _clashes(draft: Draft, source: Document) -> set[str]:
    return {who for who, texts in draft.held(source).items() if len(texts) > 1}
