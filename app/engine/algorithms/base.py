"""What an algorithm is: two pure steps over explicit state, and what it supports."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from numpy.random import Generator
from numpy.typing import NDArray

from app.engine.bounds import Bounds, mixture_bounds
from app.engine.compiled import Bools, Floats, Ints
from app.engine.problem import GOALS, Design
from app.engine.tally import Tally

if TYPE_CHECKING:
    from app.engine.looks import Look

# A few named arrays, empty at first. A step returns a new one and never changes the old.
Memory = Mapping[str, NDArray[Any]]
Guarantee = Literal["proven", "calibrated", "none"]


class Situation(NamedTuple):
    """What `plan` may use. At least one arm has room, and the room adds up to the slots asked for."""

    look: Look  # the latest, with today's closures
    arrived: Tally  # every value that has arrived; `enrolled` counts everyone with a slot
    expected: Floats  # [arm, measure]: values arrived, pending or already planned. `plan` may overwrite it
    room: Ints  # by arm; zero if closed or full. `plan` may overwrite it
    contender: Bools  # neither the control nor closed
    bounds: Bounds  # of the stopping rule in force


class Sight(NamedTuple):
    """What `observe` may use: whole cohorts only, so that a replay sees the same."""

    tally: Tally
    contender: Bools
    last: bool
    # Made on demand. The same data always gets the same draws.
    rng: Callable[[], Generator]


class Verdict(NamedTuple):
    """An algorithm's own answer so far, by arm. The trial stops once it is `final`."""

    accepted: Bools
    rejected: Bools
    final: bool


# Up to `size` slots as arm numbers, in any order, and the learner's new state. Returning none means
# "wait for outcomes"; with nothing pending it ends enrolment.
Plan = Callable[[Design, Situation, Memory, int, Generator], tuple[Ints, Memory]]
# Runs once per look. Its state reaches `plan` as `situation.look.memory`.
Observe = Callable[[Design, Sight, Memory], tuple[Verdict | None, Memory]]
# Why a design cannot be run, as (field, message with what would work).
Objection = Callable[[Design], tuple[str, str] | None]


def _no_objection(design: Design) -> None:
    return None


@dataclass(frozen=True)
class Rule:
    """A stopping rule. It stops on the claims of its `bounds` unless it has an `observe` step.

    An `observe` with a guarantee has spent all of δ, so its verdict alone gives the statuses.
    One without is shown beside the statuses that `bounds` prove.
    """

    guarantee: Guarantee
    source: str
    bounds: Callable[[Design, int], Bounds] = mixture_bounds
    observe: Observe | None = None
    random: bool = False  # its verdict rests on random draws, which a verifier cannot repeat
    assumptions: tuple[str, ...] = ()
    objection: Objection = _no_objection

    @property
    def certifies(self) -> bool:
        """Only a rule with a proof does. A calibrated one recommends."""
        return self.guarantee == "proven"

    @property
    def gives_statuses(self) -> bool:
        return self.observe is not None and self.guarantee != "none"

    @property
    def status_guarantee(self) -> Guarantee:
        return "proven" if self.observe is not None else self.guarantee


MIXTURE_RULES = {
    "mixture": Rule("proven", "mixture e-values with a union bound (docs/statistics.md)"),
    "calibrated": Rule("calibrated", "mixture e-values with a threshold found by simulation"),
}


@dataclass(frozen=True)
class Algorithm:
    name: str
    source: str
    summary: str  # when to choose it
    plan: Plan
    rules: Mapping[str, Rule]  # by `stopping`; the first is the default
    goals: tuple[str, ...] = GOALS
    constraints: bool = True
    # False if it plans its own rounds from the first participant: no burn-in, and no reserved shares.
    burn_in: bool = True
    features: bool = False  # it needs the arms' features, and so can do without a participant in each arm
    objection: Objection = _no_objection

    @property
    def default_stopping(self) -> str:
        return next(iter(self.rules))
