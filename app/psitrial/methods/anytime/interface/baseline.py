"""Strata and adjustment in an adaptive trial: what is refused, what is warned of, and the default cohort."""

import math
from collections.abc import Iterator

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.families.registry import family_of
from psitrial.definition.phrases import listed
from psitrial.engine.parts import Design
from psitrial.engine.sampling.cohort_strata import has_blocks, least_block
from psitrial.errors import Fault, Message, quoted
from psitrial.methods.anytime.sampling.registry import ALGORITHMS
from psitrial.methods.anytime.stopping.concurrent import CONCURRENT_RULE
from psitrial.methods.registry import RULEBOOKS

NEEDS_LOOKS = Message(
    "needs stopping {'staged'}, with its {`looks`}; set that, or remove this", code="needs_looks"
)
# For planning, where the sites are not listed.
_SITES = 5
# However many strata there are, a trial has so many cohorts by default.
_FEWEST_COHORTS = 8


def baseline_faults(definition: TrialDefinition, stopping: str) -> Iterator[Fault]:
    """`stopping` is the rule that the trial would have."""
    endpoints = {f"endpoints[{i}].adjust_for": e for i, e in enumerate(definition.endpoints) if e.adjust_for}
    for field in [*endpoints, *["strata"] * bool(definition.strata)]:
        if not RULEBOOKS[definition.rules_version].baseline_in_cohorts:
            yield Fault(NEEDS_LOOKS, field)
        elif field in endpoints and family_of(endpoints[field]).statistics.is_rate:
            message = Message(
                "a rate can be adjusted only under stopping {'staged'}, with its {`looks`}; set that, or "
                "remove this"
            )
            yield Fault(message, field)
        elif stopping != CONCURRENT_RULE.name:
            yield Fault(_not_under(definition, stopping), field)
    if definition.strata and definition.randomisation == "minimisation":
        yield Fault(NEEDS_LOOKS, "randomisation")


def _not_under(definition: TrialDefinition, stopping: str) -> str:
    suits = CONCURRENT_RULE.suits(ALGORITHMS[definition.algorithm])
    return Message(
        "{rule} compares whole arms, and takes no account of baseline values; use stopping "
        "{'concurrent'}{how}, or {'staged'} with its {`looks`}, or remove this",
        rule=quoted(stopping),
        how="" if suits else " with the algorithm 'weakest-link'",
    )


def cohort_for_strata(definition: TrialDefinition, independent: bool) -> int:
    """One in which the average stratum is twice as large as it must be to be balanced."""
    if not definition.strata or definition.allocation == "external":
        return 0
    cap = definition.max_participants
    size = 2 * least_block(len(definition.arms), cap, independent) * _strata(definition)
    return min(size, cap // _FEWEST_COHORTS)


def baseline_warnings(definition: TrialDefinition, design: Design) -> Iterator[str]:
    is_stratified_elsewhere = design.external and definition.strata
    if (
        design.rule.within_cohorts
        and (definition.adjusted_for or is_stratified_elsewhere)
        and not design.rule.certifies
    ):
        cause = "adjusted for baseline values" if definition.adjusted_for else "stratified by another system"
        yield (
            f"The comparisons are {cause}, so their tests are large-sample ones. The result will be "
            "`recommended`, not `certified`."
        )
    if not has_blocks(design):
        return
    least = least_block(design.first_arms, design.max_participants, design.schedule.independent)
    has_any_site = not all(factor.levels for factor in definition.factors)
    if has_any_site or least * _strata(definition) > design.cohort_size:
        yield Message(
            "A stratum of {strata} is balanced only if it has about {least:,} of a cohort's {size:,} "
            "participants. Smaller ones are randomised together, which is as valid. To balance them too, "
            "raise {`cohort_size`}, or use fewer strata.",
            strata=listed(definition.strata),
            least=least,
            size=design.cohort_size,
        )


def _strata(definition: TrialDefinition) -> int:
    return math.prod(len(factor.levels or ()) or _SITES for factor in definition.factors)
