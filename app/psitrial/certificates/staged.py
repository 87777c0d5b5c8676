"""What a certificate adds under planned looks: each test's path, its assumptions, and checks of them."""

import math
from collections.abc import Iterator

import numpy as np

from psitrial.certificates.case import Case, FinalCase, Outset
from psitrial.certificates.documents import PlannedTest, TestStep
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.phrases import listed, number
from psitrial.definition.wording import claim_text, quantities
from psitrial.engine.claims.evidence import Evidence
from psitrial.engine.families.estimated import estimated_of, values_of
from psitrial.engine.parts import Design
from psitrial.engine.problem import NOBODY
from psitrial.methods.staged.data import StageData
from psitrial.methods.staged.evidence import StagedEvidence
from psitrial.methods.staged.plan import planned_claims, unproven_measures

# The chance that Gaussian data with one SD draw a warning, over all endpoints.
_ALARM = 0.01
# Shapiro and Wilk's test is tabled up to the second.
_FEWEST, _MOST = 8, 5_000


def planned_tests(definition: TrialDefinition, evidence: Evidence) -> list[PlannedTest]:
    """Those that an arm must pass to be selected."""
    if not isinstance(evidence, StagedEvidence):
        return []
    names, measures, tests = definition.arm_names, quantities(definition), []
    for claim, planned in evidence.planned.items():
        if planned.purpose in ("meets", "leads") and planned.looser is None:
            versus, quantity = None if claim.other == NOBODY else names[claim.other], measures[claim.measure]
            steps = [
                TestStep(look=look, z=z, boundary=boundary if math.isfinite(boundary) else None)
                for look, z, boundary, _ in evidence.steps(claim)
            ]
            tests.append(
                PlannedTest(
                    arm=names[claim.arm],
                    versus=versus,
                    endpoint=quantity.name,
                    constraint=planned.constraint,
                    words=claim_text(claim, quantity, versus or ""),
                    test=planned.method,
                    level=evidence.levels(claim)[0],
                    shown_at=evidence.shown_at(claim),
                    steps=steps,
                )
            )
    return tests


def staged_assumptions(case: Outset) -> Iterator[str]:
    definition, design = case.definition, case.design
    if design.stages is None:
        return
    measures = quantities(definition)
    for measure in _gaussian(design, adjusted=False):
        name = measures[measure].family.analysed(measures[measure].name)
        yield (
            f"{name} is Gaussian, and has the same SD in any two arms that are compared, whatever that SD is."
        )
    if rough := [measures[measure].name for measure in unproven_measures(design)]:
        yield f"Each stage is large enough for the normal approximation in the tests of {listed(rough, 12)}."
    if design.external:
        yield "The other system's allocation did not depend on outcomes."


def early_end(case: FinalCase) -> Iterator[str]:
    if case.design.stages is None:
        return
    data = StageData(case.design, case.look)
    tested = [stages for arm, stages in enumerate(data.tested) if arm != case.design.problem.control]
    if data.cut_short and data.stages in tested:
        names = case.account.interim_readers
        readers = f"One had been read by {listed(names, len(names))}." if names else "No one had read one."
        yield (
            f"Enrolment ended within stage {data.stages}, so the last look spent all the error that "
            "was left. That is sound only if the end did not depend on outcomes, as through an interim "
            f"analysis. {readers}"
        )
        if any(arm.after_last_look for arm in case.account.arms):
            yield (
                "That look stopped at a value that was pending. How soon a value arrives does not depend "
                "on it."
            )


def t_test_warnings(case: Case) -> Iterator[str]:
    if case.design.stages is None:
        return
    from scipy.stats import levene, shapiro

    names, measures = case.definition.arm_names, quantities(case.definition)
    data = StageData(case.design, case.look)
    tested = {m: data.residuals(m) for m in _gaussian(case.design, adjusted=True)}
    for measure in _gaussian(case.design, adjusted=False):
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
                f"{least} and {number(sd[most])} in {most}. The t test assumes one, so the guarantee "
                "may not hold."
            )
        residuals = np.concatenate([(values - values.mean()) / sd[arm] for arm, values in arms.items()])
        if shapiro(residuals[:: math.ceil(len(residuals) / _MOST)]).pvalue < level:
            yield (
                f"The data contradict a Gaussian distribution of {name}. The t test is then a "
                "large-sample one: it is usually near its level, but that is not proven."
            )


def family_warnings(case: Case) -> Iterator[str]:
    if not (own := estimated_of(case.design.problem.families)):
        return
    data, measures = StageData(case.design, case.look), quantities(case.definition)
    for measure in sorted(own.keys() & {claim.measure for claim in planned_claims(case.design)}):
        samples = {name: data.sample(arm, measure) for arm, name in enumerate(case.definition.arm_names)}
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
