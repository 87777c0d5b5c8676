"""Safety rules. They act on all the data that has arrived, and prove nothing."""

from typing import NamedTuple

import numpy as np
from scipy.special import betaincc

from app.engine.compiled import Bools
from app.engine.looks import Closure
from app.engine.parts import Design, Look
from app.engine.tally import Rows, Tally


class Alarm(NamedTuple):
    arm: int
    rule: int
    events: int
    participants: int
    probability: float


def alarms(design: Design, arrived: Tally, watched: Bools) -> list[Alarm]:
    """The first rule that each watched arm trips: the posterior (uniform prior) that its rate is too high."""
    found: dict[int, Alarm] = {}
    for index, rule in enumerate(design.safety):
        n, total = arrived.observed[:, rule.endpoint], arrived.total[:, rule.endpoint]
        events = n - total if rule.counts_non_events else total
        probability = betaincc(1 + events, 1 + n - events, rule.at_most)
        tripped = watched & (n >= rule.min_participants) & (probability > rule.probability)
        for arm in np.flatnonzero(tripped).tolist():
            found.setdefault(arm, Alarm(arm, index, int(events[arm]), int(n[arm]), float(probability[arm])))
    return [found[arm] for arm in sorted(found)]


def safety_closures(design: Design, look: Look, backlog: Rows) -> list[Closure]:
    """Of the open arms that trip a rule, on the look's data and all that has arrived since."""
    arrived = look.tally.adding(design, backlog.arm, backlog.values)
    return [Closure(alarm.arm, True, look.number) for alarm in alarms(design, arrived, look.contender)]
