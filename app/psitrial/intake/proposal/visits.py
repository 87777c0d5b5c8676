"""The visit at which an endpoint or a covariate is read."""

import re
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from psitrial.definition.fields import folded
from psitrial.errors import quoted, some_of
from psitrial.intake.formats.table import is_blank
from psitrial.intake.meaning.records import EVENT_COLUMNS, visit_of
from psitrial.intake.proposal import names
from psitrial.intake.proposal.draft import Draft, one_or_more
from psitrial.intake.proposal.sample import events_of

BASELINE = re.compile(r"0(\.0)?|.*(baseline|screen|enrol|(week|day|month)[ _]?0\b).*")
# A visit's number in an endpoint's name, which that of CD4 or HbA1c is not.
IN_NAME = re.compile(r"(?:[\W_][dwmvy]?|day|wk|week|month|year|visit)(\d{1,9})(?!\d)")


def choose_visit(
    draft: Draft,
    name: str,
    source: dict[str, Any],
    pick: Callable[[Draft, str, list[str], list[str], str], str],
) -> None:
    """`pick` is given the visits that have values, and then all the file's."""
    cells = draft.table.columns[folded(source.get("column", name))]
    places = [at for at in draft.places(name, source) if not is_blank(cells[at])]
    if events := next((column for column in EVENT_COLUMNS if column in draft.table.columns), None):
        written = draft.cells(events)
        if visits := list(dict.fromkeys(visit_of(written[at]) for at in places if written[at])):
            visit = pick(draft, name, visits, list(events_of(written)), "event")
            source["event"] = one_or_more(events_of(written)[visit])
            places = [at for at in places if visit_of(written[at]) == visit]
    ids = list(zip(*map(draft.cells, draft.mapping.id_columns), strict=True))
    for column in draft.called(names.VISITS):
        written, visits_of = draft.cells(column), defaultdict(set)
        for at in places:
            visits_of[ids[at]].add(written[at])
        visits = [visit for visit in draft.codes(column, places) if visit]
        # A file of one visit is pinned to it too, or a later export would mix two.
        is_one_visit = len(visits) == 1 and names.squeezed(column) in names.PLANNED_VISITS and not events
        if visits and (is_one_visit or any(len(each) > 1 for each in visits_of.values())):
            visit = pick(
                draft, name, visits, list(filter(None, draft.codes(column, range(len(written))))), column
            )
            source.setdefault("where", {})[column] = visit
            places = [at for at in places if written[at] == visit]
            events = column


def earliest(draft: Draft, name: str, visits: list[str], _: list[str], kind: str) -> str:
    """The last that is named like a baseline, or else the first."""
    chosen = next((visit for visit in reversed(visits) if BASELINE.fullmatch(folded(visit))), visits[0])
    if len(visits) > 1 or not BASELINE.fullmatch(folded(chosen)):
        draft.guesses.append(f"{quoted(name)} is read at {kind} {quoted(chosen)}, among {some_of(visits)}")
    return chosen


def latest(draft: Draft, name: str, visits: list[str], in_file: list[str], kind: str) -> str:
    """The visit whose number is in the endpoint's name, or else the last."""
    own = list(map(int, IN_NAME.findall(folded(name))[-1:]))
    named = [visit for visit in visits if own and _numbers(visit)[:1] == own]
    planned = [visit for visit in visits if "unsched" not in folded(visit)] or visits
    # Week 12 follows week 4 wherever it stands, but only the file can order a dose and a visit.
    series = [visit for visit in planned if _stem(visit) == _stem(planned[-1])]
    chosen = named[0] if named else max(reversed(series), key=_numbers)
    if len(visits) > 1:
        draft.guesses.append(f"{quoted(name)} is read at {kind} {quoted(chosen)}, among {some_of(visits)}")
    elif BASELINE.fullmatch(folded(chosen)):
        draft.guesses.append(f"{quoted(name)} has values only at {kind} {quoted(chosen)}, maybe a baseline")
    elif not named and (own or any(_follows(visit, chosen, in_file) for visit in in_file)):
        draft.guesses.append(
            f"{quoted(name)} has values only at {kind} {quoted(chosen)} so far, and is read there; "
            f"the file has {some_of(in_file)}"
        )
    return chosen


def _follows(visit: str, other: str, in_file: list[str]) -> bool:
    if _stem(visit) == _stem(other):
        return _numbers(visit) > _numbers(other)
    return not BASELINE.fullmatch(folded(visit)) and in_file.index(visit) > in_file.index(other)


def _numbers(visit: str) -> list[int]:
    return [int(word[:9]) for word in names.words_of(visit) if word.isdecimal()]


def _stem(visit: str) -> list[str]:
    return [word for word in names.words_of(visit) if not word.isdecimal()]
