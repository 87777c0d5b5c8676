"""Who can have each arm, in a design and in a scenario."""

from collections.abc import Iterator
from dataclasses import replace

from psitrial.definition.covariates import SITE
from psitrial.service.web.design.form import typed
from psitrial.service.web.design.form.inputs import At, Cell, Group, Input, endpoints_and_visits, grid
from psitrial.service.web.design.form.options import is_category, is_modelled, uses_baseline


def _factors(at: At) -> Iterator[Cell]:
    keys = {SITE: SITE} | {row.title: row.key for row in at.rows("covariates") if is_category(row)}
    return (Cell(f".{key}", (name,), "", name) for name, key in keys.items())


def _exclusions(at: At) -> Iterator[Cell]:
    for a in at.rows("arms"):
        yield Cell(f".{a.key}", (a("name"), "share"), a.title, "Share")
        for e in endpoints_and_visits(at):
            yield Cell(
                f".{a.key}.{e.key}", (a("name"), "effects", e("name")), a.title, f"Effect on {e.title}"
            )


def eligible_sites(at: At) -> list[str]:
    """Those that some arm is limited to."""
    return list(dict.fromkeys(site for a in at.rows("arms") for site in typed.words(a(f"eligible.{SITE}"))))


# fmt: off
ELIGIBLE = Group("arms", "Arms that not everyone can have", folded=True, inputs=[
    Input("eligible", "Only for", "The sites or levels that allow this arm, between commas. Blank is all.",
          replace(grid(_factors), widget="text", parse=typed.words),
          lambda at: uses_baseline(at) or at.has("eligible")),
])
EXCLUSIONS = Input(
    "exclude_arms", "Participants who cannot have an arm", "The share for whom a site excludes it, and how "
    "their mean or rate differs from the others'. That is a ratio for a titre.", grid(_exclusions),
    lambda at: is_modelled(at) and (uses_baseline(at) or at.has("exclude_arms")),
)
# fmt: on
