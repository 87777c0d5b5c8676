"""A simulated trial whose values take time to arrive."""

import numpy as np

from psitrial.engine.claims.standing import UNBEATEN
from psitrial.engine.cohorts import kept_slots, may_open_cohort
from psitrial.engine.compiled import Bools, Floats, Ints
from psitrial.engine.looks import Ending, review
from psitrial.engine.parts import Design
from psitrial.engine.safety import watched_arms
from psitrial.engine.tally import Rows, Tally
from psitrial.engine.windows import by_time_followed
from psitrial.simulations.runs.simulated import Onlooker, SimulatedTrial
from psitrial.simulations.runs.watching import Timeline, quiet_moments
from psitrial.simulations.scenarios.recruits import Recruits

# With fewer moments than this ahead, it is quicker to stop at each than to look ahead.
_FEW = 6


class DelayedTrial(SimulatedTrial):
    """Participants are enrolled one a tick while there are slots. Values arrive one by one.

    The clock jumps between the moments at which something can happen: a cohort is fully issued, a
    cohort's last value arrives, or a value arrives that could trip a safety rule.
    """

    def __init__(self, design: Design, recruits: Recruits, seed: bytes, see: Onlooker) -> None:
        super().__init__(design, recruits, seed, see)
        self.early_end = recruits.population.early_end  # until the sponsor has decided
        self.ending: Ending = "open"
        self.watched = [rule.endpoint for rule in design.safety]
        # By slot. Those from `enrolled` up to `planned` are not yet issued.
        size, shape = design.max_participants, (design.max_participants, design.endpoints)
        self.arm, self.cohort, self.start = np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size)
        self.values, self.due = np.empty(shape), np.empty(shape)
        # What a safety rule sees, which differs for leavers, missing values and secondary endpoints.
        self.recorded, self.heard, self.stays = np.empty(shape), np.empty(shape), np.full(size, np.inf)
        self.windows = tuple(w for w in recruits.population.timing.windows if w.endpoint in self.watched)
        self.enrolled = self.planned = self.cohorts = 0
        self.interrupted = False  # an arm closed, so the last cohort's rest is to be redrawn
        self.now = self.last_watched = 0.0
        self.completions: dict[int, float] = {}  # by cohort, when its last value arrives

    def run(self) -> tuple[Ints, float, float]:
        """Everyone's arms, the duration, and the time for which recruitment paused."""
        while not self.look.finished:
            if self.early_end and self.enrolled >= self.early_end.at and self._sponsor_ends():
                self._catch_up(self.ending)
                continue
            if self.ending == "open" and self.enrolled == self.planned and self.now >= self._next_recruit():
                backlog = self._backlog()
                if self.interrupted:
                    self.interrupted = False
                    self._enrol(backlog, self.cohorts, self.arm[self._first_of(self.cohorts) : self.enrolled])
                    # The cohort may now end short, with a look due.
                    self._catch_up("open")
                    continue
                if may_open_cohort(self.design, backlog):
                    self._enrol(backlog, self.cohorts + 1, None)
            moment = self._next_moment()
            if moment is not None:
                self.now = moment
                self.enrolled += int(self.start[self.enrolled : self.planned].searchsorted(moment))
            self._catch_up("now" if moment is None else self.ending)
        rate, paused = self.recruits.population.rate, self._next_recruit() - self.enrolled
        return self.arm[: self.enrolled], self.now / rate, max(paused, 0) / rate

    def watched_data(self, backlog: Rows) -> tuple[Tally, Bools]:
        watched, timeline = watched_arms(self.design, self.look), self._timeline(self.enrolled)
        arms, recorded, *_ = followed = timeline.at(self.now)
        arrived = Tally.empty(self.design).adding(self.design, arms, recorded)
        if not self.windows:
            return arrived, watched
        # As in a live trial, time alone closes no arm: it takes a new value.
        news = ((timeline.heard > self.last_watched) & ~np.isnan(recorded)).any(axis=1)
        self.last_watched, has_news = self.now, np.bincount(arms[news], minlength=self.design.arms) > 0
        return by_time_followed(arrived, self.windows, followed), watched & has_news

    def _timeline(self, slots: int) -> Timeline:
        return Timeline(self.arm, self.start, self.stays, self.recorded, self.heard).among(slice(slots))

    def _sponsor_ends(self) -> bool:
        """They decide once, on the latest look."""
        sponsor, self.early_end = self.early_end, None
        assert sponsor is not None
        if sponsor.if_strength is not None and not (
            self.look.number
            and review(self.design, self.look)[1].standing[UNBEATEN].max() >= sponsor.if_strength
        ):
            return False
        self.ending = "await-outcomes" if sponsor.wait else "now"
        self.interrupted, self.planned = self.interrupted or self.enrolled < self.planned, self.enrolled
        self.completions[self.cohorts] = float(
            self.due[self._first_of(self.cohorts) : self.planned].max(initial=0)
        )
        return True

    def _next_recruit(self) -> float:
        return float(self.start[self.enrolled - 1] + 1) if self.enrolled else 0.0

    def _backlog(self) -> Rows:
        rows = slice(self.look.tally.participants, self.enrolled)
        pending = self.due[rows] > self.now
        return Rows(self.arm[rows], self.cohort[rows], np.where(pending, np.nan, self.values[rows]), pending)

    def _enrol(self, backlog: Rows, cohort: int, issued: Ints | None) -> None:
        arms = self.plan(backlog, cohort, issued)
        if len(arms) or issued is not None:
            self._queue(arms, cohort)

    def _queue(self, arms: Ints, cohort: int) -> None:
        self.cohorts, self.planned = cohort, self.enrolled + len(arms)
        slots = slice(self.enrolled, self.planned)
        self.start[slots] = max(self.now, self._next_recruit()) + np.arange(len(arms))
        self.arm[slots], self.cohort[slots] = arms, cohort
        stays, start = self.recruits.stays(self.enrolled, arms), self.start[slots, None]
        coming = self.recruits.population.timing.arrivals(
            self.recruiting.outcomes(self, self.enrolled, arms, cohort), stays
        )
        self.values[slots] = self.recruits.in_population(self.enrolled, arms, coming.counted)
        self.due[slots] = start + coming.wait
        self.recorded[slots], self.heard[slots] = coming.recorded, start + coming.recorded_wait
        if stays is not None:
            self.stays[slots] = stays
        self.completions[cohort] = float(self.due[self._first_of(cohort) : self.planned].max(initial=0))

    def _first_of(self, cohort: int) -> int:
        return int(self.cohort[: self.planned].searchsorted(cohort))

    def _next_moment(self) -> float | None:
        self.completions = {cohort: time for cohort, time in self.completions.items() if time > self.now}
        moments = list(self.completions.values())
        if self.planned and self.start[self.planned - 1] + 1 > self.now:
            moments.append(float(self.start[self.planned - 1] + 1))
        if self.early_end and self.enrolled < self.early_end.at <= self.planned:
            moments.append(float(self.start[self.early_end.at - 1] + 1))
        if self.watched:
            first = 0 if self.design.secondary else self.look.tally.participants
            due = self.heard[first : self.planned, self.watched]
            if len(due := due[(due > self.now) & (due < min(moments, default=np.inf))]):
                return self._next_to_watch(due, min(moments, default=None))
        return min(moments, default=None)

    def _next_to_watch(self, arrivals: Floats, then: float | None) -> float:
        """The first of these that may matter, or else the moment that is `then` due.

        All may matter, if more than a safety rule is waiting on them.
        """
        is_sampler_idle = (
            self.enrolled < self.planned or self.design.schedule.fixed_ratios(self.design) is not None
        )
        if self.joining or self.early_end or self.interrupted or not is_sampler_idle or len(arrivals) < _FEW:
            return float(arrivals.min())
        moments, watched = np.unique(arrivals), watched_arms(self.design, self.look)
        quiet = quiet_moments(self.design, self.windows, watched, self._timeline(self.planned), moments)
        quiet = min(quiet, len(moments) - (then is None))
        if quiet:
            self.last_watched = float(moments[quiet - 1])
        return then if then is not None and quiet == len(moments) else float(moments[quiet])

    def _catch_up(self, ending: Ending) -> None:
        closed_before, whole = (
            self.look.closed,
            self.cohorts - (self.enrolled < self.planned or self.interrupted),
        )
        self.take_stock(self._backlog(), whole, ending)
        self.see(self.looks)
        if self.enrolled < self.planned and (self.look.closed > closed_before).any():
            slots = self.arm if self.entrants is None else self.entrants.planned
            kept = kept_slots(self.design, self.look, slots[self.enrolled : self.planned])
            self.planned, self.interrupted = self.enrolled, not len(kept)
            if len(kept):
                self._queue(self.admit(kept, self.enrolled, self.cohorts), self.cohorts)
