"""The parts of a design: a schedule, an algorithm, a stopping rule and a goal, and the look that they share.

Each refers to the others, so they are declared together.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from psitrial.engine.baseline.covariates import Covariates
from psitrial.engine.baseline.mixed import VisitModel
from psitrial.engine.claims.bounds import Bounds
from psitrial.engine.claims.evidence import Evidence, Finding
from psitrial.engine.compiled import Bools, Floats, Ints
from psitrial.engine.dose_response.shapes import DoseResponse
from psitrial.engine.geometry.relations import Relations
from psitrial.engine.problem import NOBODY, Comparison, Problem
from psitrial.engine.statuses import Status
from psitrial.engine.tally import Rows, Tally

# A few named arrays, empty at first. A step returns a new one and never changes the old.
Memory = Mapping[str, NDArray[Any]]
Guarantee = Literal["proven", "large-sample", "calibrated", "none"]
# Why a design cannot be run, as (field, message with what would work).
Objection = Callable[["Design"], tuple[str, str] | None]


def _no_objection(design: Design) -> None:
    return None


_SELECTS = np.array([status in (Status.OPTIMAL, Status.ACCEPTABLE) for status in Status])


def is_selected(status: Ints) -> Bools:
    return _SELECTS.take(status)


class SafetyLimit(NamedTuple):
    endpoint: int
    counts_non_events: bool  # it counts the values that are 0 on the engine's scale
    at_most: float
    probability: float
    min_participants: int
    is_harm: bool = True  # otherwise what it counts is the lack of a response


@dataclass(frozen=True, eq=False)
class Design:
    """A problem, and how the trial goes about it."""

    problem: Problem
    goal: Goal
    schedule: Schedule
    algorithm: Algorithm
    rule: Rule
    rulebook: Rulebook
    delta: float
    calibrated_threshold: float | None
    max_participants: int
    arm_caps: Ints
    cohort_size: int
    burn_in_per_arm: int
    max_open_cohorts: int
    control_share: float
    equal_share: float
    safety: tuple[SafetyLimit, ...]
    features: Floats | None  # [arm, feature]
    correlation: Floats  # between endpoints, on the engine's scale
    covariates: Covariates | None  # where the allocation or the analysis uses baseline values
    dose_order: bool  # the candidates are listed by rising dose
    external: bool  # another system gives the arms
    late: Bools  # the arms that join after the start. Each is closed until then
    most_arms: int  # that it may come to have
    visits: Mapping[int, VisitModel]  # by measure, for each visit of an endpoint that has several
    advised: bool = False
    min_participants: int = 0
    # By endpoint: the values that the safety rules, as locked, need of an arm before they can close it.
    safety_minimum: tuple[tuple[int, int], ...] = ()
    secondary: tuple[int, ...] = ()  # the endpoints that no claim reads
    dose_response: DoseResponse | None = None
    restricted: bool = False  # as locked, some arm is only for those who are `eligible`
    randomisation: str = "blocks"  # of the slots that are drawn once their participant is known

    @cached_property
    def before_any_look(self) -> Look:
        candidate, nobody = np.arange(self.arms) != self.problem.control, np.zeros(self.arms, np.bool_)
        status = np.where(candidate, Status.UNDECIDED.value, Status.CONTROL.value)
        status[self.late] = Status.WITHDRAWN.value
        return Look(Tally.empty(self), status, np.zeros(self.arms), self.late, nobody, candidate & ~self.late)

    @cached_property
    def in_claims(self) -> Bools:
        """By measure."""
        return ~np.isin(np.arange(len(self.problem.sd)), self.secondary)

    @cached_property
    def every_arm(self) -> Bools:
        return np.ones(self.arms, np.bool_)

    @cached_property
    def no_rows(self) -> Rows:
        return Rows.none(self)

    @cached_property
    def first_arms(self) -> int:
        return self.arms - int(np.count_nonzero(self.late))

    @cached_property
    def smallest_cap(self) -> int:
        return int(self.arm_caps.min())

    @property
    def most_candidates(self) -> int:
        return self.candidates + self.most_arms - self.arms

    @property
    def candidates(self) -> int:
        return self.arms - (self.problem.control != NOBODY)

    @cached_property
    def arms(self) -> int:
        return len(self.arm_caps)

    @cached_property
    def endpoints(self) -> int:
        return len(self.correlation)


class Breach(NamedTuple):
    """Why an arm was closed as infeasible. Later data may weaken the claim; it was true all the same."""

    look: int
    finding: Finding | None  # None where claims last


class Retirement(NamedTuple):
    """A look gave an arm no more slots, for a reason other than a breach."""

    look: int
    status: Status  # that it keeps, before the goal's last word; UNDECIDED if each look weighs it afresh
    findings: tuple[Finding, ...] = ()  # none where claims last
    chance: float | None = None  # if it is futile or not kept: of being shown acceptable in the end
    complete: bool = False  # it has had all its own looks, in a trial that goes on


class Selection(NamedTuple):
    """What a look does where only some candidates may go on after it."""

    kept: tuple[int, ...]
    dropped: Mapping[int, Retirement]  # the other open ones


class Verdict(NamedTuple):
    """A rule's own answer so far, by arm. The trial stops once it is `final`."""

    accepted: Bools
    rejected: Bools
    final: bool


