"""One trial through the HTTP API and through the simulator, with the same seed and outcomes."""

import numpy as np
import pytest

from psitrial.definition.checks import parse_definition
from psitrial.definition.scales import scale_of
from psitrial.engine.statuses import STATUS_NAMES
from psitrial.service.storage.tables import Trial
from psitrial.simulations.runs.run import run_trial, simulated_design
from tests.builders import binary, document, normal
from tests.simulations.invented import recruits

TRIAL = document(
    [{"name": "placebo", "control": True}, {"name": "A", "max_participants": 60}, *"BCD"],
    endpoints=[normal("x", margin=0.8), binary("harm", better="lower", margin=0.4)],
    constraints=[{"endpoint": "x", "at_least": 0, "versus": "control", "tolerance": 0.5}],
    safety_rules=[{"endpoint": "harm", "at_most": 0.4, "probability": 0.95, "min_participants": 6}],
    control_share=0.2,
    goal="cover",
    cohort_size=15,
    max_open_cohorts=2,
)
MEANS = [[0, 0.1], [1, 0.1], [2, 0.15], [-2.5, 0.1], [2, 0.9]]
DEFINITION = parse_definition(TRIAL)
MISSING = {"missing": {"x": 0.1}}


def simulated(api, trial, departures):
    with api.service.database.read() as session:
        seed = session.get(Trial, trial.rpartition("/")[2]).seed
    return run_trial(simulated_design(DEFINITION), recruits(TRIAL, MEANS, **departures), seed)


def values_of(queue, slot):
    arm = np.array([DEFINITION.arm_names.index(slot["arm"])])
    values = zip(DEFINITION.endpoints, queue.outcomes(slot["sequence"] - 1, arm)[0].tolist(), strict=True)
    return {e.name: None if np.isnan(value) else scale_of(e).user_level(value) for e, value in values}


def assert_same(api, trial, run):
    result = api.ok("GET", f"{trial}/certificate")["result"]
    statuses = [STATUS_NAMES[status] for status in run.look.status]
    assert [slot["arm"] for slot in api.pages(f"{trial}/allocations")] == [
        DEFINITION.arm_names[arm] for arm in run.arms
    ]
    assert [arm["status"] for arm in result["arms"]] == statuses
    assert (result["conclusion"], result["participants"]) == ("certified", run.look.tally.participants)
    assert statuses[2:] == ["optimal", "infeasible", "withdrawn"]


def test_with_outcomes_at_once(api):
    trial, queue = api.create(TRIAL), recruits(TRIAL, MEANS, **MISSING)
    while slots := api.allocate(trial).get("allocations"):
        api.report(trial, {slot["participant"]: values_of(queue, slot) for slot in slots}).raise_for_status()
    assert_same(api, trial, simulated(api, trial, MISSING))


@pytest.mark.slow
def test_with_delayed_outcomes_and_overlapping_cohorts(api):
    delay = {"x": 22, "harm": 4}
    trial, queue = api.create(TRIAL), recruits(TRIAL, MEANS, **MISSING)
    due, day, answer = {}, 0, {"status": "waiting"}
    while answer["status"] != "finished":
        if day in due:
            api.report(trial, due.pop(day)).raise_for_status()
        answer = api.allocate(trial, f"day {day}")
        for slot in answer.get("allocations", []):
            for name, value in values_of(queue, slot).items():
                due.setdefault(day + delay[name], {})[slot["participant"]] = {name: value}
        day += 1
    run = simulated(api, trial, MISSING | {"delay": delay})
    assert_same(api, trial, run)
    assert run.duration == day - 1
