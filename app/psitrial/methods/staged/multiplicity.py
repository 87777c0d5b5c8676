"""Multiplicity procedures: how the candidates of a screen share δ, the familywise type I error rate.

An arm is acceptable once every one of its constraints is shown to be met. That is an intersection-union test
(Berger 1982), so each constraint may be tested at the arm's whole level.
"""

from abc import ABC, abstractmethod
from functools import lru_cache

from psitrial.engine.claims.evidence import Claim
from psitrial.engine.parts import Design
from psitrial.methods.staged.data import StageData
from psitrial.methods.staged.schedule import stages_of
from psitrial.methods.staged.sequential import Levels, SequentialTest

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

    @abstractmethod
    def levels(self, design: Design, arm: int, accepted: frozenset[int]) -> Levels:
        """The arm's level now, and then any to which it could still rise. It must never fall."""

    def test(self, data: StageData, claim: Claim, own: SequentialTest) -> SequentialTest:
        """The test that an arm meets a constraint. By default it is the claim's `own`.

        A procedure that uses the arms' joint distribution builds another from the `Estimates` of `data.fit`.
        """
        return own


class Holm(Multiplicity):
    """Holm's (1979) procedure, weighted, in the group-sequential form of Maurer and Bretz (2013).

    An arm that closes without being accepted keeps its share. Passing it on would reward the others for
    that arm's bad luck.
    """

    name = "holm"
    title = "Holm's procedure"
    summary = "By Holm's procedure, when an arm is shown acceptable its share of δ passes to the others."
    works = ("maurer",)

    def levels(self, design: Design, arm: int, accepted: frozenset[int]) -> Levels:
        return _holm_levels(design, arm, accepted)


@lru_cache(maxsize=1_024)
def _holm_levels(design: Design, arm: int, accepted: frozenset[int]) -> Levels:
    """The arm's present level, rounded down to one that it can reach, and all the higher ones."""
    shares, reachable = design.problem.error_shares.tolist(), _reachable_levels(design, arm)
    held = sum(share for other, share in enumerate(shares) if other == arm or other not in accepted)
    reached = sum(level <= design.delta * shares[arm] / held * (1 + 1e-9) for level in reachable)
    return reachable[reached - 1 :]


def _reachable_levels(design: Design, arm: int) -> Levels:
    """The levels that Holm's procedure could give the arm, thinned if there are many."""
    shares = design.problem.error_shares.tolist()
    held = [shares[arm]]
    for other, share in enumerate(shares):
        if other != arm and share:
            sums = (total + more for total in held for more in (0, share))
            held = sorted({round(total, 9): total for total in sums}.values())
            if len(held) > _MOST_LEVELS:
                held = [held[k * (len(held) - 1) // (_MOST_LEVELS - 1)] for k in range(_MOST_LEVELS)]
    return tuple(float(f"{design.delta * shares[arm] / total:.10g}") for total in reversed(held))


PROCEDURES: dict[str, Multiplicity] = {procedure.name: procedure for procedure in [Holm()]}
DEFAULT_PROCEDURE = Holm.name


def procedure_of(design: Design) -> Multiplicity:
    return PROCEDURES[stages_of(design).multiplicity]
