"""What an input is: some cells of text, and the way between them and one field of a JSON document."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypeVar

from psitrial.definition.covariates import SITE
from psitrial.definition.families.base import EndpointFamily
from psitrial.definition.families.registry import FAMILIES, PLAIN_NUMBER
from psitrial.service.web.design.form import typed
from psitrial.service.web.design.form.sheet import Sheet

T = TypeVar("T")
Document = dict[str, Any]
# A choice whose value begins so shows other inputs, and puts nothing in the document itself.
SWITCH = "_"


class At(NamedTuple):
    """One row of a sheet. The trial and the study are a row each."""

    sheet: Sheet
    prefix: str

    def __call__(self, name: str) -> str:
        return self.sheet.values.get(f"{self.prefix}.{name}", "").strip()

    def has(self, name: str) -> bool:
        """Whether any cell of that input holds anything."""
        start = f"{self.prefix}.{name}."
        return any(text for cell, text in self.sheet.values.items() if f"{cell}.".startswith(start))

    def trial(self, name: str) -> str:
        return At(self.sheet, "trial")(name)

    def rows(self, table: str) -> list["At"]:
        if table in ("trial", "study"):
            return [At(self.sheet, table)]
        return [At(self.sheet, f"{table}.{key}") for key in self.sheet.keys(table)]

    @property
    def key(self) -> str:
        return self.prefix.rpartition(".")[2]

    @property
    def title(self) -> str:
        return self("name") or "(no name)"

    @property
    def family(self) -> EndpointFamily:
        """The family of this row's endpoint, or of the endpoint that the row names."""
        kind = self("type") or At(self.sheet, f"endpoints.{self('endpoint')}")("type")
        return FAMILIES.get(kind, PLAIN_NUMBER)


class _AtVisit(At):
    """An endpoint's row, as one of its visits."""

    place: int
    visit: str

    def __call__(self, name: str) -> str:
        return super().__call__(name) + (f"_{self.visit}" if name == "name" else "")

    @property
    def key(self) -> str:
        return f"{super().key}.v{self.place}"


def endpoints_and_visits(scenario: At) -> list[At]:
    """Each endpoint, and then each of its visits if the scenario says that they differ."""
    rows = []
    for endpoint in scenario.rows("endpoints"):
        rows.append(endpoint)
        for place, visit in enumerate(typed.words(endpoint("visits")) if scenario("by_visit") else ()):
            rows.append(row := _AtVisit(*endpoint))
            row.place, row.visit = place, visit
    return rows


Test = Callable[[At], object]


def fixed(source: T | Callable[[At], T], at: At) -> T:
    return source(at) if callable(source) else source


class Cell(NamedTuple):
    suffix: str = ""  # of its name
    place: tuple[str, ...] = ()  # in the field's value. A cell stands in for blank ones below its place
    row: str = ""
    column: str = ""


class Option(NamedTuple):
    label: str
    help: str = ""


Options = Mapping[str, str | Option]


@dataclass(frozen=True)
class Kind:
    widget: Literal["text", "number", "tick", "select", "cards", "kept", "lines"]
    parse: Callable[[str], Any] = str
    options: Options | Callable[[At], Options] = field(default_factory=dict)
    cells: Callable[[At], Sequence[Cell]] = lambda at: (Cell(),)
    # Between what the cells give and the field's value, where those differ.
    pack: Callable[[At, Any], Any] = lambda at, value: value
    unpack: Callable[[At, Any], Any] = lambda at, value: value
    is_grid: bool = False

    def choices(self, at: At) -> dict[str, Option]:
        found = fixed(self.options, at).items()
        return {value: Option(said) if isinstance(said, str) else said for value, said in found}


