"""A number of events over a time at risk, such as exacerbations, compared by the ratio of the rates."""

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache, partial
from typing import Any

import numpy as np

from psitrial import limits
from psitrial.definition.columns import DAYS_IN, Column, number_within
from psitrial.definition.families.base import EndpointFamily, Objections, Parts, Value
from psitrial.definition.parts.endpoint import Endpoint
from psitrial.definition.parts.requirements import Constraint
from psitrial.definition.phrases import counted, listed, number
from psitrial.engine.baseline.fits import Fit
from psitrial.engine.compiled import Floats
from psitrial.engine.families.count import SHORTEST, NegativeBinomial
from psitrial.engine.families.count import Count as Statistics
from psitrial.engine.families.estimated import Model
from psitrial.errors import Message

# Marks a value whose exposure was not reported, so that a withdrawal may shorten it.
_ASSUMED = "exposure_assumed"
# An exposure of more than this many times the planned one is a slip, or is in another unit.
_MOST_OVERRUN = 2
# An exposure that lacks no more than this share of the planned one is whole: the last visit came early.
_EARLY_VISIT = 0.05
_COMMON_RATIO = "The rate ratio is taken to be the same at every baseline value."
_RATIO = "is a rate ratio of at least 1 on a count"


def _events(value: Any) -> float:
    if not 0 <= (events := number_within(None, value)) <= limits.COUNT or not events.is_integer():
        raise ValueError(f"a count must be a whole number from 0 to {limits.COUNT:,}, and not {events:.15g}")
    return events + 0.0


