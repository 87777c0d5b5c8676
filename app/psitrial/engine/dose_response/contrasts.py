"""The multiple contrast test: each candidate shape's optimal contrast, from any fit's estimates."""

from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from psitrial.engine.compiled import Bools, Floats, inner
from psitrial.engine.dose_response.multivariate_t import LargestT
from psitrial.engine.families.estimates import Estimates

# As a share of the mean variance. Arms whose values do not vary can make a covariance singular.
_RIDGE = 1e-8
# A shape that varies less than this, of its whole size, is level over the arms.
_LEVEL = 1e-4


def whitener(covariance: Floats) -> Floats:
    """[contrast, arm]: a basis of the arms' contrasts that are uncorrelated, and each have variance 1."""
    others, from_last = _differences(len(covariance))
    of_differences = from_last @ covariance @ from_last.T
    ridge = others * (_RIDGE * of_differences.trace() / len(others))
    root, failed = dpotrf(of_differences + ridge, lower=True)
    if failed:
        raise np.linalg.LinAlgError("the differences have no variance")
    return np.asarray(dtrtri(root, lower=True)[0] @ from_last)


@cache
def _differences(arms: int) -> tuple[Floats, Floats]:
    others = np.eye(arms - 1)
    return others, np.column_stack([others, -np.ones(len(others))])


def varies(shapes: Floats) -> Bools:
    """By shape. One that is level over some arms has no contrast among them."""
    return np.asarray(spans(shapes.min(axis=1), shapes.max(axis=1)))


@inner
def spans(low: Any, high: Any) -> Any:
    """Whether a shape with these extremes varies."""
    return (high - low > _LEVEL * high) & (high - low > -_LEVEL * low)


@dataclass(frozen=True, eq=False)
class ContrastTest:
    contrasts: Floats  # [shape, arm], each scaled so that its estimate has a standard error of 1
    statistics: Floats  # by shape
    largest: LargestT  # their joint distribution if the response is flat

    @cached_property
    def p_values(self) -> Floats:
        """One-sided, and adjusted for the number of shapes."""
        return self.largest.tail(self.statistics)


def contrast_test(shapes: Floats, estimates: Estimates) -> ContrastTest:
    """`shapes` is [shape, arm], and each varies. Its contrast is the most powerful one if it is the truth."""
    table = np.concatenate([estimates.means[None], estimates.covariance, shapes])
    return _contrast_test(table.tobytes(), len(estimates.means), estimates.freedom)


@lru_cache(maxsize=128)
def _contrast_test(table: bytes, arms: int, freedom: float) -> ContrastTest:
    """Kept by its data, because every look asks again for the stages before it."""
    rows = np.frombuffer(table).reshape(-1, arms)
    means, covariance, shapes = rows[0], rows[1 : arms + 1], rows[arms + 1 :]
    basis = whitener(covariance)
    directions = unit_rows(shapes @ basis.T)
    contrasts = directions @ basis
    return ContrastTest(contrasts, contrasts @ means, LargestT(directions, freedom))


def unit_rows(rows: Floats) -> Floats:
    return np.asarray(rows / np.sqrt((rows * rows).sum(axis=1, keepdims=True)))
