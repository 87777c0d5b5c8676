"""Judging a run against the truth. Right and wrong are defined here, and a report only counts them."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from psitrial.engine.claims.evidence import Evidence
from psitrial.engine.compiled import Bools
from psitrial.engine.goals.pareto import candidates
from psitrial.engine.parts import Design, Look
from psitrial.engine.statuses import Status
from psitrial.engine.truth import Truth
from psitrial.simulations.scenarios.population import Population

# Under drift each size of trial has its own.
_TRUTHS_KEPT = 100


class Judgement(NamedTuple):
    """A run that meets its goal is either `correct` or has a `false_claim`. No run is both."""

    correct_overall: bool  # also against the arms that a safety rule closed and that are not harmful
    correct: bool  # no status is false, and the selection or best guess answers the goal
    closed_good: bool
    false_claim: bool  # at the last look
    false_claim_ever: bool
    right: bool
    wrong: bool


class Judge:
    """Of one run."""

    def __init__(
        self,
        design: Design,
        population: Population,
        given: Sequence[int] = (),
        truths: dict[int, Truth] | None = None,
    ) -> None:
        """`given` are the run's arms, as its recruits record them. Runs may share their `truths`, by size."""
        self._design, self._population, self._given = design, population, given
        self._truths = {} if truths is None else truths
        # Such a rule's limit on one arm is about that arm's own participants.
        self._by_own_means = (
            population.drifts and design.rule.within_cohorts and not design.problem.versus.all()
        )
        self._erred = False  # at some look

    def truth_at(self, look: Look) -> Truth:
        size = look.tally.participants if self._population.drifts else self._design.max_participants
        if size not in self._truths:
            if len(self._truths) == _TRUTHS_KEPT:
                self._truths.popitem()
            self._truths[size] = self._population.truth(self._design, size)
        return self._truths[size]

    def see(self, looks: list[Look]) -> None:
        for look in looks:
            self._erred = self._erred or (
                not look.finished and self._is_false(self._claimed_truth(look), look)
            )

    def judge(self, last: Look, guess: Bools) -> Judgement:
        truth, rivals = self._claimed_truth(last), candidates(last.status)
        is_false, everyone, closed_good = self._is_false(truth, last), rivals, False
        if Status.WITHDRAWN in last.status.tolist():
            lost = (last.status == Status.WITHDRAWN.value) & ~truth.harmful
            # An arm that the trial ended too soon to add was not closed.
            lost &= ~(self._design.late & (last.tally.enrolled == 0))
            # Closing an arm for futility is the analysis's own doing, so that arm is still a rival.
            rivals, everyone = rivals | (lost & ~last.withdrawn), rivals | lost
            closed_good = bool(np.count_nonzero(lost & truth.good))

        correct = not is_false and truth.answers_goal(guess, rivals)
        correct = correct and not self._design.goal.is_missed(truth, last.met)
        overall = correct and truth.answers_goal(guess, everyone)
        false_claim = is_false or (last.met and not correct)
        right = last.met and overall
        wrong = false_claim or (last.met and not right)
        return Judgement(overall, correct, closed_good, false_claim, false_claim or self._erred, right, wrong)

    def _claimed_truth(self, look: Look) -> Truth:
        """That of the means which the rule's claims are about."""
        if not self._by_own_means:
            return self.truth_at(look)
        size = look.tally.participants
        own_means = self._population.own_means(np.array(self._given[:size], np.int64))
        return self._population.truth(self._design, size, own_means)

    def _is_false(self, truth: Truth, look: Look) -> bool:
        return truth.has_false_status(look.status) or self._design.goal.has_false_grounds(
            truth, look.status, partial(self._evidence, look)
        )

    def _evidence(self, look: Look) -> Evidence:
        return self._design.rule.weigh(self._design, look)