class Count(EndpointFamily):
    name = "count"
    title = "Count of events"
    statistics: Statistics
    own_fields = ("exposure", "time_unit")
    scenario_fields = ("dispersion", "exposure")
    first_version = 3
    is_number = False
    fewest = 20
    log = True
    has_sd = False
    stated_means, usual_means = (-20.0, 20.0), (-10.0, 10.0)
    average = "rate per unit of time"
    method = (
        "Wald's test of a negative binomial model with the log of the exposure as offset, guarded by a "
        "sandwich test that is corrected for skewness. The model is Poisson's if the counts vary no more "
        "than that, and an arm with no event counts half an event",
        "venables",
    )
    expected = 'like {"events": 3, "exposure": 8}'
    unlike_gaussian = "A count is taken as Gaussian on the log scale, with an SD of 1."

    def __init__(self, exposure: float | None = None, unit: str = "days", better: str = "higher") -> None:
        self._planned, self._unit, self.days_in_unit = exposure, unit, DAYS_IN[unit]
        self._longest = limits.DAYS / self.days_in_unit
        self.statistics = Statistics(2 * self._longest, -1.0 if better == "lower" else 1.0)
        self.fit = Fit("negative binomial regression", self.statistics.adjusted, False, _COMMON_RATIO)
        self.planned_days = exposure and exposure * self.days_in_unit
        plain = "a count and its exposure are plain numbers"
        events = Column(
            _events,
            key="events",
            noun="the count",
            mapped_as="count",
            expected="a whole number",
            without_limits=plain,
            is_measured=True,
            is_total=True,
            hint="The number of events, once follow-up has ended.",
        )
        whole = f" Blank for all {exposure:g}, or until they withdrew." if exposure else ""
        time = Column(
            partial(number_within, (0, None)),
            key="exposure",
            name="{}_exposure",
            noun="the exposure",
            mapped_as="exposure",
            is_optional=exposure is not None,
            time_unit=unit,
            without_limits=plain,
            is_measured=exposure is None,
            label=f"{unit.capitalize()} at risk",
            hint=f"The time over which they were counted.{whole}",
        )
        self.columns = (events, time)

    def of(self, endpoint: Endpoint) -> "Count":
        return _with_exposure(endpoint.exposure, endpoint.time_unit, endpoint.better)

    def objections(self, endpoint: Endpoint) -> Objections:
        yield from self.needless(endpoint)
        if (self._planned or 0) > self._longest:
            yield (
                "exposure",
                Message("comes to more than {days:,} days; check it, and its {time_unit}", days=limits.DAYS),
            )

    def harm_objection(self, endpoint: Endpoint) -> str | None:
        return Message(
            "a count arrives only when follow-up ends, which is too late for a safety rule; watch "
            "{a binary endpoint} with a window, or the time to the first event"
        )

    def margin_objection(self, margin: float) -> str | None:
        return f"{_RATIO}, such as 1.25" if margin < 1 else None

    def limit_objections(self, constraint: Constraint) -> Objections:
        if constraint.limit <= 0:
            what = "a rate ratio, where 1 is no difference" if constraint.versus else f"a {self.average}"
            yield constraint.limit_field, f"must be above 0 on a count: it is {what}"
        if constraint.tolerance is not None and constraint.tolerance < 1:
            yield "tolerance", f"{_RATIO}, such as 1.2"

    def mean_objection(self, mean: float) -> str | None:
        return f"is a {self.average}, so it must be above 0" if mean <= 0 else None

    def drift_objection(self, mean: float, change: float, arm: str) -> str | None:
        return "is a rate ratio above 0 on a count, such as 0.8" if change <= 0 else None

    def setting_objection(self, field: str, setting: float | None) -> str | None:
        if field == "dispersion":
            return "required: k in the variance μ + k μ², which is 0 for Poisson" if setting is None else None
        if setting is None and self._planned is None:
            return f"the design plans none, so give the {self._unit} for which each participant is followed"
        return (
            f"must be at most {self._longest:,.0f} {self._unit}" if (setting or 0) > self._longest else None
        )

    def shaped(self, model: Model, by_arm: Callable[[str, float], list[float]]) -> Model:
        dispersion, exposure = by_arm("dispersion", 0.0), by_arm("exposure", self._planned or 1.0)
        return NegativeBinomial(self.statistics, np.array(dispersion), np.array(exposure))

    def _exposure(self, value: Any) -> float:
        if (exposure := number_within(None, value)) < SHORTEST * self.statistics.longest:
            raise ValueError(
                f"the exposure must be above 0 {self._unit}, and is {exposure:.15g}. For someone who was "
                "never followed, the count is missing"
            )
        if exposure > (most := min(self._longest, _MOST_OVERRUN * (self._planned or self._longest))):
            raise ValueError(f"the exposure must be at most {most:,.6g} {self._unit}; check its unit")
        return exposure

    def accepted(self, reported: Any) -> Parts:
        parts = reported if isinstance(reported, dict) else {"events": reported}
        if "events" not in parts or parts.keys() - {"events", "exposure", _ASSUMED}:
            raise ValueError(f"must be {self.expected}, or null if it is missing for good")
        events, is_bare = _events(parts["events"]), "exposure" not in parts
        if parts.get("exposure", self._planned) is None:
            raise ValueError(f"a count needs its exposure in {self._unit}, so it must be {self.expected}")
        value: Parts = {"events": events, "exposure": self._exposure(parts.get("exposure", self._planned))}
        return value | {_ASSUMED: True} if is_bare or parts.get(_ASSUMED) is True else value

    def is_same(self, sent: Any, stored: Any) -> bool:
        """A bare count says nothing against an exposure that is recorded."""
        keys = ["events"] if self.is_assumed(sent) else ["events", "exposure"]
        return isinstance(sent, dict) and all(sent[key] == stored[key] for key in keys)

    def is_whole(self, cells: Mapping[str, Any]) -> bool:
        return "events" in cells and (super().is_whole(cells) or self._planned is not None)

    def from_cells(self, cells: Mapping[str, Any]) -> Value:
        if cells["events"] is None:
            return None
        if cells.get("exposure", 0) is None:
            raise ValueError(
                "it has a count and no exposure; give the exposure, or make the count missing too"
            )
        return self.accepted(dict(cells))

    def text(self, value: Mapping[str, Any]) -> str:
        return f"{counted(round(value['events']), 'event')} in an exposure of {value['exposure']:.15g}"

    def coded(self, value: Value) -> float:
        parts: Any = self.accepted(value)
        return float(self.statistics.coded(parts["events"], parts["exposure"]))

    def is_owed_on_leaving(self, days: float | None) -> bool:
        return days != 0

    def is_assumed(self, value: Value) -> bool:
        return isinstance(value, dict) and _ASSUMED in value

    def cut_short(self, value: Any, days: float) -> Value:
        exposure = min(float(f"{days / self.days_in_unit:.12g}"), self._planned or self._longest)
        if exposure >= SHORTEST * self.statistics.longest:
            return {**value, "exposure": exposure}
        if value["events"]:
            raise ValueError("has events, so they cannot have left at once; correct the one or the other")
        return None

    def unobserved(self, value: Any) -> float:
        share = 1 - value["exposure"] / self._planned if isinstance(value, dict) and self._planned else 0.0
        return share if share > _EARLY_VISIT else 0.0

    def details(self, values: Floats) -> dict[str, Any]:
        events, exposure = self.statistics.parts(values)
        return {"events": round(events.sum()), "exposure": float(f"{exposure.sum():.8g}")}

    def facts(self) -> list[str]:
        whose = (
            f"{number(self._planned, 6)} {self._unit.removesuffix('s' * (self._planned == 1))}"
            if self._planned
            else f"their own time, in {self._unit}"
        )
        return [f"counted over {whose}"]

    def early_ends(self, name: str) -> Iterator[str]:
        yield f"Someone who leaves early counts with their events of {name} and their exposure until then."

    def assumptions(self, name: str) -> Iterator[str]:
        yield (
            f"A figure for {name} is a {self.average}, or a ratio of two. How long someone was followed does "
            "not depend on their own rate, and that rate is steady over their follow-up."
        )

    def doubts(self, name: str, arms: dict[str, Floats]) -> Iterator[str]:
        events = {arm: self.statistics.parts(values)[0].sum() for arm, values in arms.items()}
        if few := [arm for arm, total in events.items() if total < self.few]:
            yield (
                f"There are fewer than {self.few} events of {name} in {listed(few)}. A large-sample test may "
                "then err more often than it says. A ratio counts half an event for an arm that has none."
            )


@lru_cache(maxsize=256)
def _with_exposure(exposure: float | None, unit: str, better: str) -> Count:
    family = Count(exposure, unit, better)
    family.average = f"rate per {unit.removesuffix('s')}"
    return family
