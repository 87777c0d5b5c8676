"""What the data suggest and do not prove."""

import numpy as np

from psitrial.engine.claims.evidence import Evidence
from psitrial.engine.claims.standing import ACCEPTABLE
from psitrial.engine.compiled import Bools, Floats
from psitrial.engine.draws import generator
from psitrial.engine.families.estimated import estimated_of
from psitrial.engine.geometry.pareto import feasible, pareto_set, with_sums
from psitrial.engine.looks import review
from psitrial.engine.parts import Design, Look
from psitrial.engine.visits import with_mixed_means

POSTERIOR_DRAWS = 2_000


def best_guess(design: Design, look: Look) -> Bools:
    """The selection if there is one; else what is shown, completed from the observed means."""
    if look.met:
        return look.selected
    if not design.goal.guesses:
        return look.selected & ~look.withdrawn
    status, evidence = review(design, look)
    plausible = feasible(design.problem, evidence.means) | (evidence.standing[ACCEPTABLE] > 1)
    plausible &= look.contender & look.tally.observed[:, design.in_claims].all(axis=1)
    return design.goal.guess(evidence, status, plausible)


def observed_means(design: Design, look: Look) -> Floats:
    """[arm, measure]. Zero where there is no value yet."""
    means = look.tally.means
    if own := list(estimated_of(design.problem.families)):
        means[:, own] = design.rule.weigh(design, look).means[:, own]
    if design.visits and (kept := design.rule.kept_rows(design, look)):
        rows, counted = kept
        return with_mixed_means(design, means, rows.arm[counted], rows.values[counted])
    return means


def probability_optimal(design: Design, evidence: Evidence, contender: Bools) -> Floats:
    """Each open candidate's posterior probability of being feasible and Pareto-optimal.

    Under a goal that compares no arms, of being feasible. Flat priors, and endpoints taken as independent.
    NaN for a candidate without a value on some endpoint that a claim reads.
    """
    problem, tally = design.problem, evidence.tally
    # The draws take all the controls as one sample, which would not be a late arm's concurrent ones.
    is_staggered = problem.versus.any() and any(map(design.schedule.stages_before, range(design.arms)))
    if is_staggered or (problem.comparison.alone and not len(problem.constrained)):
        return np.full(design.arms, np.nan)
    # A fixed stream, so that the same data always gives the same figures.
    rng = generator(b"", "posterior", 0)
    claimed = np.flatnonzero(design.in_claims[: design.endpoints]).tolist()
    known = contender & tally.observed[:, claimed].all(axis=1)
    draws = np.zeros((POSTERIOR_DRAWS, design.arms, design.endpoints))
    for e in claimed:
        n, total = tally.observed[:, e], evidence.totals[:, e]
        draws[..., e] = problem.families[e].posterior(rng, n, total, evidence.sd[:, e], POSTERIOR_DRAWS)
    events = np.zeros((POSTERIOR_DRAWS, design.arms, len(problem.events)))
    for column, m in enumerate(problem.events):
        n, total = tally.observed[:, m], evidence.totals[:, m]
        events[..., column] = problem.families[m].posterior(rng, n, total, evidence.sd[:, m], POSTERIOR_DRAWS)
    wins = np.zeros(design.arms)
    for batch, of_events in zip(np.array_split(draws, 20), np.array_split(events, 20), strict=True):
        measures = with_sums(problem, batch, of_events)
        among = feasible(problem, measures) & known
        for means, candidates in zip(measures.take(problem.compared, axis=2), among, strict=True):
            wins += candidates if problem.comparison.alone else pareto_set(means, candidates)
    return np.where(contender & ~known, np.nan, wins / POSTERIOR_DRAWS)
