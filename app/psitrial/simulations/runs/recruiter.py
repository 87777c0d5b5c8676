"""Selection bias: a recruiter who picks each patient by the arm that seems to be next (Proschan 1994)."""

import numpy as np

from psitrial.engine.compiled import Floats, Ints
from psitrial.engine.course import Course
from psitrial.engine.parts import Design
from psitrial.engine.sampling.guessing import expected_arms, groups_seen
from psitrial.simulations.scenarios.recruits import Recruits


class Recruiting:
    """The patients of one run. A recruiter starts counting afresh where the arms' sizes do."""

    def __init__(self, design: Design, recruits: Recruits) -> None:
        self._recruits, ratios = recruits, design.schedule.fixed_ratios(design)
        self._ratios = np.ones(design.arms, np.int64) if ratios is None else ratios
        self._arms = self._cohorts = design.no_rows.arm

    def outcomes(self, course: Course, first: int, arms: Ints, cohort: int) -> Floats:
        """Of the slots from `first` on, which may replace some that were planned before."""
        preference = self._recruits.population.preference
        if preference is None or not len(arms):
            return self._recruits.outcomes(first, arms)
        self._arms = np.concatenate([self._arms[:first], arms])
        self._cohorts = np.concatenate([self._cohorts[:first], np.full(len(arms), cohort)])
        start, groups, covariates, schedule = 0, None, course.design.covariates, course.design.schedule
        if covariates and covariates.strata and course.entrants:
            groups = groups_seen(course.entrants.strata(len(self._arms)), covariates.minimised)
        elif schedule.shrinks:
            start = int(self._cohorts.searchsorted(cohort))
        among = None
        if schedule.independent:
            # Arms are compared within a cohort, so only its own imbalance can be of use to them.
            start, among = int(self._cohorts.searchsorted(cohort)), ~course.look.closed
        groups = None if groups is None else groups[start:]
        expected = expected_arms(self._arms[start:], self._cohorts[start:], self._ratios, groups, among)
        # Centred, so that the patients as a whole are those whom the scenario describes.
        ratios = self._ratios * ~course.look.closed
        better = expected[first - start :] @ preference - ratios @ preference / ratios.sum()
        return self._recruits.outcomes(first, arms, better)
