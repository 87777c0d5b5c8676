"""A design as the text in its form, and the ways between that and a simulation request.

An input is named `trial.delta`, `arms.3.name` or `means.SCENARIO.ARM.ENDPOINT`. A row keeps its number
when another is removed, so that constraints and means stay with their arms and endpoints.
"""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from math import prod
from typing import Any

from app import limits
from app.api.routing import parsed_json
from app.errors import Fault, Invalid, TooLarge
from app.web.design.fields import OTHER, RARE_SETTINGS, SETTINGS, STUDY, TABLES, TRIAL_TABLES, Field

MOST_MEANS = 20_000
_ROW = re.compile(r"(\w+)\.(\d{1,6})\.\w+", re.ASCII)


class Draft:
    def __init__(self, values: Mapping[str, str]) -> None:
        self.values = dict(values)
        self.faults: dict[str, list[str]] = {}  # by input or table; "" is the whole form
        self._inputs: dict[str, str] = {}  # by path in the request
        found = dict.fromkeys(match.groups() for name in values if (match := _ROW.fullmatch(name)))
        self.rows = {name: [row for table, row in found if table == name] for name in TABLES}
        means = prod(max(len(self.rows[name]), 1) for name in ("scenarios", "arms", "endpoints"))
        if means > MOST_MEANS or any(len(self.rows[name]) > table.most for name, table in TABLES.items()):
            raise TooLarge("this study is too large for the form; send it to POST /simulations instead")

    @classmethod
    def of(cls, request: Mapping[str, Any]) -> "Draft":
        """From a request as JSON."""
        trial = dict(request["trial"])
        tables = {name: trial.pop(name, []) for name in TRIAL_TABLES}
        if sums := [constraint for constraint in tables["constraints"] if "weights" in constraint]:
            tables["constraints"], trial["constraints"] = (
                [c for c in tables["constraints"] if c not in sums],
                sums,
            )
        tables["scenarios"] = [{k: v for k, v in s.items() if k != "means"} for s in request["scenarios"]]
        tables["compare"] = [_changes(request["trial"], other) for other in request.get("compare", [])]
        arms, endpoints = ([row["name"] for row in tables[name]] for name in ("arms", "endpoints"))

        values = _texts("trial", (*SETTINGS, *RARE_SETTINGS), trial)
        values |= _texts("study", STUDY, {**request, **request.get("sizing", {})})
        for name, rows in tables.items():
            for index, row in enumerate(rows):
                place = {"endpoint": str(endpoints.index(row["endpoint"]))} if "endpoint" in row else {}
                values |= _texts(f"{name}.{index}", TABLES[name].fields, row | place)
        for s, scenario in enumerate(request["scenarios"]):
            for a, arm in enumerate(arms if "means" in scenario else []):
                values |= {
                    f"means.{s}.{a}.{e}": _text(scenario["means"][arm][name])
                    for e, name in enumerate(endpoints)
                }
        return cls(values)

    def with_row(self, table: str) -> "Draft":
        row = max(map(int, self.rows[table]), default=-1) + 1
        return Draft(self.values | {f"{table}.{row}.{field.name}": "" for field in TABLES[table].fields})

    def without_row(self, row: str) -> "Draft":
        table, _, number = row.partition(".")
        place = {"scenarios": 1, "arms": 2, "endpoints": 3}.get(table)

        def goes(parts: list[str]) -> bool:
            is_mean = parts[0] == "means" and place is not None and parts[place : place + 1] == [number]
            return is_mean or parts[:2] == [table, number]

        kept = {name: text for name, text in self.values.items() if not goes(name.split("."))}
        # A constraint on an endpoint that has gone must not pass to the next one with its number.
        orphans = [
            name
            for name in kept
            if table == "endpoints" and name.endswith(".endpoint") and kept[name] == number
        ]
        return Draft(kept | dict.fromkeys(orphans, ""))

    def name(self, table: str, row: str) -> str:
        return self.values.get(f"{table}.{row}.name", "").strip()

    @staticmethod
    def whereabouts(name: str) -> str:
        """An input's name in words: `arms.3.name` is "Arms, name"."""
        return (
            ", ".join(part for part in name.split(".") if not part.isdecimal()).replace("_", " ").capitalize()
        )

    def definition(self) -> dict[str, Any]:
        trial = self._read("trial", (*SETTINGS, *RARE_SETTINGS), "trial")
        for name in TRIAL_TABLES:
            more = trial.get(name, [])
            trial[name] = self._table(name, f"trial.{name}") + more if isinstance(more, list) else more
        return trial

    def request(self) -> dict[str, Any]:
        trial, study = self.definition(), self._read("study", STUDY, "")
        scenarios = self._table("scenarios", "scenarios")
        for index, (row, scenario) in enumerate(zip(self.rows["scenarios"], scenarios, strict=True)):
            if "data" not in scenario:
                scenario["means"] = self._means(row, f"scenarios[{index}].means")
        if "probability" in study:
            study["sizing"], self._inputs["sizing"] = (
                {"probability": study.pop("probability")},
                "study.probability",
            )
        compare = [_variant(trial, changes) for changes in self._table("compare", "compare")]
        return {"trial": trial, "scenarios": scenarios, "compare": compare, "equal_allocation": False} | study

    def place(self, faults: Iterable[Fault], within: str = "") -> None:
        """Put each fault beside the nearest input that its path leads to."""
        known = set(self.faults)
        for fault in faults:
            path = whole = f"{within}.{fault.field or ''}".strip(".")
            while path and path not in self._inputs:
                path = path[: max(path.rfind("."), path.rfind("["), 0)]
            name, rest = self._inputs.get(path, ""), whole[len(path) :].lstrip(".")
            if name not in known:
                self.faults.setdefault(name, []).append(f"{rest}: {fault.message}" if rest else fault.message)

    def _table(self, name: str, path: str) -> list[dict[str, Any]]:
        self._inputs[path] = name
        rows = enumerate(self.rows[name])
        return [self._read(f"{name}.{row}", TABLES[name].fields, f"{path}[{index}]") for index, row in rows]

    def _read(self, prefix: str, fields: tuple[Field, ...], path: str) -> dict[str, Any]:
        document: dict[str, Any] = {}
        self._inputs[path] = "" if prefix in ("trial", "study") else prefix
        for field in fields:
            name = self._inputs[f"{path}.{field.name}".lstrip(".")] = f"{prefix}.{field.name}"
            if text := self.values.get(name, "").strip():
                try:
                    document |= self._value(field, text)
                except Invalid as error:
                    self.faults[name] = [error.detail.removeprefix("the body ")]
        return document

    def _value(self, field: Field, text: str) -> dict[str, Any]:
        if field.kind == "json":
            value = parsed_json(text.encode())
            if field.name == OTHER and not isinstance(value, dict):
                raise Invalid('must be a JSON object, as in {"field": 1}')
            return value if field.name == OTHER else {field.name: value}
        if field.kind == "endpoint":
            return {field.name: self.name("endpoints", text)}
        return {field.name: _number(text) if field.kind == "number" else field.kind == "tick" or text}

    def _means(self, scenario: str, path: str) -> dict[str, dict[str, Any]]:
        means: dict[str, dict[str, Any]] = {}
        for a in self.rows["arms"]:
            for e in self.rows["endpoints"]:
                arm, endpoint, name = (
                    self.name("arms", a),
                    self.name("endpoints", e),
                    f"means.{scenario}.{a}.{e}",
                )
                if arm and endpoint:
                    self._inputs[f"{path}.{arm}.{endpoint}"] = name
                    means.setdefault(arm, {})[endpoint] = _number(self.values.get(name, ""))
        return means


def _number(text: str) -> int | float | str:
    """Text that is no number is left for the request's own check to refuse."""
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return "" if value is None or value is False else json.dumps(value, ensure_ascii=False).removesuffix(".0")


def _texts(prefix: str, fields: tuple[Field, ...], document: Mapping[str, Any]) -> dict[str, str]:
    names = [field.name for field in fields]
    rest = {name: value for name, value in document.items() if name not in names}
    return {
        f"{prefix}.{name}": _text(rest or None if name == OTHER else document.get(name)) for name in names
    }


def _variant(trial: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    name = ", ".join(f"{field} {value}".replace("_", " ") for field, value in changes.items())
    # Another algorithm may not have this stopping rule, so it gets its own default.
    rule = {"stopping": None} if "algorithm" in changes else {}
    return trial | {"name": name[: limits.NAME_LENGTH] or "No changes"} | rule | changes


def _changes(trial: Mapping[str, Any], other: Mapping[str, Any]) -> dict[str, Any]:
    changes = {name: other.get(name) for name in {**trial, **other} if other.get(name) != trial.get(name)}
    return changes | ({"stopping": other.get("stopping")} if "algorithm" in changes else {})