_EMPTY: Mapping[Any, Any] = {}


class Look(NamedTuple):
    """All that a trial carries from one look to the next. Number 0 is the start."""

    tally: Tally
    status: Ints
    strength: Floats  # by arm: how near it is to a status, which it has above 1
    withdrawn: Bools
    infeasible: Bools  # closed for breaking a constraint
    contender: Bools  # not the control, and with no status that is for good
    number: int = 0
    cohorts: int = 0  # whole cohorts analysed
    closures: int = 0  # how many of the trial's closures are applied
    breaches: Mapping[int, Breach] = _EMPTY
    retired: Mapping[int, Retirement] = _EMPTY
    # By the number of each look that selects: the candidates that it keeps. They may be named beforehand.
    kept: Mapping[int, tuple[int, ...]] = _EMPTY
    memory: Memory = _EMPTY  # the stopping rule's
    verdict: Verdict | None = None
    met: bool = False
    last: bool = False
    held: bool = False  # it would stop the trial or close an arm, and awaits a decision
    deferred: bool = False  # it would have, and was overruled or came too soon

    @staticmethod
    def start(design: Design) -> Look:
        return design.before_any_look

    def but(self, **changes: Any) -> Look:
        """As `_replace`, in half the time. It is for the steps that every look takes."""
        fields: list[Any] = list(self)
        for name in changes:
            fields[_PLACE_IN_LOOK[name]] = changes[name]
        return tuple.__new__(Look, fields)

    @property
    def finished(self) -> bool:
        return self.met or self.last

    @property
    def closed(self) -> Bools:
        """The arms that get no more slots."""
        closed = self.infeasible | self.withdrawn
        for arm in self.retired:
            closed[arm] = True
        return closed

    @property
    def still_kept(self) -> tuple[int, ...] | None:
        """The candidates that the latest selection kept. None if there has been no selection."""
        return self.kept[max(self.kept)] if self.kept else None

    def keeping(self, arms: Collection[int] | None) -> Look:
        """The same look, which will keep these candidates whatever their ranks. None names no arms."""
        if arms is None:
            return self
        return self._replace(kept={**self.kept, self.number: tuple(sorted(arms))})

    @property
    def at_stake(self) -> Bools:
        """The arms that are selected or may yet be, which is what safety rules watch."""
        return self.contender | (self.selected & ~self.withdrawn)

    @property
    def selected(self) -> Bools:
        if self.verdict is not None and self.verdict.final:
            return self.verdict.accepted & ~self.closed
        return is_selected(self.status)


_PLACE_IN_LOOK = {name: place for place, name in enumerate(Look._fields)}


