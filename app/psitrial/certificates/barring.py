"""Whom a result is about, where not everyone could have every arm (docs/eligibility.md)."""

from collections.abc import Iterator

from psitrial.certificates.case import FinalCase, Outset
from psitrial.certificates.documents.result import Result
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.eligibility import eligible_text, factors_of
from psitrial.definition.phrases import counted
from psitrial.engine.barring import available
from psitrial.engine.parts import Design, Look
from psitrial.engine.tally import Rows

AMONG_THE_ELIGIBLE = "Two arms are compared only among those who could have had either."


def barred_counts(design: Design, look: Look, rows: Rows | None) -> list[int]:
    """By arm: how many of the look's participants could not have had it."""
    kept = design.rule.kept_rows(design, look)
    rows = kept[0] if kept else rows
    if rows is None or rows.barred is None:
        return [0] * design.arms
    return list((~available(rows.barred, design.arms)).sum(axis=0).tolist())


def has_barred(definition: TrialDefinition, result: Result) -> bool:
    return bool(factors_of(definition)) or any(arm.barred for arm in result.arms)


def whom_claims_are_about(definition: TrialDefinition, result: Result) -> Iterator[str]:
    if not has_barred(definition, result):
        return
    yield (
        f"{AMONG_THE_ELIGIBLE} So a difference need not be that of their own means, which are of different "
        "participants and should not be compared."
    )
    if any(constraint.versus is None for constraint in definition.constraints):
        yield (
            "A limit on one arm is about all who could have had that arm. Its test, bound and estimate are "
            "standardised to them, so the estimate need not be the plain mean of the arm's values."
        )
    locked = {arm.name: arm.eligible for arm in definition.locked.arms}
    for arm, found in zip(definition.arms, result.arms, strict=True):
        is_amended = arm.eligible != locked.get(arm.name, arm.eligible)
        if not (arm.eligible or found.barred or is_amended):
            continue
        who = f"{eligible_text(arm.eligible)}{', as last amended' * is_amended}"
        said = f"A claim about {arm.name} is about those who could have had it"
        said += f": {who}, unless their site excluded it." if arm.eligible or is_amended else "."
        lacked = f" Of the {counted(result.participants, 'participant')}, {found.barred:,} could not."
        yield said + lacked * bool(found.barred)


def planned_barring(case: Outset) -> Iterator[str]:
    if factors_of(case.definition):
        yield from _assumptions(case)


def arisen_barring(case: FinalCase) -> Iterator[str]:
    if not any(arm.barred for arm in case.result.arms):
        return
    if not factors_of(case.definition):
        yield from _assumptions(case)
    design = case.design
    if not (design.restricted or (design.rule.within_cohorts and design.problem.versus.all())):
        tests = "the tests of a limit on one arm" if design.rule.within_cohorts else "the tests"
        yield f"Some participants could not have every arm, so {tests} hold their levels in large samples."
    if case.result.multiplicity == "dunnett":
        yield "In a stage with a barred arm, Dunnett's test assumes no correlation, as Šidák's does."


def _assumptions(case: Outset) -> Iterator[str]:
    design = case.design
    yield (
        "Which arms a participant could have was settled before their draw. No change to that depended on "
        "outcomes that no look had yet analysed."
    )
    yield "The difference between two arms is the same whichever other arms a participant could have had."
    if not design.problem.comparison.alone:
        yield (
            "A status joins comparisons that are of different participants. So it assumes that the "
            "differences between arms do not depend on who is eligible."
        )
    if design.external and not design.rule.within_cohorts:
        yield "The other system gave any two arms in their declared ratio, whichever others were barred."


def corrected_levels(case: FinalCase) -> Iterator[str]:
    if case.barred_otherwise:
        yield (
            f"The site or levels now recorded for {counted(case.barred_otherwise, 'participant')} "
            "would have barred other arms. They are analysed by those that were barred at the draw."
        )
