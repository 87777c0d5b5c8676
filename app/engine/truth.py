"""Judging statuses and selections against true means. For simulations and tests.

A status needs strict inequalities, so one that rests on an exact tie counts as false.
"""

import numpy as np

from app.engine.compiled import Bools, Floats, Ints
from app.engine.pareto import pareto_set, slack, with_sums
from app.engine.problem import BEST_PER_ENDPOINT, COVER, SHORTLIST, Problem
from app.engine.statuses import CONTROL, COVERED, DOMINATED, INFEASIBLE, NOT_SELECTED, OPTIMAL, WITHDRAWN

# In SDs. A tie that went through a logarithm is still a tie.
_TIE = 1e-9


class Truth:
    """The relations between true means, given by arm and endpoint on the engine's scale."""

    def __init__(self, problem: Problem, means: Floats) -> None:
        self._problem = problem
        means = with_sums(problem, means)
        limits, limit_tie = slack(problem, means), _TIE * problem.sd[problem.constrained]
        self.feasible: Bools = np.asarray((limits >= -limit_tie).all(axis=1))
        self._clearly_acceptable = np.asarray((limits + problem.tolerance > limit_tie).all(axis=1))
        self._acceptable = (limits + problem.tolerance >= -limit_tie).all(axis=1)
        self._compared = means.take(problem.compared, axis=1)
        # [j, i, endpoint]: μ_j − μ_i.
        self._lead = self._compared[:, None, :] - self._compared[None, :, :]
        self._tie = _TIE * problem.sd[problem.compared]
        self._beats = np.asarray((self._lead > self._tie).all(axis=2))
        self._covers = np.asarray((self._lead + problem.cover_margin > self._tie).all(axis=2))
        self._outclasses_on = self._lead - problem.margin >= -self._tie
        self._outclasses_on[np.diag_indices(len(means))] = False

    def false_statuses(self, status: Ints) -> Bools:
        """Which arms' statuses say something untrue."""
        candidate = (status != CONTROL) & (status != WITHDRAWN)
        outclassed = self._outclasses_on[candidate & self.feasible]
        if self._problem.goal == BEST_PER_ENDPOINT:
            beaten, left_out = outclassed.any(axis=0).all(axis=1), np.zeros_like(candidate)
        else:
            beaten, left_out = (
                outclassed.all(axis=2).any(axis=0),
                pareto_set(self._compared, candidate & self.feasible),
            )
        return np.asarray(
            ((status == INFEASIBLE) & self.feasible)
            | ((status == DOMINATED) & ~self._beats[candidate & self._clearly_acceptable].any(axis=0))
            | ((status == OPTIMAL) & (beaten | ~self._clearly_acceptable))
            | ((status == COVERED) & ~self._covers[status == OPTIMAL].any(axis=0))
            | ((status == NOT_SELECTED) & left_out)
        )

    def answers_goal(self, selected: Bools, candidate: Bools) -> bool:
        """Whether a selection has what the goal promises, among the arms not withdrawn or the control."""
        problem, rivals = self._problem, candidate & self.feasible
        if (selected & ~self._acceptable).any():
            return False
        beyond_margin = self._lead[rivals][:, selected] - problem.margin > self._tie
        if problem.goal == BEST_PER_ENDPOINT:
            wins = np.asarray(~beyond_margin.any(axis=0))
            return bool(wins.any(axis=1).all() and (wins.any(axis=0).all() or not rivals.any()))
        if beyond_margin.all(axis=2).any():
            return False
        if problem.goal == SHORTLIST and selected.sum() >= problem.shortlist_size:
            return True
        accounted_for = self._beats[selected].any(axis=0)
        if problem.goal == COVER:
            accounted_for |= (
                (self._lead[selected] + problem.cover_margin >= -self._tie).all(axis=2).any(axis=0)
            )
        return bool((selected | accounted_for)[rivals].all())
