"""One simulated trial, by the steps that the live service takes."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from app.design.definition import TrialDefinition
from app.design.translate import translate
from app.engine.algorithms.base import Memory
from app.engine.algorithms.uniform import UNIFORM
from app.engine.cohorts import may_open_cohort, plan_cohort
from app.engine.compiled import Ints
from app.engine.looks import Closure, Ending, Look, advance, with_closures
from app.engine.problem import Design
from app.engine.safety import alarms
from app.engine.tally import Rows
from app.simulations.population import Recruits

# A value with no delay still arrives after its participant is enrolled.
_INSTANT = 1e-3


class Run(NamedTuple):
    look: Look  # the final one
    arms: Ints  # of everyone enrolled, in order; with delays, more than were analysed
    duration: float


def simulated_design(definition: TrialDefinition) -> Design:
    design = translate(definition)
    if definition.allocation == "adaptive":
        return design
    # Someone else randomises, equally, with no burn-in and without waiting for outcomes.
    return replace(
        design, algorithm=replace(UNIFORM, burn_in=False), max_open_cohorts=design.max_participants
    )


def run_trial(design: Design, recruits: Recruits, seed: bytes) -> Run:
    if recruits.population.delayed:
        return _DelayedTrial(design, recruits, seed).run()
    return _run_at_once(design, recruits, seed)


def _safety_closures(design: Design, look: Look, backlog: Rows) -> list[Closure]:
    arrived = look.tally.adding(design, backlog.arm, backlog.values)
    return [Closure(alarm.arm, True, look.number) for alarm in alarms(design, arrived, look.contender)]


def _run_at_once(design: Design, recruits: Recruits, seed: bytes) -> Run:
    """Each cohort is enrolled whole, and all its values arrive together before the next."""
    look, nobody, enrolled = Look.start(design), Rows.none(design), 0
    memory: Memory = {}
    closures: list[Closure] = []
    cohorts, none_pending = [], nobody.pending
    while not look.finished:
        cohort = look.cohorts + 1
        arms, memory = plan_cohort(design, look, nobody, memory, cohort, seed=seed)
        cohorts.append(arms)
        if not len(arms):
            *_, look = advance(design, look, nobody, look.cohorts, seed=seed, closures=closures, ending="now")
            break
        if len(arms) != len(none_pending):
            none_pending = np.zeros((len(arms), design.endpoints), np.bool_)
        rows = Rows(arms, np.full(len(arms), cohort), recruits.outcomes(enrolled, arms), none_pending)
        enrolled += len(arms)
        if design.safety:
            closures += _safety_closures(design, look, rows)
        *_, look = advance(design, look, rows, cohort, seed=seed, closures=closures)
    return Run(look, np.concatenate(cohorts), enrolled / recruits.population.rate)


class _DelayedTrial:
    """Participants are enrolled one a tick while there are slots. Values arrive one by one.

    The clock jumps between the moments at which something can happen: a cohort is fully issued, a
    cohort's last value arrives, or a value arrives that a safety rule watches.
    """

    def __init__(self, design: Design, recruits: Recruits, seed: bytes) -> None:
        self.design, self.recruits, self.seed = design, recruits, seed
        self.look = Look.start(design)
        self.memory: Memory = {}
        self.closures: list[Closure] = []
        self.watched = [rule.endpoint for rule in design.safety]
        # By slot. Those from `enrolled` up to `planned` are not yet issued.
        size, shape = design.max_participants, (design.max_participants, design.endpoints)
        self.arm, self.cohort, self.start = np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size)
        self.values, self.due = np.empty(shape), np.empty(shape)
        self.enrolled = self.planned = self.cohorts = 0
        self.interrupted = False  # an arm closed, so the last cohort's rest is to be redrawn
        self.now = 0.0
        self.completions: dict[int, float] = {}  # by cohort, when its last value arrives

    def run(self) -> Run:
        while not self.look.finished:
            if self.enrolled == self.planned and self.now >= self._next_recruit():
                backlog = self._backlog()
                if self.interrupted:
                    self.interrupted = False
                    self._plan(backlog, self.cohorts, self.arm[self._first_of(self.cohorts) : self.enrolled])
                    # The cohort may now end short, with a look due.
                    self._take_stock("open")
                    continue
                if may_open_cohort(self.design, backlog):
                    self._plan(backlog, self.cohorts + 1, None)
            moment = self._next_moment()
            if moment is not None:
                self.now = moment
                self.enrolled += int(self.start[self.enrolled : self.planned].searchsorted(moment))
            self._take_stock("now" if moment is None else "open")
        return Run(self.look, self.arm[: self.enrolled], self.now / self.recruits.population.rate)

    def _next_recruit(self) -> float:
        return float(self.start[self.enrolled - 1] + 1) if self.enrolled else 0.0

    def _backlog(self) -> Rows:
        rows = slice(self.look.tally.participants, self.enrolled)
        pending = self.due[rows] > self.now
        return Rows(self.arm[rows], self.cohort[rows], np.where(pending, np.nan, self.values[rows]), pending)

    def _plan(self, backlog: Rows, cohort: int, issued: Ints | None) -> None:
        arms, memory = plan_cohort(
            self.design, self.look, backlog, self.memory, cohort, seed=self.seed, issued=issued
        )
        if not len(arms) and issued is None:
            return
        self.memory, self.cohorts, self.planned = memory, cohort, self.enrolled + len(arms)
        slots = slice(self.enrolled, self.planned)
        self.start[slots] = self.now + np.arange(len(arms))
        self.arm[slots], self.cohort[slots] = arms, cohort
        self.values[slots] = self.recruits.outcomes(self.enrolled, arms)
        delays = np.maximum(self.recruits.population.delays(self.values[slots]), _INSTANT)
        self.due[slots] = self.start[slots, None] + delays
        self.completions[cohort] = float(self.due[self._first_of(cohort) : self.planned].max(initial=0))

    def _first_of(self, cohort: int) -> int:
        return int(self.cohort[: self.planned].searchsorted(cohort))

    def _next_moment(self) -> float | None:
        self.completions = {cohort: time for cohort, time in self.completions.items() if time > self.now}
        moments = list(self.completions.values())
        if self.planned and self.start[self.planned - 1] + 1 > self.now:
            moments.append(float(self.start[self.planned - 1] + 1))
        if self.watched:
            due = self.due[self.look.tally.participants : self.planned, self.watched]
            if (due > self.now).any():
                moments.append(float(due[due > self.now].min()))
        return min(moments, default=None)

    def _take_stock(self, ending: Ending) -> None:
        design, backlog, closed_before = self.design, self._backlog(), self.look.closed
        if design.safety:
            self.closures += _safety_closures(design, self.look, backlog)
        whole = self.cohorts - (self.enrolled < self.planned or self.interrupted)
        looks = advance(
            design, self.look, backlog, whole, seed=self.seed, closures=self.closures, ending=ending
        )
        self.look = with_closures([self.look, *looks][-1], self.closures)
        if self.enrolled < self.planned and (self.look.closed > closed_before).any():
            self.planned, self.interrupted = self.enrolled, True
