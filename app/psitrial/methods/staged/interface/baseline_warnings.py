"""What a statistician should know of a design's strata and adjustment."""

import math
from collections.abc import Iterator

from psitrial.definition.covariates import Covariate
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.families.registry import family_of
from psitrial.definition.parts.endpoint import Endpoint
from psitrial.definition.phrases import counted, listed, number
from psitrial.engine.baseline.terms import MOST_TERMS, VALUES_PER_TERM
from psitrial.engine.parts import Design
from psitrial.engine.problem import NOBODY
from psitrial.engine.sampling.blocks import usual_block
from psitrial.errors import Message
from psitrial.methods.staged.plan import planned_claims
from psitrial.methods.staged.schedule import Stages, stages_of

# A limit on sites that are not listed is worth a warning below so many.
_MANY_SITES = 10


def baseline_warnings(definition: TrialDefinition, design: Design) -> Iterator[str]:
    stages = stages_of(design)
    if definition.strata and definition.randomisation in ("blocks", "minimisation") and not design.external:
        yield from _unfilled(definition, stages)
    compared = {claim.measure for claim in planned_claims(design) if claim.other != NOBODY}
    for measure, endpoint in enumerate(definition.endpoints):
        if measure not in compared or family_of(endpoint).fit is None:
            continue
        if endpoint.adjust_for:
            yield from _too_many_terms(definition, endpoint, stages)
        if left_out := [name for name in definition.strata if name not in endpoint.adjust_for]:
            yield (
                f"The trial is stratified by {listed(left_out)}, and {endpoint.name} is not adjusted for "
                "that. Its tests then lose what the balance could have gained, and cannot be proven."
            )


def _unfilled(definition: TrialDefinition, stages: Stages) -> Iterator[str]:
    size, one_round, factors = definition.max_participants, int(stages.ratios.sum()), definition.factors
    if definition.randomisation == "minimisation":
        most, strata, sites = size // one_round, max(map(_levels, factors)), size // one_round
        kind, need, remedy = "levels of one factor", "one of each arm", "Merge some."
    else:
        block = usual_block(one_round)
        most, strata = size // block, math.prod(map(_levels, factors))
        sites, kind, need = most // strata, "strata", "one block"
        remedy = Message("Use fewer, or {`randomisation`} 'minimisation'.")
    if strata > most:
        yield Message(
            "There are more {kind} ({strata:,}) than the trial can fill: they average {value} "
            "participants, short of {need}, so arms may not balance. {remedy}",
            kind=kind,
            strata=strata,
            value=number(size / strata, 2),
            need=need,
            remedy=remedy,
        )
    elif sites < _MANY_SITES and not all(factor.levels for factor in factors):
        too_many = f"With more than {counted(sites, 'site')}"
        yield Message(
            "{too_many} there are more strata than the trial can fill. {remedy}",
            too_many=too_many,
            remedy=remedy,
        )


def _too_many_terms(definition: TrialDefinition, endpoint: Endpoint, stages: Stages) -> Iterator[str]:
    covariates = [covariate for covariate in definition.baseline if covariate.name in endpoint.adjust_for]
    arms = len(definition.arms) if endpoint.visits else 2  # in one fit
    terms = arms + sum(_levels(covariate) - 1 if covariate.is_category else 1 for covariate in covariates)
    values = min(stages.growth) * sum(sorted(stages.ratios.tolist())[:arms])
    spare = min(values // VALUES_PER_TERM, MOST_TERMS) - terms
    which = "the arms" if endpoint.visits else "two arms"
    rule = f"each term needs {VALUES_PER_TERM} values, and {which} have {values:,} in the smallest stage"
    then = "A stage with too few is analysed unadjusted, as a large-sample test."
    if spare < 0:
        remedy = "Adjust for less, or look less often."
        yield f"Adjusting {endpoint.name} takes {terms} terms: {rule}. {then} {remedy}"
    elif spare + 1 < _MANY_SITES and any(c.is_category and not c.levels for c in covariates):
        yield f"Adjusting {endpoint.name} allows for {counted(spare + 1, 'site')} at most: {rule}. {then}"


def _levels(covariate: Covariate) -> int:
    """Sites that are not listed count as one."""
    return len(covariate.levels or ()) or 1
