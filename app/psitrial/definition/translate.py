"""A definition as the engine's arrays, under its version of the rules."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from psitrial.definition.baseline import covariates_of
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.dose_response import dose_response_of, with_shapes
from psitrial.definition.events import constraint_measures, events_of_problem
from psitrial.definition.families.registry import family_of
from psitrial.definition.method import Method
from psitrial.definition.method_words import MethodWords
from psitrial.definition.randomisation import randomisation_of
from psitrial.definition.scales import Scale, measure_families, measure_scales, sum_weights
from psitrial.definition.secondary import secondary_names
from psitrial.definition.values import widening_of
from psitrial.definition.visits import visit_models
from psitrial.engine.goals.registry import GOALS
from psitrial.engine.parts import Algorithm, Design, Rule, SafetyLimit
from psitrial.engine.problem import NOBODY, Problem, prior_weight
from psitrial.methods.anytime.interface.method import Anytime
from psitrial.methods.registry import RULEBOOKS
from psitrial.methods.staged.interface.method import Staged

_STAGED, _ANYTIME = Staged(), Anytime()


def method_of(definition: TrialDefinition) -> Method:
    return _STAGED if definition.stopping == "staged" else _ANYTIME


def method_words(definition: TrialDefinition) -> MethodWords:
    return method_of(definition).words


def algorithm_of(definition: TrialDefinition) -> Algorithm:
    return method_of(definition).algorithm(definition)


def rule_of(definition: TrialDefinition) -> Rule:
    rules = RULEBOOKS[definition.rules_version].rules_for(algorithm_of(definition))
    return rules[str(definition.stopping or with_defaults(definition).stopping)]


def with_defaults(definition: TrialDefinition) -> TrialDefinition:
    """Spell out the defaults that depend on other fields, so that what is locked says it all."""
    return with_shapes(definition.model_copy(update=method_of(definition).defaults(definition)))


def translate(definition: TrialDefinition) -> Design:
    definition = with_defaults(definition)
    assert definition.stopping
    cap = definition.max_participants
    rulebook = RULEBOOKS[definition.rules_version]
    signs = np.array([scale.sign for scale in measure_scales(definition)[: len(definition.endpoints)]])
    correlation = np.eye(len(signs))
    if given := definition.correlation:
        correlation[: len(given), : len(given)] = given
    features = [arm.features for arm in definition.arms]
    has_features = None not in features and len({len(row or ()) for row in features}) == 1
    safety = []
    for rule in definition.safety_rules:
        index = definition.endpoint_names.index(rule.endpoint)
        # Too few responses are too many participants without one.
        is_harm = rule.at_least is None
        counts_zeros, most = bool(signs[index] < 0) == is_harm, rule.limit if is_harm else 1 - rule.limit
        safety.append(
            SafetyLimit(index, counts_zeros, most, rule.probability, rule.min_participants, is_harm)
        )
    design = Design(
        problem=problem_of(definition),
        goal=GOALS[definition.goal],
        schedule=method_of(definition).schedule(definition),
        algorithm=algorithm_of(definition),
        rule=rule_of(definition),
        rulebook=rulebook,
        delta=definition.delta,
        calibrated_threshold=definition.calibration.threshold if definition.calibration else None,
        max_participants=cap,
        arm_caps=np.array([arm.max_participants or cap for arm in definition.arms], np.int64),
        cohort_size=definition.cohort_size or 0,
        burn_in_per_arm=definition.burn_in_per_arm or 0,
        max_open_cohorts=definition.max_open_cohorts,
        control_share=float(definition.control_share),
        equal_share=float(definition.equal_share),
        safety=tuple(safety),
        features=np.array(features, np.float64) if has_features else None,
        correlation=correlation * np.outer(signs, signs),
        advised=definition.stops == "advised",
        min_participants=definition.min_participants or 0,
        safety_minimum=tuple(
            (definition.endpoint_names.index(rule.endpoint), rule.min_participants)
            for rule in definition.locked.safety_rules
            if rulebook.awaits_safety_minimum
        ),
        secondary=tuple(map(definition.endpoint_names.index, secondary_names(definition))),
        covariates=covariates_of(definition),
        visits=visit_models(definition),
        restricted=any(arm.eligible for arm in definition.locked.arms),
        randomisation=randomisation_of(definition),
        dose_order=definition.dose_order,
        dose_response=dose_response_of(definition),
        external=definition.allocation == "external",
        late=np.array([arm.name in definition.added for arm in definition.arms]),
        most_arms=definition.max_arms or len(definition.arms),
    )
    return replace(design, rule=design.rule.for_design(design))


def problem_of(definition: TrialDefinition) -> Problem:
    endpoints, constraints, scales = definition.endpoints, definition.constraints, measure_scales(definition)
    signs = np.array([scale.sign for scale in scales[: len(endpoints)]])
    sums = [sum_weights(definition, weights) for weights in definition.sums]
    weights = np.array(sums, np.float64).reshape(-1, len(endpoints)) * signs
    rulebook = RULEBOOKS[definition.rules_version]
    widening = np.array([widening_of(e) if rulebook.widens_for_limits else 0.0 for e in endpoints])
    censored = (widening > 0) | [endpoint.upper_limit is not None for endpoint in endpoints]
    sd = widening + [family_of(endpoint).planning_sd(endpoint) for endpoint in endpoints]

    measures = constraint_measures(definition)
    limited = [
        (constraint, scales[measure]) for constraint, measure in zip(constraints, measures, strict=True)
    ]
    compared, margin, cover_margin = zip(*_compared(definition, scales), strict=True)
    shares = np.array([0.0 if arm.control else arm.error_share or 1.0 for arm in definition.arms])
    choice = definition.choose_by
    return Problem(
        families=tuple(family.statistics for family in measure_families(definition)),
        sd=np.concatenate([sd, np.abs(weights) @ sd]),
        widening=np.concatenate([widening, np.abs(weights) @ widening]),
        censored=np.concatenate([censored, (weights != 0) @ censored]),
        own_sd=rulebook.own_sd,
        weights=weights,
        compared=np.array(compared, np.int64),
        margin=np.array(margin, np.float64),
        cover_margin=np.array(cover_margin, np.float64),
        constrained=np.array(measures, np.int64),
        side=np.array([c.side * scale.sign for c, scale in limited], np.float64),
        limit=np.array(
            [s.sign * s.size(c.limit) if c.versus else s.level(c.limit) for c, s in limited], np.float64
        ),
        tolerance=np.array([scale.size(c.tolerance) for c, scale in limited], np.float64),
        versus=np.array([c.versus is not None for c in constraints], np.bool_),
        control=next((index for index, arm in enumerate(definition.arms) if arm.control), NOBODY),
        comparison=GOALS[definition.goal].comparison,
        shortlist_size=1 if choice else definition.shortlist_size or 0,
        rho=prior_weight(
            definition.locked.max_participants,
            definition.max_arms or len(definition.arms),
            rule_of(definition).heaviest_prior,
        ),
        error_shares=shares / shares.sum(),
        prefers_first=choice is not None and choice.prefer == "first",
        events=dict(events_of_problem(definition)),
    )


def _compared(definition: TrialDefinition, scales: list[Scale]) -> Iterator[tuple[int, float, float]]:
    """Each measure on which arms are compared, with its margin and its cover margin."""
    choice = definition.choose_by
    if choice and choice.weights:
        yield len(scales) - 1, choice.margin or 0.0, choice.margin or 0.0
        return
    by = choice or definition.dose_response
    for index, (endpoint, scale) in enumerate(zip(definition.endpoints, scales, strict=False)):
        if endpoint.name == by.endpoint if by else endpoint.better != "neither":
            cover = endpoint.margin if endpoint.cover_margin is None else endpoint.cover_margin
            yield index, scale.size(endpoint.margin), scale.size(cover)
