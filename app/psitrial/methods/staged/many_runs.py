"""A screen's tests on many simulated runs at once, to tell which of them a look will treat alike.

The tests are a live trial's own, with an array in place of each number (`engine/each.py`). Nothing is decided
here: a look decides for one run of each kind.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from psitrial.engine.claims.evidence import Claim, strength_tables
from psitrial.engine.claims.standing import BREAKS
from psitrial.engine.compiled import Bools, Floats, Ints
from psitrial.engine.each import Each
from psitrial.engine.families.base import Sample
from psitrial.engine.families.normal import NORMAL
from psitrial.engine.matrices import distinct_rows
from psitrial.engine.parts import Design, Look
from psitrial.engine.problem import NOBODY
from psitrial.engine.tally import Tally
from psitrial.methods.staged.claim_tests import ClaimTests
from psitrial.methods.staged.data import Span, StageData
from psitrial.methods.staged.evidence import StagedEvidence
from psitrial.methods.staged.exact import ExactTest, tests_of_counts
from psitrial.methods.staged.futility import is_futile, log_predictive_probability
from psitrial.methods.staged.look import accepted_and_waiting, is_acceptable, tested_again, weigh
from psitrial.methods.staged.multiplicity import procedure_of
from psitrial.methods.staged.plan import Alike, planned_claims
from psitrial.methods.staged.schedule import Stages
from psitrial.methods.staged.sequential import Levels, SequentialTest
from psitrial.methods.staged.sums import sums_by_arm


class Runs(NamedTuple):
    """The data of runs that have had the same stages, with the same arms open in each."""

    arm: Ints  # [run, participant]
    values: Floats  # [run, participant, endpoint]
    tallies: Sequence[Tally]  # by stage, cumulative. Each sum is by run first

    def among(self, runs: Ints) -> "Runs":
        return Runs(self.arm[runs], self.values[runs], [tally.of_runs(runs) for tally in self.tallies])


def tests_many_runs(design: Design) -> bool:
    """Whether a look reads nothing but each arm's sums, and only asks of them which arms are acceptable."""
    problem, stages = design.problem, design.schedule
    if not (isinstance(stages, Stages) and problem.comparison.alone) or stages.has_late_arms:
        return False
    needs_more = design.covariates or design.visits or design.dose_response or design.safety or problem.events
    if needs_more or design.restricted or design.external or design.smallest_cap < design.max_participants:
        return False
    return procedure_of(design).keeps_own_tests and all(
        planned.method == "exact" or _has_t_test(design, claim)
        for claim, planned in planned_claims(design).items()
    )


def infers_for_many_runs(design: Design) -> bool:
    """Whether the adjusted figures of its contrasts can be worked out for them too."""
    versus = [claim for claim in planned_claims(design) if claim.other != NOBODY]
    return not design.schedule.selects and all(_has_t_test(design, claim) for claim in versus)


def _has_t_test(design: Design, claim: Claim) -> bool:
    return design.rulebook.guards_stages and design.problem.families[claim.measure] is NORMAL


class _Data(StageData):
    def __init__(self, design: Design, look: Look, runs: Runs) -> None:
        """`look` is that of any one of the runs."""
        super().__init__(design, look)
        self.runs, self.known_effects = runs, {}

    def is_regular(self) -> Bools:
        """By run: whether every stage has a test of its own in each arm, so that none is merged."""
        regular, problem = np.ones(len(self.runs.arm), np.bool_), self.design.problem
        for measure in set(problem.constrained.tolist()):
            before = np.zeros(self.design.arms)
            for stage, tally in enumerate(self.runs.tallies, start=1):
                arms, so_far = self.history.tested >= stage, tally.observed[..., measure]
                regular &= (so_far - before)[:, arms].min(axis=1) > 1
                if not problem.is_rate[measure]:
                    samples = self.samples(tuple(arms.nonzero()[0]), measure, Span(stage, stage))
                    regular &= np.min([sample.squares for sample in samples], axis=0) > 0
                before = so_far
        return regular

    def counts_by_run(self, arm: int, measure: int) -> Ints:
        """[count, run], as `counts`."""
        tallies = self.runs.tallies[: self.tested[arm]]
        sums = [each[:, arm, measure] for tally in tallies for each in (tally.observed, tally.total)]
        return np.array(sums, np.int64)

    def _sum(self, measure: int, span: Span) -> tuple[list[Sample], Floats]:
        arm, values, history = self.runs.arm, self.runs.values, self.history
        values = self.design.problem.values_of(values.reshape(arm.size, -1), measure).reshape(arm.shape)
        sums, moments = sums_by_arm(values, arm, history.stage, history.counted, span, history.tested)
        return [Sample(*own) for own in sums.transpose(1, 2, 0)], moments