class Situation(NamedTuple):
    """What `plan` may use. At least one arm has room, and the room adds up to the slots asked for."""

    look: Look  # the latest, with today's closures
    arrived: Tally  # every value that has arrived; `enrolled` counts everyone with a slot
    expected: Floats  # [arm, measure]: values arrived, pending or already planned. `plan` may overwrite it
    room: Ints  # by arm; zero if closed or full. `plan` may overwrite it
    contender: Bools  # neither the control nor closed
    bounds: Bounds  # of the stopping rule in force
    reserved: Ints | None = None  # by arm: the slots that this cohort already has


# A new array of up to `size` slots as arm numbers, in any order, and the learner's new state. Returning
# none means "wait for outcomes"; with nothing pending it ends enrolment.
Plan = Callable[[Design, Situation, Memory, int, Generator], tuple[Ints, Memory]]


@dataclass(frozen=True)
class Algorithm:
    name: str
    source: str
    summary: str  # when to choose it
    plan: Plan
    goals: tuple[str, ...] | None = None  # None if it serves any
    constraints: bool = True
    # False if it plans its own rounds from the first participant: no burn-in, and no reserved shares.
    burn_in: bool = True
    features: bool = False  # it needs the arms' features, and so can do without a participant in each arm
    objection: Objection = _no_objection

    def serves(self, goal: str) -> bool:
        return self.goals is None or goal in self.goals


# From a cohort's random numbers: its slots in their order of issue, and the algorithm's new state.
Drawing = Callable[[Generator], tuple[Ints, Memory]]
# A slot that only holds a place, until `assign` knows whose it is.
UNASSIGNED = -1


class Schedule(ABC):
    """How a method enrols: how large each cohort is, which arms fill it, and when the trial is full.

    A look is due once a cohort is fully enrolled and its values are in. Cohorts count from 1.
    """

    # A closed arm's slots go to no one, so a cohort's size depends on the looks before it.
    shrinks = False
    # A cohort's slots are independent draws, so its number in each arm is not fixed.
    independent = False

    @abstractmethod
    def cohort_size(self, design: Design, cohort: int, look: Look | None = None) -> int:
        """With the arms that `look` leaves open, or else with all of them."""

    @abstractmethod
    def cohort_end(self, design: Design, cohort: int) -> int:
        """The sequence number that ends a cohort, where another system allocates."""

    @abstractmethod
    def whole_cohorts(self, design: Design, sequence: int) -> int:
        """How many cohorts are whole by a sequence number, where another system allocates."""

    def is_last(self, cohort: int) -> bool:
        """Whether no cohort can follow this one, whatever room there is under the cap."""
        return False

    def keeps(self, cohort: int) -> int | None:
        """The most candidates that go on after this cohort's look. None if that look makes no selection."""
        return None

    @property
    def selects(self) -> bool:
        """Whether any look makes a selection."""
        return False

    def arms_in(self, design: Design, cohort: int) -> Bools:
        """Those that a cohort is planned for, unless they close."""
        return design.every_arm

    def stages_before(self, arm: int) -> int:
        """The trial's looks that came before an arm's first, where a late arm has looks of its own."""
        return 0

    def completed(self, cohort: int) -> list[int]:
        """The arms that have had their own last look by this cohort's."""
        return []

    def balanced_from(self, cohort: int) -> int:
        """The first cohort that counts in a stratum's balance, so that a late arm need not catch up."""
        return 1

    def expects_arms(self, cohort: int) -> bool:
        """Whether the trial must go on after this cohort's look, for an arm that has yet to begin."""
        return False

    def is_idle(self, design: Design, look: Look, cohort: int) -> bool:
        """Whether this cohort has no candidate, so that the trial waits for one to be added."""
        return False

    def with_late_arm(self, design: Design, arm: int, cohorts: int | None) -> Design:
        """A simulated design, in which an arm is added once so many cohorts have begun, or is yet to be."""
        return design

    def has_room(self, design: Design, look: Look, enrolled: int) -> bool:
        """Whether one more can be enrolled, in a trial that is still below its cap."""
        return True

    @abstractmethod
    def largest_size(self, design: Design, look: Look) -> int:
        """The largest sample size that is still possible after this look, if the trial goes on."""

    @abstractmethod
    def places_left(self, design: Design, look: Look, enrolled: Ints, cohort: int, unissued: int) -> int:
        """In the open arms, given those `enrolled` by arm and the current cohort's unissued slots."""

    @abstractmethod
    def sample_sizes(self, design: Design, largest: int) -> range:
        """The sample sizes that a design of this shape could have."""

    @abstractmethod
    def fixed_ratios(self, design: Design) -> Ints | None:
        """The allocation ratio of each arm. None if allocation depends on the outcomes."""

    @abstractmethod
    def drawing(self, design: Design, opening: Opening) -> Drawing:
        """How the cohort's remaining slots are drawn. What needs no random number may be done once, here."""

    def before_pending(self, design: Design, ready: int) -> int:
        """How many a last look takes of an unfinished cohort, whose first `ready` precede a pending value."""
        return ready

    def after_stop(self, backlog: Rows, whole_cohorts: int) -> tuple[Rows, int]:
        """What a replay may analyse, and in how many whole cohorts, once the data have stopped the trial."""
        return backlog, whole_cohorts


