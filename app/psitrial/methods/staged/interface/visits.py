"""The mixed model in words: what is planned, what it assumes, and where a stage fell back."""

from collections.abc import Iterator

from psitrial import limits
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.families.registry import family_of
from psitrial.definition.parts.endpoint import Endpoint
from psitrial.definition.phrases import listed
from psitrial.definition.secondary import in_claims
from psitrial.definition.visits import up_to_primary
from psitrial.engine.baseline.mixed import FEWEST_VALUES, MOST_COEFFICIENTS
from psitrial.engine.baseline.terms import VALUES_PER_TERM
from psitrial.engine.parts import Design, Look
from psitrial.methods.staged.data import Span
from psitrial.methods.staged.look import tests_of


def mixed_model_plan(endpoint: Endpoint) -> Iterator[str]:
    """For a protocol, after the sentence on large-sample tests."""
    visits, covariates = listed(up_to_primary(endpoint), limits.VISITS), listed(endpoint.adjust_for, 20)
    adjusted = f" Where arms are compared, it also has a term for {covariates} at each visit."
    yield (
        f"For {endpoint.name}, that test comes from a mixed model for repeated measures (MMRM) of {visits}, "
        "in all the stage's arms. It has a mean for each arm at each visit and an unstructured covariance, "
        f"and is fitted by REML.{adjusted if covariates else ''} Claims are about {endpoint.primary}, with "
        "Satterthwaite's degrees of freedom, and are guarded as a t test is."
    )
    last_resort = (
        f" If that gives no fit with {VALUES_PER_TERM} values for each term, the same is done without the "
        "covariates."
    )
    yield (
        f"A stage's model leaves out a visit at which some arm has under {FEWEST_VALUES} values. If it does "
        f"not converge, or has over {MOST_COEFFICIENTS} coefficients, the earliest visit is left out, and "
        f"then the next.{last_resort if covariates else ''} A stage that still has no fit joins the next."
    )


def mixed_model_assumptions(definition: TrialDefinition) -> Iterator[str]:
    for endpoint in (each for each in in_claims(definition) if each.visits):
        causes = listed(["the arm", *endpoint.adjust_for, "the values seen before it"], 22)
        yield (
            f"{family_of(endpoint).analysed(endpoint.name)} is analysed at {endpoint.primary} by a mixed "
            "model for repeated measures. For it, values need only be missing at random: whether one is "
            f"missing may depend on {causes}. Each visit's mean must "
            "then be linear in these, with the same slopes in every arm."
        )


def mixed_model_warnings(definition: TrialDefinition, design: Design, look: Look) -> Iterator[str]:
    for endpoint in (each for each in in_claims(definition) if each.visits):
        data, names = tests_of(design, look).data, definition.endpoint_names
        for stage in range(1, data.stages + 1):
            if (fit := data.mixed_fit(names.index(endpoint.name), Span(stage, stage))) is None:
                continue
            without = [names[column] for column in fit.left_out] + endpoint.adjust_for * (not fit.adjusted)
            if without:
                yield (
                    f"In stage {stage}, the mixed model of {endpoint.name} had too few values or no fit. As "
                    f"planned, it was fitted without {listed(without, 12)}. It does not allow for dropout "
                    "that depends on what was left out."
                )
