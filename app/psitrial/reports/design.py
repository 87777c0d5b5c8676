"""A design in words: as sentences for the workbench and the protocol, and as a list of facts."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from psitrial import limits
from psitrial.certificates import guarantee
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.dose_response import shape_text, shapes_of, target_text, trend_text
from psitrial.definition.eligibility import eligible_texts
from psitrial.definition.events import constraint_measures
from psitrial.definition.pace import pace_text
from psitrial.definition.parts.arm import Arm
from psitrial.definition.parts.endpoint import Endpoint
from psitrial.definition.phrases import counted, listed, number, percent
from psitrial.definition.population import is_per_protocol, population_text
from psitrial.definition.secondary import secondary_names
from psitrial.definition.translate import method_words, translate
from psitrial.definition.visits import repeated
from psitrial.definition.wording import Quantity, constraint_text, events_of, quantities, randomisation_text
from psitrial.engine.goals.registry import GOALS
from psitrial.reports.presenting import Facts, sentence

DOSE_ORDER = "The candidate arms are listed by rising dose"
_SPENDING = {"obrien-fleming": "O'Brien and Fleming's", "pocock": "Pocock's"}


def summary(definition: TrialDefinition) -> list[str]:
    lines = [
        arms(definition),
        f"It {aim(definition)}.",
        _requirements(definition),
        method_words(definition).size(definition),
        method_words(definition).selection(definition),
        pace_text(definition),
        *map(_visits, repeated(definition)),
        _baseline(definition),
        " ".join(eligible_texts(definition)),
        f"The claims are about {population_text(definition.population)}."
        if is_per_protocol(definition)
        else "",
        guarantee.of_design(definition, translate(definition)),
    ]
    return [*filter(None, lines), *safety_texts(definition)]


def arms(definition: TrialDefinition, most: int = 5) -> str:
    names = [arm.name for arm in definition.arms if not arm.control]
    control = "".join(f" against {arm.name}" for arm in definition.arms if arm.control)
    more = f" It may grow to {definition.max_arms} arms." if definition.max_arms else ""
    which = listed(names, most) if len(names) <= most else counted(len(names), "arm")
    endpoints = listed([endpoint.name for endpoint in definition.declared_endpoints], 10)
    return f"The trial studies {which}{control}, on {endpoints}.{more}"


def aim(definition: TrialDefinition) -> str:
    """To follow its subject, such as "The trial"."""
    measures = quantities(definition)
    margins = {
        endpoint.name: measure.size(endpoint.margin, 6)
        for endpoint, measure in zip(definition.endpoints, measures, strict=False)
        if endpoint.margin
    }
    if by := definition.choose_by:
        what = by.endpoint or f"the utility {measures[-1].name}"
        margin = margins.get(what) or number(by.margin or 0, 6)
        which = "the first listed" if by.prefer == "first" else "the one with the best estimate"
        return f"chooses one arm that is within {margin} of the best on {what}. Of several, it takes {which}"
    if definition.dose_response:
        target = target_text(definition)
        aims = [f"tests whether {trend_text(definition)}"]
        aims += [f"estimates the least dose that {target}" if target else "estimates the curve"]
        return listed(aims + ["then finds which doses are acceptable"] * bool(definition.constraints))
    if definition.goal == "screen":
        enough = f", and stops at {definition.shortlist_size}" if definition.shortlist_size else ""
        return f"finds which arms are acceptable{enough}"
    title = GOALS[definition.goal].title
    size = f" ({definition.shortlist_size})" if definition.shortlist_size else ""
    small = listed([f"{margin} in {name}" for name, margin in margins.items()], 10)
    search = f"looks for {title[0].lower()}{title[1:]}{size}"
    return f"{search}. Differences under {small} do not count" if small else search


def _requirements(definition: TrialDefinition) -> str:
    texts = list(constraint_texts(definition))
    return f"To be selected, an arm must show {'; and '.join(texts)}." if texts else ""


def _visits(endpoint: Endpoint) -> str:
    visits = listed(endpoint.visits or [], limits.VISITS)
    return f"It measures {endpoint.name} at {visits}. A mixed model estimates it at {endpoint.primary}."


def _baseline(definition: TrialDefinition) -> str:
    lines = [f"Participants are allocated {randomisation_text(definition)}."] if definition.strata else []
    adjusted = [endpoint for endpoint in definition.endpoints if endpoint.adjust_for]
    return " ".join(
        lines + [f"The analysis of {e.name} is adjusted for {listed(e.adjust_for, 20)}." for e in adjusted]
    )


def constraint_texts(definition: TrialDefinition) -> Iterator[str]:
    measures = quantities(definition)
    for constraint, measure in zip(definition.constraints, constraint_measures(definition), strict=True):
        quantity = measures[measure]
        slack = (
            f", with a tolerance of {quantity.size(constraint.tolerance, 6)}" if constraint.tolerance else ""
        )
        yield constraint_text(constraint, quantity) + slack


def safety_texts(definition: TrialDefinition) -> list[str]:
    above, lines = ", and every higher dose with it" if definition.dose_order else "", []
    for rule in definition.safety_rules:
        arm = f"An arm of {rule.min_participants:,} or more" if rule.min_participants > 1 else "An arm"
        what = events_of(definition, rule.endpoint)
        what += "" if what == rule.endpoint else ", by the horizon,"
        sure, limit = percent(rule.probability, 6), percent(rule.limit, 6)
        beyond = f"{rule.beyond} {limit}{above if rule.at_most else ''}"
        lines.append(f"{arm} closes once its rate of {what} is {sure} likely to be {beyond}.")
    return lines


def endpoint_notes(definition: TrialDefinition, endpoint: Endpoint, quantity: Quantity) -> Iterator[str]:
    if endpoint.name in secondary_names(definition):
        yield "secondary"
    yield from quantity.family.facts()
    if endpoint.visits:
        yield f"measured at {listed(endpoint.visits, len(endpoint.visits))} (primary: {endpoint.primary})"
    if endpoint.lower_limit is not None:
        yield f"a value below {number(endpoint.lower_limit, 6)} counts as half of that"
    if endpoint.upper_limit is not None:
        yield f"a value above {number(endpoint.upper_limit, 6)} counts as that"
    if endpoint.window:
        days = number(endpoint.window, 6)
        yield f"followed for {days} days (to leave sooner counts as {endpoint.early_leavers})"
    if endpoint.one_visit:
        yield "assessed at one visit"
    if endpoint.cover_margin is not None:
        yield f"a covering arm may be worse by {quantity.size(endpoint.cover_margin, 6)}"


def assumed_sd(endpoint: Endpoint, quantity: Quantity) -> str:
    return number(endpoint.sd or 0, 6) + (" (natural log)" if quantity.scale.log else "")


def spending_text(definition: TrialDefinition) -> str:
    """To follow "the error is spent"."""
    spending = definition.spending
    if isinstance(spending, list):
        return (
            f"in these shares by each look: {listed([percent(share) for share in spending], len(spending))}"
        )
    time = "the fraction of the planned sample size" if definition.keep else "the information fraction"
    if isinstance(spending, str):
        at = f", at {time}" if definition.keep else ""
        return f"by Lan and DeMets's function of {_SPENDING[spending]} type{at}"
    return f"in proportion to {time} to the power {number(spending or 2, 6)}"


def stopping_facts(definition: TrialDefinition) -> Iterator[tuple[str, str]]:
    """What can put off a stop."""
    if least := definition.min_participants:
        yield (
            "Earliest stop",
            f"The trial does not stop on its goal before {least:,} participants are analysed",
        )
    if definition.stops == "advised":
        yield (
            "Stops",
            "A look that would stop the trial or close an arm waits for a recorded decision to follow or "
            "overrule it",
        )


def design_facts(definition: TrialDefinition) -> Facts:
    facts = [("Goal", sentence(aim(definition))), ("Arms", "; ".join(map(_arm_text, definition.arms)))]
    facts += [("Eligibility", text) for text in eligible_texts(definition)]
    if definition.max_arms:
        facts.append(("Added arms", f"Arms may be added, up to {definition.max_arms:,} in all"))
    facts += [
        ("Endpoint", _endpoint_text(definition, *pair))
        for pair in zip(definition.declared_endpoints, quantities(definition), strict=False)
    ]
    facts += [("Constraint", text) for text in constraint_texts(definition)]
    facts += [("Safety rule", text) for text in safety_texts(definition)]
    facts += [
        ("Allocation", _allocation_text(definition) + (", blinded" if definition.blinded else "")),
        *_id_facts(definition),
        *(("Criterion", statement) for statement in definition.criteria),
        *stopping_facts(definition),
        *_plan_facts(definition),
        ("Stopping rule", f"{definition.stopping}, with δ = {number(definition.delta, 6)}"),
        ("Size", method_words(definition).size(definition)),
    ]
    return [(name, text.removesuffix(".")) for name, text in facts]


def _arm_text(arm: Arm) -> str:
    name = f"{arm.name} (control)" if arm.control else arm.name
    return f"{name} (at most {arm.max_participants:,})" if arm.max_participants else name


def _plan_facts(definition: TrialDefinition) -> Iterator[tuple[str, str]]:
    arms = definition.arms
    if any(arm.ratio != 1 for arm in arms):
        yield "Ratio", " : ".join(str(arm.ratio) for arm in arms)
    if any(arm.error_share for arm in arms):
        shares = [f"{arm.name} {number(arm.error_share or 1)}" for arm in arms if not arm.control]
        yield "Shares of δ", ", ".join(shares)
    if definition.spending:
        yield "Error spent", sentence(spending_text(definition))
    if selection := method_words(definition).selection(definition):
        yield "Arms kept", selection
    if futility := definition.futility:
        yield "Futility", f"Close an arm whose chance of passing in the end is below {percent(futility)}"
    if is_per_protocol(definition):
        yield "Population", sentence(population_text(definition.population))
    if definition.subgroups:
        yield "Subgroups", listed(definition.subgroups, len(definition.subgroups))
    if shapes := shapes_of(definition):
        yield "Doses", ", ".join(number(arm.dose or 0, 6) for arm in arms)
        yield "Candidate shapes", "; ".join(map(shape_text, shapes))
    if definition.dose_order:
        yield "Dose order", DOSE_ORDER


def _id_facts(definition: TrialDefinition) -> Facts:
    rules = [f"must match {definition.id_pattern}"] if definition.id_pattern else []
    if definition.ids == "loose":
        rules.append("letter case, spacing and leading zeros do not count")
    return [("Ids", sentence("; ".join(rules)))] if rules else []


def _allocation_text(definition: TrialDefinition) -> str:
    if definition.strata:
        return sentence(randomisation_text(definition)).rstrip(".")
    if definition.allocation == "external":
        return "External"
    return method_words(definition).allocation_in_brief(definition)


def _endpoint_text(definition: TrialDefinition, endpoint: Endpoint, quantity: Quantity) -> str:
    better = "not compared" if endpoint.better == "neither" else f"{endpoint.better} is better"
    parts = [quantity.average, better, *endpoint_notes(definition, endpoint, quantity)]
    if endpoint.sd:
        parts.append(f"SD {assumed_sd(endpoint, quantity)}")
    if endpoint.margin:
        parts.append(f"margin {quantity.size(endpoint.margin, 6)}")
    if endpoint.adjust_for:
        parts.append(f"adjusted for {listed(endpoint.adjust_for, len(endpoint.adjust_for))}")
    return f"{endpoint.name}: {', '.join(parts)}"


def means_table(
    definition: TrialDefinition, means: Mapping[str, Mapping[str, float]]
) -> list[tuple[str, list[str]]]:
    """Arms, and their means by endpoint. Those that are alike share a row."""
    measures, alike = quantities(definition)[: len(definition.endpoints)], defaultdict(list)
    has_control = any(arm.control for arm in definition.arms)
    for arm in definition.arm_names:
        levels = (
            each.level(round(means[arm][each.name], 12)) if has_control or each.family.is_transitive else "–"
            for each in measures
        )
        alike[tuple(levels)].append(arm)
    return [("Every arm" if len(alike) == 1 else listed(arms, 4), list(row)) for row, arms in alike.items()]
