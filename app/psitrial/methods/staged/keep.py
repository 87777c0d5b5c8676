"""Treatment selection: only the leading candidates go on after a look (docs/keep.md).

An arm's sizes are fixed beforehand, and dropping it only hides the end of its path. So the tests keep their
levels whichever arms are kept, and the ranking decides only the power.
"""

import math

from psitrial.engine.parts import Look, Retirement, Selection
from psitrial.engine.statuses import Status
from psitrial.methods.staged.evidence import StagedEvidence
from psitrial.methods.staged.futility import log_predictive_probability


def select(look: Look, evidence: StagedEvidence, most: int) -> Selection:
    """Keep the arms that are named for this look, or else the `most` that lead."""
    design, closed = evidence.design, look.closed.tolist()
    candidates = [arm for arm in range(design.arms) if arm != design.problem.control]
    log_chance = {
        arm: log_predictive_probability(evidence.tests, evidence.accepted, arm) for arm in candidates
    }
    is_acceptable = (evidence.status == Status.OPTIMAL.value).tolist()

    def rank(arm: int) -> tuple[bool, bool, bool, float]:
        """A closed arm takes only a place that no open one needs. It may be reopened within that place."""
        is_out = closed[arm] or evidence.status[arm] == Status.INFEASIBLE
        return bool(look.withdrawn[arm]), not is_acceptable[arm], bool(is_out), -log_chance[arm]

    kept = look.kept.get(look.number)
    if kept is None:
        # The sort is stable, so a tie goes to the first listed.
        kept = tuple(sorted(sorted(look.still_kept or candidates, key=rank)[:most]))
    dropped = {
        arm: Retirement(look.number, Status.OPTIMAL)
        if is_acceptable[arm]
        else Retirement(look.number, Status.NOT_SELECTED, chance=math.exp(log_chance[arm]))
        for arm in candidates
        if arm not in kept and not closed[arm]
    }
    return Selection(kept, dropped)
