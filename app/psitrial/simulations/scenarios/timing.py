"""When a scenario's values arrive, and when its participants leave.

Time is in ticks: one participant can be enrolled in each.
"""

from typing import NamedTuple

import numpy as np

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.families.registry import family_of
from psitrial.definition.scales import scale_of
from psitrial.definition.secondary import secondary_names
from psitrial.definition.windows import if_missing, must_be_censored, windows_of
from psitrial.engine.compiled import Floats, Ints
from psitrial.engine.families.estimated import estimated_of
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
            scenario.recruitment_rate or 1.0,
            delays_of(scenario, definition),
        )
        self._event = np.array([s.sign * (1 - s.offset) for s in map(scale_of, definition.endpoints)])
        self._delay = np.array([delay.get(name, 0.0) for name in names]) * rate
        self._event_delay = np.array([(delay | scenario.event_delay).get(name, 0.0) for name in names]) * rate
        self.windows = tuple(
            window._replace(length=max(float(self._delay[window.endpoint]), _INSTANT))
            for window in windows_of(definition)
        )
        worse, scales = if_missing(definition), map(scale_of, definition.endpoints)
        # By endpoint: what a missing value counts as. NaN if it is left out.
        self._if_missing = np.array(
            [s.level(worse[n]) if n in worse else np.nan for n, s in zip(names, scales, strict=True)]
        )
        self.imputes = bool(worse)
        self._estimated = estimated_of(tuple(family_of(each).statistics for each in definition.endpoints))
        self._secondary = [names.index(name) for name in secondary_names(definition)]
        self._is_dated = bool(
            (scenario.dropout and scenario.dropout.with_day) or must_be_censored(definition)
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

    def counted(self, recorded: Floats) -> Floats:
        """What a look takes, apart from those who leave within a window."""
        return np.where(np.isnan(recorded), self._if_missing, recorded)

    def arrivals(self, values: Floats, stays: Floats | None) -> Arrivals:
        wait = np.maximum(np.where(values == self._event, self._event_delay, self._delay), _INSTANT)
        for endpoint, length, _, _, clock in self.windows:
            if clock is not None:
                wait[:, endpoint] = np.maximum(
                    np.nan_to_num(clock.progress(values[:, endpoint])[1], nan=1) * length, _INSTANT
                )
        if stays is None:
            found = Arrivals(self.counted(values), wait.copy(), values, wait)
        else:
            found = self._of_leavers(values, wait, stays)
        # No look waits for these, and the report describes them as they will be in the end.
        found.wait[:, self._secondary] = 0
        return found

    def _of_leavers(self, values: Floats, wait: Floats, stays: Floats) -> Arrivals:
        recorded = np.where(wait <= stays[:, None], values, np.nan)
        for endpoint, family in self._estimated.items():
            if (left := np.isnan(recorded[:, endpoint]) & ~np.isnan(values[:, endpoint])).any():
                shares = stays[left] / wait[left, endpoint]
                recorded[left, endpoint] = family.seen_for(values[left, endpoint], shares)
        wait = np.minimum(wait, stays[:, None])
        found = Arrivals(self.counted(recorded), wait.copy(), recorded, wait)
        for window in self.windows:
            if window.clock is None:
                early = stays < window.length
                found.counted[early, window.endpoint] = window.if_left
                found.wait[early, window.endpoint] = stays[early]
            elif self._is_dated:
                cut = np.isnan(recorded[:, window.endpoint]) & ~np.isnan(values[:, window.endpoint])
                so_far = window.clock.event_free_for(stays[cut] / window.length)
                found.counted[cut, window.endpoint] = recorded[cut, window.endpoint] = so_far
        return found

    def with_failures(self, means: Floats, missing: Floats | None) -> Floats:
        """True means [arm, endpoint], where a missing value, or leaving early, counts as a failure."""
        means, windowed = means.copy(), [window.endpoint for window in self.windows]
        for endpoint in np.flatnonzero(~np.isnan(self._if_missing)).tolist():
            worse, seen = self._if_missing[endpoint], 1.0 if missing is None else 1 - missing[:, endpoint]
            if self.hazard is not None and endpoint not in windowed:
                # The better outcome counts only if they stay until it is known.
                until = self._delay if worse == self._event[endpoint] else self._event_delay
                seen = seen * np.exp(-self.hazard * until[endpoint])
            means[:, endpoint] -= (1 - seen) * (means[:, endpoint] - worse)
        if self.hazard is None:
            return means
        for endpoint, length, _, if_left, _ in self.windows:
            if not np.isnan(if_left):
                means[:, endpoint] = if_left + np.exp(-self.hazard * length) * (means[:, endpoint] - if_left)
        return means
