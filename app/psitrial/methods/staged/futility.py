"""Non-binding futility by predictive probability: which arms are futile, and which of them may close."""

import math
from collections.abc import Iterator
from typing import TypeVar

from scipy.special import log_ndtr, ndtr

from psitrial.engine.claims.evidence import meets
from psitrial.engine.compiled import Floats
from psitrial.engine.each import Each, arithmetic_for
from psitrial.engine.parts import Design, Look, Retirement
from psitrial.engine.statuses import Status
from psitrial.methods.staged.boundaries import planned_z
from psitrial.methods.staged.claim_tests import ClaimTests
from psitrial.methods.staged.evidence import StagedEvidence
from psitrial.methods.staged.multiplicity import procedure_of
from psitrial.methods.staged.schedule import Stages, stages_of
from psitrial.methods.staged.sequential import Levels

Z = TypeVar("Z", float, Floats)


def predictive_probability(tests: ClaimTests, accepted: frozenset[int], arm: int) -> Each:
    """The predictive probability that an arm is shown acceptable by the last look.

    It takes a flat prior and a normal approximation (Spiegelhalter, Freedman and Blackburn 1986), and treats
    the constraints as independent.
    """
    scores = [z for z in _predictive_scores(tests, accepted, arm) if z is not None]
    return math.prod(arithmetic_for(z).number(ndtr(z)) for z in scores)


def is_futile(tests: ClaimTests, accepted: frozenset[int], arm: int) -> Each:
    return predictive_probability(tests, accepted, arm) < tests.data.plan.futility


def log_predictive_probability(tests: ClaimTests, accepted: frozenset[int], arm: int) -> Each:
    """For ranking: it tells apart chances that round to 0 or 1. A claim with no data has an even chance."""
    terms = [log_ndtr(0.0 if z is None else z) for z in _predictive_scores(tests, accepted, arm)]
    return arithmetic_for(sum(terms)).fsum(terms)


def _predictive_scores(tests: ClaimTests, accepted: frozenset[int], arm: int) -> Iterator[Each | None]:
    """For each constraint that is not yet shown to be met, the normal score of its chance, if it has data."""
    design = tests.design
    stages, procedure = stages_of(design), procedure_of(design)
    for k in range(len(design.problem.constrained)):
        claim = meets(design.problem, arm, k)
        do = arithmetic_for(is_shown := tests.strength(accepted, claim) > 1)
        if do.every(is_shown):
            continue
        # A closed test's statistic is often the same for several arms, so each is judged by its own.
        own, levels = tests.test(claim).own, procedure.own_levels(design, tests.levels(accepted, claim))
        z = predictive_score(stages, levels, own.looks[-1], own.statistics()[-1]) if own.looks else None
        yield z if z is None else do.where(is_shown, math.inf, z)


def predictive_score(stages: Stages, levels: Levels, look: int, z: Z) -> Z:
    """The normal score of the chance that a claim with this z at a look is shown at the last."""
    time, needed = stages.looks[look - 1] / stages.looks[-1], planned_z(stages, levels)[-1]
    return (z - needed * math.sqrt(time)) / math.sqrt(1 - time)


def closed_for_futility(design: Design, look: Look, evidence: StagedEvidence) -> dict[int, Retirement]:
    """Where arms are compared, a futile one may still be the best. So it stays a rival after it closes."""
    if not stages_of(design).futility:
        return {}
    undecided = [
        arm
        for arm, code in enumerate(look.status.tolist())
        if code == Status.UNDECIDED and arm not in look.retired
    ]
    tested = evidence.tests, evidence.accepted
    futile = {arm: predictive_probability(*tested, arm) for arm in undecided if is_futile(*tested, arm)}
    if design.problem.comparison.alone or not design.rulebook.futile_arms_stay_rivals:
        return {
            arm: Retirement(look.number, Status.WITHDRAWN, chance=chance) for arm, chance in futile.items()
        }

    # An arm that stays open may recover, and so needs its own rivals too.
    still_open = {arm for arm, is_open in enumerate((look.contender & ~look.closed).tolist()) if is_open}
    still_open -= {arm for arm, code in enumerate(look.status.tolist()) if code == Status.DOMINATED}
    while (staying := still_open - futile.keys()) and (
        needed := [arm for arm in futile if design.goal.needs_data_on(evidence, arm, staying)]
    ):
        futile = {arm: chance for arm, chance in futile.items() if arm not in needed}
    return {arm: Retirement(look.number, Status.UNDECIDED, chance=chance) for arm, chance in futile.items()}
