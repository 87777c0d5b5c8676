"""What the tests of planned looks assume, and checks of that against the data."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.phrases import listed, number
from psitrial.definition.wording import quantities
from psitrial.engine.families.estimated import estimated_of, values_of
from psitrial.engine.parts import Design, Look
from psitrial.methods.staged.data import StageData
from psitrial.methods.staged.look import has_approximate_stage
from psitrial.methods.staged.multiplicity import Dunnett, procedure_of
from psitrial.methods.staged.plan import planned_claims, unproven_measures
from psitrial.methods.staged.schedule import CUT_EVERY, stages_of

# The chance that Gaussian data with one SD draw a warning, over all endpoints.
_ALARM = 0.01
# Shapiro and Wilk's test is tabled up to the second.
_FEWEST, _MOST = 8, 5_000


def staged_assumptions(definition: TrialDefinition, design: Design) -> Iterator[str]:
    measures = quantities(definition)
    for measure in _gaussian(design, adjusted=False):
        name = measures[measure].family.analysed(measures[measure].name)
        yield (
            f"{name} is Gaussian, and has the same SD in any two arms that are compared, whatever that SD is."
        )
    if rough := [measures[measure].name for measure in unproven_measures(design)]:
        yield f"Each stage is large enough for the normal approximation in the tests of {listed(rough, 12)}."
    fits_all_arms = design.dose_response or isinstance(procedure_of(design), Dunnett)
    if fits_all_arms and len(stages_of(design).looks) > 1:
        yield "The choice of the arms that were in a stage did not depend on that stage's own outcomes."
    if design.external:
        kept = ", except that each stage went to the arms that were kept" if definition.keep else ""
        yield f"The other system's allocation did not depend on outcomes{kept}."


def early_end(design: Design, look: Look, readers: Sequence[str], unanalysed: int) -> Iterator[str]:
    if design.rule.certifies and has_approximate_stage(design, look):
        yield (
            "In some stage, Dunnett's test could not be fitted to all the arms as its proof needs, as when "
            "one is closed part-way through. It then holds its level in large samples."
        )
    data = StageData(design, look)
    tested = [stages for arm, stages in enumerate(data.tested) if arm != design.problem.control]
    if not (data.cut_short and data.stages in tested):
        return
    if data.short_stage:
        is_first = data.stages - 1 in map(design.schedule.stages_before, range(design.arms))
        but = ", except that an arm which began in it had that one look" * is_first
        yield (
            f"Enrolment ended within stage {data.stages}, which kept its planned weight and boundary{but}. "
            "The end may have depended on an earlier look, but not on that stage's own outcomes."
        )
    else:
        read = f"One had been read by {listed(readers, len(readers))}." if readers else "No one had read one."
        yield (
            f"Enrolment ended within stage {data.stages}, so the last look spent all the error that "
            "was left. That is sound only if the end did not depend on outcomes, as through an interim "
            f"analysis. {read}"
        )
    if unanalysed and design.rulebook.keeps_planned_weights:
        yield (
            f"That look stopped at least {CUT_EVERY} participants before the first pending value. It assumes "
            f"that no more than {CUT_EVERY} in a row had reported early because of their outcomes."
        )
    elif unanalysed:
        yield "That look stopped at a value that was pending. How soon a value arrives does not depend on it."


def t_test_warnings(definition: TrialDefinition, design: Design, look: Look) -> Iterator[str]:
    from scipy.stats import levene, shapiro

    names, measures = definition.arm_names, quantities(definition)
    data = StageData(design, look)
    then = (
        "The error rate then rests on the t test's guard, which allows for that in large samples."
        if design.rulebook.guards_stages
        else "The t test assumes otherwise, so the guarantee may not hold."
    )
    tested = {m: data.residuals(m) for m in _gaussian(design, adjusted=True)}
    for measure in _gaussian(design, adjusted=False):
        tested[measure] = [data.sample(arm, measure) for arm in range(len(names))]
    for measure, by_arm in tested.items():
        samples = dict(zip(names, by_arm, strict=True))
        arms = {
            name: s.values for name, s in samples.items() if s.values is not None and s.n > 2 and s.squares
        }
        if sum(map(len, arms.values())) < _FEWEST:
            continue
        level, name = _ALARM / (2 * len(tested)), measures[measure].name
        sd = {arm: float(values.std(ddof=1)) for arm, values in arms.items()}
        # With few distinct values the deviations may all be equal, and there is then no test.
        with np.errstate(divide="ignore", invalid="ignore"):
            spreads = levene(*arms.values()) if len(arms) > 1 else None
        if spreads and math.isfinite(spreads.statistic) and spreads.pvalue < level:
            least, most = min(sd, key=sd.__getitem__), max(sd, key=sd.__getitem__)
            yield (
                f"The data contradict one SD of {name} for all arms: it is {number(sd[least])} in "
                f"{least} and {number(sd[most])} in {most}. {then}"
            )
        residuals = np.concatenate([(values - values.mean()) / sd[arm] for arm, values in arms.items()])
        if shapiro(residuals[:: math.ceil(len(residuals) / _MOST)]).pvalue < level:
            yield f"The data contradict a Gaussian distribution of {name}. {then}"


def family_warnings(definition: TrialDefinition, design: Design, look: Look) -> Iterator[str]:
    if not (own := estimated_of(design.problem.families)):
        return
    data, measures = StageData(design, look), quantities(definition)
    for measure in sorted(own.keys() & {claim.measure for claim in planned_claims(design)}):
        samples = {name: data.sample(arm, measure) for arm, name in enumerate(definition.arm_names)}
        arms = {name: values_of(sample) for name, sample in samples.items() if sample.n}
        yield from measures[measure].family.doubts(measures[measure].name, arms)


def _gaussian(design: Design, *, adjusted: bool) -> list[int]:
    """The measures that have a proven ANCOVA, or else a proven t test."""
    covariates = design.covariates
    return sorted(
        {
            claim.measure
            for claim, planned in planned_claims(design).items()
            if planned.method == "gaussian"
            and adjusted == bool(covariates and covariates.adjustment(claim.measure, claim.other))
        }
    )
