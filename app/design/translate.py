"""A definition as the engine's arrays, under its version of the rules."""

import numpy as np

from app.design.definition import TrialDefinition
from app.design.families.registry import family_of
from app.design.scales import measure_families, measure_scales, sum_weights
from app.engine.goals.registry import GOALS
from app.engine.parts import Design, SafetyLimit
from app.engine.problem import NOBODY, Problem, prior_weight
from app.engine.sampling.registry import ALGORITHMS
from app.engine.stopping.registry import RULEBOOKS


def with_defaults(definition: TrialDefinition) -> TrialDefinition:
    """Spell out the defaults that depend on other fields, so that what is locked says it all."""
    arms, cap = len(definition.arms), definition.max_participants
    rules = RULEBOOKS[definition.rules_version].rules_for(ALGORITHMS[definition.algorithm])
    return definition.model_copy(
        update={
            "stopping": definition.stopping or next(iter(rules)),
            "cohort_size": definition.cohort_size or min(max(2 * arms, 10), cap),
            "burn_in_per_arm": definition.burn_in_per_arm or max(min(2, cap // arms), 1),
        }
    )


def translate(definition: TrialDefinition) -> Design:
    definition = with_defaults(definition)
    assert definition.stopping and definition.cohort_size and definition.burn_in_per_arm
    algorithm, cap = ALGORITHMS[definition.algorithm], definition.max_participants
    rulebook = RULEBOOKS[definition.rules_version]
    signs = np.array([scale.sign for scale in measure_scales(definition)[: len(definition.endpoints)]])
    correlation = np.array(definition.correlation or np.eye(len(signs)), dtype=np.float64)
    features = [arm.features for arm in definition.arms]
    has_features = None not in features and len({len(row or ()) for row in features}) == 1
    safety = []
    for rule in definition.safety_rules:
        index = definition.endpoint_names.index(rule.endpoint)
        safety.append(
            SafetyLimit(index, bool(signs[index] < 0), rule.at_most, rule.probability, rule.min_participants)
        )
    return Design(
        problem=problem_of(definition),
        goal=GOALS[definition.goal],
        algorithm=algorithm,
        rule=rulebook.rules_for(algorithm)[definition.stopping],
        rulebook=rulebook,
        delta=definition.delta,
        calibrated_threshold=definition.calibration.threshold if definition.calibration else None,
        max_participants=cap,
        arm_caps=np.array([arm.max_participants or cap for arm in definition.arms], np.int64),
        cohort_size=definition.cohort_size,
        burn_in_per_arm=definition.burn_in_per_arm,
        max_open_cohorts=definition.max_open_cohorts,
        control_share=float(definition.control_share),
        equal_share=float(definition.equal_share),
        safety=tuple(safety),
        features=np.array(features, np.float64) if has_features else None,
        correlation=correlation * np.outer(signs, signs),
    )


def problem_of(definition: TrialDefinition) -> Problem:
    endpoints, constraints, scales = definition.endpoints, definition.constraints, measure_scales(definition)
    signs = np.array([scale.sign for scale in scales[: len(endpoints)]])
    sums = [sum_weights(definition, constraint) for constraint in constraints if constraint.weights]
    weights = np.array(sums, np.float64).reshape(-1, len(endpoints)) * signs
    sd = np.array([family_of(endpoint).planning_sd(endpoint) for endpoint in endpoints], np.float64)

    sum_measures = iter(range(len(endpoints), len(scales)))
    measures = [
        definition.endpoint_names.index(c.endpoint) if c.endpoint else next(sum_measures) for c in constraints
    ]
    limited = [
        (constraint, scales[measure]) for constraint, measure in zip(constraints, measures, strict=True)
    ]
    compared = [(index, endpoint) for index, endpoint in enumerate(endpoints) if endpoint.better != "neither"]
    return Problem(
        families=tuple(family.statistics for family in measure_families(definition)),
        sd=np.concatenate([sd, np.abs(weights) @ sd]),
        weights=weights,
        compared=np.array([index for index, _ in compared], np.int64),
        margin=np.array([scales[index].size(e.margin) for index, e in compared], np.float64),
        cover_margin=np.array(
            [
                scales[index].size(e.margin if e.cover_margin is None else e.cover_margin)
                for index, e in compared
            ],
            np.float64,
        ),
        constrained=np.array(measures, np.int64),
        side=np.array([c.side * scale.sign for c, scale in limited], np.float64),
        limit=np.array(
            [s.sign * s.size(c.limit) if c.versus else s.level(c.limit) for c, s in limited], np.float64
        ),
        tolerance=np.array([scale.size(c.tolerance) for c, scale in limited], np.float64),
        versus=np.array([c.versus is not None for c in constraints], np.bool_),
        control=next((index for index, arm in enumerate(definition.arms) if arm.control), NOBODY),
        comparison=GOALS[definition.goal].comparison,
        shortlist_size=definition.shortlist_size or 0,
        rho=prior_weight(definition.max_participants, len(definition.arms)),
    )
