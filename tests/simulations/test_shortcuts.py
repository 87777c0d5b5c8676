"""What the simulator does for speed changes no run."""

import json

import numpy as np
import pytest

from psitrial.resources import EXAMPLES
from psitrial.simulations.runs import batch, delayed
from psitrial.simulations.studies.request import parse_request
from psitrial.simulations.studies.study import simulate


def example(name, **changes):
    return json.loads((EXAMPLES / f"{name}.json").read_bytes()) | changes


def records(trial, scenario, runs):
    found = []
    request = parse_request({"trial": trial, "scenarios": [scenario], "runs": runs})
    simulate(request, recorder=lambda design, name, more: found.append(more))
    return np.concatenate(found)


def assert_same(ours, theirs):
    for name in ours.dtype.names:
        np.testing.assert_array_equal(ours[name], theirs[name], name)


def rule(endpoint, at_most):
    return [{"endpoint": endpoint, "at_most": at_most, "probability": 0.9, "min_participants": 5}]


NO_WINDOWS = [{**each, "window": None} for each in example("three-dose")["endpoints"]]
DELAYED = example("three-dose-plateau", delay={"response": 56, "toxicity": 28}, recruitment_rate=1)
WATCHED = {
    "a time to an event": (
        example("survival", safety_rules=rule("survival", 0.6), looks=[15, 30]),
        example("survival-active", recruitment_rate=0.1),
    ),
    "a window, with leavers": (
        example("three-dose", safety_rules=rule("toxicity", 0.25)),
        DELAYED | {"event_delay": {"toxicity": 10}, "dropout": {"share": 0.1}},
    ),
    "no window": (example("three-dose", endpoints=NO_WINDOWS, safety_rules=rule("toxicity", 0.25)), DELAYED),
}


@pytest.mark.parametrize(("trial", "scenario"), WATCHED.values(), ids=WATCHED)
def test_passing_quiet_moments_by_closes_the_same_arms_at_the_same_time(trial, scenario, monkeypatch):
    passing = records(trial, scenario, 15)
    monkeypatch.setattr(delayed, "quiet_moments", lambda *_: 0)
    assert_same(passing, records(trial, scenario, 15))
    assert not np.array_equal(
        passing["enrolled"], records(trial | {"safety_rules": []}, scenario, 15)["enrolled"]
    )


def test_runs_in_step_share_nothing(monkeypatch):
    study = example("dose-ranging-keep"), example("dose-ranging-active"), 12
    in_step = records(*study)
    monkeypatch.setattr(batch, "_IN_STEP", 1)
    assert_same(in_step, records(*study))
