"""Where the stage tests of rules version 2, which have no guard, can err more often than δ."""

from collections.abc import Iterator

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.phrases import listed
from psitrial.definition.wording import quantities
from psitrial.engine.claims.evidence import Claim
from psitrial.engine.families.ordinal import Ordinal
from psitrial.engine.parts import Design
from psitrial.engine.problem import NOBODY
from psitrial.methods.staged.plan import planned_claims
from psitrial.methods.staged.schedule import stages_of

_SKEWED = "over three times as often as δ if the values are skewed, as by many at an assay's limit"
_UNEVEN = "twice as often as δ if the smaller arm has the larger SD, or the values are skewed"
_LOGISTIC = "three times as often as δ against a margin, if the rates are near 0 or 100%"
_ORDINAL = "half as often again as δ against a margin, if most values are at one level"
_RARE = "half as often again as δ if only a dozen events are expected"


def unguarded_warnings(definition: TrialDefinition, design: Design) -> Iterator[str]:
    if design.rulebook.guards_stages:
        return
    measures, exposed = quantities(definition), dict[str, set[int]]()
    for claim, planned in planned_claims(design).items():
        if planned.method != "exact" and (fault := _fault_of(design, claim)):
            exposed.setdefault(fault, set()).add(claim.measure)
    for fault, found in exposed.items():
        yield (
            "This trial runs under version 2 of the rules, whose test of "
            f"{listed([measures[measure].name for measure in sorted(found)])} can err {fault}."
        )


def _fault_of(design: Design, claim: Claim) -> str | None:
    family, ratios = design.problem.families[claim.measure], stages_of(design).ratios
    is_alone = claim.other == NOBODY
    if family.gaussian:
        # Skewness and unequal SDs cancel between two arms of one size that are tested for no difference.
        if is_alone or claim.target:
            return _SKEWED
        return _UNEVEN if ratios[claim.arm] != ratios[claim.other] else None
    if isinstance(family, Ordinal):
        return _ORDINAL if claim.target else None
    if family.is_rate and is_alone:
        return _RARE
    is_adjusted = design.covariates and design.covariates.adjustment(claim.measure, claim.other)
    return _LOGISTIC if is_adjusted and claim.target else None
