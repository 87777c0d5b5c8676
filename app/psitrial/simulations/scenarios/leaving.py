"""Dropout between visits that depends on the last value seen, and so is missing at random."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.parts.endpoint import Endpoint
from psitrial.definition.visits import names_by_visit, repeated, up_to_primary
from psitrial.engine.compiled import Floats, Ints
from psitrial.simulations.scenarios.visits import OverVisits

# Of each arm: the participants on whom the chances are tuned to give the scenario's shares.
_TUNED_ON = 4_000
_NEVER = -700.0


class _Visit(NamedTuple):
    column: int
    log_odds: Floats  # by arm: of leaving just before it, after an average value or none
    mean: float
    slope: float  # of the later log odds, on its value


class Leaving:
    """Before each visit the same share of those who remain leave. They miss it, and all later ones."""

    def __init__(
        self, definition: TrialDefinition, visits: Mapping[str, OverVisits], draw: Callable[[Ints], Floats]
    ) -> None:
        arms = np.arange(len(definition.arms)).repeat(_TUNED_ON)
        values = draw(arms)
        self._endpoints = [
            _tuned(definition, endpoint, visits[endpoint.name], values, arms)
            for endpoint in repeated(definition)
            if endpoint.name in visits
        ]

    def lose(self, values: Floats, arms: Ints, chances: Floats) -> None:
        """Blank the values after each participant has left. `chances` are uniform, one for each value."""
        for visits in self._endpoints:
            gone, urge = np.zeros(len(arms), np.bool_), np.zeros(len(arms))
            for visit in visits:
                gone |= chances[:, visit.column] < expit(visit.log_odds[arms] + urge)
                values[gone, visit.column] = np.nan
                urge = _after(visit, values, urge)


def _after(visit: _Visit, values: Floats, urge: Floats) -> Floats:
    seen = values[:, visit.column]
    return np.where(np.isnan(seen), urge, visit.slope * (seen - visit.mean))


def _tuned(
    definition: TrialDefinition, endpoint: Endpoint, given: OverVisits, values: Floats, arms: Ints
) -> list[_Visit]:
    """One share for the whole trial has one rule for all arms, so a worse arm loses more."""
    names, steps = definition.arm_names, len(up_to_primary(endpoint))
    if isinstance(given.dropout, dict):
        groups = [([arm], given.dropout.get(name, 0.0)) for arm, name in enumerate(names)]
    else:
        groups = [(list(range(len(names))), given.dropout)]
    staying = np.array([arm.ratio for arm in definition.arms], np.float64)[arms]
    urge, visits = np.zeros(len(arms)), []
    for column in map(definition.endpoint_names.index, names_by_visit(endpoint).values()):
        log_odds = np.empty(len(names))
        for group, share in groups:
            own = np.isin(arms, group)
            log_odds[group] = _log_odds(1 - (1 - share) ** (1 / steps), urge[own], staying[own])
        by_arm = values[:, column].reshape(len(names), -1)
        sd = math.sqrt(float(np.nanvar(by_arm, axis=1).mean())) or 1.0
        visits.append(_Visit(column, log_odds, float(np.nanmean(by_arm)), -math.log(given.odds_ratio) / sd))
        staying, urge = staying * expit(-log_odds[arms] - urge), _after(visits[-1], values, urge)
    return visits


def _log_odds(share: float, urge: Floats, weights: Floats) -> float:
    from scipy.optimize import brentq

    if not share:
        return _NEVER - float(urge.max())
    reach = 50 + float(np.abs(urge).max())
    return float(
        brentq(lambda x: np.average(expit(x + urge), weights=weights) - share, -reach, reach, xtol=1e-6)
    )
