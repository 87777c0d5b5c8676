"""Multiplicity procedures: how the candidates of a screen share δ, the familywise type I error rate.

An arm is acceptable once every one of its constraints is shown to be met. That is an intersection-union test
(Berger 1982), so each constraint may be tested at the arm's whole level.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import lru_cache

import numpy as np
from scipy.special import ndtr, ndtri

from psitrial import limits
from psitrial.engine.claims.evidence import Claim
from psitrial.engine.parts import Design
from psitrial.errors import Message
from psitrial.methods.staged.closed_test import closed_tests
from psitrial.methods.staged.data import StageData
from psitrial.methods.staged.dunnett import critical_score, loadings_of
from psitrial.methods.staged.kinds import method_for
from psitrial.methods.staged.platform import Platform
from psitrial.methods.staged.schedule import stages_of
from psitrial.methods.staged.sequential import Levels, SequentialTest

Tests = Mapping[Claim, SequentialTest]

# Unequal shares can give an arm very many levels, and each needs its own boundaries.
_MOST_LEVELS = 12


class Multiplicity(ABC):
    """A sequentially rejective procedure (Goeman and Solari 2010).

    A look tests every open arm at its `levels`, and does so again whenever that accepts another arm.
    """

    name: str  # a definition's `multiplicity`
    title: str
    summary: str  # a sentence that goes with the table of boundaries
    works: tuple[str, ...] = ()  # that a protocol cites for it, by their keys in its list of references
    since = 2  # the first version of the rules to have it
    shares_delta = True  # among the arms, so that one's level may rise when another is accepted
    familywise = True  # if not, δ bounds only each arm's own chance of being selected wrongly
    keeps_own_tests = False  # it only sets levels, so that there is no need to ask for its `tests`
    statistic = "z"  # what its tests compare with their boundaries

    @abstractmethod
    def levels(self, design: Design, arm: int, accepted: frozenset[int]) -> Levels:
        """The arm's level now, and then any to which it could still rise. It must never fall."""

    def tests(self, data: StageData, own: Tests) -> Tests:
        """The tests that each arm meets each constraint. By default they are the claims' `own`.

        A procedure that uses the arms' joint distribution builds others, from the fit of `data.estimates`.
        """
        return own

    def interval_share(self, design: Design, arm: int) -> float:
        """The part of δ that is spent on one end of an arm's adjusted interval."""
        return _shares(design)[arm]

    def own_levels(self, design: Design, levels: Levels) -> Levels:
        """What a level comes to for the leading arm's own test, in one stage that has every arm."""
        return levels

    def objection(self, design: Design) -> str | None:
        """Why it cannot test this design, and what would work."""
        return None


class Holm(Multiplicity):
    """Holm's (1979) procedure, weighted, in the group-sequential form of Maurer and Bretz (2013).

    An arm that closes without being accepted keeps its share. Passing it on would reward the others for
    that arm's bad luck.
    """

    name = "holm"
    title = "Holm's procedure"
    summary = "By Holm's procedure, when an arm is shown acceptable its share of δ passes to the others."
    works = ("maurer",)
    keeps_own_tests = True

    def levels(self, design: Design, arm: int, accepted: frozenset[int]) -> Levels:
        return _holm_levels(design, arm, accepted)


def _shares(design: Design) -> list[float]:
    """Each arm's part of δ, and then the parts that are held back for the arms that may be added."""
    listed = design.problem.error_shares * (design.candidates / design.most_candidates)
    return [*listed.tolist(), *[1 / design.most_candidates] * (design.most_arms - design.arms)]


@lru_cache(maxsize=1_024)
def _holm_levels(design: Design, arm: int, accepted: frozenset[int]) -> Levels:
    """The arm's present level, rounded down to one that it can reach, and all the higher ones."""
    shares, reachable = _shares(design), _reachable_levels(design, arm)
    # A later arm may have been chosen for the sake of this one's data, so its share never passes back.
    before = design.schedule.stages_before
    passed = {other for other in accepted if other != arm and before(other) <= before(arm)}
    held = sum(share for other, share in enumerate(shares) if other not in passed)
    reached = sum(level <= design.delta * shares[arm] / held * (1 + 1e-9) for level in reachable)
    return reachable[reached - 1 :]


