"""A batch of runs, each judged against the truth. This is the piece of work that a worker is sent."""

import hashlib
import pickle
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.translate import method_of
from psitrial.engine.compiled import Floats, Records
from psitrial.engine.draws import generator
from psitrial.engine.guesses import best_guess, observed_means
from psitrial.engine.looks import rule_at
from psitrial.engine.parts import Design
from psitrial.engine.statuses import Status
from psitrial.methods.staged.multiplicity import is_familywise
from psitrial.simulations.runs.balance import Balance
from psitrial.simulations.runs.contrasts import contrast_errors, has_contrasts, is_sampled
from psitrial.simulations.runs.judge import Judge, Judgement
from psitrial.simulations.runs.run import run_trial, simulated_design
from psitrial.simulations.runs.selection import Selections
from psitrial.simulations.runs.target_dose import has_target, target_dose_figures
from psitrial.simulations.scenarios.population import Population, Recruits


class Batch(NamedTuple):
    definition: TrialDefinition
    population: Population
    stream: str  # with a run's number, all that its randomness depends on
    numbers: range
    with_contrasts: bool = False  # a search has no use for them


def batch_size(definition: TrialDefinition) -> int:
    """A fraction of a second's work. It depends on the design alone, so sums round alike on any workers."""
    cohorts, size = method_of(definition).most_cohorts(definition), definition.max_participants
    return max(1, min(250, 1_200 // cohorts, 2_000_000 // (size * len(definition.arms))))


@lru_cache(maxsize=4)
def _design_of(pickled: bytes) -> Design:
    """The same one from batch to batch, since what is worked out for a design is kept by it."""
    return simulated_design(*pickle.loads(pickled))


def run_batch(batch: Batch) -> Records:
    """One record for each run."""
    population = batch.population
    design = _design_of(pickle.dumps((batch.definition, population.joining)))
    judge, runs, judgements, guesses, estimates = Judge(design, population), [], [], [], []
    selections = Selections(design, judge.see) if design.schedule.selects else None
    contrasts, target_doses, certified = list[Floats](), list[Floats](), list[bool]()
    with_contrasts, with_target = (
        batch.with_contrasts and has(design) for has in (has_contrasts, has_target)
    )
    for number in batch.numbers:
        seed = hashlib.sha256(f"{batch.stream} {number}".encode()).digest()
        recruits = Recruits(population, generator(seed, "outcomes", 0))
        judge.given = recruits.given
        runs.append(run_trial(design, recruits, seed, (selections or judge).see))
        # All that reads the last look's tests is done now, while they are still kept.
        look, ended = runs[-1].look, runs[-1].design
        if selections:
            selections.end_run(look)
        guesses.append(best_guess(ended, look))
        estimates.append(observed_means(ended, look))
        judgements.append(judge.judge(look, guesses[-1]))
        certified.append(look.met and rule_at(ended, look).certifies)
        means, wanted = judge.truth_at(look).means, is_sampled(number)
        if with_contrasts:
            contrasts.append(contrast_errors(ended, look, means, wanted=wanted))
        if with_target:
            target_doses.append(target_dose_figures(ended, look, means, wanted=wanted))

    # A column at a time, since NumPy's cost for each call is much of a small trial's.
    looks = [run.look for run in runs]
    truths = [judge.truth_at(look) for look in looks]
    enrolled = np.array([np.bincount(run.arms, minlength=design.arms) for run in runs])
    status = np.array([look.status for look in looks], np.int8)
    infeasible = ~np.array([truth.good for truth in truths]) & (status != Status.CONTROL.value)
    has_value = np.array([look.tally.observed for look in looks]) > 0
    means = np.where(has_value, estimates, np.nan)
    balance = Balance(batch.definition, design, population) if batch.definition.strata else None
    columns = {
        "number": batch.numbers,
        "met": [look.met for look in looks],
        **dict(zip(Judgement._fields, zip(*judgements, strict=True), strict=True)),
        "analysed": [look.tally.participants for look in looks],
        "given_infeasible": (enrolled * infeasible).sum(axis=1),
        "looks": [look.number for look in looks],
        "duration": [float(run.duration) for run in runs],
        "paused": [float(run.paused) for run in runs],
        "enrolled": enrolled,
        "status": status,
        "guess": guesses,
        "error": means[..., : design.endpoints] - [truth.means for truth in truths],
        "certified": certified,
        "balance": np.array([balance.of(run) if balance else () for run in runs], np.float64),
    }
    if not is_familywise(batch.definition.multiplicity):
        pairs = zip(looks, truths, strict=True)
        columns["falsely_selected"] = [truth.false_statuses(look.status) for look, truth in pairs]
    if selections:
        columns |= selections.columns(looks, truths, enrolled)
    if with_contrasts:
        columns["contrasts"] = contrasts
    if with_target:
        columns["target_dose"] = target_doses
    arrays = {name: np.asarray(column) for name, column in columns.items()}
    records = np.empty(len(runs), [(name, array.dtype, array.shape[1:]) for name, array in arrays.items()])
    for name, array in arrays.items():
        records[name] = array
    return records
