"""One easy invented instance that every algorithm can run, and a trial that a test steps by hand."""

import numpy as np

from psitrial.definition.checks import parse_definition
from psitrial.definition.fingerprint import fingerprint
from psitrial.engine.course import Course
from psitrial.engine.goals.registry import goals_of
from psitrial.engine.looks import Closure, with_closures
from psitrial.engine.sampling.uniform import BLOCKS
from psitrial.engine.tally import Rows
from psitrial.methods.anytime.sampling.registry import ALGORITHMS
from psitrial.methods.registry import latest_rules
from tests.builders import document, draw, planned

RULES = {name: latest_rules().rules_for(algorithm) for name, algorithm in ALGORITHMS.items()}
EVERY_RULE = [(name, stopping) for name, rules in RULES.items() for stopping in rules]
STAGED = (BLOCKS.name, "staged")

# A and B are optimal, and each wins an endpoint. Without A, C takes its place.
MEANS = np.array([[40.0, 20.0], [10.0, 40.0], [30.0, 10.0], [0.0, 0.0]])


def arms_for(means, **by_name):
    """Arms A, B, … whose features are their means, so that a linear model holds."""
    return [
        {"name": name, "features": list(map(float, row))} | by_name.get(name, {})
        for name, row in zip("ABCDEFGHIJ", means, strict=False)
    ]


def easy(algorithm, stopping=None, **fields):
    if (algorithm, stopping) == STAGED:
        return planned(**{"arms": arms_for(MEANS), "looks": [*range(6, 49, 6)]} | fields)
    # GEGE's first round alone takes some 17,000.
    scale = 250 if algorithm == "gege" else 1
    sizes = {"max_participants": 240 * scale, "cohort_size": 12 * scale}
    fields = {"arms": arms_for(MEANS), "goal": goals_of(ALGORITHMS[algorithm])[0]} | sizes | fields
    trial = document(algorithm=algorithm, **fields)
    if stopping == "calibrated":
        trial["calibration"] = {
            "study": "invented",
            "design": fingerprint(parse_definition(trial)),
            "threshold": 5.0,
            "scenarios": ["invented"],
            "runs": 1_000,
            "false_claim_bound": 0.01,
            "rules_version": latest_rules().version,
        }
    return trial | ({"stopping": stopping} if stopping else {})


class Trial(Course):
    """Outcomes stay pending until `report` is called."""

    def __init__(self, design, means=MEANS, seed=0, missing=0.0):
        super().__init__(design, str(seed).encode())
        self.means, self.missing, self.rng = np.asarray(means, float), missing, np.random.default_rng(seed)
        self.rows, self.cohorts = Rows.none(design), []

    @property
    def enrolled(self):
        return np.bincount(self.rows.arm, minlength=self.design.arms)

    def enrol(self, rest_of=None):
        """The next cohort, or the rest of the current one after these slots."""
        number, backlog = len(self.cohorts) + (rest_of is None), self.rows.after_cohort(self.look.cohorts)
        arms = self.plan(backlog, number, rest_of)
        if len(arms):
            blank = np.full((len(arms), self.design.endpoints), np.nan)
            new = (arms, np.full(len(arms), number), blank, np.isnan(blank))
            self.rows = self.rows.followed_by(Rows(*new))
            self.cohorts[number - 1 :] = [self.rows.arm[self.rows.cohort == number]]
        return arms

    def report(self, cohort=None, ending="open"):
        """The values of one cohort, or of everyone."""
        due = self.rows.pending[:, 0] & (cohort is None or self.rows.cohort == cohort)
        values = draw(self.design, self.means, self.rows.arm[due], self.rng)
        self.rows.values[due] = np.where(self.rng.random(values.shape) < self.missing, np.nan, values)
        self.rows.pending[due] = False
        self.take_stock(self.rows.after_cohort(self.look.cohorts), len(self.cohorts), ending)

    def close(self, arm, closed=True):
        self.closures.append(Closure(arm, closed, self.look.number))
        self.look = with_closures(self.look, self.closures)

    def replayed(self):
        again = Course(self.design, self.seed)
        again.closures = list(self.closures)
        again.take_stock(self.rows, len(self.cohorts), "now")
        return again.look

    def step(self):
        self.report(ending="open" if len(self.enrol()) else "now")

    def finish(self):
        while not self.look.finished:
            self.step()
        return self.look

    @property
    def selected(self):
        return "".join("ABCDEFGHIJ"[arm] for arm in np.flatnonzero(self.look.selected))
