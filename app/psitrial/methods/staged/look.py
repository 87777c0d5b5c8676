"""A planned look: test every claim, and apply the multiplicity procedure."""

import hashlib
from collections.abc import Hashable
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from psitrial.engine.claims.evidence import limit_claims, strength_tables
from psitrial.engine.claims.standing import BREAKS, MEETS
from psitrial.engine.compiled import Bools, Floats
from psitrial.engine.parts import Design, Look
from psitrial.engine.slow import kept_for_caller
from psitrial.engine.statuses import Status
from psitrial.methods.staged.claim_tests import ClaimTests
from psitrial.methods.staged.closed_test import ClosedTest
from psitrial.methods.staged.data import History, StageData
from psitrial.methods.staged.evidence import StagedEvidence
from psitrial.methods.staged.multiplicity import Dunnett, procedure_of


def weigh(design: Design, look: Look) -> StagedEvidence:
    tests, (accepted, waiting) = tests_of(design, look), accepted_and_waiting(look)
    tabulate = partial(strength_tables, design.problem, design.arms, partial(tests.strength, accepted))
    pairs, limits = kept_for_caller(lambda: (tests, accepted), tabulate)
    screens = design.problem.comparison.alone and limits.size
    while screens and waiting and (more := waiting.intersection(is_acceptable(limits).nonzero()[0].tolist())):
        accepted, waiting = accepted | more, waiting - more
        limits = tested_again(tests, accepted, waiting, limits)
    return StagedEvidence(tests, accepted, (pairs, limits), look)


def accepted_and_waiting(look: Look) -> tuple[frozenset[int], frozenset[int]]:
    """The arms that earlier looks accepted, and those that this one may."""
    accepted = frozenset([arm for arm, why in look.retired.items() if why.status == Status.OPTIMAL])
    return accepted, frozenset(look.contender.nonzero()[0].tolist()) - accepted


def is_acceptable(limits: Floats) -> Bools:
    """By arm: whether it is shown to meet every constraint, and not shown to break any."""
    shown = limits > 1
    return np.asarray(np.logical_and.reduce(shown[MEETS] > shown[BREAKS], 1))


def tested_again(
    tests: ClaimTests, accepted: frozenset[int], waiting: frozenset[int], limits: Floats
) -> Floats:
    """Accepting an arm may raise the others' levels."""
    limits, claims = limits.copy(), limit_claims(tests.design.problem, tests.design.arms)[MEETS]
    for arm in waiting:
        limits[MEETS, arm] = [tests.strength(accepted, claim) for claim in claims[arm]]
    return limits


def tests_of(design: Design, look: Look) -> ClaimTests:
    return kept_for_caller(lambda: _data_key(design, look), partial(_tests, _DataOf(design, look)))


class _DataOf(NamedTuple):
    """Equal to another only if both hold the very same arrays, which is quick to tell."""

    design: Design
    look: Look

    def __hash__(self) -> int:
        return id(self.look.memory)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, _DataOf)
            and self.design is other.design
            and self.look.memory is other.look.memory
            and self.look.tally is other.look.tally
        )


@lru_cache(maxsize=1)
def _tests(data: _DataOf) -> ClaimTests:
    """The latest are kept, because a look is weighed again to judge it and to report on it."""
    return ClaimTests(StageData(*data))


def has_approximate_stage(design: Design, look: Look) -> bool:
    """Whether a closed test has a stage that its proof does not cover (docs/multiplicity.md)."""
    if not isinstance(procedure_of(design), Dunnett):
        return False
    # Most trials can be cleared without their tests: no one closed an arm, and no stage had to be merged.
    history = History.of(design, look.memory)
    had_to_test = np.arange(len(history.counts))[:, None] < history.tested
    values = np.diff(history.counts[:, 0, :, design.problem.constrained[0]], axis=0, prepend=0)
    if not (design.covariates or look.withdrawn.any() or (values[had_to_test] < 2).any()):
        return False
    tests = tests_of(design, look)
    closed = [test for test in map(tests.test, tests.planned) if isinstance(test, ClosedTest)]
    return any(not stage.is_exact for test in closed for stage in test.stages)


def _data_key(design: Design, look: Look) -> Hashable:
    return design, *(hashlib.sha256(array.tobytes()).digest() for array in look.memory.values())
