"""What a family of endpoints says for itself. No other file asks which family an endpoint has."""

from collections.abc import Callable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, NotRequired

from typing_extensions import TypedDict

from psitrial.definition.columns import Column
from psitrial.definition.parts.endpoint import Endpoint
from psitrial.definition.parts.requirements import Constraint
from psitrial.definition.phrases import listed, plain_text
from psitrial.engine.baseline.fits import Fit
from psitrial.engine.compiled import Bools, Floats, Ints
from psitrial.engine.families.base import Contrast, Family
from psitrial.engine.families.estimated import Model
from psitrial.engine.families.normal import NORMAL
from psitrial.engine.windows import Window
from psitrial.errors import Message

# A field, and what is wrong with it.
Objections = Iterator[tuple[str, str]]


class Timed(TypedDict):
    """The time of the event, or else that for which there was none."""

    time: float
    event: bool
    # Marks someone who is censored at time 0. Such a value that was stored without it counts as missing.
    at_risk: NotRequired[bool]


# A value that has several columns, by their keys.
Parts = dict[str, bool | float | str | None]
# A number; a level; "<10" or ">1280" for a result past an assay's limit; parts; or None: missing for good.
Value = float | str | Timed | Parts | None


class FollowUp(NamedTuple):
    time: float  # in the family's `unit`
    ended_in_event: bool


