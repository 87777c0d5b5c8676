"""A batch of runs, each judged against the truth. This is the piece of work that a worker is sent."""

import hashlib
import pickle
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from app.design.definition import TrialDefinition
from app.engine.compiled import Records
from app.engine.draws import generator
from app.engine.guesses import best_guess, observed_means
from app.engine.looks import rule_at
from app.engine.parts import Design
from app.engine.statuses import Status
from app.simulations.runs.balance import Balance
from app.simulations.runs.judge import Judge, Judgement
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


@lru_cache(maxsize=4)
def _design_of(pickled: bytes) -> Design:
    """The same one from batch to batch, since what is worked out for a design is kept by it."""
    return simulated_design(*pickle.loads(pickled))


def run_batch(batch: Batch) -> Records:
    """One record for each run."""
    population = batch.population
    design = _design_of(pickle.dumps((batch.definition, population.joining)))
    judge, records = Judge(design, population), []
    balance = Balance(batch.definition, design, population) if batch.definition.strata else None
    for number in batch.numbers:
        seed = hashlib.sha256(f"{batch.stream} {number}".encode()).digest()
        recruits = Recruits(population, generator(seed, "outcomes", 0))
        judge.given = recruits.given
        run = run_trial(design, recruits, seed, judge.see)
        look, arms, truth = run.look, run.arms, judge.truth_at(run.look)
        enrolled, guess = np.bincount(arms, minlength=design.arms), best_guess(design, look)
        errors = (
            np.where(look.tally.observed > 0, observed_means(design, look), np.nan)[:, : design.endpoints]
            - truth.means
        )
        records.append(
            (
                number,
                look.met,
                *judge.judge(look, guess),
                look.tally.participants,
                enrolled[~truth.feasible & (look.status != Status.CONTROL.value)].sum(),
                look.number,
                run.duration,
                run.paused,
                enrolled,
                look.status,
                guess,
                errors,
                look.met and rule_at(design, look).certifies,
                balance.of(run) if balance else (),
            )
        )
    layout = [
        ("number", "i8"),
        ("met", "?"),
        *((name, "?") for name in Judgement._fields),
        ("analysed", "i8"),
        ("given_infeasible", "i8"),
        ("looks", "i8"),
        ("duration", "f8"),
        ("paused", "f8"),
        ("enrolled", "i8", (design.arms,)),
        ("status", "i1", (design.arms,)),
        ("guess", "?", (design.arms,)),
        ("error", "f8", (design.arms, design.endpoints)),
        ("certified", "?"),
        ("balance", "f8", (balance.width if balance else 0,)),
    ]
    return np.array(records, layout)
