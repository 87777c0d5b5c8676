"""The column of each endpoint and covariate, or its rows in a long layout."""

import re

from psitrial.definition.columns import Column
from psitrial.definition.covariates import SITE, Covariate
from psitrial.definition.fields import folded
from psitrial.definition.parts.endpoint import Endpoint, Visit
from psitrial.definition.values import columns_of
from psitrial.errors import quoted, some_of
from psitrial.intake.assays import sign_among
from psitrial.intake.formats.table import is_unfilled
from psitrial.intake.meaning import cdisc
from psitrial.intake.meaning.cells import plain_number
from psitrial.intake.proposal import names
from psitrial.intake.proposal.draft import Document, Draft, one_or_more, only_where
from psitrial.intake.proposal.questions import MOST_OPTIONS
from psitrial.intake.proposal.visits import at_baseline, at_outcome_visit, in_one_row, visits_of

# Each candidate's name, by which it was found, and its source.
Candidates = list[tuple[str, Document]]


def endpoint_source(draft: Draft, endpoint: Endpoint, source: Document | None) -> Document | None:
    """`source` is what the mapping already says. The one returned always names its `column`."""
    first, *others = columns_of(endpoint)
    name, is_new = first.name, source is None
    if source is None:
        found = candidates(draft, endpoint)
        is_named = any(candidates(draft, each) for each in draft.definition.endpoints)
        # A value from before treatment, or from another visit than the name's, is not the outcome.
        fit = [each for each in found if names.is_baseline(name) or not names.is_baseline(each[0])]
        dated = [each for each in fit if names.is_same_time(name, each[0])]
        undated = [each for each in fit if not (names.times_in(name) and names.times_in(each[0]))]
        found = dated or (fit if undated else found)
        # A visit is read from its endpoint's own column, at the rows that are then chosen.
        called = endpoint.endpoint if isinstance(endpoint, Visit) and not dated else ""
        found = found if is_named else _parameters(draft)
        source = _pick(draft, name, found, is_sure=bool(dated or undated), called=called)
    if source and (is_new or not {"event", "where"} & source.keys()):
        is_time = any(column.time_unit for column in (first, *others))
        visit = endpoint.visit if isinstance(endpoint, Visit) else ""
        source = at_outcome_visit(
            draft, name, _observed(draft, endpoint, source), is_time=is_time, planned=visit
        )
        flags = draft.called(names.FLAGS) if any(column.is_flag for column in others) else ()
        source = source and in_one_row(draft, name, source, flags)
    for column in others:
        if source and not (
            {column.mapped_as, "censor_flag"} & source.keys() or column.key in source.get("columns", ())
        ):
            source = (_with_flag if column.is_flag else _with_column)(draft, endpoint.name, column, source)
    return source


def candidates(draft: Draft, endpoint: Endpoint) -> Candidates:
    """For its first column."""
    first, *others = columns_of(endpoint)
    found = [
        (by, source)
        for by, source in _named_like(draft, first.name)
        if not any(_holds(draft, source, other) or names.is_same(other.name, by) for other in others)
    ]
    if isinstance(endpoint, Visit):
        found += _named_for_visit(draft, endpoint)
    return found + [(each, {"column": each}) for each in _times(draft, first)]


def _named_for_visit(draft: Draft, visit: Visit) -> Candidates:
    """Columns such as `w2` or `Week 2`. They can only be its own if the trial has no other endpoint."""
    is_alone = all(isinstance(e, Visit) and e.endpoint == visit.endpoint for e in draft.definition.endpoints)
    return [
        (visit.name if is_alone else heading, {"column": heading})
        for heading in draft.columns
        if names.squeezed(heading) == names.squeezed(visit.visit)
        or (names.is_same_time(visit.visit, heading) and not names.stem_of(heading))
    ]


def _times(draft: Draft, column: Column) -> list[str]:
    """The headings that are usual for it, if it is a time."""
    long = _results(draft) if draft.called(names.MEASURES) else []
    return [each for each in draft.called(names.TIMES) if column.time_unit and each not in long]