def _reachable_levels(design: Design, arm: int) -> Levels:
    """The levels that Holm's procedure could give the arm, thinned if there are many."""
    shares = _shares(design)
    held = [shares[arm]]
    for other, share in enumerate(shares):
        if other != arm and share:
            sums = (total + more for total in held for more in (0, share))
            held = sorted({round(total, 9): total for total in sums}.values())
            if len(held) > _MOST_LEVELS:
                held = [held[k * (len(held) - 1) // (_MOST_LEVELS - 1)] for k in range(_MOST_LEVELS)]
    return tuple(float(f"{design.delta * shares[arm] / total:.10g}") for total in reversed(held))


class _Undivided(Multiplicity):
    """Every test has all of δ."""

    since = 3
    shares_delta = False

    def levels(self, design: Design, arm: int, accepted: frozenset[int]) -> Levels:
        return (design.delta,)

    def interval_share(self, design: Design, arm: int) -> float:
        return 1.0

    def objection(self, design: Design) -> str | None:
        if design.problem.surcharge.any():
            return Message("only {'holm'} shares δ out unequally; use that, or remove each {`error_share`}")
        return None


class Dunnett(_Undivided):
    """The closed test of Bretz and others (2006), with Dunnett's (1955) p-values in each stage."""

    name = "dunnett"
    title = "Dunnett's closed test"
    summary = (
        "By Dunnett's closed test, an arm's z for meeting the requirement is adjusted for the other arms in "
        "each stage. It is the least among the sets of arms that hold this one and have not yet crossed."
    )
    works = ("dunnett", "bretz-seamless")
    statistic = "adjusted z"

    def tests(self, data: StageData, own: Tests) -> Tests:
        return closed_tests(data, own)

    def own_levels(self, design: Design, levels: Levels) -> Levels:
        return (_nominal_level(design, levels[0]),)

    def objection(self, design: Design) -> str | None:
        problem = design.problem
        if isinstance(design.schedule, Platform):
            return Message(
                "a closed test needs its arms to share their looks, and with {`max_arms`} a late arm has its "
                "own; use {'holm'} or {'per-arm'}"
            )
        if len(problem.constrained) != 1:
            return Message(
                "{'dunnett'} takes exactly one {constraint}: with a closed test for each of several, one "
                "useless arm and one toxic arm could err at 2δ; use {'holm'}"
            )
        if not problem.versus[0]:
            return Message("{'dunnett'} needs a {constraint} that is against the control; use {'holm'}")
        if design.candidates > limits.CLOSED_TEST_ARMS:
            return Message(
                "a closed test takes up to {most} arms besides the control; for more use {'holm'}",
                most=limits.CLOSED_TEST_ARMS,
            )
        candidates = (arm for arm in range(design.arms) if arm != problem.control)
        measure = int(problem.constrained[0])
        if any(method_for(design, arm, problem.control, measure) == "exact" for arm in candidates):
            return Message("these rates have exact tests, which {'dunnett'} cannot combine; use {'holm'}")
        return super().objection(design)


@lru_cache(maxsize=1_024)
def _nominal_level(design: Design, level: float) -> float:
    ratios, control = stages_of(design).ratios, design.problem.control
    loadings = loadings_of(np.delete(ratios, control).astype(np.float64), ratios[control])
    return float(ndtr(-critical_score(-float(ndtri(level)), loadings)))


class PerArm(_Undivided):
    """No adjustment, as in a platform of unrelated treatments that only share a control."""

    name = "per-arm"
    title = "no adjustment for the number of arms"
    summary = "Each arm is tested at all of δ, as in a trial of its own, so there is no familywise guarantee."
    familywise = False
    keeps_own_tests = True


PROCEDURES: dict[str, Multiplicity] = {each.name: each for each in [Holm(), Dunnett(), PerArm()]}


def procedure_of(design: Design) -> Multiplicity:
    return PROCEDURES[stages_of(design).multiplicity or _default_name(design)]


@lru_cache(maxsize=32)
def _default_name(design: Design) -> str:
    """It depends only on what is locked. With several looks and no selection, Holm's has more power."""
    stages, dunnett = stages_of(design), PROCEDURES[Dunnett.name]
    gains = (
        design.problem.comparison.alone and design.candidates > 1 and (stages.keep or len(stages.looks) == 1)
    )
    is_possible = design.rulebook.version >= dunnett.since and dunnett.objection(design) is None
    return Dunnett.name if gains and is_possible else Holm.name


def unsuitable_procedure(design: Design) -> tuple[str, str] | None:
    procedure, version = procedure_of(design), design.rulebook.version
    if version < procedure.since:
        return "multiplicity", f"rules version {version} has only Holm's procedure; use the latest"
    return ("multiplicity", why) if (why := procedure.objection(design)) else None


def is_familywise(multiplicity: str | None) -> bool:
    """Of a definition's or a result's `multiplicity`. A default always is."""
    return multiplicity is None or PROCEDURES[multiplicity].familywise
