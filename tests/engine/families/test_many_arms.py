"""A fit of three arms, against SciPy and against the spread of repeated trials. The data are invented."""

import doctest

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import brunnermunzel, f_oneway, tukey_hsd

from psitrial.engine.baseline.fits import ANCOVA, LOGISTIC
from psitrial.engine.baseline.terms import basis_of
from psitrial.engine.families import estimates
from psitrial.engine.families.base import Sample
from psitrial.engine.families.normal import NORMAL
from psitrial.engine.families.ordinal import Ordinal
from psitrial.engine.families.scored import fit_rates
from psitrial.engine.families.time_to_event import TimeToEvent

ARMS, MEANS = np.repeat(range(3), [60, 80, 60]), np.array([0.5, 0.2, 0.0])
FROM_LAST = np.array([[1, 0, -1], [0, 1, -1]])


def invented(rng):
    """Values, and the age that they depend on."""
    age, noise = rng.normal(size=(2, len(ARMS)))
    return MEANS[ARMS] + 0.6 * age + noise, age


def by_arm(values):
    return [Sample.of(values[arm == ARMS]) for arm in range(3)]


def graded(values):
    return np.digitize(values, [-0.5, 0.3, 1]) / 3


def timed(values):
    return np.where(values < 1, expit(values), -1.0)


FITS = {
    "means": lambda values, age: NORMAL.fit(by_arm(values)),
    "rates": lambda values, age: fit_rates(by_arm(1.0 * (values > 0))),
    "ordinal": lambda values, age: Ordinal(4).fit(by_arm(graded(values))),
    "time to event": lambda values, age: TimeToEvent(1, 1).fit(by_arm(timed(values))),
    "ANCOVA": lambda values, age: ANCOVA.estimates(values, ARMS, basis_of(age[:, None], [False], 3)),
    "logistic": lambda values, age: LOGISTIC.estimates(
        1.0 * (values > 0), ARMS, basis_of(age[:, None], [False], 3)
    ),
}


@pytest.mark.parametrize("name", FITS)
def test_the_covariance_of_the_differences_is_that_of_repeated_trials(name):
    rng = np.random.default_rng(0)
    fits = [FITS[name](*invented(rng)) for _ in range(800)]
    stated = np.mean([FROM_LAST @ fit.covariance @ FROM_LAST.T for fit in fits], axis=0)
    # From 800 trials a variance has a standard error of 5%, and this covariance one of 8%.
    assert stated == pytest.approx(np.cov([FROM_LAST @ fit.means for fit in fits], rowvar=False), rel=0.2)


def test_means_are_those_of_the_analysis_of_variance():
    samples = by_arm(invented(np.random.default_rng(1))[0])
    fit, arms = NORMAL.fit(samples), [sample.values for sample in samples]
    gaps = FROM_LAST @ fit.means
    wald = gaps @ np.linalg.solve(FROM_LAST @ fit.covariance @ FROM_LAST.T, gaps)
    assert (wald / 2, fit.freedom) == pytest.approx((f_oneway(*arms).statistic, 197))
    assert fit.effect(1, 0).estimate == pytest.approx(tukey_hsd(*arms).statistic[1, 0])


def test_ancova_is_the_least_squares_fit_of_all_the_terms_at_once():
    values, age = invented(np.random.default_rng(2))
    terms = np.column_stack([ARMS == 0, ARMS == 1, np.ones(len(ARMS)), age])
    coefficients, (scatter,), *_ = np.linalg.lstsq(terms, values)
    fit = FITS["ANCOVA"](values, age)
    assert (*fit.means, fit.freedom) == pytest.approx((*coefficients[:2], 0, 196))
    assert fit.covariance[:2, :2] == pytest.approx(np.linalg.inv(terms.T @ terms)[:2, :2] * scatter / 196)


def test_each_ordinal_arm_has_brunner_and_munzels_statistic_against_the_last():
    samples = by_arm(graded(invented(np.random.default_rng(3))[0]))
    fit = Ordinal(4).fit(samples)
    for arm in (0, 1):
        theirs = brunnermunzel(samples[2].values, samples[arm].values)
        assert fit.effect(arm, 2).statistic(0) == pytest.approx(theirs.statistic)


def test_the_example_in_the_docstring():
    assert tuple(doctest.testmod(estimates)) == (0, 2)
