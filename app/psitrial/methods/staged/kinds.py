"""Which kind of test a claim has: exact on counts, exact for Gaussian values, or large-sample."""

from typing import Literal

from psitrial import limits
from psitrial.engine.parts import Design
from psitrial.engine.problem import NOBODY
from psitrial.methods.staged.schedule import stages_of

KindOfTest = Literal["exact", "gaussian", "large-sample"]


def method_for(design: Design, arm: int, other: int, measure: int) -> KindOfTest:
    problem, stages, covariates = design.problem, stages_of(design), design.covariates
    # Where not everyone can have an arm, its size is not planned, and its participants are a mixture.
    if design.restricted:
        return "large-sample"
    # Under strata a count keeps its exact test, which errs on the safe side where a t test would not.
    if (
        covariates
        and not covariates.allows_proof(measure, other)
        and (covariates.adjustment(measure, other) or not problem.is_rate[measure])
    ):
        return "large-sample"
    if problem.is_rate[measure]:
        largest = stages.looks[-1] * max(stages.ratios[[arm] if other == NOBODY else [arm, other]])
        fits = largest <= (design.rulebook.exact_one_arm if other == NOBODY else limits.EXACT_TWO_ARMS)
        return "exact" if fits else "large-sample"
    return "gaussian" if may_be_gaussian(design, measure) else "large-sample"


def may_be_gaussian(design: Design, measure: int) -> bool:
    weights = design.problem.weights
    parts = [measure] if measure < design.endpoints else weights[measure - design.endpoints].nonzero()[0]
    return all(stages_of(design).gaussian[endpoint] for endpoint in parts)
