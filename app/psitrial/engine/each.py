"""Arithmetic on one trial's number, or on an array with a number for each of many simulated runs.

A formula that is written with it serves both, so a live trial and a batch of runs share their tests. NumPy
alone would do that too, but it is several times slower on single numbers.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import special
from scipy.special import cython_special

# A number, or an array of one for each run.
Each: TypeAlias = Any


class Arithmetic(NamedTuple):
    number: Callable[[Each], Each]
    item: Callable[..., Each]  # of an array whose last axis, if there are many runs, is the run
    every: Callable[[Each], Any]  # whether a condition holds in every run
    where: Callable[[Each, Each, Each], Each]
    pick: Callable[[Each, Any, Any], Any]  # as `where`, between two named tuples
    lesser: Callable[[Each, Each], Each]
    greater: Callable[[Each, Each], Each]
    fsum: Callable[[Iterable[Each]], Each]
    copysign: Callable[[Each, Each], Each]
    sqrt: Callable[[Each], Each]
    log1p: Callable[[Each], Each]
    ndtri: Callable[[Each], Each]
    stdtr: Callable[[Each, Each], Each]
    stdtrit: Callable[[Each, Each], Each]


def _one_or_other(condition: Each, one: Any, other: Any) -> Any:
    return one if condition else other


ONE = Arithmetic(
    number=float,
    item=np.ndarray.item,
    every=bool,
    where=_one_or_other,
    pick=_one_or_other,
    lesser=min,
    greater=max,
    fsum=math.fsum,
    copysign=math.copysign,
    sqrt=math.sqrt,
    log1p=math.log1p,
    ndtri=cython_special.ndtri,
    stdtr=cython_special.stdtr,
    stdtrit=cython_special.stdtrit,
)
MANY = Arithmetic(
    number=np.asarray,
    item=lambda array, *index: array[index],
    every=lambda condition: np.asarray(condition).all(),
    where=np.where,
    pick=lambda condition, one, other: one._make(map(np.where, [condition] * len(one), one, other)),
    lesser=np.minimum,
    greater=np.maximum,
    fsum=lambda terms: np.array(list(map(math.fsum, np.array(np.broadcast_arrays(*terms)).T.tolist()))),
    copysign=np.copysign,
    sqrt=np.sqrt,
    log1p=np.log1p,
    ndtri=special.ndtri,
    stdtr=special.stdtr,
    stdtrit=special.stdtrit,
)


def arithmetic_for(value: Each) -> Arithmetic:
    return MANY if type(value) is np.ndarray and value.ndim else ONE