TEXT, TICK = Kind("text"), Kind("tick", bool)
NUMBER, WHOLE = Kind("number", typed.number), Kind("number", typed.whole_number)
WORDS, LEVELS = Kind("text", typed.words), Kind("text", typed.levels)
LEVEL = Kind("text", lambda text: typed.levels(f"{text};")[0] if text.strip("; ") else text)
NUMBERS = Kind("text", typed.numbers, unpack=lambda at, value: value if isinstance(value, list) else None)
LINES = Kind(
    "lines",
    lambda text: [line for line in text.splitlines() if line.strip()],
    unpack=lambda at, lines: "\n".join(lines),
)
# What is not typed but found: a study's calibration, or a file's rows.
KEPT = Kind("kept", json.loads, unpack=lambda at, value: json.dumps(value))


def choice(options: Options | Callable[[At], Options], *, cards: bool = False, **more: Any) -> Kind:
    return Kind("cards" if cards else "select", options=options, **more)


def or_default(name: str, **labels: str) -> Kind:
    """The first is what leaving it out means. It is written only if it came so, or a hash would move."""
    first = next(iter(labels))
    return choice(lambda at: {"" if v == first != at(name) else v: label for v, label in labels.items()})


def pick(table: str, only: Test = bool, **others: str) -> Kind:
    """One row of a table, by whatever name it has now. `others` are switches."""

    def pack(at: At, key: str) -> str | None:
        return at.sheet.name(table, key) if key in at.sheet.keys(table) else None

    def unpack(at: At, name: str) -> str | None:
        return next((row.key for row in at.rows(table) if row("name") == name), None)

    def options(at: At) -> Options:
        rows = {row.key: row.title for row in at.rows(table) if only(row)}
        return {"": "Choose…", **rows, **{SWITCH + name: label for name, label in others.items()}}

    return Kind("select", options=options, pack=pack, unpack=unpack)


def grid(cells: Callable[[At], Iterator[Cell]], **more: Any) -> Kind:
    return Kind("number", typed.number, cells=lambda at: list(cells(at)), is_grid=True, **more)


def each(table: str, only: Test = bool) -> Kind:
    """A number for each row of a table."""
    return grid(lambda at: (Cell(f".{r.key}", (r("name"),), "", r.title) for r in at.rows(table) if only(r)))


def covariates(only: Test = bool) -> Kind:
    """A list of their names. A tick holds its place in the list, so that the order is kept."""

    def cells(at: At) -> list[Cell]:
        keys = {SITE: SITE} | {row.title: row.key for row in at.rows("covariates") if only(row)}
        return [Cell(f".{key}", (name,), "", name) for name, key in keys.items()]

    return Kind(
        "tick",
        cells=cells,
        pack=lambda at, ticked: sorted(ticked, key=ticked.get),
        unpack=lambda at, names: {name: f"{place:03}" for place, name in enumerate(names)},
        is_grid=True,
    )


def by_endpoint_and_arm(only: Test = bool) -> Kind:
    """A number for all arms or, if the row says that they differ, for each."""

    def cells(at: At) -> Iterator[Cell]:
        endpoints, arms = (
            list(filter(only, endpoints_and_visits(at))),
            at.rows("arms") if at("by_arm") else [],
        )
        yield from (Cell(f".{e.key}", (e("name"),), "All arms" if arms else "", e.title) for e in endpoints)
        for a in arms:
            yield from (
                Cell(f".{e.key}.{a.key}", (e("name"), a("name")), a.title, e.title) for e in endpoints
            )

    return grid(cells)


def _by_arm(at: At) -> Iterator[Cell]:
    yield Cell(column="All arms")
    yield from (Cell(f".{a.key}", (a("name"),), "", a.title) for a in at.rows("arms") if at("by_arm"))


def _means(at: At) -> Iterator[Cell]:
    endpoints = at.rows("endpoints")
    for a in at.rows("arms"):
        yield from (Cell(f".{a.key}.{e.key}", (a("name"), e("name")), a.title, e.title) for e in endpoints)