class EndpointFamily:
    """The defaults are those of a number on a straight scale. Objections say what would work."""

    name: str
    title: str  # in the design form's list
    statistics: Family = NORMAL
    fit: Fit | None = None  # how it is adjusted for baseline values
    own_fields: tuple[str, ...] = ()  # of an endpoint, which most other families refuse
    scenario_fields: tuple[str, ...] = ()  # the same of a scenario, each by endpoint and arm
    first_version = 1  # of the rules
    # Its values are numbers to average. If not, it is `Estimated`, and reads and codes them itself.
    is_number = True
    is_transitive = True  # otherwise an arm is compared only with the control
    levels: tuple[str, ...] = ()  # if a value is one of a few
    columns: tuple[Column, ...] = ()  # if a value has several
    unit, days_in_unit = "", 1.0
    planned_days: float | None = None  # of exposure, for a value that is reported without any
    # Its test keeps its level with `fewest` in each arm of a stage, and with `few` that tell arms apart.
    fewest, few = 0, 5
    fewest_with_margin = 0  # where a claim is against a difference other than none

    # Its scale
    log = False  # analysed as its logarithm, so that differences are ratios
    mirror = 0.0  # where lower is better, a value is analysed as this less itself
    has_sd = True
    has_events = False  # it may have a window, and an event may be reported sooner than none
    can_be_harm = False  # a safety rule may watch it
    # On the engine's scale: the means that a scenario can state, and those that are usual.
    stated_means = usual_means = (-1e15, 1e15)

    # Its words
    average = "mean"
    # Its test, where that is no t test and no exact one, and the work that a protocol cites for it.
    method: tuple[str, str] | None = None
    ratio_name = ""  # of a ratio that describes a contrast, beside the difference
    in_percent = False
    expected = "a number"  # what a cell should hold
    words: Mapping[str, float | str] = MappingProxyType({})  # in lower case: what else a cell may hold
    takes_booleans = False
    # Why the lower bounds on a trial's size, which are for Gaussian values, do not suit it.
    unlike_gaussian: str | None = None

    def of(self, endpoint: Endpoint) -> "EndpointFamily":
        """The family of one endpoint, where that depends on its fields."""
        return self

    @property
    def possible_means(self) -> tuple[float, float]:
        """Before any logarithm, and in the users' direction."""
        return self.statistics.span

    @property
    def has_none(self) -> str:
        return f"{'an' if self.name[0] in 'aeiou' else 'a'} {self.name} endpoint has none; remove it"

    def planning_sd(self, endpoint: Endpoint) -> float:
        """On the engine's scale."""
        return endpoint.sd or 1.0

    def analysed(self, name: str) -> str:
        """What is taken to be Gaussian, to begin a sentence."""
        return f"The endpoint {name}"

    def objections(self, endpoint: Endpoint) -> Objections:
        if endpoint.sd is None:
            scale = " of the natural log" if self.log else ""
            yield "sd", f"required: give the largest standard deviation{scale} that you expect in any arm"

    def needless(self, endpoint: Endpoint) -> Objections:
        """For a family that is no measurement."""
        for field in ("sd", "lower_limit", "upper_limit", "range"):
            if getattr(endpoint, field) is not None:
                yield field, self.has_none

    def harm_objection(self, endpoint: Endpoint) -> str | None:
        """To a safety rule that watches it."""
        return Message(
            "a safety rule watches an event rate, so it needs {a binary endpoint}, or a time to an event"
        )

    def response_objection(self, endpoint: Endpoint) -> str | None:
        """To a safety rule that closes an arm for lack of its event."""
        if self.can_be_harm and endpoint.better != "neither" and not self.harm_objection(endpoint):
            return "this would close the best arms; use an endpoint whose event is a response"
        return None if self.can_be_harm else self.harm_objection(endpoint)

    def cautions(self, endpoints: list[Endpoint]) -> Iterator[str]:
        """Warnings at design, about this family's endpoints."""
        yield from ()

    def margin_objection(self, margin: float) -> str | None:
        return None

    def limit_objections(self, constraint: Constraint) -> Objections:
        yield from ()

    def value_objection(self, endpoint: Endpoint, value: float) -> str | None:
        return None

    def mean_objection(self, mean: float) -> str | None:
        """To a scenario's mean."""
        return None

    def drift_objection(self, mean: float, change: float, arm: str) -> str | None:
        return None

    def log_ratio(self, sign: float, values: Floats, first: Bools, period: Ints) -> Contrast | None:
        """That ratio, of the `first` arm to the other, from values on the engine's scale."""
        return None

    def events_of(self, name: str) -> str:
        """What a safety rule counts, as in "the rate of …"."""
        return name

    # The rest is for a family whose values are not numbers.

    def accepted(self, reported: Any) -> Value:
        """As it is stored. Raises ValueError with what would work."""
        keys = [column.key for column in self.columns]
        if not isinstance(reported, dict) or reported.keys() != set(keys):
            raise ValueError(
                Message(
                    "must be an object with {keys}, or null if it is missing for good",
                    code="not_an_object",
                    keys=listed(keys),
                )
            )
        parts: Parts = {}
        for column in self.columns:
            try:
                parts[column.key] = column.accepted(reported[column.key])
            except ValueError as error:
                raise ValueError(
                    Message("{noun}: {cause}", code="wrong_part", noun=column.noun, cause=str(error))
                ) from None
        return parts

    def is_same(self, sent: Value, stored: Value) -> bool:
        """Otherwise the value that was sent is a correction."""
        return sent == stored

    def is_whole(self, cells: Mapping[str, Any]) -> bool:
        """Whether these cells, by their keys, make a value. Until they do, it is pending."""
        return len(cells) == len(self.columns) or None in cells.values()

    def from_cells(self, cells: Mapping[str, Any]) -> Value:
        """The value that a file's cells make, if they are whole. Raises ValueError."""
        return None if None in cells.values() else self.accepted(dict(cells))

    def from_inputs(self, typed: Mapping[str, Any]) -> Any:
        """What was typed or chosen on a page, by the columns' keys, as the API takes it."""
        return dict(typed)

    def text(self, value: Mapping[str, Any]) -> str:
        """A value that has several columns, in full."""
        return ", ".join(f"{key} {plain_text(part)}" for key, part in value.items())

    def coded(self, value: Value) -> float:
        """As the one number that its statistics take, before its scale is applied."""
        raise ValueError("a value is not a number")

    def is_unfinished(self, value: Value) -> bool:
        """Whether more follow-up could change it."""
        return False

    def follow_up(self, value: Value) -> FollowUp | None:
        """How long a value shows that its participant was followed, if it does."""
        return None

    def censored(self, time: float) -> Value:
        """The value of someone who was last seen at this time with no event, if that gives one."""
        return None

    def is_owed_on_leaving(self, days: float | None) -> bool:
        """Whether someone who left after so many days still has a value, for the time that they stayed."""
        return False

    def is_assumed(self, value: Value) -> bool:
        """Whether its exposure was not reported, and so depends on when its participant left."""
        return False

    def cut_short(self, value: Value, days: float) -> Value:
        """Such a value, for someone who left after so many days. Raises ValueError."""
        return value

    def unobserved(self, value: Value) -> float:
        """The share of its planned exposure that a value lacks."""
        return 0.0

    def setting_objection(self, field: str, setting: float | None) -> str | None:
        """To one arm's setting of one of its `scenario_fields`, or to the lack of one."""
        return None

    def shaped(self, model: Model, by_arm: Callable[[str, float], list[float]]) -> Model:
        """Its statistics' model, with the settings that `by_arm` gives for a field and its default."""
        return model

    def window(self, index: int) -> Window | None:
        """How long each participant is followed, where that belongs to the family."""
        return None

    def in_engine_order(self, by_level: list[float]) -> list[float]:
        return by_level

    def facts(self) -> list[str]:
        """For a table of the design."""
        return []

    def early_ends(self, name: str) -> Iterator[str]:
        """For a protocol: how follow-up that ends early is analysed, if not as missing."""
        yield from ()

    def assumptions(self, name: str) -> Iterator[str]:
        yield from ()

    def details(self, values: Floats) -> dict[str, Any]:
        """More fields of one arm's estimate, from its values on the engine's scale."""
        return {}

    def doubts(self, name: str, arms: dict[str, Floats]) -> Iterator[str]:
        """Warnings about a result, from each arm's values on the engine's scale."""
        yield from ()
