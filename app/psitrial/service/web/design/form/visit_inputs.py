"""An endpoint's visits, and what a scenario says of them."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import Any

from psitrial.service.web.design.form import typed
from psitrial.service.web.design.form.inputs import MEANS, TEXT, TICK, WORDS, At, Cell, Document, Input, grid
from psitrial.service.web.design.form.options import has_sd, is_modelled, is_staged


def _visits(endpoint: At) -> list[str]:
    return typed.words(endpoint("visits")) if has_sd(endpoint) and is_staged(endpoint) else []


def _repeated(at: At) -> list[At]:
    return list(filter(_visits, at.rows("endpoints")))


def _primary(endpoint: At) -> str:
    return endpoint("primary_visit") or _visits(endpoint)[-1]


def _means(at: At) -> Iterator[Cell]:
    for a in at.rows("arms"):
        for e in _repeated(at):
            for n, visit in enumerate(_visits(e)):
                if visit != _primary(e):
                    place = a("name"), f"{e('name')}_{visit}"
                    yield Cell(f".{a.key}.{e.key}.{n}", place, a.title, f"{e.title} at {visit}")


def _at_primary_visits(at: At, means: Document) -> Document:
    """A primary visit's mean may have been given under its heading."""
    names = {f"{e('name')}_{_primary(e)}": e("name") for e in _repeated(at)}
    return {arm: {names.get(name, name): mean for name, mean in own.items()} for arm, own in means.items()}


def _correlations(at: At) -> Iterator[Cell]:
    for e in _repeated(at):
        yield Cell(f".{e.key}", (e("name"), "correlation"), "", f"{e.title}: any two")
        for (i, one), (j, other) in combinations(enumerate(_visits(e)), 2) if at("by_visit") else ():
            place = e("name"), "correlation", f"{i} {j}"
            yield Cell(f".{e.key}.{i}.{j}", place, "", f"{e.title}: {one} and {other}")


def _as_matrices(at: At, visits: Document) -> Document:
    def whole(pairs: Any, size: int) -> Any:
        if not isinstance(pairs, dict):
            return pairs
        return [
            [pairs.get(f"{min(i, j)} {max(i, j)}", float(i == j)) for j in range(size)] for i in range(size)
        ]

    sizes = {e("name"): len(_visits(e)) for e in _repeated(at)}
    return {name: {"correlation": whole(own["correlation"], sizes[name])} for name, own in visits.items()}


def _as_pairs(at: At, visits: Document) -> Document:
    def pairs(given: Any) -> Any:
        if not isinstance(given, list):
            return given
        return {f"{i} {j}": each for i, row in enumerate(given) for j, each in enumerate(row)}

    return {name: {"correlation": pairs(own.get("correlation"))} for name, own in visits.items()}


def _differs_by_visit(scenario: Document) -> bool:
    """A visit's name has an underscore. An endpoint's may too, which only shows some blank cells."""
    settings = [scenario.get(field, {}) for field in ("sd", "missing", "delay")]
    settings += [(scenario.get("drift") or {}).get("change", {})]
    settings += [
        own.get(field, {})
        for own in scenario.get("baseline", {}).values()
        for field in ("correlation", "effects")
    ]
    has_matrix = any(isinstance(own.get("correlation"), list) for own in scenario.get("visits", {}).values())
    return has_matrix or any("_" in name for setting in settings for name in setting)


def _dropout(at: At) -> Iterator[Cell]:
    endpoints, arms = _repeated(at), at.rows("arms") if at("by_arm") else []
    yield from (
        Cell(f".{e.key}", (e("name"), "dropout"), "All arms" if arms else "", e.title) for e in endpoints
    )
    for a in arms:
        yield from (
            Cell(f".{e.key}.{a.key}", (e("name"), "dropout", a("name")), a.title, e.title) for e in endpoints
        )


def _odds_ratios(at: At) -> Iterator[Cell]:
    return (Cell(f".{e.key}", (e("name"), "odds_ratio"), "", e.title) for e in _repeated(at))


PRIMARY_MEANS = replace(MEANS, unpack=_at_primary_visits)

# fmt: off
VISITS = (
    Input("visits", "Visits", "After baseline, in order, such as w2, w4, w8. A mixed model uses them all.",
          WORDS, lambda at: has_sd(at) and is_staged(at), blank="measured once"),
    Input("primary_visit", "Primary visit", "Claims are about it. No look waits for a later one.", TEXT,
          _visits, blank="the last"),
)
VISIT_MEANS = Input("means", "And at the other visits", "Blank is as at the primary visit, above.",
                    grid(_means), is_modelled, name="visit_means")
BY_VISIT_TICK = Input("", "What follows differs by visit", "A visit left blank follows its endpoint.", TICK,
                      _repeated, name="by_visit", derive=_differs_by_visit)
OVER_VISITS = (
    Input("visits", "Correlation between visits", "All blank is 0.5. A blank pair is as any two, or else 0.",
          grid(_correlations, pack=_as_matrices, unpack=_as_pairs), is_modelled, name="visit_correlation"),
    Input("visits", "Share who leave before the primary visit", "Such as 0.15. They miss every later visit.",
          grid(_dropout), name="visit_dropout"),
    Input("visits", "Odds ratio of leaving", "For each SD by which the last value was worse. Blank is 1.",
          grid(_odds_ratios), name="visit_odds"),
)
# fmt: on
