"""Judging a run against the truth."""

from functools import partial
from typing import NamedTuple

import numpy as np

from app.engine.claims.evidence import Evidence
from app.engine.compiled import Bools
from app.engine.goals.pareto import candidates
from app.engine.parts import Design, Look
from app.engine.statuses import Status
from app.engine.truth import Truth
from app.simulations.scenarios.population import Population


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

    def truth_at(self, look: Look) -> Truth:
        size = look.tally.participants if self._population.drifts else self._design.max_participants
        if size not in self._truths:
            self._truths[size] = Truth(self._design, self._population.true_means(size))
        return self._truths[size]

    def judge(self, looks: list[Look], guess: Bools) -> Judgement:
        """`looks` end with the last."""
        last = looks[-1]
        truth, open_arms = self.truth_at(last), candidates(last.status)
        correct = overall = truth.answers_goal(guess, open_arms)
        closed_good = False
        if Status.WITHDRAWN in last.status.tolist():
            wrongly = (last.status == Status.WITHDRAWN.value) & ~truth.harmful
            overall = truth.answers_goal(guess, open_arms | wrongly)
            closed_good = bool(np.count_nonzero(wrongly & truth.feasible))

        # A rule that makes no claims still says that its selection is the answer.
        misselected = (
            last.met and last.verdict is not None and not self._design.rule.gives_statuses and not correct
        )
        in_full = misselected or self._is_false(last)
        at_end = in_full if self._design.rulebook.judges_selections else truth.has_false_status(last.status)
        return Judgement(
            overall, correct, closed_good, at_end, in_full or any(map(self._is_false, looks[:-1]))
        )

    def _is_false(self, look: Look) -> bool:
        truth = self.truth_at(look)
        return truth.has_false_status(look.status) or self._design.goal.has_false_grounds(
            truth, look.status, partial(self._evidence, look)
        )

    def _evidence(self, look: Look) -> Evidence:
        return self._design.rule.weigh(self._design, look)
