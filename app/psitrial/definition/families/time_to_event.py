"""A time from enrolment to an event, compared by its restricted mean up to a horizon."""

import math
from collections.abc import Iterator, Mapping
from functools import lru_cache, partial
from typing import Any

from psitrial import limits
from psitrial.definition.columns import DAYS_IN, YES_OR_NO, Column, number_within
from psitrial.definition.families.base import EndpointFamily, FollowUp, Objections, Timed, Value
from psitrial.definition.parts.endpoint import Endpoint
from psitrial.definition.parts.requirements import Constraint
from psitrial.definition.phrases import listed, no_event_by, number
from psitrial.engine.compiled import Bools, Floats, Ints
from psitrial.engine.families.cox import log_hazard_ratio
from psitrial.engine.families.estimates import Contrast
from psitrial.engine.families.time_to_event import TimeToEvent as Statistics
from psitrial.engine.windows import Window
from psitrial.errors import Message, quoted

# The largest SD that a steady hazard gives a time that is cut off at a horizon of 1.
_WIDEST_SD = 0.36
_JUST_AFTER_0 = 1e-100


def _flag(value: Any) -> float:
    if value not in (0, 1):
        raise ValueError("whether there was an event takes 0 or 1")
    return float(value)


_EVENT = Column(
    _flag,
    key="event",
    name="{}_event",
    noun="whether the event happened then",
    mapped_as="event_flag",
    expected="0, 1, yes or no",
    words=YES_OR_NO,
    is_flag=True,
    label="At that time",
    choices={
        "event": "The event happened",
        "none": "No event so far",
        "final": "No event, and follow-up has ended",
    },
)


