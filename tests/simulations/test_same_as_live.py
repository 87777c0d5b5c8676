"""Trials through the HTTP API and through the simulator, with the same seed and outcomes."""

from typing import NamedTuple

import numpy as np
import pytest

from psitrial.definition.checks import parse_definition
from psitrial.definition.scales import scale_of
from psitrial.engine.statuses import STATUS_NAMES
from psitrial.service.storage.tables import Trial
from psitrial.simulations.runs.run import run_trial, simulated_design
from tests.builders import binary, document, normal, planned
from tests.simulations.invented import recruits

SHARED = {
    "endpoints": [normal("x", margin=0.8), binary("harm", better="lower", margin=0.4)],
    "constraints": [{"endpoint": "x", "at_least": 0, "versus": "control", "tolerance": 0.5}],
    "safety_rules": [{"endpoint": "harm", "at_most": 0.4, "probability": 0.95, "min_participants": 6}],
    "max_open_cohorts": 2,
}
ADAPTIVE = document(
    [{"name": "placebo", "control": True}, {"name": "A", "max_participants": 60}, *"BCD"],
    control_share=0.2,
    goal="cover",
    cohort_size=15,
    **SHARED,
)
STAGED = planned(
    [{"name": "placebo", "control": True, "ratio": 2}, *"ABCD"],
    looks=[6, 12, 18, 24],
    goal="screen",
    **SHARED,
)
STRATIFIED = STAGED | {"covariates": [{"name": "sex", "levels": ["f", "m"]}], "strata": ["sex"]}
IN_COHORTS = ADAPTIVE | {
    "arms": [{"name": "placebo", "control": True}, *({"name": name} for name in "ABCD")],
    "endpoints": [SHARED["endpoints"][0] | {"adjust_for": ["sex"]}, SHARED["endpoints"][1]],
    "covariates": STRATIFIED["covariates"],
    "strata": ["sex"],
    "burn_in_per_arm": 1,
    "cohort_size": 40,
}
MEANS = [[0, 0.1], [1, 0.1], [2, 0.15], [-2.5, 0.1], [2, 0.9]]
MISSING = {"missing": {"x": 0.1}}
DELAY = {"x": 22, "harm": 4}


class Case(NamedTuple):
    trial: dict
    conclusion: str
    statuses: list  # of arms B, C and D

    @property
    def definition(self):
        return parse_definition(self.trial)

    def queue(self, **departures):
        return recruits(self.trial, MEANS, **MISSING, **departures)


CASES = {
    "adaptive": Case(ADAPTIVE, "certified", ["optimal", "infeasible", "withdrawn"]),
    "staged": Case(STAGED, "certified", ["acceptable", "not-selected", "withdrawn"]),
    "stratified in cohorts": Case(IN_COHORTS, "recommended", ["optimal", "infeasible", "withdrawn"]),
    "stratified": Case(STRATIFIED, "recommended", ["acceptable", "not-selected", "withdrawn"]),
}


def simulated(api, trial, case, **departures):
    with api.service.database.read() as session:
        seed = session.get(Trial, trial.rpartition("/")[2]).seed
    return run_trial(simulated_design(case.definition), case.queue(**departures), seed)


def values_of(definition, queue, slot):
    arm = np.array([definition.arm_names.index(slot["arm"])])
    values = zip(definition.endpoints, queue.outcomes(slot["sequence"] - 1, arm)[0].tolist(), strict=True)
    return {e.name: None if np.isnan(value) else scale_of(e).user_level(value) for e, value in values}


def arriving(definition, queue, place):
    """Whoever has this place in the queue, with the levels of their strata."""
    codes = queue.baseline(place, np.zeros(1, np.int64))[0].tolist() if definition.strata else []
    baseline = {
        factor.name: next(level for level in factor.levels if factor.coded(level) == code)
        for factor, code in zip(definition.factors, codes, strict=True)
    }
    return {"participant": f"number {place}", "baseline": baseline}


def assert_same(api, trial, case, run):
    result, names = api.ok("GET", f"{trial}/certificate")["result"], case.definition.arm_names
    statuses = [STATUS_NAMES[status] for status in run.look.status]
    assert [slot["arm"] for slot in api.pages(f"{trial}/allocations")] == [names[arm] for arm in run.arms]
    assert [arm["status"] for arm in result["arms"]] == statuses
    assert (result["conclusion"], result["look"]) == (case.conclusion, run.look.number)
    assert result["participants"] == run.look.tally.participants
    assert statuses[2:] == case.statuses
    assert run.look.number > 1


@pytest.mark.parametrize("name", ["adaptive", "staged"])
def test_with_outcomes_at_once(api, name):
    case = CASES[name]
    trial, definition, queue = api.create(case.trial), case.definition, case.queue()
    while slots := api.allocate(trial).get("allocations"):
        values = {slot["participant"]: values_of(definition, queue, slot) for slot in slots}
        api.report(trial, values).raise_for_status()
    assert_same(api, trial, case, simulated(api, trial, case))


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_with_delayed_outcomes_and_overlapping_cohorts(api, name):
    case = CASES[name]
    trial, definition, queue = api.create(case.trial), case.definition, case.queue()
    due, day, enrolled, answer = {}, 0, 0, {"status": "waiting"}
    while answer["status"] != "finished":
        if day in due:
            api.report(trial, due.pop(day)).raise_for_status()
        answer = api.allocate(trial, arriving(definition, queue, enrolled))
        for slot in answer.get("allocations", []):
            enrolled += 1
            for endpoint, value in values_of(definition, queue, slot).items():
                due.setdefault(day + DELAY[endpoint], {})[slot["participant"]] = {endpoint: value}
        day += 1
    run = simulated(api, trial, case, delay=DELAY)
    assert_same(api, trial, case, run)
    assert run.duration == day - 1
