"""What a scenario says of a baseline value: how it is spread, and what it has to do with the endpoints."""

import math
from collections.abc import Iterator, Mapping
from typing import Annotated

import numpy as np
from pydantic import Field

from psitrial import limits
from psitrial.definition.covariates import Covariate
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.families.registry import family_of
from psitrial.definition.fields import Model, Name, Number
from psitrial.engine.compiled import Floats
from psitrial.errors import Fault, Message, quoted, unknown

# Where neither the design nor the scenario lists them.
SITES = [f"Site {number}" for number in range(1, 6)]
_MOST_COMBINATIONS = 10_000

Share = Annotated[float, Field(ge=0, le=1)]
_LEVELS = Field(max_length=limits.LEVELS)


class Influence(Model):
    """Levels go by name, or as a list in the order of the covariate's `levels`."""

    correlation: dict[Name, Annotated[float, Field(gt=-1, lt=1)]] = Field(
        {},
        description="Of a number, with each endpoint: with its log, or the normal variable under a binary.",
    )
    shares: Annotated[dict[Name, Share] | list[Share], _LEVELS] | None = Field(
        None, description="Of a category's levels. Default: equal."
    )
    effects: dict[Name, Annotated[dict[Name, Number] | list[Number], _LEVELS]] = Field(
        {},
        description="By endpoint, what each level adds to the mean or rate; a ratio for lognormal. They are "
        "centred, so `means` stay the arms' overall means. `sd` is that within a level.",
    )

    @property
    def is_category(self) -> bool:
        return self.shares is not None or bool(self.effects)

    def level_shares(self) -> dict[str, float]:
        assert isinstance(self.shares, dict), "it is spelt out"
        return self.shares

    def shifts(self, endpoint: str, log: bool) -> list[float]:
        """By level, centred, and in the users' direction."""
        effects, shares = self.effects.get(endpoint, {}), self.level_shares()
        assert isinstance(effects, dict), "it is spelt out"
        sizes = [math.log(effects.get(level, 1)) if log else effects.get(level, 0) for level in shares]
        centre = float(np.average(sizes, weights=list(shares.values())))
        return [size - centre for size in sizes]


def spelt_out(baseline: Mapping[str, Influence], trial: TrialDefinition) -> dict[str, Influence]:
    """With every covariate of the trial, and every level by its name."""
    covariates, spelt = {covariate.name: covariate for covariate in trial.baseline}, {}
    for name, influence in (dict(baseline) | {n: baseline.get(n, Influence()) for n in covariates}).items():
        covariate = covariates.get(name)
        if not (covariate.is_category if covariate else influence.is_category):
            spelt[name] = influence
            continue
        levels, shares = _levels(influence, covariate), influence.shares
        by_name = {
            endpoint: given if isinstance(given, dict) else dict(zip(levels, given, strict=True))
            for endpoint, given in influence.effects.items()
        }
        if not isinstance(shares, dict):
            shares = dict(zip(levels, shares or [1 / len(levels)] * len(levels), strict=True))
        spelt[name] = influence.model_copy(update={"shares": shares, "effects": by_name})
    return spelt


def _levels(influence: Influence, covariate: Covariate | None) -> list[str]:
    if covariate and covariate.levels:
        return covariate.levels
    if isinstance(influence.shares, dict):
        return list(influence.shares)
    return [f"Site {number + 1}" for number in range(len(influence.shares))] if influence.shares else SITES


def influence_faults(
    baseline: Mapping[str, Influence],
    trial: TrialDefinition,
    means: Mapping[str, Mapping[str, float]],
    correlation: list[list[float]] | None,
) -> Iterator[Fault]:
    """For sound means and correlation. A covariate that the trial lacks still has its effects."""
    covariates = {covariate.name: covariate for covariate in trial.baseline}
    faults = []
    for name, influence in baseline.items():
        found = _objections(influence, covariates.get(name), trial)
        faults += [Fault(message, f"baseline.{name}.{field}") for field, message in found]
    yield from faults or _joint_faults(spelt_out(baseline, trial), trial, means, correlation)


