"""The relations between true means, by which a simulation judges statuses and selections.

Every test has an exact tie in its null hypothesis, so a status or a selection that rests on one is wrong.
"""

import numpy as np

from psitrial.engine.compiled import Bools, Floats
from psitrial.engine.geometry.pareto import slack, with_sums
from psitrial.engine.problem import Problem

# In SDs. A tie that went through a logarithm is still a tie.
_TIE = 1e-9


class Relations:
    """Of means by arm and endpoint on the engine's scale. Pairs are indexed [j, i]: what j is to i."""

    def __init__(
        self,
        problem: Problem,
        means: Floats,
        own_means: Floats | None = None,
        of_events: Floats | None = None,
    ) -> None:
        """`own_means`, if given, are by measure, and are those that a limit on one arm is about."""
        self.problem = problem
        self.by_measure = means = with_sums(problem, means, of_events)
        limits, limit_tie = slack(problem, means), _TIE * problem.sd[problem.constrained]
        if own_means is not None:
            limits = np.where(problem.versus, limits, slack(problem, own_means))
        self.feasible: Bools = np.asarray((limits >= -limit_tie).all(axis=1))
        self.clearly_feasible: Bools = np.asarray((limits > limit_tie).all(axis=1))
        self.clearly_acceptable: Bools = np.asarray((limits + problem.tolerance > limit_tie).all(axis=1))

        self.compared = means.take(problem.compared, axis=1)
        lead, tie = self.compared[:, None, :] - self.compared[None, :, :], _TIE * problem.sd[problem.compared]
        self.is_flat = bool((np.abs(lead) <= tie).all())  # no arm differs from another, the control included
        self.beats: Bools = np.asarray((lead > tie).all(axis=2))
        self.clearly_covers: Bools = np.asarray((lead + problem.cover_margin > tie).all(axis=2))
        # By compared endpoint too: ahead by at least the margin.
        self.outclasses_on: Bools = lead - problem.margin >= -tie
        self.outclasses_on[np.diag_indices(len(means))] = False