class TimeToEvent(EndpointFamily):
    name = "time-to-event"
    title = "Time to event"
    statistics: Statistics
    own_fields = ("horizon", "time_unit")
    has_sd = False
    is_number = False
    can_be_harm = True
    fewest = 15
    average = "restricted mean"
    ratio_name = "hazard ratio"
    method = (
        "a score test of the restricted mean, which is the area under the Kaplan–Meier curve up to "
        "the horizon",
        "royston",
    )
    expected = 'like {"time": 412, "event": true}'
    unlike_gaussian = "A time to an event is taken as Gaussian and uncensored, with its largest likely SD."

    def __init__(self, horizon: float = 1.0, unit: str = "days", better: str = "higher") -> None:
        self.horizon, self.unit, self.days_in_unit = horizon, unit, DAYS_IN[unit]
        self.statistics = Statistics(horizon, sign := -1.0 if better == "lower" else 1.0)
        self.stated_means, self.usual_means = (
            (min(ends := (sign * horizon * edge, sign * horizon * (1 - edge))), max(ends))
            for edge in (0.001, 0.1)
        )
        time = Column(
            partial(number_within, (0, None)),
            key="time",
            noun="the time",
            mapped_as="time",
            time_unit=unit,
            without_limits="a time is a plain number; its event's column says whether the event was seen "
            "by then",
            is_measured=True,
            horizon=horizon,
            hint=f"{unit.capitalize()} from enrolment to the event, or to the last contact. "
            f"The horizon is {horizon:g}.",
        )
        self.columns = (time, _EVENT)

    def of(self, endpoint: Endpoint) -> "TimeToEvent":
        return _with_horizon(endpoint.horizon or math.inf, endpoint.time_unit, endpoint.better)

    @property
    def possible_means(self) -> tuple[float, float]:
        return 0.0, self.horizon

    def planning_sd(self, endpoint: Endpoint) -> float:
        return _WIDEST_SD * self.horizon

    def objections(self, endpoint: Endpoint) -> Objections:
        yield from self.needless(endpoint)
        if endpoint.horizon is None:
            yield "horizon", f"required: the {self.unit} for which each participant is followed, such as 365"
        elif self.horizon * self.days_in_unit > limits.DAYS:
            yield (
                "horizon",
                Message("comes to more than {days:,} days; check it, and its {time_unit}", days=limits.DAYS),
            )

    def harm_objection(self, endpoint: Endpoint) -> str | None:
        if endpoint.better == "lower":
            return "this would close the best arms; use an endpoint whose event is harmful"
        return None

    def events_of(self, name: str) -> str:
        # A rate "of survival" would read as its opposite.
        return f"events in {name}"

    def margin_objection(self, margin: float) -> str | None:
        return None if margin < self.horizon else f"is a number of {self.unit}, below the horizon"

    def limit_objections(self, constraint: Constraint) -> Objections:
        lowest = -self.horizon if constraint.versus else 0
        within = f"strictly between {lowest:g} and {self.horizon:g} {self.unit}"
        if not lowest < constraint.limit < self.horizon:
            yield constraint.limit_field, f"limits a restricted mean, so it must lie {within}"
        elif not lowest < constraint.limit - constraint.side * (constraint.tolerance or 0) < self.horizon:
            yield "tolerance", f"the limit with its tolerance must lie {within}; use a smaller tolerance"

    def accepted(self, reported: Any) -> Timed:
        if not isinstance(reported, dict) or reported.keys() - {"final", "at_risk"} != {"time", "event"}:
            raise ValueError(f'must be {self.expected}, with "final": true if follow-up has ended early')
        time, event = reported["time"], reported["event"]
        if isinstance(time, bool) or not isinstance(time, int | float) or not 0 <= time <= limits.MAGNITUDE:
            raise ValueError(f"its time must be a number of {self.unit} since enrolment, 0 or more")
        if event not in (0, 1) or reported.get("final", False) not in (0, 1):
            raise ValueError('its "event" and "final" must be true or false')
        timed: Timed = {"time": time + 0.0, "event": bool(event)}
        return timed if time or event else {**timed, "at_risk": True}

    def is_same(self, sent: Value, stored: Value) -> bool:
        return sent == stored or (isinstance(stored, dict) and sent == {**stored, "at_risk": True})

    def is_whole(self, cells: Mapping[str, Any]) -> bool:
        """An event waits for its time, since to leave it out would flatter or wrong an arm."""
        return super().is_whole(cells) and not (cells.get("event") == 1 and cells.get("time") is None)

    def from_inputs(self, typed: Mapping[str, Any]) -> Any:
        return {"time": typed["time"], "event": typed["event"] == "event", "final": typed["event"] == "final"}

    def text(self, value: Mapping[str, Any]) -> str:
        return f"event at {value['time']:.15g}" if value["event"] else no_event_by(value["time"])

    def follow_up(self, value: Any) -> FollowUp | None:
        return FollowUp(value["time"], value["event"]) if isinstance(value, dict) else None

    def is_unfinished(self, value: Value) -> bool:
        followed = self.follow_up(value)
        return followed is not None and not followed.ended_in_event and followed.time < self.horizon

    def censored(self, time: float) -> Timed:
        return self.accepted({"time": time, "event": False})

    def coded(self, value: Value) -> float:
        timed = self.accepted(value)
        if timed["event"] and timed["time"] <= self.horizon:
            return timed["time"]
        if timed["time"]:
            return -min(timed["time"], self.horizon)
        # Events come first in a tie, and a sign cannot tell 0 from −0.
        return -_JUST_AFTER_0 if isinstance(value, dict) and value.get("at_risk") else math.nan

    def window(self, index: int) -> Window:
        no_event = float(self.statistics.sign < 0)
        return Window(index, self.horizon * self.days_in_unit, no_event, math.nan, self.statistics)

    def details(self, values: Floats) -> dict[str, Any]:
        return {
            "curve": {part: each.tolist() for part, each in self.statistics.curve(values)._asdict().items()}
        }

    def log_ratio(self, sign: float, values: Floats, first: Bools, period: Ints) -> Contrast | None:
        had_event, passed = self.statistics.progress(values)
        effect = log_hazard_ratio(passed, had_event, first, period)
        return effect.contrast() if effect else None

    def facts(self) -> list[str]:
        return [f"up to {number(self.horizon, 6)} {self.unit}"]

    def early_ends(self, name: str) -> Iterator[str]:
        yield f"Follow-up of {name} that ends before the horizon with no event is censored."

    def assumptions(self, name: str) -> Iterator[str]:
        yield (
            f"A figure for {name} is the mean time without the event in the first {number(self.horizon, 6)} "
            f"{self.unit}. Those whose follow-up ended sooner were then at the same risk as the rest "
            "of their arm."
        )

    def doubts(self, name: str, arms: dict[str, Floats]) -> Iterator[str]:
        curves = {arm: self.statistics.curve(values) for arm, values in arms.items()}
        if short := [arm for arm, curve in curves.items() if not curve.reaches(self.horizon)]:
            yield (
                f"No one in {listed(short)} was followed to the horizon of {name}, so nothing is "
                "tested on it there. Its estimates carry the curve on level, and may be too long."
            )
        if few := [arm for arm, curve in curves.items() if curve.events.sum() < self.few]:
            yield (
                f"There are fewer than {self.few} events of {name} in {listed(few)}. A large-sample test may "
                "then err more often than it says, and the ordinary intervals are too narrow."
            )

    def mean_objection(self, mean: float) -> str | None:
        if 0 < mean <= self.horizon:
            return None
        return f"is a restricted mean: above 0, and at most the horizon of {self.horizon:g} {self.unit}"

    def drift_objection(self, mean: float, change: float, arm: str) -> str | None:
        if 0 < mean + change <= self.horizon:
            return None
        return f"takes {quoted(arm)} outside 0 to {self.horizon:g}; use less"


@lru_cache(maxsize=256)
def _with_horizon(horizon: float, unit: str, better: str) -> TimeToEvent:
    return TimeToEvent(horizon, unit, better)
