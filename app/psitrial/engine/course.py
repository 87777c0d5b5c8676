"""A trial's course in memory: the one loop that the simulator, the warm-up, tests and benchmarks drive.

The live service takes the same two steps, `plan_cohort` and `advance`, between transactions.
"""

from collections.abc import Callable, Iterator, Mapping

from psitrial.engine.cohorts import plan_cohort
from psitrial.engine.compiled import Bools, Floats, Ints
from psitrial.engine.entrants import Barring, Baselines, Entrants
from psitrial.engine.looks import Closure, Ending, acted_on, advance, with_closures
from psitrial.engine.parts import UNASSIGNED, Design, Look, Memory
from psitrial.engine.safety import safety_closures, watched_arms
from psitrial.engine.tally import Rows, Tally

# The values of the participants from some place in the queue on, given their arms.
Outcomes = Callable[[int, Ints], Floats]


class Course:
    def __init__(
        self,
        design: Design,
        seed: bytes,
        baselines: Baselines | None = None,
        joining: Mapping[int, int] | None = None,
        barring: Barring | None = None,
    ) -> None:
        """`joining` has the design's late arms, each with the participants after whom it is added."""
        self.joining = dict(joining or {})
        self.design, self.seed, self.look = design, seed, Look.start(design)
        self.memory: Memory = {}  # the sampler's
        self.begun = 0  # cohorts
        self.closures: list[Closure] = []
        is_told = baselines if design.covariates else barring or design.restricted
        self.entrants = Entrants(design, seed, baselines, barring) if is_told else None
        self.looks: list[Look] = []  # those that the last `take_stock` took

    def decide(self, held: Look) -> Look:
        """Advice is followed at once."""
        return acted_on(self.design, held)

    def plan(self, backlog: Rows, cohort: int, issued: Ints | None = None) -> Ints:
        arms, memory = plan_cohort(
            self.design,
            self.look,
            self._described(backlog),
            self.memory,
            cohort,
            seed=self.seed,
            issued=issued,
            may_bar=self.entrants is not None,
        )
        if len(arms) or issued is not None:
            self.memory, self.begun = memory, cohort
        return self.admit(arms, self.look.tally.participants + len(backlog.arm), cohort)

    def admit(self, slots: Ints, first: int, cohort: int) -> Ints:
        """The arms of those who take some slots, from the trial's number `first` on."""
        if self.entrants is not None and len(slots):
            return self.entrants.admit(self.look, self.memory, first, slots, cohort)
        assert not len(slots) or slots[0] != UNASSIGNED, "a stratified trial needs `baselines`"
        return slots

    def _described(self, backlog: Rows) -> Rows:
        return (
            backlog
            if self.entrants is None
            else self.entrants.described(backlog, self.look.tally.participants)
        )

    def take_stock(self, backlog: Rows, whole_cohorts: int, ending: Ending = "open") -> None:
        """Apply the safety rules to what has arrived, and take the looks that are due."""
        if self.joining:
            self._add_arms(self.look.tally.participants + len(backlog.arm))
        design, closures, backlog = self.design, self.closures, self._described(backlog)
        if design.safety:
            closures += safety_closures(design, self.look, *self.watched_data(backlog))
        self.looks = list(
            advance(
                design,
                self.look,
                backlog,
                whole_cohorts,
                seed=self.seed,
                closures=closures,
                ending=ending,
                decide=self.decide,
            )
        )
        self.look = with_closures(self.looks[-1] if self.looks else self.look, closures)
        is_waiting = self.joining and ending == "open" and not self.look.finished
        if (
            is_waiting
            and design.schedule.is_idle(design, self.look, self.look.cohorts + 1)
            and not self.look.contender[~self.look.closed].any()
        ):
            # The size at which the next arm was to come will never be reached.
            self._add_arms(min(self.joining.values()))
            self.look = with_closures(self.look, closures)

    def _add_arms(self, enrolled: int) -> None:
        for arm in [arm for arm, after in self.joining.items() if after <= enrolled]:
            self.closures.append(Closure(arm, False, self.look.number))
            self.design = self.design.schedule.with_late_arm(self.design, arm, self.begun)
            del self.joining[arm]
        if self.entrants is not None:
            self.entrants.design = self.design

    def watched_data(self, backlog: Rows) -> tuple[Tally, Bools]:
        """What the safety rules see, and which arms they may close."""
        return self.look.tally.adding(self.design, backlog.arm, backlog.values), watched_arms(
            self.design, self.look
        )

    def next_cohort(self) -> Ints:
        """Its arms, where everyone so far is analysed. There are none if enrolment is over."""
        return self.plan(self.design.no_rows, self.look.cohorts + 1)

    def take_cohort(self, arms: Ints, values: Floats) -> None:
        """Of `next_cohort`, whose values arrive at once."""
        cohort = self.look.cohorts + 1
        rows = Rows.arrived(arms, cohort, values)
        if len(arms):
            self.take_stock(rows, cohort)
        else:
            self.take_stock(rows, cohort - 1, "now")

    def at_once(self, outcomes: Outcomes) -> Iterator[Ints]:
        """Enrol whole cohorts, whose values arrive at once. Gives each one's arms after its look."""
        enrolled = 0
        while not self.look.finished:
            arms = self.next_cohort()
            self.take_cohort(arms, outcomes(enrolled, arms) if len(arms) else self.design.no_rows.values)
            enrolled += len(arms)
            yield arms