def covariate_source(draft: Draft, covariate: Covariate, endpoints: dict[str, Document]) -> Document | None:
    """A baseline value may be in an endpoint's column at another visit, but never in the same cells."""
    name, stem = covariate.name, names.stem_of(covariate.name)
    if name == SITE:
        sites = draft.called(names.SITES) if draft.definition.allocation == "external" else []
        return _pick(draft, name, [(name, {"column": each}) for each in sites], is_sure=True)
    adjusted = [each.name for each in draft.definition.endpoints if name in each.adjust_for] or endpoints
    own = [each for each in endpoints if (names.stem_of(each) == stem if stem else each in adjusted)]
    measures, base = draft.called(names.MEASURES), draft.called("base")
    found = [each for each in _named_like(draft, name, baseline=True) if not (own and "where" in each[1])]
    for each in own:
        where = {key: value for key, value in endpoints[each].get("where", {}).items() if key in measures}
        column = endpoints[each]["column"]
        column = next(iter(draft.called("aval")), column) if _is_change(endpoints[each]) else column
        found.append((name, {"column": column} | ({"where": where} if where else {})))
    if base and measures:
        # ADaM's BASE is the baseline value of its row's parameter.
        found = [(by, each | {"column": base[0]} if "where" in each else each) for by, each in found]
        found = [each for each in found if each[1] != {"column": base[0]}]

    def taken(source: Document) -> set[int]:
        same = (each for each in endpoints.values() if folded(each["column"]) == folded(source["column"]))
        return {at for each in same for at in draft.places(each)}

    found = [each for each in found if not _is_change(each[1]) or folded(each[1]["column"]) == folded(name)]
    found = [each for each in found if not (rows := taken(each[1])) or set(draft.places(each[1])) - rows]
    fit = [
        (by, each)
        for by, each in found
        if names.is_baseline(by) or names.is_same_time(name, by) or not names.times_in(by)
    ]
    # With no visit, only its name can show that a value is from before treatment.
    is_sure = any(
        not names.is_baseline(name)
        or names.is_baseline(_wording(each))
        or taken(each)
        or visits_of(draft, each)
        for _, each in fit
    )
    if not (source := _pick(draft, name, fit or found, is_sure=is_sure)):
        return None
    column, held = source["column"], draft.held(source)
    # ADaM repeats an age on each of a participant's rows, and that needs no visit.
    is_said_once = all(len(each) == 1 for each in held.values()) and not draft.layout.events
    is_dated = "where" in source or (names.is_baseline(name) and not names.is_baseline(column))
    if column not in base and (taken(source) or not is_said_once or is_dated):
        source = at_baseline(draft, name, source, taken(source))
    source = source and in_one_row(draft, name, source)
    return source if source and taken(source).isdisjoint(draft.places(source)) else None


def _named_like(draft: Draft, name: str, *, baseline: bool = False) -> Candidates:
    """Without the columns and parameters that bear the very name of something else in the trial."""
    others = {*draft.definition.baseline_names, *draft.mapping.id_columns}
    others |= set() if baseline else set(draft.definition.endpoint_names)
    taken = set(map(names.squeezed, others)) - {names.squeezed(name)}

    def would_do(other: str) -> bool:
        return names.squeezed(other) not in taken and names.is_alike(name, other)

    found: Candidates = [
        (by, {"column": heading})
        for heading, label in draft.columns.items()
        for by in [each for each in (heading, label) if would_do(each)][:1]
    ]
    found += [each for each in _parameters(draft) if would_do(each[0])]
    return sorted(found, key=lambda each: names.squeezed(each[0]) != names.squeezed(name))


def _parameters(draft: Draft) -> Candidates:
    return [
        (code, {"column": result, "where": {measure: code}})
        for measure in draft.called(names.MEASURES)
        for result in _results(draft)
        for code in draft.codes(measure, draft.layout.places)[:2000]
    ]


def _is_change(source: Document) -> bool:
    return not names.AFTER.isdisjoint(names.words_of(source["column"]))


def _results(draft: Draft) -> list[str]:
    """CDISC's result for analysis, or else in standard units, rather than as it was collected."""
    for standard in ("aval|p?chg", r"\w\wstresn", r"\w\wstresc"):
        if found := draft.called(standard):
            return found
    return draft.called(names.RESULTS)


def _pick(draft: Draft, name: str, found: Candidates, *, is_sure: bool, called: str = "") -> Document | None:
    sources, seen = {}, set()
    for _, source in found[:MOST_OPTIONS]:
        # PARAM picks the rows that PARAMCD does.
        if (cells := (source["column"], tuple(draft.places(source)))) not in seen:
            seen.add(cells)
            sources[_wording(source)] = source
    # A name that is only similar may be another thing's, as `hdl_cholesterol` is, or the opposite.
    is_sure = is_sure and any(
        names.is_same(own, by) for by, _ in found for own in filter(None, (name, called))
    )
    text, is_there = f"Where is {quoted(name)}?", folded(name) in draft.table.columns
    return draft.pick(f"{name}.column", text, sources, sure=is_sure, or_none=not is_there)


def _wording(source: Document) -> str:
    rows = (f"where {column} is {code}" for column, code in source.get("where", {}).items())
    return " ".join([source["column"], *rows])


