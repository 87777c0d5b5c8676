"""A scenario's baseline values. One field of its JSON takes three inputs."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from psitrial.definition.covariates import SITE
from psitrial.service.web.design.form import typed
from psitrial.service.web.design.form.barring_inputs import eligible_sites
from psitrial.service.web.design.form.inputs import (
    WORDS,
    At,
    Cell,
    Document,
    Input,
    endpoints_and_visits,
    grid,
)
from psitrial.service.web.design.form.options import is_category, is_modelled, uses_baseline
from psitrial.simulations.scenarios.barring import OTHER_SITES
from psitrial.simulations.scenarios.influence import SITES


def _lists_sites(at: At) -> bool:
    return any(row("name") == SITE and row("levels") for row in at.rows("covariates"))


def _uses_unlisted_sites(at: At) -> bool:
    if _lists_sites(at):
        return False
    is_adjusted_for = any(endpoint(f"adjust_for.{SITE}") for endpoint in at.rows("endpoints"))
    is_declared = any(row("name") == SITE for row in at.rows("covariates"))
    return (
        is_declared
        or bool(eligible_sites(at))
        or (uses_baseline(at) and bool(is_adjusted_for or at.trial(f"strata.{SITE}")))
    )


def _default_sites(at: At) -> list[str]:
    return [*named, OTHER_SITES] if (named := eligible_sites(at)) else SITES


def _categories(at: At) -> dict[str, tuple[str, list[str]]]:
    """By name: a key for its cells, and its levels."""
    found = {
        row("name"): (row.key, typed.words(row("levels")))
        for row in at.rows("covariates")
        if is_category(row)
    }
    if _uses_unlisted_sites(at):
        found[SITE] = SITE, typed.words(at("sites")) or _default_sites(at)
    return found


def _correlations(at: At) -> Iterator[Cell]:
    for row in at.rows("covariates"):
        for e in endpoints_and_visits(at) if not is_category(row) else ():
            yield Cell(f".{row.key}.{e.key}", (row("name"), "correlation", e("name")), row.title, e.title)


def _levels(at: At) -> Iterator[Cell]:
    for name, (key, levels) in _categories(at).items():
        for n, level in enumerate(levels):
            row = f"{name}: {level}"
            yield Cell(f".{key}.{n}", (name, "shares", level), row, "Share")
            for e in endpoints_and_visits(at):
                yield Cell(
                    f".{key}.{n}.{e.key}", (name, "effects", e("name"), level), row, f"Effect on {e.title}"
                )


def _by_name(at: At, baseline: Document) -> Document:
    """Levels may have been given as lists."""

    def named(value: Any, levels: list[str]) -> Any:
        if isinstance(value, dict):
            return {key: named(part, levels) for key, part in value.items()}
        return dict(zip(levels, value, strict=False)) if isinstance(value, list) else value

    return {name: named(baseline.get(name), levels) for name, (_, levels) in _categories(at).items()}


def _sites_of(at: At, baseline: Document) -> list[str] | None:
    shares = None if _lists_sites(at) else baseline.get(SITE, {}).get("shares")
    return (
        [f"Site {n + 1}" for n in range(len(shares))] if isinstance(shares, list) else shares and list(shares)
    )


_SITES = replace(
    WORDS,
    pack=lambda at, sites: {SITE: {"shares": dict.fromkeys(sites, 1 / max(len(sites), 1))}},
    unpack=_sites_of,
)

# fmt: off
BASELINE = (
    Input("baseline", "Correlation with a baseline number", "From −1 to 1. Adjustment gains from it.",
          grid(_correlations), is_modelled, name="ties"),
    Input("baseline", "Sites", "Their names, between commas.", _SITES,
          lambda at: is_modelled(at) and _uses_unlisted_sites(at), name="sites",
          blank=lambda at: "those named, and one more" if eligible_sites(at) else "five, alike"),
    Input("baseline", "Baseline categories", "Blank shares are equal. An effect adds to the mean or rate, "
          "and is a ratio for a titre.", grid(_levels, unpack=_by_name), is_modelled, name="levels"),
)
# fmt: on
