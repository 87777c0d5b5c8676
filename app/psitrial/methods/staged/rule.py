"""Stopping rule `staged`: a few planned looks, at which each claim spends part of its error."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from psitrial.engine.claims.evidence import Evidence
from psitrial.engine.compiled import Bools, Ints
from psitrial.engine.parts import Design, Look, Memory, Retirement, Rule, Selection
from psitrial.engine.problem import Problem
from psitrial.engine.statuses import Status
from psitrial.engine.tally import Rows, Tally
from psitrial.methods.anytime.stopping.mixture import mixture_bounds
from psitrial.methods.staged.adjusted import has_lapsed
from psitrial.methods.staged.cost import too_costly
from psitrial.methods.staged.data import History, StageData, follow, remember
from psitrial.methods.staged.evidence import StagedEvidence
from psitrial.methods.staged.futility import closed_for_futility
from psitrial.methods.staged.keep import select
from psitrial.methods.staged.look import has_approximate_stage, tests_of, weigh
from psitrial.methods.staged.multiplicity import unsuitable_procedure
from psitrial.methods.staged.plan import planned_claims, unproven_measures
from psitrial.methods.staged.platform import Platform
from psitrial.methods.staged.trend import has_closure_within_a_stage, trend_of, unadjusted_stages


def rests_on_short_counts(design: Design, look: Look) -> bool:
    """Whether an exact test showed a claim only with counts that were carried over to their planned size."""
    is_cut_short = look.last and design.rule.has_table_of_counts and look.memory.get("cut_short")
    if not (is_cut_short and tests_of(design, look).data.short_stage):
        return False
    evidence = weigh(design, look)
    return any(
        planned.method == "exact"
        and evidence.data.of_arm(claim.arm).short_stage
        and evidence.shown_at(claim) == evidence.data.short_stage
        for claim, planned in evidence.planned.items()
    )


def trend_has_lapsed(design: Design, look: Look) -> bool:
    """Whether a stage's test for trend was not the exact one that was planned."""
    if not (design.dose_response and (design.covariates or look.closures)):
        return False
    trend = trend_of(tests_of(design, look).data)
    return has_closure_within_a_stage(trend) or bool(unadjusted_stages(trend))


class _Staged(Rule):
    def for_design(self, design: Design) -> Rule:
        methods = {planned.method for planned in planned_claims(design).values()}
        # An exact test counts on its stages' sizes, which may therefore not answer to the data.
        amendable: tuple[str, ...] = () if "exact" in methods else ("looks",)
        if isinstance(design.schedule, Platform):
            amendable = ("max_participants", "add_arms")
        return replace(
            self,
            guarantee="large-sample" if unproven_measures(design) else "proven",
            amendable=amendable,
            has_table_of_counts="exact" in methods,
        )

    def at_look(self, design: Design, look: Look) -> Rule:
        """A stage that is too small to adjust, was cut short or lost an arm can force a large-sample test."""
        lapsed = self.certifies and (
            ("barred" in look.memory and look.memory["barred"].any())
            or (design.covariates and has_lapsed(design, look))
            or rests_on_short_counts(design, look)
            or trend_has_lapsed(design, look)
            or has_approximate_stage(design, look)
        )
        return replace(self, guarantee="large-sample") if lapsed else self

    def remember(self, design: Design, look: Look, cohort: Rows) -> Memory:
        return remember(design, look, cohort)

    def with_follow_up(self, design: Design, memory: Memory, later: Rows) -> Memory:
        return follow(design, memory, later)

    def analysed(self, design: Design, look: Look) -> Tally:
        return StageData(design, look).tally

    def kept_rows(self, design: Design, look: Look) -> tuple[Rows, Bools]:
        kept = History.of(design, look.memory)
        none_pending = np.zeros(kept.values.shape, np.bool_)
        rows = Rows(kept.arm, kept.stage, kept.values, none_pending, kept.baseline, barred=kept.barred)
        return rows, kept.counted

    def exposed_to_drift(self, problem: Problem) -> Ints:
        """Within a stage, the open arms enrol side by side."""
        return np.zeros(0, np.int64)

    def retire(self, design: Design, look: Look, evidence: Evidence) -> Mapping[int, Retirement]:
        """Close the dominated arms and the futile ones. Neither adds to the type I error rate."""
        assert isinstance(evidence, StagedEvidence)
        dominated = {
            arm: Retirement(look.number, Status.UNDECIDED)
            for arm, status in enumerate(look.status.tolist())
            if status == Status.DOMINATED and arm not in look.retired
        }
        return dominated | closed_for_futility(design, look, evidence)

    def select(self, design: Design, look: Look, evidence: Evidence) -> Selection | None:
        assert isinstance(evidence, StagedEvidence)
        most = design.schedule.keeps(look.cohorts)
        return None if most is None else select(look, evidence, most)


STAGED_RULE = _Staged(
    name="staged",
    guarantee="proven",
    source="group-sequential tests with error spending (docs/staged.md)",
    weigh=weigh,
    bounds=mixture_bounds,
    algorithms=("permuted blocks",),
    allows_barred_arms=True,
    objection=lambda design: unsuitable_procedure(design) or too_costly(design),
)