def _shares(at: At) -> Iterator[Cell]:
    for e in filter(lambda endpoint: "levels" in endpoint.family.own_fields, at.rows("endpoints")):
        for a in at.rows("arms"):
            yield Cell(f".{e.key}.{a.key}", (e("name"), a("name")), f"{e.title}: {a.title}", "Shares")


def _pairs(at: At) -> Iterator[Cell]:
    endpoints = at.rows("endpoints")
    for i, one in enumerate(endpoints):
        for j, other in enumerate(endpoints[:i]):
            keys = ".".join(sorted((one.key, other.key)))
            yield Cell(f".{keys}", (f"{j} {i}",), "", f"{other.title} and {one.title}")


def _matrix(at: At, pairs: Mapping[str, float]) -> list[list[float]]:
    size = range(len(at.rows("endpoints")))
    return [[pairs.get(f"{min(i, j)} {max(i, j)}", float(i == j)) for j in size] for i in size]


BY_VISIT = grid(lambda at: (Cell(f".{e.key}", (e("name"),), "", e.title) for e in endpoints_and_visits(at)))
MEANS, BY_ARM = grid(_means), grid(_by_arm)
SHARES = replace(grid(_shares), widget="text", parse=typed.numbers)
RANGE = grid(
    lambda at: iter([Cell(".low", ("0",), "", "Lowest"), Cell(".high", ("1",), "", "Highest")]),
    pack=lambda at, ends: [ends.get("0"), ends.get("1")],
    unpack=lambda at, ends: {"0": ends[0], "1": ends[1]},
)
CORRELATION = grid(
    _pairs,
    pack=_matrix,
    unpack=lambda at, rows: {f"{i} {j}": x for i, row in enumerate(rows) for j, x in enumerate(row)},
)


@dataclass(frozen=True)
class Input:
    path: str  # of its field, within its row's JSON. A switch has none, but a `name`
    label: str | Callable[[At], str]
    help: str | Callable[[At], str]
    kind: Kind = NUMBER
    when: Test = bool  # whether it applies. If not it is hidden, and what it holds is kept but not used
    required: bool = False
    default: str = ""  # its text in a new row, and where a document leaves it out
    name: str = ""  # of its cell, if that is not its path
    derive: Callable[[Document], Any] | None = None  # its text from its row's JSON, where not its field's
    blank: str | Callable[[At], str] = ""  # what leaving it blank means

    @property
    def key(self) -> str:
        return self.name or self.path

    def cell(self, at: At) -> str:
        return f"{at.prefix}.{self.key}"

    def cells(self, at: At) -> dict[str, Cell]:
        return {self.cell(at) + cell.suffix: cell for cell in self.kind.cells(at)}

    def said(self, at: At, text: str) -> str:
        """A cell's text as its reader sees it."""
        if self.kind.widget == "tick":
            return "yes" if text else "no"
        return self.kind.choices(at).get(text, Option(text or fixed(self.blank, at) or "none")).label

    def is_shown(self, at: At) -> bool:
        if f"{at.prefix}.{self.path}" in at.sheet.pinned:
            texts = [at.sheet.values.get(name, "") for name in self.cells(at)]
            if any(text not in ("", self.default) for text in texts):
                return True
        return bool(self.when(at) and self.kind.cells(at))


class RowKind(NamedTuple):
    """What the rows of one of the form's tables are, such as arms, and how many there may be."""

    noun: str
    most: int
    fewest: int = 0
    ordered: bool = False


class Group(NamedTuple):
    """Inputs that stand together, once for each row of their table."""

    table: str
    title: str
    inputs: Sequence[Input]
    note: str = ""
    edits: bool = False  # its rows are added and removed here
    folded: bool = False  # few need it
    more: Sequence[Input] = ()  # folded away within each row
    more_title: str = ""


class FormStep(NamedTuple):
    slug: str
    title: str
    lead: str
    groups: Sequence[Group]
