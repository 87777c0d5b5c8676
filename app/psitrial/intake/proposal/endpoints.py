"""Each endpoint's column, or its rows in a long layout, and what its codes mean."""

from typing import Any

from psitrial.definition.definition import Endpoint
from psitrial.definition.estimated import event_column
from psitrial.definition.families.registry import family_of
from psitrial.definition.fields import folded
from psitrial.errors import quoted, some_of
from psitrial.intake.assays import sign_among
from psitrial.intake.formats import redcap
from psitrial.intake.formats.table import is_unfilled
from psitrial.intake.meaning import cdisc, checkboxes
from psitrial.intake.meaning.layout import LONG_NAME, LONG_VALUE
from psitrial.intake.proposal import codes, names
from psitrial.intake.proposal.draft import TIMES, Draft, checked, one_or_more, worth_a_look
from psitrial.intake.proposal.visits import choose_visit, latest
from psitrial.numerals import written

# Usual names of the column that says whether a time is an event's.
FLAGS = {"censor_flag": ("cnsr", "censored"), "event_flag": ("event", "died", "death", "dead", "status")}


def choose_endpoints(draft: Draft, endpoints: list[Endpoint]) -> None:
    for endpoint in endpoints:
        _choose_endpoint(draft, endpoint)
    sources = draft.document.get("endpoints", {})
    if _is_plainly_long(sources):
        sources.clear()
    draft.give_far_codes("endpoints", endpoints)


def _choose_endpoint(draft: Draft, endpoint: Endpoint) -> None:
    name = endpoint.name
    source = draft.document.get("endpoints", {}).get(name) or _find(draft, name)
    is_timed = family_of(endpoint).is_timed
    if is_timed:
        source = _with_time(draft, name, source)
    if source is None or folded(source.get("column", name)) not in draft.table.columns:
        return
    if not {"event", "where"} & source.keys() or name not in draft.document.get("endpoints", {}):
        _choose_observed(draft, endpoint, source)
        choose_visit(draft, name, source, latest)
    column = folded(source.get("column", name))
    if redcap.checkbox_of(column) and (status := checkboxes.status_of(draft.table, column)):
        done = "2" if status.endswith("_complete") else "Complete"
        source.setdefault("where", {}).setdefault(draft.table.heading(status), done)
    for code in checkboxes.doubtful_choices(draft.table, column, draft.mapping, checked(source)).values():
        draft.give_meaning(name, source, code, None)
    if is_timed:
        _choose_flag(draft, name, source)
    else:
        _choose_codes(draft, endpoint, source, column)
    if source:
        draft.document.setdefault("endpoints", {})[name] = source


def _choose_observed(draft: Draft, endpoint: Endpoint, source: dict[str, Any]) -> None:
    """In SDTM and ADaM: no imputed row, and the results as text if that adds those past a limit."""
    table, name = draft.table, endpoint.name
    column = folded(source.get("column", name))
    if methods := cdisc.imputations(table, column, draft.places(name, source)):
        source.setdefault("where", {})[table.heading(cdisc.DERIVATION)] = {"not": one_or_more(methods)}
        draft.guesses.append(f"the rows of {quoted(name)} imputed by {some_of(methods)} are left out")
    if (twin := cdisc.text_column(column)) not in table.columns:
        return
    numbers, texts = draft.cells(column), draft.cells(twin)
    pairs = {(numbers[at], texts[at]) for at in draft.places(name, source)}
    past_limit = {pair for pair in pairs if sign_among(pair[1])}
    # SDTM's text is the result itself, and so will have those to come. ADaM's may be rounded, or a grade.
    is_expected = column != "aval" and (endpoint.lower_limit or endpoint.upper_limit)
    if (is_expected or any(is_unfilled(number) for number, _ in past_limit)) and all(
        is_unfilled(number) or _is_same(number, text) for number, text in pairs - past_limit
    ):
        source["column"] = table.heading(twin)


def _is_same(number: str, text: str) -> bool:
    first, second = written(number), written(text)
    return bool(first and second and first.value(first.decimal) == second.value(second.decimal))


def _with_time(draft: Draft, name: str, source: dict[str, Any] | None) -> dict[str, Any] | None:
    """With its times as its `column`, which is what the other steps look at."""
    if source and "time" in source:
        return {"column" if key == "time" else key: part for key, part in source.items()}
    if source is None and (found := draft.called(TIMES)):
        draft.guesses.append(f"{quoted(found[0])} is taken for the times of {quoted(name)}")
        return {"column": found[0]}
    return source


def _choose_flag(draft: Draft, name: str, source: dict[str, Any]) -> None:
    if not ({"event_flag", "censor_flag"} & source.keys() or draft.sample.has(event_column(name))):
        own = names.squeezed(name)
        found = [
            (kind, column)
            for prefix in (own, "")
            for kind, usual in FLAGS.items()
            for column in draft.called([prefix + word for word in usual])
        ]
        if not found:
            draft.guesses.append(f"say which column tells whether a time of {quoted(name)} is an event's")
            return
        kind, source[found[0][0]] = found[0]
        says = "0" if kind == "censor_flag" else "1 or yes"
        draft.guesses.append(f"{says} in {quoted(source[kind])} is taken for the event of {quoted(name)}")
    if "column" in source and {"event_flag", "censor_flag"} & source.keys():
        source["time"] = source.pop("column")


def _find(draft: Draft, name: str) -> dict[str, Any] | None:
    """A column of its own, or its rows in a long layout."""
    match, everything = draft.matches[name], range(len(draft.table.rows))
    source: dict[str, Any] | None = match and {"column": match[0]}
    nearness, what = (match[1], quoted(match[0])) if match else (0.0, "")
    for measure in draft.measures if draft.results else ():
        row = names.nearest(name, dict.fromkeys(draft.codes(measure, everything)[:2000], ""))
        if row and row[1] > nearness:
            # The result in standard units, where there is also the one as it was collected.
            result = min(draft.results, key=lambda column: not folded(column).endswith(("aval", "stresn")))
            source = {"column": result, "where": {measure: row[0]}}
            nearness, what = row[1], f"{quoted(result)} where {quoted(measure)} is {quoted(row[0])}"
    if source and nearness < 1:
        draft.guesses.append(f"{quoted(name)} is taken to be {what}, by the likeness of their names")
    if source and folded(source["column"]) == folded(name):
        del source["column"]
    return source


def _choose_codes(draft: Draft, endpoint: Endpoint, source: dict[str, Any], column: str) -> None:
    found = draft.codes(column, draft.places(endpoint.name, source))
    decodes, read = draft.table.decodes.get(column, {}), checked(source)
    meanings = dict(codes.meanings(endpoint, read, draft.mapping, worth_a_look(found), decodes))
    # CDISC's flags are Y or blank.
    if column.endswith("fl") and set(found) == {"Y", ""} and "" not in read.labels:
        meanings |= {"": 0.0} if "y" in family_of(endpoint).words else {}
    if any(value is not None for value in meanings.values()) and not family_of(endpoint).levels:
        # Once one number is recoded, the others need a label too.
        meanings = {c: float(c) for c in ("0", "1") if c in decodes} | meanings
    for code, value in meanings.items():
        draft.give_meaning(endpoint.name, source, code, value)


def _is_plainly_long(sources: dict[str, Any]) -> bool:
    """The layout that needs no mapping, and in which a misspelt endpoint is refused, not passed over."""
    return all(
        source == {"column": LONG_VALUE, "where": {LONG_NAME: name}} for name, source in sources.items()
    )
