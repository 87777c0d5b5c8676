"""Whether the order that another system gave its participants is plainly not that of a randomisation."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import bdtrc, chdtrc

from psitrial.certificates.case import FinalCase
from psitrial.definition.phrases import listed
from psitrial.engine.compiled import Floats, Ints

# About the chance that a true order draws either warning.
_ALARM = 0.001
_REMEDY = "The result holds only if each sequence is the true order of randomisation."


def order_warnings(case: FinalCase) -> Iterator[str]:
    """On everyone: a file that is sorted by outcome may stop a trial before any value has varied."""
    if case.definition.allocation != "external":
        return
    arms, names = case.everyone.arm, case.definition.endpoint_names
    if _arms_come_in_runs(arms):
        yield f"The participants come grouped by arm, as in a sorted file. {_REMEDY}"
    chances = [_chance_of_trend(arms, column) for column in case.everyone.values.T]
    if trends := [name for name, chance in zip(names, chances, strict=True) if chance * len(names) < _ALARM]:
        yield (
            f"Within arms, {listed(trends)} {'rises or falls' if len(trends) == 1 else 'rise or fall'} with "
            f"the sequence, as in a sorted file or under strong drift. {_REMEDY}"
        )


def _arms_come_in_runs(arms: Ints) -> bool:
    if len(arms) < 3:
        return False
    sizes, pairs = np.bincount(arms), len(arms) - 1
    chance, alike = sizes @ (sizes - 1) / (len(arms) * pairs), int((arms[1:] == arms[:-1]).sum())
    # Closing an arm also makes neighbours alike, but less than this.
    return bool(alike / pairs > (1 + chance) / 2 and bdtrc(alike - 1, pairs, chance) < _ALARM)


def _chance_of_trend(arms: Ints, values: Floats) -> float:
    """Each arm's rank correlation with the order: summed, and squared in case the arms run opposite ways."""
    scores = []
    for arm in np.unique(arms):
        own = values[(arms == arm) & ~np.isnan(values)]
        _, which, counts = np.unique(own, return_inverse=True, return_counts=True)
        if len(counts) > 1:
            ranks = (counts.cumsum() - counts / 2)[which]
            scores.append(np.corrcoef(ranks, np.arange(len(own)))[0, 1] * math.sqrt(len(own) - 1))
    if not scores:
        return 1.0
    together, apart = sum(scores) ** 2 / len(scores), np.square(scores).sum()
    return 2 * float(min(chdtrc(1, together), chdtrc(len(scores), apart)))
