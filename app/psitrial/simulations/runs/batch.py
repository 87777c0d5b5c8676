"""A batch of runs, each judged against the truth. This is the piece of work that a worker is sent."""

import hashlib
import pickle
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.translate import method_of
from psitrial.engine.compiled import Bools, Floats, Records
from psitrial.engine.draws import generator
from psitrial.engine.guesses import best_guess, observed_means
from psitrial.engine.looks import rule_at
from psitrial.engine.parts import Design
from psitrial.engine.statuses import Status
from psitrial.engine.truth import Truth
from psitrial.methods.staged.multiplicity import is_familywise
from psitrial.simulations.runs.balance import Balance
from psitrial.simulations.runs.contrasts import contrast_errors, has_contrasts, is_sampled
from psitrial.simulations.runs.judge import Judge, Judgement
from psitrial.simulations.runs.run import Run, run_trials, simulated_design
from psitrial.simulations.runs.selection import Selections, selection_columns
from psitrial.simulations.runs.target_dose import has_target, target_dose_figures
from psitrial.simulations.scenarios.population import Population, Recruits

# So many runs take their steps together. With more, the fits that each keeps would crowd out the others'.
_IN_STEP = 40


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


class _Ended(NamedTuple):
    run: Run
    truth: Truth
    guess: Bools
    judgement: Judgement
    estimates: Floats
    certified: bool
    kept: Bools | None  # where the design selects arms
    contrasts: Floats | None
    target_dose: list[float] | None


def run_batch(batch: Batch) -> Records:
    """One record for each run."""
    population, numbers = batch.population, batch.numbers
    design, known = _design_of(pickle.dumps((batch.definition, population.joining))), dict[int, Truth]()
    ended = list[_Ended]()
    for first in range(0, len(numbers), _IN_STEP):
        ended += _run_in_step(batch._replace(numbers=numbers[first : first + _IN_STEP]), design, known)

    # A column at a time, since NumPy's cost for each call is much of a small trial's.
    runs, truths, guesses, judgements, estimates, certified, kept, contrasts, doses = zip(*ended, strict=True)
    looks = [run.look for run in runs]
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
    if design.schedule.selects:
        columns |= selection_columns(design, looks, kept, truths, enrolled)
    if contrasts[0] is not None:
        columns["contrasts"] = contrasts
    if doses[0] is not None:
        columns["target_dose"] = doses
    arrays = {name: np.asarray(column) for name, column in columns.items()}
    records = np.empty(len(runs), [(name, array.dtype, array.shape[1:]) for name, array in arrays.items()])
    for name, array in arrays.items():
        records[name] = array
    return records


def _run_in_step(batch: Batch, design: Design, known: dict[int, Truth]) -> list[_Ended]:
    """Each run is read as soon as it ends, while its last look's tests are still kept."""
    seeds = [hashlib.sha256(f"{batch.stream} {number}".encode()).digest() for number in batch.numbers]
    queues = [Recruits(batch.population, generator(seed, "outcomes", 0)) for seed in seeds]
    judges = [Judge(design, batch.population, recruits.given, known) for recruits in queues]
    selections = [Selections(design, judge.see) for judge in judges] if design.schedule.selects else []
    starts = list(zip(queues, seeds, [each.see for each in selections or judges], strict=True))
    with_contrasts = batch.with_contrasts and has_contrasts(design)
    with_target, ended = batch.with_contrasts and has_target(design), {}
    for place, run in run_trials(design, starts):
        look, judge, wanted = run.look, judges[place], is_sampled(batch.numbers[place])
        ended[place] = _Ended(
            run,
            truth := judge.truth_at(look),
            guess := best_guess(run.design, look),
            judge.judge(look, guess),
            observed_means(run.design, look),
            look.met and rule_at(run.design, look).certifies,
            selections[place].kept(look) if selections else None,
            contrast_errors(run.design, look, truth.means, wanted=wanted) if with_contrasts else None,
            target_dose_figures(run.design, look, truth.means, wanted=wanted) if with_target else None,
        )
    return [ended[place] for place in range(len(starts))]
