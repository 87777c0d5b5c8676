"""What the data suggest and do not prove."""

import numpy as np

from app.engine.compiled import Bools, Floats, Ints
from app.engine.draws import generator
from app.engine.findings import Case
from app.engine.looks import Look, review
from app.engine.pareto import feasible, pareto_set, with_sums
from app.engine.problem import BEST_PER_ENDPOINT, SHORTLIST, Design
from app.engine.statuses import ACCEPTABLE, LEADS_ON, OPTIMAL, UNDECIDED

POSTERIOR_DRAWS = 2_000


def best_guess(design: Design, look: Look) -> Bools:
    """The selection if there is one; else what is shown optimal, completed from the observed means."""
    if look.met:
        return look.selected
    problem, means = design.problem, look.tally.means
    status, case = review(design, look)
    shown, compared = status == OPTIMAL, means.take(problem.compared, axis=1)
    plausible = feasible(problem, means) | (case.standing[ACCEPTABLE] > 1)
    plausible &= look.contender & look.tally.observed.all(axis=1)
    if problem.goal == BEST_PER_ENDPOINT:
        for c, leading in enumerate(case.standing[LEADS_ON:]):
            if plausible.any() and not (leading > 1).any():
                shown[np.where(plausible, compared[:, c], -np.inf).argmax()] = True
        return np.asarray(shown)
    likely = pareto_set(compared, plausible) & (status == UNDECIDED)
    if problem.goal == SHORTLIST:
        likely = _most_promising(case, likely, problem.shortlist_size - int(shown.sum()))
    return np.asarray(shown | likely)


def _most_promising(case: Case, among: Bools, places: int) -> Bools:
    ranked: Ints = np.argsort(-case.standing[OPTIMAL], kind="stable")
    return np.isin(np.arange(len(among)), ranked[among[ranked]][: max(places, 0)])


def probability_optimal(design: Design, look: Look, sd: Floats) -> Floats:
    """Each open candidate's posterior probability of being feasible and Pareto-optimal.

    Flat priors, and endpoints taken as independent. NaN for a candidate without a value on some endpoint.
    """
    problem, endpoints = design.problem, design.endpoints
    n, total = look.tally.observed[:, :endpoints], look.tally.total[:, :endpoints]
    # A fixed stream, so that the same data always gives the same figures.
    rng = generator(b"", "posterior", 0)
    contender = look.contender
    known = contender & n.all(axis=1)
    draws = np.empty((POSTERIOR_DRAWS, design.arms, endpoints))
    for e in range(endpoints):
        if problem.binary[e]:
            draws[..., e] = rng.beta(1 + total[:, e], 1 + n[:, e] - total[:, e], draws.shape[:2])
        else:
            draws[..., e] = rng.normal(
                look.tally.means[:, e], sd[e] / np.sqrt(np.maximum(n[:, e], 1)), draws.shape[:2]
            )
    wins = np.zeros(design.arms)
    for batch in np.array_split(draws, 20):
        among = feasible(problem, with_sums(problem, batch)) & known
        for means, candidates in zip(batch.take(problem.compared, axis=2), among, strict=True):
            wins += pareto_set(means, candidates)
    return np.where(contender & ~known, np.nan, wins / POSTERIOR_DRAWS)
