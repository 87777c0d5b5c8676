"""The queue of simulated participants that one run recruits from."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from psitrial.engine.barring import available, has_no_choice
from psitrial.engine.compiled import Bools, Floats, Ints
from psitrial.simulations.scenarios.barring import LEAST_SHARE
from psitrial.simulations.scenarios.population import Population

# Noise is drawn for this many participants at a time. Fixed, so that a participant's noise depends on
# their place in the queue alone, whatever the design.
_BLOCK = 512


class Recruits:
    """The queue of participants for one run."""

    def __init__(self, population: Population, rng: Generator) -> None:
        self.population, self._rng, self._first = population, rng, 0
        self.given: list[int] = []  # their arms so far, if there is a drift
        # Far along the same stream, so that designs with either population meet the same participants.
        self._deviating = None if population.exclusion is None else Generator(rng.bit_generator.jumped())  # type: ignore[attr-defined]
        self._adherence = np.zeros(0)
        # A small trial needs few. But where other draws come between blocks, their size is part of the seed.
        is_alone = population.draws_once and population.missing is None and population.timing.hazard is None
        is_alone &= population.leaving is None
        self._noise, self._attendance = self._block(_BLOCK // 4 if is_alone else _BLOCK)
        self._patience, self._leaving = (
            np.zeros(0),
            None if population.timing.hazard is None else np.random.default_rng(rng.integers(2**63)),
        )

    def outcomes(self, first: int, arms: Ints, better: Floats | None = None) -> Floats:
        """The values of those from place `first` on, given these arms. `first` never goes back.

        Each is `better` on every endpoint by so many SDs, if a recruiter picks them.
        """
        places = self._places(first, len(arms))
        noise = self._noise[places]
        if better is not None:
            noise = noise.copy()
            noise[:, : len(self.population.sign)] += better[:, None]
        if self.population.drifts:
            self.given[first:] = arms.tolist()
        return self.population.recorded(noise, self._attendance[places], arms, first)

    @staticmethod
    def outcomes_of_many(queues: Sequence["Recruits"], first: int, arms: Ints) -> Floats:
        """[run, participant, endpoint], given arms [run, participant]. The population must not drift."""
        places = [(queue, queue._places(first, arms.shape[1])) for queue in queues]
        noise = np.concatenate([queue._noise[own] for queue, own in places])
        attendance = np.concatenate([queue._attendance[own] for queue, own in places])
        return queues[0].population.recorded(noise, attendance, arms.ravel(), first).reshape(*arms.shape, -1)

    def stays(self, first: int, arms: Ints) -> Floats | None:
        """How long each of them stays, if anyone leaves. It has a stream of its own."""
        if self._leaving is None:
            return None
        if (short := first + len(arms) - len(self._patience)) > 0:
            more = self._leaving.standard_exponential(max(short, len(self._patience)))
            self._patience = np.concatenate([self._patience, more])
        return self.population.timing.stays(self._patience[first : first + len(arms)], arms)

    def in_population(self, first: int, arms: Ints, counted: Floats) -> Floats:
        """Their values as a look takes them: none, for those whom a per-protocol analysis leaves out."""
        if self._deviating is None or self.population.exclusion is None:
            return counted
        if (short := first + len(arms) - len(self._adherence)) > 0:
            more = self._deviating.random(max(short, len(self._adherence)))
            self._adherence = np.concatenate([self._adherence, more])
        deviates = self._adherence[first : first + len(arms)] < self.population.exclusion[arms]
        return np.where(deviates[:, None], np.nan, counted)

    def baseline(self, first: int, arms: Ints) -> Floats:
        """The same participants' baseline values."""
        places = self._places(first, len(arms))
        return self.population.baseline(self._noise[places], arms)

    def barred(self, first: int, count: int, offered: Bools) -> Ints:
        """The barred arms of so many. Whoever cannot be randomised is turned away, and leaves the queue."""
        bars, size = self.population.bars, count
        assert bars is not None
        while True:
            places = self._places(first, size)
            barred = bars.of(self._noise[places, len(self.population.sign) :])
            fits = ~has_no_choice(barred, offered)
            if size >= _BLOCK and np.count_nonzero(fits) < LEAST_SHARE * size:
                # A real trial would be ended here. This one fills its places, and learns nothing more.
                fits = (available(barred, len(offered)) & offered).sum(axis=1) > 0
            if len(taken := fits.nonzero()[0][:count]) == count:
                break
            # About as many as will be needed, since each one's noise must be drawn.
            size += min(size, 2 * (count - len(taken)) * size // max(len(taken), 1))
        if (met := taken[-1] + 1) > count:
            stays = np.ones(len(self._noise), np.bool_)
            stays[places.start : places.start + met] = fits[:met]
            self._noise, self._attendance = (
                self._noise.compress(stays, 0),
                self._attendance.compress(stays, 0),
            )
        return barred[taken]

    def _places(self, first: int, count: int) -> slice:
        start = first - self._first
        if (short := start + count - len(self._noise)) > 0:
            noise, attendance = zip(*(self._block() for _ in range(math.ceil(short / _BLOCK))), strict=True)
            self._noise = np.concatenate([self._noise[start:], *noise])
            self._attendance = np.concatenate([self._attendance[start:], *attendance])
            self._first, start = first, 0
        return slice(start, start + count)

    def _block(self, size: int = _BLOCK) -> tuple[Floats, Floats]:
        causes = self.population.missing, self.population.leaving
        columns = len(self.population.sign) * sum(cause is not None for cause in causes)
        return self.population.noise(size, self._rng), self._rng.random((size, columns))
