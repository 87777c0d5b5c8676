"""Mixture e-values, with a Bonferroni threshold or one that is calibrated by simulation."""

import math
from functools import lru_cache, partial

from psitrial.engine.claims.bounded import BoundedEvidence
from psitrial.engine.claims.bounds import MIXTURE, Bounds
from psitrial.engine.claims.evidence import Evidence
from psitrial.engine.parts import Design, Look, Rule


def mixture_threshold(design: Design) -> float:
    """L = log(H / δ), with one supermartingale for each way in which the goal can err."""
    return math.log(design.goal.ways_to_err(design) / design.delta)


def mixture_bounds(design: Design, participants: int) -> Bounds:
    return _at_any_size(design)


@lru_cache(maxsize=16)
def _at_any_size(design: Design) -> Bounds:
    threshold = design.calibrated_threshold or mixture_threshold(design)
    return Bounds(MIXTURE, threshold, threshold)


def weigh_by_bounds(design: Design, look: Look) -> Evidence:
    bounds = design.rule.bounds(design, look.tally.participants)
    return BoundedEvidence(design.problem, bounds, look.tally, look.contender, look.infeasible)


MIXTURE_RULE = Rule(
    name="mixture",
    guarantee="proven",
    source="mixture e-values with a union bound (docs/statistics.md)",
    weigh=weigh_by_bounds,
    bounds=mixture_bounds,
    amendable=("max_participants",),
)
CALIBRATED_RULE = Rule(
    name="calibrated",
    guarantee="calibrated",
    source="mixture e-values with a threshold found by simulation",
    weigh=weigh_by_bounds,
    bounds=mixture_bounds,
)

# For a rule that stops on its own verdict. The mixture's claims stand beside it, and steer the sampler.
observing = partial(Rule, weigh=weigh_by_bounds, bounds=mixture_bounds)
