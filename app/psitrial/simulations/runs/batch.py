"""A batch of runs, each judged against the truth. This is the piece of work that a worker is sent."""

import hashlib
import pickle
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.translate import method_of
from psitrial.engine.compiled import Bools, Floats, Ints, Records
from psitrial.engine.draws import generator
from psitrial.engine.guesses import best_guess, observed_means
from psitrial.engine.looks import rule_at
from psitrial.engine.parts import Design
from psitrial.engine.statuses import Status
from psitrial.engine.truth import Truth
from psitrial.methods.staged.many_runs import infers_for_many_runs
from psitrial.methods.staged.multiplicity import is_familywise
from psitrial.simulations.runs.balance import Balance
from psitrial.simulations.runs.contrasts import (
    contrast_errors,
    contrast_errors_of_runs,
    has_contrasts,
    is_sampled,
    no_errors,
)
from psitrial.simulations.runs.judge import Judge, Judgement
from psitrial.simulations.runs.run import Run, run_trials, simulated_design
from psitrial.simulations.runs.selection import Selections, selection_columns
from psitrial.simulations.runs.target_dose import has_target, target_dose_figures
from psitrial.simulations.runs.together import Together, can_run_together
from psitrial.simulations.scenarios.population import Population
from psitrial.simulations.scenarios.recruits import Recruits

# So many runs take their steps together. With more, the fits that each keeps would crowd out the others'.
_IN_STEP = 40
# Their participants together. More would not stay in the processor's cache.
_MOST_IN_STEP = 20_000
# Runs that share their looks gain by their number.
_TOGETHER = 1_000


class Batch(NamedTuple):
    definition: TrialDefinition
    population: Population
    stream: str  # with a run's number, all that its randomness depends on
    numbers: range
    with_contrasts: bool = False  # a search has no use for them