class Opening(NamedTuple):
    """Where a trial stands as a cohort is opened, or as the rest of it is drawn again."""

    cohort: int
    look: Look  # the latest, with today's closures
    backlog: Rows  # everyone enrolled since that look
    arrived: Tally  # of the look and the backlog together
    issued: Ints  # the arms of the cohort's slots so far
    memory: Memory  # the algorithm's
    may_bar: bool = True  # whether some participant could turn out to lack an arm


class Interim(NamedTuple):
    """What `observe` may use: whole cohorts only, so that a replay sees the same."""

    tally: Tally  # with this look's cohort
    contender: Bools
    last: bool
    # Made on demand. The same data always gets the same draws.
    rng: Callable[[], Generator]


@dataclass(frozen=True)
class Rule:
    """A stopping rule: how data become claims, what it assumes, and which guarantee it gives.

    At each look `remember` folds the new cohort into the look's memory, `weigh` makes the claims, and
    the goal reads them. A rule with an `observe` step stops on its own verdict instead. If that has a
    guarantee it has spent all of δ, and alone gives the statuses; if not, it is shown beside them.

    A rule that keeps a memory or retires arms is a subclass, and overrides the steps that it needs.
    """

    name: str  # a definition's `stopping`
    guarantee: Guarantee
    source: str
    weigh: Callable[[Design, Look], Evidence]
    # The radii of its intervals, after so many participants.
    bounds: Callable[[Design, int], Bounds]
    # Its state reaches `plan` as `situation.look.memory`.
    observe: Callable[[Design, Interim, Memory], tuple[Verdict | None, Memory]] | None = None
    # It compares arms within cohorts only, so a cohort's order must be wholly random and its counts fixed.
    within_cohorts: bool = False
    # It compares two arms only among those who could have had either.
    allows_barred_arms: bool = False
    # Its tests are exact, and a protocol has their boundaries as a table for the planned size of each arm.
    has_table_of_counts: bool = False
    heaviest_prior: float = 50.0  # the most that ρ may be
    # What an amendment may change under it, beyond what no claim depends on.
    amendable: tuple[str, ...] = ()
    algorithms: tuple[str, ...] | None = None  # None for every one that has no rounds of its own
    random: bool = False  # its verdict rests on random draws, which a verifier cannot repeat
    assumptions: tuple[str, ...] = ()
    objection: Objection = _no_objection

    def suits(self, algorithm: Algorithm) -> bool:
        return algorithm.burn_in if self.algorithms is None else algorithm.name in self.algorithms

    def for_design(self, design: Design) -> Rule:
        """With the guarantee and the assumptions that it has for one design."""
        return self

    def at_look(self, design: Design, look: Look) -> Rule:
        """With the guarantee that it can give on a look's data."""
        return self

    def remember(self, design: Design, look: Look, cohort: Rows) -> Memory:
        """The memory of a look that has its new tally and its old memory."""
        return look.memory

    def with_follow_up(self, design: Design, memory: Memory, later: Rows) -> Memory:
        """Its memory with the rows that came after the last look, to describe them."""
        return memory

    def analysed(self, design: Design, look: Look) -> Tally:
        """The sums of those whom its claims may use."""
        return look.tally

    def kept_rows(self, design: Design, look: Look) -> tuple[Rows, Bools] | None:
        """The look's own data, if its memory has more than sums; and which rows count, being no follow-up."""
        return None

    def exposed_to_drift(self, problem: Problem) -> Ints:
        """The measures in which a drift over time would bear on a claim."""
        if self.within_cohorts:
            return problem.constrained[~problem.versus]
        return np.concatenate([problem.constrained, problem.compared])

    def retire(self, design: Design, look: Look, evidence: Evidence) -> Mapping[int, Retirement]:
        """The arms that it would give no more slots, beyond those that the goal retires."""
        return {}

    def select(self, design: Design, look: Look, evidence: Evidence) -> Selection | None:
        """Which candidates go on, at a look that makes a selection."""
        return None

    def steering_bounds(self, design: Design, look: Look, backlog: Rows) -> Bounds:
        """Those by which a sampler steers, given the rows that await a look."""
        return self.bounds(design, look.tally.participants + len(backlog.arm))

    def steering_sums(
        self, design: Design, look: Look, arrived: Tally, expected: Floats
    ) -> tuple[Tally, Floats]:
        """A `Situation`'s `arrived` and `expected`, as the rule's claims will count them."""
        return arrived, expected

    @property
    def certifies(self) -> bool:
        """Only a rule with a proof does. A large-sample or calibrated one recommends."""
        return self.guarantee == "proven"

    @property
    def gives_statuses(self) -> bool:
        return self.observe is not None and self.guarantee != "none"

    @property
    def status_guarantee(self) -> Guarantee:
        return "proven" if self.observe is not None else self.guarantee