def _objections(
    influence: Influence, covariate: Covariate | None, trial: TrialDefinition
) -> Iterator[tuple[str, str]]:
    endpoints = {endpoint.name: endpoint for endpoint in trial.endpoints}
    for field in ("correlation", "effects"):
        if stray := next((name for name in getattr(influence, field) if name not in endpoints), None):
            yield field, unknown("endpoint", stray, list(endpoints))
            return
    if not (covariate.is_category if covariate else influence.is_category):
        if influence.is_category:
            yield (
                "effects" if influence.effects else "shares",
                Message("a number has a {`correlation`} instead"),
            )
        return
    if influence.correlation:
        yield "correlation", Message("a category has {`shares`} and {`effects`} instead")
    if covariate is None and not isinstance(influence.shares, dict):
        yield "shares", "the design does not list this category's levels; give each one's share by its name"
        return
    levels, shares = _levels(influence, covariate), influence.shares
    tables = {f"effects.{name}": effects for name, effects in influence.effects.items()}
    for field, table in (tables if shares is None else {"shares": shares} | tables).items():
        if isinstance(table, list) and len(table) != len(levels):
            yield field, f"give {len(levels)} numbers, one for each level, or give them by name"
        elif isinstance(table, dict) and (stray := next((key for key in table if key not in levels), None)):
            yield field, unknown("level", stray, levels)
    if shares is not None:
        sizes = _numbers(shares)
        if not math.isclose(sum(sizes), 1, abs_tol=0.011):
            yield "shares", "must add up to 1"
        elif np.count_nonzero(sizes) < 2:
            yield "shares", "this covariate would never vary; give at least two levels a share"
    for name, effects in influence.effects.items():
        if family_of(endpoints[name]).log and min(_numbers(effects), default=1) <= 0:
            yield f"effects.{name}", Message("are ratios above 0 on {a lognormal endpoint}, such as 0.8")


def _joint_faults(
    baseline: dict[str, Influence],
    trial: TrialDefinition,
    means: Mapping[str, Mapping[str, float]],
    correlation: list[list[float]] | None,
) -> Iterator[Fault]:
    ties = correlations(baseline, trial)
    if np.linalg.eigvalsh(np.array(correlation or np.eye(len(trial.endpoints))) - ties.T @ ties)[0] < 1e-9:
        yield Fault("no data can have these correlations together; move them nearer to 0", "baseline")
    categories = [influence for influence in baseline.values() if influence.effects]
    if math.prod(len(influence.level_shares()) for influence in categories) > _MOST_COMBINATIONS:
        yield Fault(
            f"levels with effects may have {_MOST_COMBINATIONS:,} combinations; use fewer", "baseline"
        )
    for endpoint in trial.endpoints:
        family = family_of(endpoint)
        shifts = [influence.shifts(endpoint.name, family.log) for influence in categories]
        low, high = family.possible_means
        for arm, by_endpoint in means.items() if shifts else ():
            mean = by_endpoint[endpoint.name]
            if mean + sum(map(min, shifts)) < low - 1e-12 or mean + sum(map(max, shifts)) > high + 1e-12:
                outside = f"take {quoted(endpoint.name)} of {quoted(arm)} outside {low:g} to {high:g}"
                yield Fault(f"the effects {outside}; use smaller ones", "baseline")
                return


def correlations(baseline: Mapping[str, Influence], trial: TrialDefinition) -> Floats:
    """[covariate, endpoint], in the users' direction. Zero for a category."""
    names = trial.endpoint_names
    table = [[influence.correlation.get(name, 0.0) for name in names] for influence in baseline.values()]
    return np.array(table, np.float64).reshape(len(baseline), len(names))


def _numbers(table: dict[str, float] | list[float]) -> list[float]:
    return list(table.values()) if isinstance(table, dict) else table