def batch_size(definition: TrialDefinition, population: Population) -> int:
    """A fraction of a second's work. It depends on the study alone, so sums round alike on any workers."""
    cohorts, size = method_of(definition).most_cohorts(definition), definition.max_participants
    together = can_run_together(_design_of(pickle.dumps((definition, population.joining))), population)
    most = _TOGETHER if together else min(250, 1_200 // cohorts)
    # The arms bound the work, and the endpoints the memory.
    return max(1, min(most, 2_000_000 // (size * max(len(definition.arms), len(definition.endpoints)))))


@lru_cache(maxsize=4)
def _design_of(pickled: bytes) -> Design:
    """The same one from batch to batch, since what is worked out for a design is kept by it."""
    return simulated_design(*pickle.loads(pickled))


class _Own(NamedTuple):
    """What differs between runs that ended alike. Each field is by run."""

    numbers: Sequence[int]
    enrolled: Ints
    observed: Floats
    estimates: Floats
    contrasts: Floats | None


class _Ended(NamedTuple):
    """Of one run, or of several that ended as `run` did."""

    own: _Own
    run: Run
    truth: Truth
    guess: Bools
    judgement: Judgement
    certified: bool
    kept: Bools | None  # where the design selects arms
    target_dose: list[float] | None


def run_batch(batch: Batch) -> Records:
    """One record for each run."""
    population, alone = batch.population, list(batch.numbers)
    design, known = _design_of(pickle.dumps((batch.definition, population.joining))), dict[int, Truth]()
    batch = batch._replace(with_contrasts=batch.with_contrasts and has_contrasts(design))
    ended = list[_Ended]()
    if can_run_together(design, population):
        is_apart = batch.with_contrasts and not infers_for_many_runs(design)
        alone = list(filter(is_sampled, alone)) if is_apart else []
        ended += _run_together(batch, design, sorted({*batch.numbers} - {*alone}), known)
    step = min(_IN_STEP, max(_MOST_IN_STEP // design.max_participants, 1))
    for first in range(0, len(alone), step):
        ended += _run_in_step(batch, design, alone[first : first + step], known)
    records = _records(batch, design, ended)
    return records[records["number"].argsort()]


def _records(batch: Batch, design: Design, ended: list[_Ended]) -> Records:
    """A column at a time, since NumPy's cost for each call is much of a small trial's."""
    owns, runs, truths, guesses, judgements, certified, kept, doses = zip(*ended, strict=True)
    looks, population = [run.look for run in runs], batch.population
    status = np.array([look.status for look in looks], np.int8)
    balance = Balance(batch.definition, design, population) if batch.definition.strata else None
    shared = {
        "met": [look.met for look in looks],
        **dict(zip(Judgement._fields, zip(*judgements, strict=True), strict=True)),
        "analysed": [look.tally.participants for look in looks],
        "looks": [look.number for look in looks],
        "duration": [float(run.duration) for run in runs],
        "paused": [float(run.paused) for run in runs],
        "status": status,
        "guess": guesses,
        "certified": certified,
        "balance": np.array([balance.of(run) if balance else () for run in runs], np.float64),
    }
    if not is_familywise(batch.definition.multiplicity):
        pairs = zip(looks, truths, strict=True)
        shared["falsely_selected"] = [truth.false_statuses(look.status) for look, truth in pairs]
    if design.schedule.selects:
        shared |= selection_columns(design, looks, kept, truths, np.array([own.enrolled[0] for own in owns]))
    if doses[0] is not None:
        shared["target_dose"] = doses

    sizes = [len(own.numbers) for own in owns]
    columns = {name: np.asarray(column).repeat(sizes, axis=0) for name, column in shared.items()}
    *parts, contrasts = zip(*owns, strict=True)
    numbers, enrolled, observed, estimates = map(np.concatenate, parts)
    is_good, means = (
        np.repeat(each, sizes, 0) for each in zip(*((t.good, t.means) for t in truths), strict=True)
    )
    columns |= {
        "number": numbers,
        "enrolled": enrolled,
        "given_infeasible": (enrolled * (~is_good & (columns["status"] != Status.CONTROL.value))).sum(axis=1),
        "error": np.where(observed > 0, estimates, np.nan)[..., : design.endpoints] - means,
    }
    if batch.with_contrasts:
        columns["contrasts"] = np.concatenate(contrasts)
    records = np.empty(sum(sizes), [(name, array.dtype, array.shape[1:]) for name, array in columns.items()])
    for name, array in columns.items():
        records[name] = array
    return records


def _starts(batch: Batch, numbers: list[int]) -> tuple[list[Recruits], list[bytes]]:
    seeds = [hashlib.sha256(f"{batch.stream} {number}".encode()).digest() for number in numbers]
    return [Recruits(batch.population, generator(seed, "outcomes", 0)) for seed in seeds], seeds


def _ended(own: _Own, run: Run, judge: Judge, selections: Selections, doses: list[float] | None) -> _Ended:
    look, design = run.look, run.design
    guess, certified = best_guess(design, look), look.met and rule_at(design, look).certifies
    kept = selections.kept(look) if design.schedule.selects else None
    return _Ended(own, run, judge.truth_at(look), guess, judge.judge(look, guess), certified, kept, doses)


def _run_in_step(
    batch: Batch, design: Design, numbers: list[int], known: dict[int, Truth]
) -> Iterator[_Ended]:
    """Each run is read as soon as it ends, while its last look's tests are still kept."""
    queues, seeds = _starts(batch, numbers)
    judges = [Judge(design, batch.population, recruits.given, known) for recruits in queues]
    selections = [Selections(design, judge.see) for judge in judges]
    onlookers = [each.see for each in (selections if design.schedule.selects else judges)]
    with_target = batch.with_contrasts and has_target(design)
    for place, run in run_trials(design, list(zip(queues, seeds, onlookers, strict=True))):
        look, wanted, means = run.look, is_sampled(numbers[place]), judges[place].truth_at(run.look).means
        own = _Own(
            numbers[place : place + 1],
            np.bincount(run.arms, minlength=design.arms)[None],
            look.tally.observed[None],
            observed_means(run.design, look)[None],
            contrast_errors(run.design, look, means, wanted=wanted)[None] if batch.with_contrasts else None,
        )
        doses = target_dose_figures(run.design, look, means, wanted=wanted) if with_target else None
        yield _ended(own, run, judges[place], selections[place], doses)


def _run_together(
    batch: Batch, design: Design, numbers: list[int], known: dict[int, Truth]
) -> Iterator[_Ended]:
    if not numbers:
        return
    together, sampled = Together(design, *_starts(batch, numbers)), np.array(list(map(is_sampled, numbers)))
    for places, looks in together.run():
        look, judge = looks[-1], Judge(design, batch.population, (), known)
        selections = Selections(design, judge.see)
        selections.see(looks[1:])
        contrasts = no_errors(design, len(places)) if batch.with_contrasts else None
        if contrasts is not None and look.met and len(wanted := places[sampled[places]]):
            means = judge.truth_at(look).means
            contrasts[sampled[places]] = (
                contrast_errors_of_runs(design, look, together.data_of(wanted, look), means)
                if len(places) > 1
                else contrast_errors(design, look, means, wanted=True)
            )
        arms, tally = together.arms_and_tally(places, look)
        own = _Own(np.take(numbers, places).tolist(), tally.enrolled, tally.observed, tally.means, contrasts)
        run = Run(look, arms, len(arms) / batch.population.rate, 0.0, None, design)
        yield _ended(own, run, judge, selections, None)