@dataclass(frozen=True, eq=False)
class Rulebook:
    """One version of the rules: all that decides what a trial allocates and concludes from given data.

    A released one never changes. A trial keeps the version that it was locked with.
    """

    version: int
    rules: list[Rule]
    cohorts: Schedule  # of the rules that are valid at any time
    widens_for_limits: bool = True  # σ allows for the jump at an assay's limit
    own_sd: bool = True  # an arm's σ is at least its own sample SD
    has_windows: bool = True  # a binary endpoint may state how long a participant is followed for it
    has_visits: bool = True  # an endpoint may be measured at several
    has_secondary: bool = True  # a look does not wait for an endpoint that no claim reads
    imputes_failures: bool = True  # a missing binary value counts as the worse outcome
    asks_time_at_risk: bool = True  # a time to an event is censored, and cannot be missing
    weighs_sparingly: bool = True  # with many arms, a sampler weighs the statuses only every few slots
    bets_on_rates: bool = True  # `concurrent` has its own tests for rates, in place of σ = ½
    guards_stages: bool = True  # a stage's z is the lesser of its fit's and a guard's
    exact_one_arm: int = 20_000  # the most planned participants for which one rate is tested exactly
    futile_arms_stay_rivals: bool = True  # where arms are compared, futility withdraws none
    keeps_planned_weights: bool = True  # an end within a stage cannot gain from a look, or from early values
    simple_when_open: bool = True  # a trial that is not blinded has no blocks, unless it asks for them
    selects_arms: bool = True  # a design may `keep` only its leading candidates after a look
    adds_arms_to_stages: bool = True  # planned looks take `max_arms`
    enrols_to_minimum: bool = True  # a selected arm goes on enrolling until `min_participants` are analysed
    awaits_safety_minimum: bool = True  # no early stop on an arm that is too small for a safety rule to close
    baseline_in_cohorts: bool = True  # `concurrent` takes strata, and adjusts for baseline values
    plans_for_pending: bool = True  # `weakest-link` allows for what the pending outcomes may show
    favours_comparators: bool = True  # within cohorts, it gives more to the arms that others are settled by
    bars_arms: bool = True  # an arm may be barred at a site, or for a participant
    checks_external_counts: bool = True  # counts that contradict the randomisation void the guarantee

    def rules_for(self, algorithm: Algorithm) -> dict[str, Rule]:
        """By name. The first that a trial's size allows is the algorithm's default."""
        return {rule.name: rule for rule in self.rules if rule.suits(algorithm)}


