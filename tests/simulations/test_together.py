"""Runs that share their looks end exactly as each would have alone."""

import numpy as np
import pytest

from psitrial.definition.checks import parse_definition
from psitrial.simulations.runs import batch, together
from psitrial.simulations.scenarios.population import population_of
from psitrial.simulations.scenarios.scenario import Scenario
from tests.simulations.test_shortcuts import example, records

RATES, PLATEAU = example("three-dose", looks=[12, 24]), example("three-dose-plateau")
MEANS = example("dose-ranging", looks=[10, 20], delta=0.3)
ACTIVE = example("dose-ranging-active")
ARMS = MEANS["arms"]
VERSUS = {"at_least": 0, "versus": "control"}


def means(**by_endpoint):
    return {
        arm["name"]: {name: values[k] for name, values in by_endpoint.items()} for k, arm in enumerate(ARMS)
    }


STUDIES = {
    "rates": (RATES, PLATEAU | {"missing": {"response": 0.2}}),
    "means": (MEANS, ACTIVE),
    "futility, and stages too small to test": (
        MEANS | {"looks": [3, 8, 20], "futility": 0.2},
        ACTIVE | {"missing": {"fev1": 0.3}},
    ),
    "a selection, with ties": (RATES | {"looks": [6, 12, 18], "keep": [2, 1], "futility": 0.1}, PLATEAU),
}
MORE = {
    "a selection of means": (MEANS | {"keep": [1], "multiplicity": "holm"}, ACTIVE),
    "one look": (MEANS | {"looks": [15], "multiplicity": "holm"}, ACTIVE),
    "per arm, in blocks": (MEANS | {"multiplicity": "per-arm", "blinded": True}, ACTIVE),
    "a shortlist": (MEANS | {"shortlist_size": 1, "looks": [8, 14, 20]}, ACTIVE),
    "a minimum": (MEANS | {"min_participants": 60, "looks": [8, 14, 20], "futility": 0.2}, ACTIVE),
    "advice": (MEANS | {"stops": "advised", "futility": 0.3}, ACTIVE),
    "a cap that cuts the last stage": (MEANS | {"max_participants": 70, "futility": 0.3}, ACTIVE),
    "unequal ratios and shares": (
        MEANS | {"arms": [ARMS[0] | {"ratio": 2}, *ARMS[1:3], ARMS[3] | {"error_share": 3}]},
        ACTIVE | {"degrees_of_freedom": 4},
    ),
    "rates against a control": (
        MEANS
        | {
            "endpoints": [{"name": "cure", "type": "binary", "better": "higher"}],
            "constraints": [{"endpoint": "cure"} | VERSUS],
            "futility": 0.1,
        },
        {"name": "cures", "means": means(cure=[0.3, 0.3, 0.5, 0.7])},
    ),
    "an assay's limit, a rate and a secondary endpoint": (
        MEANS
        | {
            "looks": [4, 12],
            "endpoints": [
                {"name": "titre", "type": "lognormal", "better": "higher", "sd": 0.5, "lower_limit": 10},
                {"name": "fever", "type": "binary", "better": "lower"},
                {"name": "pain", "type": "normal", "better": "lower", "sd": 1},
            ],
            "constraints": [
                {"endpoint": "titre", "at_least": 1, "versus": "control"},
                {"endpoint": "fever", "at_most": 0.5},
            ],
        },
        {"name": "titres", "means": means(titre=[8, 8, 16, 25], fever=[0.1, 0.2, 0.2, 0.7], pain=[0] * 4)},
    ),
}


@pytest.mark.parametrize(
    ("trial", "scenario", "runs"),
    [pytest.param(*study, 60, id=name) for name, study in STUDIES.items()]
    + [
        pytest.param(*s, 400, id=f"{name}, at length", marks=pytest.mark.drill)
        for name, s in (STUDIES | MORE).items()
    ],
)
def test_sharing_looks_changes_no_run(trial, scenario, runs, monkeypatch):
    sizes, alike_runs = [], together.alike_runs

    def noting(*args):
        sizes.extend(map(len, kinds := list(alike_runs(*args))))
        return kinds

    monkeypatch.setattr(together, "alike_runs", noting)
    shared = records(trial, scenario, runs)
    assert max(sizes) > 1 and len(np.unique(shared["status"], axis=0)) > 2
    monkeypatch.setattr(batch, "can_run_together", lambda *_: False)
    alone = records(trial, scenario, runs)
    assert shared.dtype == alone.dtype
    for name in alone.dtype.names:
        if name == "contrasts":  # from each stage's sums, so they round differently
            np.testing.assert_allclose(shared[name], alone[name], 0, 1e-10)
        else:
            np.testing.assert_array_equal(shared[name], alone[name], name)


def test_a_batch_holds_a_bounded_number_of_values_however_many_endpoints_there_are():
    more = [{"name": f"x{k}", "type": "normal", "better": "higher", "sd": 1} for k in range(60)]
    trial = parse_definition(MEANS | {"looks": [60, 120], "endpoints": MEANS["endpoints"] + more})
    scenario = Scenario(name="flat", means=means(**{each.name: [0] * 4 for each in trial.endpoints}))
    runs = batch.batch_size(trial, population_of(trial, scenario))
    assert runs * trial.max_participants * len(trial.endpoints) <= 2_000_000
