"""What a family of endpoints says for itself. No other file asks which family an endpoint has."""

from collections.abc import Iterator, Mapping
from types import MappingProxyType

from app.design.definition import Constraint, Endpoint
from app.engine.baseline.fits import Fit
from app.engine.families.base import Family
from app.engine.families.normal import NORMAL

# A field, and what is wrong with it.
Objections = Iterator[tuple[str, str]]


class EndpointFamily:
    """The defaults are those of a number on a straight scale. Objections say what would work."""

    name: str
    statistics: Family = NORMAL
    fit: Fit | None = None  # how it is adjusted for baseline values

    # Its scale
    log = False  # analysed as its logarithm, so that differences are ratios
    mirror = 0.0  # where lower is better, a value is analysed as this less itself
    has_sd = True
    has_events = False  # a safety rule may watch it, and an event may be reported sooner than none
    # On the engine's scale: the means that a scenario can state, and those that are usual.
    stated_means = usual_means = (-1e15, 1e15)

    # Its words
    average = "mean"
    in_percent = False
    expected = "a number"  # what a cell should hold
    words: Mapping[str, float] = MappingProxyType({})  # in lower case: what else a cell may hold
    takes_booleans = False
    # Why the lower bounds on a trial's size, which are for Gaussian values, do not suit it.
    unlike_gaussian: str | None = None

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
