"""A batch of runs, each judged against the truth. This is the piece of work that a worker is sent."""

import hashlib
from typing import NamedTuple

import numpy as np

from app.design.definition import TrialDefinition
from app.engine.compiled import Records
from app.engine.draws import generator
from app.engine.goals.pareto import candidates
from app.engine.guesses import best_guess
from app.engine.statuses import Status
from app.engine.truth import Truth
from app.simulations.runs.run import run_trial, simulated_design
from app.simulations.scenarios.population import Population, Recruits


class Batch(NamedTuple):
    definition: TrialDefinition
    population: Population
    stream: str  # with a run's number, all that its randomness depends on
    numbers: range


def batch_size(definition: TrialDefinition) -> int:
    """A fraction of a second's work. It depends on the design alone, so sums round alike on any workers."""
    cohorts = len(definition.looks or ()) or definition.max_participants // (definition.cohort_size or 1) + 1
    return max(
        1, min(100, 1_200 // cohorts, 2_000_000 // (definition.max_participants * len(definition.arms)))
    )


def run_batch(batch: Batch) -> Records:
    """One record for each run."""
    design, population = simulated_design(batch.definition), batch.population
    means = population.true_means(design.max_participants)
    truth, records = Truth(design, means), []
    for number in batch.numbers:
        seed = hashlib.sha256(f"{batch.stream} {number}".encode()).digest()
        look, arms, duration = run_trial(design, Recruits(population, generator(seed, "outcomes", 0)), seed)
        if population.drifts:
            means = population.true_means(look.tally.participants)
            truth = Truth(design, means)
        enrolled, guess = np.bincount(arms, minlength=design.arms), best_guess(design, look)
        errors = np.where(look.tally.observed > 0, look.tally.means, np.nan)[:, : design.endpoints] - means
        records.append(
            (
                number,
                look.met,
                truth.answers_goal(guess, candidates(look.status)),
                truth.false_statuses(look.status).any(),
                look.tally.participants,
                enrolled[~truth.feasible & (look.status != Status.CONTROL.value)].sum(),
                look.number,
                duration,
                enrolled,
                look.status,
                guess,
                errors,
            )
        )
    layout = [
        ("number", "i8"),
        ("met", "?"),
        ("correct", "?"),
        ("false_claim", "?"),
        ("analysed", "i8"),
        ("given_infeasible", "i8"),
        ("looks", "i8"),
        ("duration", "f8"),
        ("enrolled", "i8", (design.arms,)),
        ("status", "i1", (design.arms,)),
        ("guess", "?", (design.arms,)),
        ("error", "f8", (design.arms, design.endpoints)),
    ]
    return np.array(records, layout)