class Words(NamedTuple):
    """The users' names, for a goal's sentences."""

    arms: Sequence[str]
    measures: Sequence[str]
    feasible: str  # "feasible " if there are constraints
    by_margin: str  # " by the margin" if there is one
    cover_margin: str  # "cover margin" if it differs from the margin
    listed: Callable[[Sequence[str], int, str], str]  # of at most so many items, with "and" or "or"


class Goal(ABC):
    """What a trial sets out to show: how claims become statuses, what is promised, and how it is judged."""

    name: str
    title: str
    since = 1  # the first version of the rules to have it
    comparison = Comparison()
    selects = Status.OPTIMAL  # the status of an arm that it selects
    retires: tuple[Status, ...] = ()  # an arm that the table gives one of these keeps it, and enrols no more
    # False if it spends δ on its selection alone, so that other claims hold only one by one.
    simultaneous = True
    guesses = True  # whether it puts forward more than it has shown
    tests_trend = False  # it first asks whether the response depends on the dose, which needs planned looks
    error = "selecting an arm wrongly"  # what δ is the chance of, if it is not `simultaneous`
    # The definition's fields that mean something under this goal only.
    needs: tuple[str, ...] = ()
    takes: tuple[str, ...] = ()
    # Where it asks less than the exact answer: why the lower bounds on a trial's size do not hold.
    easier: str | None = None

    @abstractmethod
    def ways_to_err(self, design: Design) -> float:
        """H: if so many tests are right, so is all that the goal promises."""

    @abstractmethod
    def decide(self, evidence: Evidence, last: bool) -> tuple[Ints, bool]:
        """The arms' statuses, from those of the table, and whether the goal is met."""

    @abstractmethod
    def grounds(self, evidence: Evidence, arm: int, status: Status) -> list[Finding]:
        """The claims behind an arm's status. Its witness's own status has the rest."""

    def guess(self, evidence: Evidence, status: Ints, plausible: Bools) -> Bools:
        """The best guess of a trial that has not met the goal. `plausible` arms seem to be feasible."""
        return is_selected(status)

    @abstractmethod
    def false_statuses(self, truth: Relations, status: Ints) -> Bools:
        """Which arms' statuses say something untrue."""

    def has_false_grounds(self, truth: Relations, status: Ints, evidence: Callable[[], Evidence]) -> bool:
        """Whether a look says something untrue that its statuses alone do not show."""
        return False

    @abstractmethod
    def is_answered(self, truth: Relations, selected: Bools, candidate: Bools) -> bool:
        """Whether a selection has what the goal promises, among the candidates."""

    def is_missed(self, truth: Relations, met: bool) -> bool:
        """Whether a trial has failed to show something true that its selection does not tell of."""
        return False

    @abstractmethod
    def promise(self, words: Words) -> str:
        """What holds of a selection if every status is true, as a clause."""

    @abstractmethod
    def why(self, evidence: Evidence, arm: int, status: Status, words: Words) -> str:
        """A sentence on an arm that is selected or `not-selected`, beside its claims."""

    @abstractmethod
    def still_open(self, evidence: Evidence, arm: int, doubts: list[str], words: Words) -> str:
        """Why an arm is undecided. `doubts` are the clauses about its constraints."""

    def objection(self, design: Design) -> tuple[str, str] | None:
        return None

    def needs_data_on(self, evidence: Evidence, arm: int, others: Collection[int]) -> bool:
        """Whether the goal could be met with these other arms only if more is learnt of this one."""
        return True

    def proven_margin(self, evidence: Evidence, guess: Bools) -> float | None:
        """For a trial that has not met the goal: a wider margin within which its best guess does."""
        return None

    def wanted(self, candidates: int) -> str:
        """What to give for the field that it `needs`."""
        return "this"
