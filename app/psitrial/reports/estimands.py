"""Each claim's estimand, in the five attributes of ICH E9(R1), from what the definition already says."""

from collections.abc import Iterator

from psitrial.certificates.barring import AMONG_THE_ELIGIBLE
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.dose_response import trend_text
from psitrial.definition.eligibility import eligible_texts
from psitrial.definition.families.registry import family_of
from psitrial.definition.parts.endpoint import Endpoint
from psitrial.definition.parts.requirements import Constraint
from psitrial.definition.phrases import listed, number
from psitrial.definition.population import is_per_protocol, population_text
from psitrial.definition.windows import as_failure, if_missing
from psitrial.definition.wording import Quantity, quantities
from psitrial.engine.parts import Design
from psitrial.reports.blocks import Block, Bullets, Entry, WordyTable
from psitrial.reports.design import constraint_texts
from psitrial.reports.presenting import sentence


def shared_attributes(definition: TrialDefinition) -> Block:
    """Those that all the claims have in common."""
    candidates = listed([arm.name for arm in definition.arms if not arm.control], 8)
    control = "".join(f". The control is {arm.name}" for arm in definition.arms if arm.control)
    deviations = (
        "Those with a major protocol deviation are left out, so a claim is about the outcome had everyone "
        "followed the protocol (a hypothetical strategy). A minor one is disregarded."
        if is_per_protocol(definition)
        else "A value counts whether or not its participant kept to the treatment and the protocol (a "
        "treatment policy strategy)."
    )
    population = (
        "Population: those who meet the protocol's criteria for enrolment. The analysis set is "
        f"{population_text(definition.population)}."
    )
    if limited := eligible_texts(definition):
        population = " ".join([population, *limited, AMONG_THE_ELIGIBLE])
    return Bullets([f"Treatments: {candidates}{control}.", population, deviations])


def estimand_table(definition: TrialDefinition, design: Design) -> WordyTable:
    measures, problem = quantities(definition), design.problem
    constraints = zip(constraint_texts(definition), definition.constraints, problem.constrained, strict=True)
    claims: list[tuple[str, Constraint | None, int]] = list(constraints)
    if design.dose_response:
        # Like a constraint against the control, it is about each dose's difference from the control.
        claims.insert(0, (trend_text(definition), Constraint(versus="control"), design.dose_response.measure))
    if not problem.comparison.alone:
        claims += [(f"Which candidate is better on {measures[m].name}", None, m) for m in problem.compared]
    rows: list[list[str | Entry]] = []
    for words, constraint, measure in claims:
        quantity, endpoints = measures[measure], _endpoints_of(definition, measure)
        variable = Entry(quantity.name, "; ".join(_details(endpoints[0])) if len(endpoints) == 1 else "")
        leaving = " ".join(dict.fromkeys(line for each in endpoints for line in _leaving(definition, each)))
        rows.append([words, variable, _summary(quantity, constraint, endpoints), leaving])
    return WordyTable(
        ["Claim", "Endpoint", "Summary measure", "If a participant leaves"],
        rows,
        range(4),
        shares=(6, 5, 7, 11),
    )


def _endpoints_of(definition: TrialDefinition, measure: int) -> list[Endpoint]:
    if measure < len(definition.endpoints):
        return [definition.endpoints[measure]]
    weights = definition.sums[measure - len(definition.endpoints)]
    return [endpoint for endpoint in definition.endpoints if weights.get(endpoint.name)]


def _details(endpoint: Endpoint) -> Iterator[str]:
    yield from family_of(endpoint).facts()
    if endpoint.visits:
        yield f"at {endpoint.primary}"
    if endpoint.window:
        yield f"within {number(endpoint.window, 6)} days"


def _summary(quantity: Quantity, constraint: Constraint | None, endpoints: list[Endpoint]) -> str:
    if constraint and not constraint.versus:
        return f"The arm's {quantity.average}."
    if not quantity.family.is_transitive:
        return sentence(f"the arm's {quantity.average}")
    other = "the control's" if constraint else "the other candidate's"
    how = f"divided by {other}" if quantity.scale.log else f"less {other}"
    adjusted = endpoints[0].adjust_for if len(endpoints) == 1 else []
    return (
        f"The arm's {quantity.average} {how}{f', adjusted for {listed(adjusted, 20)}' if adjusted else ''}."
    )


def _leaving(definition: TrialDefinition, endpoint: Endpoint) -> Iterator[str]:
    hypothetical = "as if they had stayed (a hypothetical strategy)"
    if endpoint.window and endpoint.early_leavers == "missing":
        yield f"Within the window they are left out, {hypothetical}, unless the event is why they left."
    if endpoint.early_leavers == "failure":
        yield f"Within the window they count as {as_failure(definition, endpoint)} (a composite strategy)."
    if endpoint.name in if_missing(definition):
        who = "Anyone else with no value counts" if endpoint.window else "With no value, they count"
        yield f"{who} as {as_failure(definition, endpoint)} (a composite strategy)."
    elif endpoint.visits:
        yield f"The mixed model uses their other visits. The claim is about the outcome {hypothetical}."
    elif own := list(family_of(endpoint).early_ends(endpoint.name)):
        yield from own
        yield f"The claim is about the outcome {hypothetical}."
    elif not endpoint.window:
        yield f"With no value, they are left out. The claim is about the outcome {hypothetical}."
