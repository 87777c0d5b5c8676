"""Planning a cohort for several ways in which the pending outcomes might turn out (docs/concurrent.md)."""

import numpy as np
from numpy.random import Generator

from psitrial.engine.claims.bounds import ESTIMATED, sd_in_use
from psitrial.engine.compiled import Ints
from psitrial.engine.parts import Design, Situation
from psitrial.methods.anytime.sampling.weakest_link import no_links, serve

# Each part of a cohort is planned on a draw of its own.
PARTS = 5
# A draw's variance, as a share of the predictive variance. Any share from 0.3 to 1 does about as well.
SPREAD = 0.6


def plan_for_pending(design: Design, situation: Situation, size: int, rng: Generator) -> Ints:
    """Plans that take today's means for the truth all serve the same claims, until the outcomes come."""
    arrived, bounds, problem = situation.arrived, situation.bounds, design.problem
    known, pending = np.maximum(arrived.observed, 1), situation.expected - arrived.observed
    # Of the mean of an arm's pending values, about the mean of those that have arrived.
    errors = sd_in_use(problem, arrived) * np.sqrt(SPREAD * (1 / known + 1 / np.maximum(pending, 1)))
    share, (later, earlier) = pending / (known + pending), np.tril_indices(design.arms, -1)
    # A difference moves only with cohorts that have both arms.
    pair_share = np.minimum(share[later], share[earlier])
    reserved = 0 if situation.reserved is None else situation.reserved
    planned, links, slots = np.zeros(design.arms, np.int64), no_links(design), []
    for part in np.array_split(np.arange(size), min(PARTS, size)):
        surprise, paired = errors * rng.standard_normal(errors.shape), bounds.paired.copy()
        paired[..., ESTIMATED] += pair_share * (surprise[later] - surprise[earlier])
        total = arrived.total + share * surprise * arrived.observed
        total = np.where(problem.is_rate, total.clip(0, arrived.observed), total)
        drawn = situation._replace(
            arrived=arrived._replace(enrolled=arrived.enrolled + planned, total=total),
            expected=situation.expected + planned[:, None],
            room=situation.room - planned,
            bounds=bounds._replace(paired=paired),
            reserved=reserved + planned,
        )
        slots.append(serve(design, drawn, len(part), rng, links))
        planned = planned + np.bincount(slots[-1], minlength=design.arms)
    return np.concatenate(slots)
