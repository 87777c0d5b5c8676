"""What the inputs offer, and when they apply. The registries say what exists; this has the clinic's words."""

from psitrial.definition.families.registry import FAMILIES
from psitrial.engine.goals.registry import GOALS
from psitrial.methods.anytime.sampling.registry import ALGORITHMS
from psitrial.methods.registry import latest_rules
from psitrial.methods.staged.multiplicity import PROCEDURES
from psitrial.service.web.design.form.inputs import At, Option, Options, Test

_GOALS = {
    "screen": Option(
        "Find the acceptable arms", "Each arm is held to the requirements alone. It needs the fewest people."
    ),
    "choose": Option("Choose one arm", "It meets the requirements, and is within a margin of the best."),
    "dose-response": Option("Find the dose response", "A test for trend, then a curve and a target dose."),
    "cover": Option("Keep a few arms that cover the rest", "Between them, they are about as good as any."),
    "shortlist": Option("Shortlist unbeaten arms", "It stops at so many. Others may be as good."),
    "best-per-endpoint": Option("Find the best on each endpoint", "One winner for each."),
    "pareto": Option("Find every unbeaten arm", "The whole Pareto set. It needs the most people."),
}
RULES = {
    "staged": Option("Planned looks", "Fixed allocation and a few looks. Best for a few arms and 60 to 400."),
    "concurrent": Option(
        "Adaptive, proof against drift", "Compares only those who enrolled together. Arms can be added."
    ),
    "mixture": Option(
        "Adaptive, assuming no drift", "Compares all who had each arm. A drift can mislead it."
    ),
    "calibrated": Option(
        "Adaptive, calibrated", "A threshold that a study found. Smaller, and without proof."
    ),
}
_ALWAYS_OFFERED = ("staged", "concurrent", "mixture")


def goals(at: At) -> Options:
    known = {name: said for name, said in _GOALS.items() if name in GOALS}
    return known | {name: Option(goal.title) for name, goal in GOALS.items() if name not in known}


def rules(at: At) -> Options:
    """The main ones, and the algorithm's own. A calibration is adopted from a report, not chosen."""
    algorithm, offered = ALGORITHMS.get(at("algorithm")), dict[str, Option]()
    for rule in latest_rules().rules:
        is_own = algorithm and rule.name not in RULES and rule.suits(algorithm) and not is_staged(at)
        is_found = rule.name == "calibrated" and at("calibration")
        if rule.name in (*_ALWAYS_OFFERED, at("stopping")) or is_own or is_found:
            proof = "Proven." if rule.certifies else "Without proof."
            offered[rule.name] = RULES.get(rule.name, Option(rule.name, f"{rule.source}. {proof}"))
    return {name: offered[name] for name in (*RULES, *offered) if name in offered}


def procedures(at: At) -> Options:
    titles = {name: each.title[0].upper() + each.title[1:] for name, each in PROCEDURES.items()}
    return {"": "To suit the design", **titles}


def has_choice_of_procedure(at: At) -> bool:
    return is_staged(at) and at.trial("goal") in ("screen", "dose-response")


def may_keep(at: At) -> bool:
    goal = GOALS.get(at.trial("goal"))
    return is_staged(at) and goal is not None and "keep" in goal.takes


def is_paced(at: At) -> bool:
    return bool(at.trial("planned_per_week")) and any(e("delay") for e in at.rows("endpoints"))


def goes_on(at: At) -> bool:
    """Whether enrolment, by default, goes on while a look waits for outcomes."""
    return not (may_keep(at) and at("keep")) if is_staged(at) else is_paced(at)


def may_add_arms(at: At) -> bool:
    return at.trial("goal") == "screen" if is_staged(at) else at.trial("stopping") == "concurrent"


def algorithms(at: At) -> Options:
    return {name: "Equal allocation" if name == "uniform" else name for name in ALGORITHMS}


def randomisations(at: At) -> Options:
    offered = {"": "Blocks if blinded, simple if not", "simple": "Simple", "blocks": "Permuted blocks"}
    can_minimise = is_staged(at) or at("randomisation") == "minimisation"
    return offered | ({"minimisation": "Minimisation on the strata"} if can_minimise else {})


def algorithm_help(at: At) -> str:
    algorithm = ALGORITHMS.get(at("algorithm"))
    return algorithm.summary if algorithm else "How each cohort is shared among the arms."


def is_staged(at: At) -> bool:
    return at.trial("stopping") == "staged"


def in_cohorts(at: At) -> bool:
    return not is_staged(at)


def uses_baseline(at: At) -> bool:
    """Whether its rule can stratify and adjust. Left blank, the rule is `concurrent`."""
    return at.trial("stopping") in ("staged", "concurrent", "")


def can_be_adjusted(endpoint: At) -> bool:
    family = endpoint.family
    return (
        bool(family.fit)
        and uses_baseline(endpoint)
        and (is_staged(endpoint) or not family.statistics.is_rate)
    )


def allocates(at: At) -> bool:
    return at.trial("allocation") != "external"


def shares_cohorts(at: At) -> bool:
    algorithm = ALGORITHMS.get(at.trial("algorithm"))
    return in_cohorts(at) and allocates(at) and bool(algorithm and algorithm.burn_in)


def needs_features(at: At) -> bool:
    algorithm = ALGORITHMS.get(at.trial("algorithm"))
    return in_cohorts(at) and bool(algorithm and algorithm.features)


def has_control(at: At) -> bool:
    return any(arm("control") for arm in at.rows("arms"))


def goal_is(*names: str) -> Test:
    return lambda at: at.trial("goal") in names


def is_compared(endpoint: At) -> bool:
    """Whether arms are compared with each other on it, so that it needs a margin."""
    goal = endpoint.trial("goal")
    if goal == "choose":
        return endpoint.trial("choose_by.endpoint") == endpoint.key
    return goal not in ("screen", "dose-response") and endpoint("better") != "neither"


def is_category(covariate: At) -> bool:
    return covariate("type") != "number"


def is_modelled(scenario: At) -> bool:
    return not scenario("data")


def has_events(endpoint: At) -> bool:
    return endpoint.family.has_events


def types(at: At) -> Options:
    return {name: family.title for name, family in FAMILIES.items()}


def takes(field: str) -> Test:
    return lambda endpoint: field in endpoint.family.own_fields


def can_be_harm(endpoint: At) -> bool:
    return endpoint.family.can_be_harm


def has_sd(endpoint: At) -> bool:
    return endpoint.family.has_sd


def in_units(at: At, rate: str, ratio: str, plain: str) -> str:
    """Help for the endpoint of this row, which may be a rate, or have ratios for differences."""
    return rate if at.family.in_percent else ratio if at.family.log else plain
