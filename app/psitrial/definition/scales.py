"""Between the users' units and the engine's, where higher is better and lognormal values are logs."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.events import event_measures
from psitrial.definition.families.base import EndpointFamily
from psitrial.definition.families.registry import PLAIN_NUMBER, family_of
from psitrial.definition.parts.endpoint import Endpoint
from psitrial.engine.compiled import Floats


class Scale(NamedTuple):
    """user = offset + sign · engine, or the exponential of that."""

    sign: float
    offset: float
    log: bool

    def level(self, value: float) -> float:
        """A mean or a limit, on the engine's scale."""
        return self.sign * ((math.log(value) if self.log else value) - self.offset)

    def size(self, value: float | None) -> float:
        """A margin or a tolerance, on the engine's scale."""
        return 0.0 if value is None else math.log(value) if self.log else value

    def user_level(self, value: float) -> float:
        is_zero = self.log and self.sign * value == -math.inf
        return 0.0 if is_zero else self.user_difference(value + self.sign * self.offset)

    def user_difference(self, value: float) -> float:
        """A difference between arms; a ratio on a log scale."""
        # The clip keeps a bound from very little data finite and above zero.
        return math.exp(min(max(self.sign * value, -700), 700)) if self.log else self.sign * value + 0.0


def scale_of(endpoint: Endpoint) -> Scale:
    family, lower = family_of(endpoint), endpoint.lower_is_better
    return Scale(-1.0 if lower else 1.0, family.mirror if lower else 0.0, family.log)


def sum_weights(definition: TrialDefinition, weights: Mapping[str, float] | None) -> list[float]:
    return [(weights or {}).get(name, 0.0) for name in definition.endpoint_names]


def measure_scales(definition: TrialDefinition) -> list[Scale]:
    """For the endpoints, then for each weighted sum or event."""
    scales = [scale_of(endpoint) for endpoint in definition.endpoints]
    offsets = [scale.offset for scale in scales]
    sums = [sum_weights(definition, weights) for weights in definition.sums]
    scales += [Scale(1.0, float(np.dot(row, offsets)), False) for row in sums]
    for measure, event in event_measures(definition).items():
        scales[measure] = Scale(1.0, 0.0, event.family.log)
    return scales


def measure_families(definition: TrialDefinition) -> list[EndpointFamily]:
    families = [*map(family_of, definition.endpoints), *(PLAIN_NUMBER for _ in definition.sums)]
    for measure, event in event_measures(definition).items():
        families[measure] = event.family
    return families


def to_engine(definition: TrialDefinition, values: Floats, *, coded: bool = False) -> Floats:
    """Means [..., endpoint] in the users' units, or participants' values if `coded`. NaN stays NaN."""
    result = np.array(values, dtype=np.float64, order="C")
    for column, endpoint in enumerate(definition.endpoints):
        scale = scale_of(endpoint)
        is_logged = scale.log and (not coded or family_of(endpoint).is_number)
        natural = np.log(result[..., column]) if is_logged else result[..., column]
        result[..., column] = scale.sign * (natural - scale.offset) + 0.0
    return result
