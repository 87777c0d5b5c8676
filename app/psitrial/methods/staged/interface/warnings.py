"""What planned looks can show at their size, and when to prefer them."""

import math
from collections.abc import Iterator

from scipy.special import ndtri

from psitrial import limits
from psitrial.definition.boundaries import boundaries_of
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.families.registry import family_of
from psitrial.definition.phrases import listed
from psitrial.definition.randomisation import randomisation_of
from psitrial.definition.wording import quantities
from psitrial.engine.parts import Design
from psitrial.engine.problem import NOBODY
from psitrial.errors import Message, choices
from psitrial.methods.staged.boundaries import planned_z
from psitrial.methods.staged.interface.checks import (
    full_size,
    needless_fields,
    planned_total,
)
from psitrial.methods.staged.multiplicity import Dunnett, procedure_of
from psitrial.methods.staged.plan import planned_claims, unproven_measures
from psitrial.methods.staged.schedule import stages_of

_POWER = 0.8


def staged_warnings(definition: TrialDefinition, design: Design) -> Iterator[str]:
    last = boundaries_of(definition, design).looks[-1]
    needs: dict[str, list[str]] = {}
    for boundary in last.claims:
        if boundary.purpose == "meets" and boundary.test == "exact":
            needs.setdefault(boundary.words, []).extend(boundary.arms)
    candidates = sum(not arm.control for arm in definition.arms)
    for words, arms in needs.items():
        who = "an arm needs" if len(arms) >= candidates else f"{listed(arms)} need{'s' * (len(arms) == 1)}"
        yield f"What {who} at the last look, for {words}."
    yield from _distances(definition, design)
    if definition.max_participants < planned_total(definition):
        yield Message(
            "All the looks need {full_size:,} participants. A stage that would pass {max_participants} "
            "is not begun, and its part of the error is then never spent.",
            full_size=planned_total(definition),
        )
    elif definition.max_participants < full_size(definition):
        yield Message(
            "A stage begins before its arms are selected only if there is room for all of them. Enrolment "
            "may therefore wait for a look, unless {max_participants} is {full_size:,}.",
            full_size=full_size(definition),
        )
    elif planned_total(definition) < full_size(definition):
        yield Message(
            "Enrolment runs on while a selection waits for outcomes, so the trial may enrol up to {most:,}. "
            "With {max_open_cohorts} at 1 it would need {planned:,} at most, for the same power.",
            most=full_size(definition),
            planned=planned_total(definition),
        )
    measures = quantities(definition)
    if rough := [measures[measure].name for measure in unproven_measures(design)]:
        yield (
            f"The tests of {listed(rough)} are large-sample ones, as in most published trials. "
            "The result will be `recommended`, not `certified`."
        )
    elif design.safety and (design.dose_response or isinstance(procedure_of(design), Dunnett)):
        test = "the test for trend" if design.dose_response else "Dunnett's test"
        yield Message(
            "A safety rule may close an arm part-way through a stage, which the proof of {test} does not "
            "allow for. The result would then be `recommended`, not `certified`.{remedy}",
            test=test,
            remedy=""
            if design.dose_response
            else Message(" To avoid that, set {`multiplicity`} to {'holm'}."),
        )


def guessing_warnings(definition: TrialDefinition, design: Design) -> Iterator[str]:
    if not (definition.blinded or design.external) and (chosen := randomisation_of(definition)) != "simple":
        remedy = "Keep the earlier arms from whoever recruits"
        if design.rulebook.simple_when_open:
            remedy = Message("{keep}, blind the trial, or set {`randomisation`} to 'simple'", keep=remedy)
        yield Message(
            "The trial is not blinded, and uses {chosen}. A recruiter who guesses the next arm from "
            "the earlier ones, and picks patients by it, can make its error several times δ. {remedy}.",
            chosen=chosen,
            remedy=remedy,
        )


def offer_of_stages(definition: TrialDefinition, unproven: list[int]) -> Iterator[str]:
    """For an adaptive design whose cap is too small for the margins of these measures."""
    each = definition.max_participants // len(definition.arms)
    if not unproven or each < 2 or len(definition.arms) > limits.STAGED_ARMS:
        return
    removed, measures = needless_fields(definition), quantities(definition)
    remedy = Message(
        'set "stopping": "staged" and "looks": [{first}, {last}]{more}',
        code="use_looks",
        first=each // 2,
        last=each,
        more=f", and remove {listed(removed, 9)}" if removed else "",
    )
    yield Message(
        "The cap is too small for {rule} to prove the margin or tolerance of {measures}, so the trial will "
        "often end inconclusive. Planned looks prove more with the same {size:,}: {remedy}. The goals "
        "{'screen'} and {'choose'} need fewest.",
        rule=choices([str(definition.stopping)]),
        measures=listed([measures[measure].name for measure in unproven]),
        size=each * len(definition.arms),
        remedy=remedy,
    )


def _distances(definition: TrialDefinition, design: Design) -> Iterator[str]:
    """How far the truth must lie from a claim, by the normal approximation."""
    stages, problem, measures = stages_of(design), design.problem, quantities(definition)
    # Other types have a largest SD, by which to plan.
    unbounded = [m for m, each in enumerate(measures) if each.family.has_sd or each.family.log]
    unknown = [m for m, e in enumerate(definition.endpoints) if e.sd is None and m in unbounded]
    said = set()
    for claim, planned in planned_claims(design).items():
        key, quantity = (claim.measure, claim.other == NOBODY), measures[claim.measure]
        is_said = planned.purpose == "meets" and planned.method == "exact"
        if planned.purpose not in ("meets", "leads") or is_said or key in said:
            continue
        if claim.measure in unknown or claim.measure >= design.endpoints:
            continue
        said.add(key)
        share = sum(1 / stages.ratios[arm] for arm in claim[:2] if arm != NOBODY) / stages.looks[-1]
        levels = procedure_of(design).own_levels(design, planned.levels)
        errors = planned_z(stages, levels)[-1] + float(ndtri(_POWER))
        sd = quantity.family.planning_sd(definition.endpoints[claim.measure])
        if math.isfinite(errors):
            size = quantity.size(quantity.scale.user_difference(errors * sd * math.sqrt(share)))
            what = "an arm's" if claim.other == NOBODY else "a difference in"
            near = " (near 50%)" if problem.is_rate[claim.measure] else ""
            yield (
                f"By the last look, a claim about {what} {quantity.name} is shown 4 times in 5 if the truth "
                f"is about {size} beyond it{near}{', and the arm is kept' if stages.keep else ''}."
            )


def size_cautions(definition: TrialDefinition, design: Design) -> Iterator[str]:
    """Where a large-sample test was not found to keep its level (docs/endpoints.md)."""
    stages = stages_of(design)
    smallest = min(stages.growth) * int(stages.ratios.min())
    for measure, endpoint in enumerate(definition.endpoints):
        family, targets = (
            family_of(endpoint),
            {c.target for c in planned_claims(design) if c.measure == measure},
        )
        fewest = max(family.fewest, family.fewest_with_margin if any(targets) else 0)
        if targets and smallest < fewest:
            yield (
                f"The trial is too small for the test of {endpoint.name}, which may err more often than δ: a "
                f"stage has {smallest:,} in an arm, and it needs {fewest}. Use larger stages, or fewer looks."
            )
