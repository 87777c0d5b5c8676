"""Means, differences and constraints as a clinician reads them, in the endpoints' own units."""

from typing import NamedTuple

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.events import event_measures
from psitrial.definition.families.base import EndpointFamily
from psitrial.definition.families.registry import family_of
from psitrial.definition.parts.requirements import Constraint
from psitrial.definition.phrases import listed, number, percent
from psitrial.definition.scales import Scale, measure_families, measure_scales
from psitrial.definition.visits import headings
from psitrial.engine.claims.evidence import Claim
from psitrial.engine.parts import Design, Words
from psitrial.engine.problem import NOBODY


class Quantity(NamedTuple):
    """An endpoint or a weighted sum. Its methods take values in the users' units."""

    name: str
    scale: Scale
    family: EndpointFamily
    heading: str = ""  # if readers know it by another name, as they do a primary visit

    @property
    def label(self) -> str:
        """For a reader. The `name` is its key in a result."""
        return self.heading or self.name

    @property
    def average(self) -> str:
        return self.family.average

    @property
    def is_rate(self) -> bool:
        """Whether it lies between 0 and 1, and is worded in percent."""
        return self.family.in_percent

    def level(self, value: float, digits: int = 3) -> str:
        return percent(value, digits) if self.is_rate else number(value, digits)

    def size(self, value: float, digits: int = 3) -> str:
        """A margin or a distance: "25", "10 percentage points" or "1.5-fold"."""
        if self.scale.log:
            return f"{number(max(value, 1 / value), digits)}-fold"
        if self.is_rate:
            return f"{number(100 * abs(value), digits)} percentage points"
        return f"{number(abs(value), digits)} {self.family.unit}".rstrip()

    def is_higher(self, difference: float) -> bool:
        return difference > (1 if self.scale.log else 0)

    def is_level(self, difference: float) -> bool:
        return difference == (1 if self.scale.log else 0)

    def difference(self, value: float, digits: int = 3) -> str:
        """One arm less another, or their ratio: "25 higher" or "1.5-fold lower"."""
        if self.is_level(value):
            return "level"
        return f"{self.size(value, digits)} {'higher' if self.is_higher(value) else 'lower'}"


def quantities(definition: TrialDefinition) -> list[Quantity]:
    """By measure: the endpoints, then the weighted sums and the events."""
    names = definition.endpoint_names + [_sum_name(definition, weights) for weights in definition.sums]
    for measure, event in event_measures(definition).items():
        names[measure] = event.name
    scales, families = measure_scales(definition), measure_families(definition)
    return list(map(Quantity, names, scales, families, headings(definition, names)))


def _sum_name(definition: TrialDefinition, weights: dict[str, float]) -> str:
    terms = []
    for endpoint in definition.endpoints:
        if weight := weights.get(endpoint.name):
            name = f"ln({endpoint.name})" if family_of(endpoint).log else endpoint.name
            terms.append(f"{'−' if weight < 0 else '+'} {number(abs(weight), 6)} × {name}")
    return " ".join(terms).removeprefix("+ ")


def constraint_text(constraint: Constraint, quantity: Quantity) -> str:
    """Such as "event at most 30%"."""
    bound = "at least" if constraint.side > 0 else "at most"
    if not constraint.versus:
        return f"{quantity.label} {bound} {quantity.level(constraint.limit, 6)}"
    if quantity.is_level(constraint.limit):
        return f"{quantity.label} {bound} the control's"
    if quantity.scale.log:
        return f"{quantity.label} {bound} {number(constraint.limit, 6)} times the control's"
    bound = "at least" if (constraint.side > 0) == (constraint.limit > 0) else "at most"
    return f"{quantity.label} {bound} {quantity.difference(constraint.limit, 6)} than the control's"


def events_of(definition: TrialDefinition, name: str) -> str:
    """What a safety rule counts."""
    endpoint = definition.endpoints[definition.endpoint_names.index(name)]
    return family_of(endpoint).events_of(name)


def words_of(definition: TrialDefinition, design: Design) -> Words:
    return Words(
        arms=definition.arm_names,
        measures=[quantity.label for quantity in quantities(definition)],
        feasible="feasible " if definition.constraints else "",
        by_margin=" by the margin" if design.problem.margin.any() else "",
        cover_margin="cover margin"
        if (design.problem.cover_margin != design.problem.margin).any()
        else "margin",
        listed=listed,
    )


def claim_text(claim: Claim, quantity: Quantity, other: str) -> str:
    """Such as "response above 20%", or with an `other` arm "fev1 more than 0.1 above the control's"."""
    above = claim.side * quantity.scale.sign > 0
    word, opposite = ("above", "below") if above else ("below", "above")
    if claim.other == NOBODY:
        return f"{quantity.label} {word} {quantity.level(quantity.scale.user_level(claim.target), 6)}"
    if abs(claim.target) < 1e-12:
        return f"{quantity.label} {word} {other}'s"
    size = quantity.size(quantity.scale.user_difference(claim.target), 6)
    how = f"more than {size} {word}" if claim.side * claim.target > 0 else f"less than {size} {opposite}"
    return f"{quantity.label} {how} {other}'s"


def randomisation_text(definition: TrialDefinition) -> str:
    """Of a stratified trial, to follow "allocated"."""
    strata = listed(definition.strata, len(definition.strata))
    if definition.allocation == "external":
        return f"by another system, stratified by {strata}"
    if definition.stopping == "concurrent":
        return f"at random, with chances that make up for earlier imbalance in each large stratum of {strata}"
    if definition.randomisation == "minimisation":
        return f"by minimisation on {strata}, with a random element"
    if definition.randomisation == "simple":
        return f"by independent draws, with a limit on the imbalance in each stratum of {strata}"
    return f"in permuted blocks of hidden size, stratified by {strata}"
