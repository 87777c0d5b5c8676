"""A mapping as a form's inputs, and back. Whatever has no input of its own is carried through unchanged."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import count, takewhile
from typing import Any

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.families.registry import FAMILIES, family_of
from psitrial.definition.fields import folded
from psitrial.errors import Fault, Invalid, quoted
from psitrial.intake.mapping import (
    ArmSource,
    Condition,
    EndpointSource,
    OutcomeMapping,
    check_mapping,
    parse_mapping,
)
from psitrial.intake.meaning.cells import plain_number
from psitrial.intake.meaning.layout import sources_of
from psitrial.intake.proposal.choices import Choices
from psitrial.service.api.routing import parsed_json

Fields = Mapping[str, str]
Document = dict[str, Any]
MISSING = "missing"
_FLAGS = ("event_flag", "censor_flag")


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


@dataclass(frozen=True)
class Part:
    """The inputs for the arm, an endpoint or a covariate."""

    prefix: str
    name: str
    column: str
    event: str
    events: dict[str, str]
    rules: list[Rule]
    meanings: dict[str, str]
    flags: dict[str, str]  # of a time to an event: its column of each kind


def rules_of(where: dict[str, Condition]) -> list[Rule]:
    """With an empty one, for adding."""
    return [*(Rule.of(column, condition) for column, condition in where.items()), Rule()]


def as_json(mapping: OutcomeMapping) -> str:
    return json.dumps(mapping.model_dump(exclude_defaults=True), indent=2, ensure_ascii=False)


def parts_of(definition: TrialDefinition, mapping: OutcomeMapping, choices: Choices) -> Iterator[Part]:
    sources: list[tuple[str, str, ArmSource | EndpointSource]] = [("arm", "arm", mapping.arm or ArmSource())]
    for place, name in enumerate(definition.endpoint_names):
        sources.append((f"e{place}", name, mapping.endpoints.get(name, EndpointSource())))
    read = sources_of(definition, mapping, with_arms=False)
    for place, name in enumerate(definition.baseline_names):
        if name in read:
            sources.append((f"b{place}", name, mapping.baseline.get(name, EndpointSource())))
    timed = {endpoint.name for endpoint in definition.endpoints if family_of(endpoint).is_timed}
    for prefix, name, source in sources:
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
        meanings |= {code: "" for code in choices.codes.get(name, []) if folded(code) not in taken}
        column, flags = source.column, {}
        if isinstance(source, EndpointSource) and name in timed:
            column, flags = source.time or column, {kind: getattr(source, kind) or "" for kind in _FLAGS}
        yield Part(prefix, name, column or "", event, events, rules_of(source.where), meanings, flags)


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
    sources = document.setdefault("endpoints", {})
    for place, endpoint in enumerate(definition.endpoints):
        before = sources.pop(endpoint.name, {})
        source = _source(fields, f"e{place}", before)
        if family_of(endpoint).is_timed:
            source = _timed_source(fields, f"e{place}", before)
        elif source.get("column") != before.get("column"):
            moved.append(endpoint.name)
        else:
            source |= _values(family_of(endpoint).words, dict(_meanings(fields, f"e{place}")), before)
        if any(source.values()):
            sources[endpoint.name] = source
    sources = document.setdefault("baseline", {})
    for place, covariate in enumerate(definition.baseline):
        before = sources.pop(covariate.name, {})
        source = _source(fields, f"b{place}", before)
        if source.get("column") == before.get("column"):
            levels = {folded(level): level for level in covariate.levels or ()}
            meanings = dict(_meanings(fields, f"b{place}"))
            source |= _values(levels, meanings, before, as_text=covariate.is_category)
        if any(source.values()):
            sources[covariate.name] = source
    return _checked(document, definition), moved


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


def _timed_source(fields: Fields, prefix: str, before: Document) -> Document:
    """Its codes are its flag's. One that is missing there may be a true time, so it becomes a label."""
    key = "time" if "time" in before else "column"
    source = _source(fields, prefix, before | {"column": before.get(key)})
    source |= {"column": None, key: source["column"]} | {
        kind: fields.get(f"{prefix}.{kind}") or None for kind in _FLAGS
    }
    if any(source[kind] != before.get(kind) for kind in _FLAGS):
        return source | {"labels": {}}
    found = _values(FAMILIES["binary"].words, dict(_meanings(fields, prefix)), before)
    kept = [code for code in found["missing"] if code in before.get("missing", [])]
    labels = found["labels"] | {code: None for code in found["missing"] if code not in kept}
    return source | {"labels": labels, "missing": kept}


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
