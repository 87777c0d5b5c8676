"""A mapping as a form's inputs, and back. Whatever has no input of its own is carried through unchanged."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import count, takewhile
from typing import Any, NamedTuple

from psitrial.definition.covariates import Covariate
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.fields import folded
from psitrial.definition.parts.endpoint import Endpoint
from psitrial.definition.values import columns_of
from psitrial.definition.visits import by_visit
from psitrial.errors import Fault, Invalid, quoted
from psitrial.intake import parts as in_file
from psitrial.intake.mapping import ArmSource, Condition, EndpointSource, OutcomeMapping, parse_mapping
from psitrial.intake.mapping_checks import check_mapping
from psitrial.intake.meaning.cells import plain_number
from psitrial.intake.proposal.choices import Choices
from psitrial.intake.visits import nested, unnested
from psitrial.service.api.routing import parsed_json

Fields = Mapping[str, str]
Document = dict[str, Any]
MISSING = "missing"


@dataclass(frozen=True)
class Rule:
    """One condition of a `where`."""

    column: str = ""
    excludes: bool = False
    values: str = ""

    @classmethod
    def of(cls, column: str, condition: Condition) -> "Rule":
        values = condition["not"] if isinstance(condition, dict) else condition
        return cls(
            column, isinstance(condition, dict), values if isinstance(values, str) else " | ".join(values)
        )


class ColumnChoice(NamedTuple):
    field: str  # its input's name, after the prefix
    label: str
    chosen: str
    usual: str = ""  # the heading that is read if none is chosen
    stored_in: str = ""  # the source's field, unless it is one of its `columns`
    key: str = ""


@dataclass(frozen=True)
class Part:
    """The inputs for the arm, an endpoint or a covariate."""

    prefix: str
    name: str
    columns: list[ColumnChoice]
    event: str
    events: dict[str, str]
    rules: list[Rule]
    meanings: dict[str, str]


def rules_of(where: dict[str, Condition]) -> list[Rule]:
    """With an empty one, for adding."""
    return [*(Rule.of(column, condition) for column, condition in where.items()), Rule()]


def as_json(mapping: OutcomeMapping) -> str:
    return json.dumps(mapping.model_dump(exclude_defaults=True), indent=2, ensure_ascii=False)


def _column_choices(measured: Endpoint | Covariate, source: EndpointSource) -> list[ColumnChoice]:
    found: list[ColumnChoice] = []
    for column in columns_of(measured):
        own = source.columns.get(column.key)
        is_plain = not found and not own and not (column.mapped_as and getattr(source, column.mapped_as))
        stored_in = "column" if is_plain or (not found and source.column) else column.mapped_as
        stored_in = "" if own and stored_in != "column" else stored_in
        chosen = (getattr(source, stored_in) if stored_in else own and own.column) or ""
        label = f"Column of {column.noun}" if column.key else "Column"
        label = "Column that is 1 for an event" if column.is_flag else label
        field = column.mapped_as or f"columns.{column.key}" if found else "column"
        found.append(ColumnChoice(field, label, chosen, column.name, stored_in, column.key))
        if column.is_flag:
            label = "Or one that is 0 for an event"
            found.append(ColumnChoice("censor_flag", label, source.censor_flag or "", "", "censor_flag"))
    return found


def _sources(
    definition: TrialDefinition, mapping: OutcomeMapping
) -> Iterator[tuple[str, Endpoint | Covariate, EndpointSource]]:
    """Each with its inputs' prefix."""
    for place, endpoint in enumerate(definition.endpoints):
        yield f"e{place}", endpoint, mapping.endpoints.get(endpoint.name, EndpointSource())
    read = in_file.parts_read(definition, mapping)
    for place, covariate in enumerate(definition.baseline):
        if covariate.name in read:
            yield f"b{place}", covariate, mapping.baseline.get(covariate.name, EndpointSource())


def parts_of(definition: TrialDefinition, mapping: OutcomeMapping, choices: Choices) -> Iterator[Part]:
    def part(
        prefix: str, name: str, source: ArmSource | EndpointSource, columns: list[ColumnChoice], coded: str
    ) -> Part:
        events = {
            json.dumps(each if len(each) > 1 else each[0]): visit for visit, each in choices.visits.items()
        }
        event = "" if source.event is None else json.dumps(source.event)
        if source.event is not None and event not in events:
            events[event] = Rule.of("", source.event).values
        meanings = {code: _shown(value) for code, value in source.labels.items()}
        if isinstance(source, EndpointSource):
            meanings |= dict.fromkeys(source.missing, MISSING)
        taken = {folded(code) for code in meanings}
        if isinstance(source, ArmSource):
            taken |= {"", *map(folded, definition.arm_names)}
        meanings |= {code: "" for code in choices.codes.get(coded, []) if folded(code) not in taken}
        return Part(prefix, name, columns, event, events, rules_of(source.where), meanings)

    mapping, arm = unnested(mapping, definition), mapping.arm or ArmSource()
    yield part("arm", "arm", arm, [ColumnChoice("column", "Column", arm.column or "", "arm")], "arm")
    for prefix, each, source in _sources(definition, mapping):
        coded = in_file.labelled(columns_of(each)).name
        yield part(prefix, each.name, source, _column_choices(each, source), coded)


def _shown(value: float | str | None) -> str:
    return MISSING if value is None else value if isinstance(value, str) else f"{value:.15g}"


def parsed(text: str, definition: TrialDefinition) -> OutcomeMapping:
    return _checked(parsed_json(text.encode(errors="replace")), definition)