@dataclass(eq=False)
class _ExactTests:
    """Of one claim. Runs with the same counts share a test."""

    tests: Sequence[ExactTest]
    of_run: Ints

    @property
    def own(self) -> "_ExactTests":
        return self

    @property
    def looks(self) -> tuple[int, ...]:
        return self.tests[0].looks

    def statistics(self) -> Floats:
        return np.array([test.statistics() for test in self.tests]).T[:, self.of_run]

    def strength(self, levels: Levels) -> Floats:
        return np.array([test.strength(levels) for test in self.tests])[self.of_run]


class _Tests(ClaimTests):
    data: _Data

    def strength(self, accepted: frozenset[int], claim: Claim) -> Each:
        return super().strength(accepted, claim) + np.zeros(len(self.data.runs.arm))

    def _own(self, alike: Alike) -> Sequence[SequentialTest]:
        if alike.method != "exact":
            return super()._own(alike)
        data, (arm, other, measure, _, _) = self.data, alike.claims[0]
        mine = data.counts_by_run(arm, measure)
        both = mine if other == NOBODY else np.vstack([mine, data.counts_by_run(other, measure)])
        of_run, first = distinct_rows(*both)
        tests = [
            tests_of_counts(
                data.plan, None, alike.targets, tuple(row[: len(mine)]), tuple(row[len(mine) :]) or None, None
            )
            for row in both[:, first].T.tolist()
        ]
        return [_ExactTests(own, of_run) for own in zip(*tests, strict=True)]  # type: ignore[misc]


def alike_runs(design: Design, look: Look, runs: Runs) -> Iterator[Ints]:
    """The runs, in sets that the look will treat alike. It is one run's, and has no conclusions yet."""
    data = _Data(design, look, runs)
    if not (is_regular := data.is_regular()).all():
        yield from np.flatnonzero(~is_regular)[:, None]
        if len(regular := np.flatnonzero(is_regular)):
            yield from (regular[some] for some in alike_runs(design, look, runs.among(regular)))
        return
    tests, (accepted, waiting) = _Tests(data), accepted_and_waiting(look)
    _, limits = strength_tables(design.problem, design.arms, partial(tests.strength, accepted))
    breaches = (limits[BREAKS] > 1).any(axis=1)
    for now, among in _accepted(tests, accepted, waiting, limits, np.arange(len(runs.arm))).items():
        facts = [breaches] if look.last else [breaches, *_prospects(tests, look, now, waiting - now)]
        yield from _split(among, np.vstack(facts)[:, among])


def evidence_of_runs(design: Design, look: Look, runs: Runs) -> StagedEvidence:
    """For `StagedInference` on the selected arms. The runs ended alike, and `look` is the last of one."""
    evidence = copy(weigh(design, look))
    evidence.data = _Data(design, look, runs)
    evidence.tests = _Tests(evidence.data)
    return evidence


def _accepted(
    tests: _Tests, accepted: frozenset[int], waiting: frozenset[int], limits: Floats, runs: Ints
) -> dict[frozenset[int], Ints]:
    """The runs by the arms that they end up accepting."""
    found: dict[frozenset[int], Ints] = {}
    acceptable = is_acceptable(limits)
    for some in _split(runs, acceptable[sorted(waiting)][:, runs]):
        ends = {accepted: some}
        if more := frozenset(arm for arm in waiting if acceptable[arm, some[0]]):
            now, left = accepted | more, waiting - more
            ends = _accepted(tests, now, left, tested_again(tests, now, left, limits), some)
        for arms, own in ends.items():
            found[arms] = np.concatenate([found[arms], own]) if arms in found else own
    return found


def _prospects(
    tests: _Tests, look: Look, accepted: frozenset[int], waiting: frozenset[int]
) -> Iterator[Each]:
    """What an interim look reads beside the claims: which arms are futile, and how the candidates rank."""
    design, shape = tests.design, len(tests.data.runs.arm)
    if tests.data.plan.futility:
        yield from (np.broadcast_to(is_futile(tests, accepted, arm), shape) for arm in waiting)
    if design.schedule.keeps(look.cohorts) is not None:
        arms = look.still_kept or [arm for arm in range(design.arms) if arm != design.problem.control]
        chances = [np.broadcast_to(log_predictive_probability(tests, accepted, arm), shape) for arm in arms]
        yield np.argsort(-np.array(chances), axis=0, kind="stable")


def _split(runs: Ints, facts: Ints | Bools) -> list[Ints]:
    """Into those with the same facts [fact, run]."""
    if not len(facts):
        return [runs]
    kind, first = distinct_rows(*facts)
    return [runs[kind == number] for number in range(len(first))]
