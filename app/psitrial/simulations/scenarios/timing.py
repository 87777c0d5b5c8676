"""When a scenario's values arrive, and when its participants leave.

Time is in ticks: one participant can be enrolled in each.
"""

from typing import NamedTuple

import numpy as np

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.scales import scale_of
from psitrial.definition.windows import windows_of
from psitrial.engine.compiled import Floats, Ints
from psitrial.simulations.scenarios.scenario import Scenario, delays_of, for_arm

# A value with no delay still arrives after its participant is enrolled.
_INSTANT = 1e-3


class Arrivals(NamedTuple):
    """[participant, endpoint]. Waits are from enrolment."""

    counted: Floats  # what a look takes
    wait: Floats
    recorded: Floats  # what a safety rule sees
    recorded_wait: Floats


class Timing:
    def __init__(self, definition: TrialDefinition, scenario: Scenario) -> None:
        names, rate, delay = (
            definition.endpoint_names,
            scenario.recruitment_rate,
            delays_of(scenario, definition),
        )
        self._event = np.array([s.sign * (1 - s.offset) for s in map(scale_of, definition.endpoints)])
        self._delay = np.array([delay.get(name, 0.0) for name in names]) * rate
        self._event_delay = np.array([(delay | scenario.event_delay).get(name, 0.0) for name in names]) * rate
        self.windows = tuple(
            window._replace(length=max(float(self._delay[window.endpoint]), _INSTANT))
            for window in windows_of(definition)
        )
        self.hazard: Floats | None = None  # of leaving, by arm
        if dropout := scenario.dropout:
            shares = np.array([for_arm(dropout.share, arm, 0.0) for arm in definition.arm_names])
            self.hazard = -np.log1p(-shares) / ((dropout.over or max(delay.values())) * rate)

    def stays(self, patience: Floats, arms: Ints) -> Floats:
        """How long each stays, from a standard exponential draw."""
        assert self.hazard is not None
        with np.errstate(divide="ignore"):
            return np.asarray(np.maximum(patience / self.hazard[arms], _INSTANT))

    def arrivals(self, values: Floats, stays: Floats | None) -> Arrivals:
        wait = np.maximum(np.where(values == self._event, self._event_delay, self._delay), _INSTANT)
        for endpoint, length, _, _, clock in self.windows:
            if clock is not None:
                wait[:, endpoint] = np.maximum(
                    np.nan_to_num(clock.progress(values[:, endpoint])[1], nan=1) * length, _INSTANT
                )
        if stays is None:
            return Arrivals(values, wait, values, wait)
        recorded, wait = np.where(wait <= stays[:, None], values, np.nan), np.minimum(wait, stays[:, None])
        found = Arrivals(recorded.copy(), wait.copy(), recorded, wait)
        for window in self.windows:
            if window.clock is not None:
                cut = np.isnan(recorded[:, window.endpoint]) & ~np.isnan(values[:, window.endpoint])
                so_far = window.clock.event_free_for(stays[cut] / window.length)
                found.counted[cut, window.endpoint] = recorded[cut, window.endpoint] = so_far
                continue
            early = stays < window.length
            found.counted[early, window.endpoint] = window.if_left
            found.wait[early, window.endpoint] = stays[early]
        return found

    def with_leavers(self, means: Floats) -> Floats:
        """True means [arm, endpoint] where someone who leaves early counts as a failure."""
        if self.hazard is None:
            return means
        means = means.copy()
        for endpoint, length, _, if_left, _ in self.windows:
            if not np.isnan(if_left):
                means[:, endpoint] = if_left + np.exp(-self.hazard * length) * (means[:, endpoint] - if_left)
        return means