def _observed(draft: Draft, endpoint: Endpoint, source: Document) -> Document:
    """In SDTM and ADaM: the rows for analysis, none imputed, and the text if it adds results past a limit."""
    table, column = draft.table, folded(source["column"])
    for flag in draft.called("anl01fl"):
        if "Y" in draft.codes(flag, draft.places(source)):
            source = only_where(source, flag, "Y")
    if methods := cdisc.imputations(table, column, draft.places(source)):
        source = only_where(source, table.heading(cdisc.DERIVATION), {"not": one_or_more(methods)})
        draft.guesses.append(f"rows of {quoted(endpoint.name)} imputed by {some_of(methods)} are left out")
    if (twin := cdisc.text_column(column)) not in table.columns:
        return source
    numbers, texts = draft.cells(column), draft.cells(twin)
    pairs = {(numbers[at], texts[at]) for at in draft.places(source)}
    filled = [(number, text) for number, text in pairs if not is_unfilled(number)]
    # SDTM's text is the result itself, and so will have those to come. ADaM's may be rounded, or a grade.
    is_expected = column != "aval" and (endpoint.lower_limit or endpoint.upper_limit)
    adds = any(is_unfilled(number) and (sign_among(text) or (text and not filled)) for number, text in pairs)
    agrees = all(sign_among(text) or plain_number(number) == plain_number(text) for number, text in filled)
    return source | {"column": table.heading(twin)} if (is_expected or adds) and agrees else source


def _holds(draft: Draft, source: Document, column: Column) -> bool:
    """Whether its heading names this part of a value. A flag also shows in its cells."""
    words = names.words_of(source["column"])
    if not column.is_flag:
        return set(names.words_of(column.key)) <= set(words)
    if any(map(names.TIMES.fullmatch, words)):
        return False
    found = set(map(plain_number, draft.codes(source["column"], draft.places(source))))
    return (len(found) < 10 and any(map(names.FLAGS.fullmatch, words))) or bool(
        found and found <= {0, 1, None}
    )


def _with_column(draft: Draft, name: str, column: Column, source: Document) -> Document:
    named = [each for each in draft.columns if _holds(draft, {"column": each}, column)]
    own = [each for each in named if names.is_alike(name, each)]
    usual = [*(draft.called(names.EXPOSURES) if column.time_unit else ()), *_times(draft, column)]
    headings = [each for each in own or dict.fromkeys([*named, *usual]) if each != source["column"]]
    found = [(each, source | {"column": each}) for each in headings]
    # In a long layout it may be a parameter of its own.
    found += [
        (code, source | rows | {"where": source.get("where", {}) | rows["where"]})
        for code, rows in (_parameters(draft) if column.time_unit else ())
        if names.EXPOSURES.fullmatch(names.squeezed(code))
    ]
    if not (chosen := _pick(draft, column.name, found, is_sure=True)):
        lacking = f"say which column holds {column.noun} of {quoted(name)}"
        draft.guesses.append(lacking + ", unless everyone has the planned one" * column.is_optional)
    elif chosen.get("where") != source.get("where"):
        own_rows = {"column": chosen["column"], "where": chosen["where"]}
        return source | {"columns": source.get("columns", {}) | {column.key: own_rows}}
    elif folded(chosen["column"]) != folded(column.name):
        if column.mapped_as:
            return source | {column.mapped_as: chosen["column"]}
        return source | {"columns": source.get("columns", {}) | {column.key: chosen["column"]}}
    return source


def _with_flag(draft: Draft, name: str, flag: Column, source: Document) -> Document:
    alike = [each["column"] for _, each in _named_like(draft, name) if _holds(draft, each, flag)]
    standard = draft.called("cnsr") if folded(source["column"]) == "aval" else []
    others = [each for each in alike + draft.called(names.FLAGS) if each != source["column"]]
    flags, options, is_sure = dict[str, Document](), {}, False
    for column in standard or others:
        found = draft.codes(column, draft.places(source | {"column": column}))
        is_sure |= set(names.words_of(column)) <= names.FLAG_WORDS.union(names.words_of(name))
        for code, way in (ways := _ways_to_read(column, found)).items():
            flags[answer := f"{code} in {column}"] = way
            labels = dict.fromkeys(("0", "1", *ways), "censored") | {code: "event"}
            options[answer] = draft.values(source | {"column": column, "labels": labels})
    text = f"What marks an event of {quoted(name)}?"
    chosen = draft.choose(f"{name}.flag", text, options, sure=is_sure, or_none=True)
    if chosen is None:
        draft.guesses.append(f"say which column tells whether a time of {quoted(name)} is an event's")
        return source
    return source if flags[chosen] == {"event_flag": flag.name} else source | flags[chosen]


def _ways_to_read(flag: str, found: list[str]) -> dict[str, Document]:
    """By the code that would mark an event. A name such as `status` or `cens` does not say which does."""
    event, censor, said = {"event_flag": flag}, {"censor_flag": flag}, names.squeezed(flag)
    if {"no", "non", "not", "without"}.intersection(names.words_of(flag)):
        return {"1": {**event, "labels": {"1": 1}}, "0": {**event, "labels": {"0": 1, "1": 0}}}
    if re.search("cnsr|(?<!un)censored", said):
        return {"0": censor}
    if set(map(folded, found)) in ({"1", "2"}, {"alive", "dead"}):
        return {code: {**event, "labels": {each: int(each == code) for each in found}} for code in found}
    if "censor" in said:
        return {"1": {**event, "labels": {"1": 1}}, "0": censor}
    return {"1": event} if re.search("event(?!free)|died|death|dead", said) else {"1": event, "0": censor}