def edited(
    shown: OutcomeMapping, fields: Fields, definition: TrialDefinition
) -> tuple[OutcomeMapping, list[str]]:
    """The mapping as the form now has it, and the endpoints whose column was just changed."""
    if (typed := parsed(fields.get("json", ""), definition)) != shown:
        return typed, []
    definition = by_visit(definition)
    shown = unnested(shown, definition)
    document, moved = shown.model_dump(exclude_defaults=True), []
    ids = list(filter(None, (fields.get(f"id.{place}") for place in _places(fields, "id.{}"))))
    if (ids or ["participant"]) != shown.id_columns:
        document["participant"] = ids if len(ids) > 1 else next(iter(ids), None)
    document["where"] = _where(fields, "all", shown.where)
    document["decimal"] = fields.get("decimal") or None
    arm = _source(fields, "arm", document.get("arm", {}))
    if arm.get("column") == document.get("arm", {}).get("column"):
        arm["labels"] = dict(_meanings(fields, "arm"))
    document["arm"] = arm if any(arm.values()) else None
    for prefix, each, before in _sources(definition, shown):
        sources = document.setdefault("endpoints" if isinstance(each, Endpoint) else "baseline", {})
        sources[each.name], is_moved = _value_source(fields, prefix, each, before)
        if not any(sources[each.name].values()):
            del sources[each.name]
        if is_moved and isinstance(each, Endpoint) and len(columns_of(each)) == 1:
            moved.append(each.name)
    return nested(_checked(document, definition), definition), moved


def _checked(document: Any, definition: TrialDefinition) -> OutcomeMapping:
    mapping = parse_mapping(document)
    check_mapping(mapping, definition)
    return mapping


def _places(fields: Fields, pattern: str) -> Iterator[int]:
    return takewhile(lambda place: pattern.format(place) in fields, count())


def _source(fields: Fields, prefix: str, before: Document) -> Document:
    """Another column starts afresh, since the old one's codes and visits say nothing of it."""
    column, event = fields.get(f"{prefix}.column") or None, fields.get(f"{prefix}.event")
    where = _where(fields, prefix, before.get("where", {}))
    if column != before.get("column"):
        return {"column": column, "where": {} if where == before.get("where") else where}
    return before | {"event": parsed_json(event.encode(errors="replace")) if event else None, "where": where}


def _value_source(
    fields: Fields, prefix: str, measured: Endpoint | Covariate, shown: EndpointSource
) -> tuple[Document, bool]:
    """And whether the column that its codes are of was changed, so that they are dropped."""
    before, choices = shown.model_dump(exclude_defaults=True), _column_choices(measured, shown)
    source = _source(fields, prefix, before | {"column": choices[0].chosen or None})
    source |= {"column": None, "columns": dict(source.get("columns", {}))}
    coded, is_moved = in_file.labelled(columns_of(measured)), False
    for choice in choices:
        name = fields.get(f"{prefix}.{choice.field}") or None
        is_moved |= name != (choice.chosen or None) and choice.key in ("", coded.key)
        if choice.stored_in:
            source[choice.stored_in] = name
        elif name != source["columns"].get(choice.key, {}).get("column"):
            source["columns"][choice.key] = {"column": name}
    if is_moved:
        return source | {"labels": {}}, True
    words = {folded(level): level for level in coded.levels} if coded.is_category else coded.words
    found = _values(words, dict(_meanings(fields, prefix)), before, as_text=coded.is_category)
    if coded.key:
        # A code for missing in this column may be a true value in another, so it becomes a label.
        found["labels"] |= dict.fromkeys(code for code in found["missing"] if code not in shown.missing)
        found["missing"] = [code for code in found["missing"] if code in shown.missing]
    return source | found, False


def _where(fields: Fields, prefix: str, before: dict[str, Condition]) -> Document:
    where: Document = {}
    for place in _places(fields, f"{prefix}.{{}}.column"):
        column, test, text = (
            fields.get(f"{prefix}.{place}.{part}", "") for part in ("column", "test", "values")
        )
        if column and folded(column) in map(folded, where):
            message = f"{quoted(column)} already has a condition; put all its values in one, with | between"
            raise Invalid(Fault(message, field=f"{prefix}.{place}.column"))
        if column in before and Rule.of(column, before[column]) == Rule(column, test == "not", text):
            where[column] = before[column]
        elif column:
            values = [value.strip() for value in text.split("|")]
            chosen = values if len(values) > 1 else values[0]
            where[column] = {"not": chosen} if test == "not" else chosen
    return where


def _meanings(fields: Fields, prefix: str) -> Iterator[tuple[str, str]]:
    for place in _places(fields, f"{prefix}.code.{{}}"):
        if meaning := fields.get(f"{prefix}.means.{place}", "").strip():
            yield fields[f"{prefix}.code.{place}"], meaning


def _values(
    words: Mapping[str, float | str], meanings: dict[str, str], before: Document, *, as_text: bool = False
) -> Document:
    labels: Document = {}
    missing, earlier = [], before.get("labels", {})
    for code, meaning in meanings.items():
        if code in earlier and _shown(earlier[code]) == meaning:
            labels[code] = earlier[code]
        elif folded(meaning) in (MISSING, "na") and folded(meaning) not in words:
            missing.append(code)
        else:
            number = words.get(folded(meaning), None if as_text else plain_number(meaning))
            labels[code] = meaning if number is None else number
    return {"labels": labels, "missing": missing}
