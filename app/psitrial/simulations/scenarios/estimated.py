"""The truth of endpoints whose estimate is no average, and the shares of an ordinal one's levels."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.families.registry import family_of
from psitrial.definition.parts.endpoint import Endpoint
from psitrial.definition.visits import visit_models
from psitrial.engine.baseline.mixed import FEWEST_VALUES, mixed_fit
from psitrial.engine.compiled import Floats, Ints
from psitrial.engine.families.estimated import Estimated, Model, Weighted
from psitrial.engine.problem import NOBODY, Event
from psitrial.errors import Fault, quoted, unknown

# By endpoint, arm and level.
Shares = Mapping[str, Mapping[str, list[float]]]
# From an endpoint, some arms, a scenario's field and a default, to each arm's setting.
Settings = Callable[[str, Sequence[str], str, float], list[float]]


def share_faults(shares: Shares, endpoints: Mapping[str, Endpoint], arms: Sequence[str]) -> Iterator[Fault]:
    for name, by_arm in shares.items():
        if name not in endpoints:
            yield Fault(unknown("endpoint", name, list(endpoints)), "shares")
        elif not (levels := family_of(endpoints[name]).levels):
            yield Fault("only an ordinal endpoint has levels; remove it", f"shares.{name}")
        else:
            for arm, own in by_arm.items():
                if arm not in arms:
                    yield Fault(unknown("arm", arm, arms), f"shares.{name}")
                elif len(own) != len(levels) or not math.isclose(sum(own), 1, abs_tol=0.011):
                    message = f"give {len(levels)} shares that add up to 1, in the order of the levels"
                    yield Fault(message, f"shares.{name}.{arm}")


def lacking_shares(shares: Shares, trial: TrialDefinition) -> Iterator[Fault]:
    """A limit on the share at some levels means nothing under the equal shares that are the default."""
    needed = [arm.name for arm in trial.arms if arm.control] or trial.arm_names
    for name in dict.fromkeys(str(c.endpoint) for c in trial.constraints if c.from_level is not None):
        if arm := next((arm for arm in needed if arm not in shares.get(name, {})), None):
            yield Fault(
                f"a constraint limits a share of its levels, so give those of {quoted(arm)}", f"shares.{name}"
            )


class Estimates:
    """By column. For most trials there are none."""

    def __init__(self, definition: TrialDefinition) -> None:
        self._definition = definition
        self._control = next((place for place, arm in enumerate(definition.arms) if arm.control), NOBODY)
        statistics = (family_of(endpoint).statistics for endpoint in definition.endpoints)
        self.families = {e: family for e, family in enumerate(statistics) if isinstance(family, Estimated)}
        self._rows: dict[int, list[Weighted]] = {}

    def models(self, shares: Shares, settings: Settings) -> dict[int, Model]:
        models = {}
        for column, statistics in self.families.items():
            endpoint = self._definition.endpoints[column]
            given = (shares.get(endpoint.name, {}).get(arm) for arm in self._definition.arm_names)
            ordered = [own and family_of(endpoint).in_engine_order(own) for own in given]
            by_arm = partial(settings, endpoint.name, self._definition.arm_names)
            models[column] = family_of(endpoint).shaped(statistics.model(ordered, self._control), by_arm)
        return models

    def resampled(self, means: Floats, rows: Floats, arms: Ints, weights: Floats) -> Floats:
        """The rows' `means` [arm, endpoint], put right."""
        for column, family in self.families.items():
            kept = [(arms == arm) & ~np.isnan(rows[:, column]) for arm in range(len(means))]
            self._rows[column] = [Weighted(rows[own, column], weights[own]) for own in kept]
            means[:, column] = family.true_means(self._rows[column], self._control)
        for column, (columns, _) in visit_models(self._definition).items():
            # Rows that lack some visits are taken to be missing at random, as the analysis takes them.
            seen = ~np.isnan(rows[:, column])
            sizes = np.bincount(arms[seen], minlength=len(means))
            if seen.all() or sizes.min() < FEWEST_VALUES:
                continue
            if fit := mixed_fit(rows[:, columns], visit := columns.index(column), arms):
                means[:, column] += fit.means(visit) - np.bincount(arms[seen], rows[seen, column]) / sizes
        return means

    def shares_above(self, event: Event) -> Floats:
        """By arm, of the resampled rows."""
        arms = self._rows[event.endpoint]
        return np.array([np.average(values > event.cut, weights=weights) for values, weights in arms])

    def event_rates(self, means: Floats) -> Floats:
        rates = means.copy()
        for column, family in self.families.items():
            rates[:, column] = family.event_rates(means[:, column], self._rows.get(column))
        return rates
