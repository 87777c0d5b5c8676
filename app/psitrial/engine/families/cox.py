"""Cox's hazard ratio of two arms, stratified by period, with Efron's handling of ties."""

import math

import numpy as np
from scipy.special import expit

from psitrial.engine.compiled import Bools, Floats, Ints
from psitrial.engine.families.estimates import Effect

# No finite log hazard ratio of a million participants is further out.
_WIDEST = 40.0


def log_hazard_ratio(times: Floats, had_event: Bools, first: Bools, period: Ints) -> Effect | None:
    """Of the `first` arm to the other. None if it is infinite, as when an arm has no event."""
    from scipy.optimize import brentq

    strata = [period == each for each in np.unique(period)]
    ours, theirs = np.hstack([_risk_sets(times[own], had_event[own], first[own]) for own in strata])
    # An event tells nothing once either arm has no one left.
    both = (ours > 0) & (theirs > 0)
    events = int((had_event & first).sum() - (theirs <= 0).sum())
    if not 0 < events < both.sum():
        return None
    log_odds = np.log(ours[both] / theirs[both])
    estimate = float(brentq(lambda b: expit(log_odds + b).sum() - events, -_WIDEST, _WIDEST))
    chances = expit(log_odds + estimate)
    return Effect(estimate, 1 / math.sqrt(chances @ (1 - chances)), math.inf)


def _risk_sets(times: Floats, had_event: Bools, first: Bools) -> Floats:
    """[arm, event]: the numbers at risk. Tied events each take out an equal share of those who are tied."""
    _, place = np.unique(times, return_inverse=True)
    at_risk = np.array([np.bincount(place, arm)[::-1].cumsum()[::-1] for arm in (first, ~first)])
    events = np.array([np.bincount(place, arm & had_event) for arm in (first, ~first)])
    when = np.sort(place[had_event])
    gone = (np.arange(len(when)) - when.searchsorted(when)) / events.sum(axis=0)[when]
    return np.asarray(at_risk[:, when] - gone * events[:, when])
