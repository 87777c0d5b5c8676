"""Judging a run against the truth."""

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
    correct_overall: bool  # among all arms but those that were rightly closed as harmful
    correct: bool  # among the arms not withdrawn
    closed_good: bool
    false_claim: bool  # at the last look
    false_claim_ever: bool


class Judge:
    def __init__(self, design: Design, population: Population) -> None:
        self._design, self._population = design, population
        self._truths: dict[int, Truth] = {}
        # Such a rule's limit on one arm is about that arm's own participants.
        self._by_own_means = (
            population.drifts and design.rule.within_cohorts and not design.problem.versus.all()
        )
        self.given: list[int] = []  # the arms of the run in hand, as its recruits record them
        self._erred = False  # at some look of the run in hand

    def truth_at(self, look: Look) -> Truth:
        size = look.tally.participants if self._population.drifts else self._design.max_participants
        if size not in self._truths:
            if len(self._truths) == _TRUTHS_KEPT:
                self._truths.popitem()
            means = self._population.true_means(size)
            self._truths[size] = Truth(
                self._design, means, rates=self._population.estimates.event_rates(means)
            )
        return self._truths[size]

    def see(self, looks: list[Look]) -> None:
        for look in looks:
            self._erred = self._erred or (not look.finished and self._is_false(look))

    def judge(self, last: Look, guess: Bools) -> Judgement:
        """This ends the run."""
        erred, self._erred = self._erred, False
        truth, open_arms = self.truth_at(last), candidates(last.status)
        correct = overall = truth.answers_goal(guess, open_arms)
        closed_good = False
        if Status.WITHDRAWN in last.status.tolist():
            wrongly = (last.status == Status.WITHDRAWN.value) & ~truth.harmful
            # An arm that the trial ended too soon to add was not closed.
            wrongly &= ~(self._design.late & (last.tally.enrolled == 0))
            overall = truth.answers_goal(guess, open_arms | wrongly)
            closed_good = bool(np.count_nonzero(wrongly & truth.feasible))

        # A rule that makes no claims still says that its selection is the answer.
        misselected = (
            last.met and last.verdict is not None and not self._design.rule.gives_statuses and not correct
        )
        at_end = misselected or self._is_false(last)
        return Judgement(overall, correct, closed_good, at_end, at_end or erred)

    def _is_false(self, look: Look) -> bool:
        truth = self.truth_at(look)
        if self._by_own_means:
            arms = np.array(self.given[: look.tally.participants], np.int64)
            truth = Truth(self._design, truth.means, self._population.own_means(arms))
        return truth.has_false_status(look.status) or self._design.goal.has_false_grounds(
            truth, look.status, partial(self._evidence, look)
        )

    def _evidence(self, look: Look) -> Evidence:
        return self._design.rule.weigh(self._design, look)
