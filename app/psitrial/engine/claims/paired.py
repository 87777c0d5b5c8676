"""The kernels of a rule that compares two arms within cohorts only."""

from psitrial.engine.claims.bounds import ESTIMATED, INFORMATION, pair_number, pair_weight
from psitrial.engine.claims.strengths import has_slack
from psitrial.engine.compiled import Bools, Floats, kernel
from psitrial.engine.problem import Question


@kernel
def fold(paired: Floats, observed: Floats, total: Floats, compared: Bools) -> None:
    """Count in one cohort's values."""
    for measure in range(observed.shape[1]):
        for i in range(len(observed)):
            a = observed[i, measure]
            for j in range(i if a > 0 and compared[i] else 0):
                b = observed[j, measure]
                if b > 0 and compared[j]:
                    pair, weight = pair_number(i, j), pair_weight(a, b)
                    step = total[i, measure] / a - total[j, measure] / b - paired[pair, measure, ESTIMATED]
                    paired[pair, measure, INFORMATION] += weight
                    paired[pair, measure, ESTIMATED] += step * weight / paired[pair, measure, INFORMATION]


@kernel
def is_eased(question: Question, other: int, measure: int, side: float, target: float) -> bool:
    """Whether a claim has the lower threshold."""
    return has_slack(question, other, measure, side, target)
