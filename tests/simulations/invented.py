"""Small studies on invented arms A, B and C."""

import numpy as np

from psitrial.simulations.runs.run import run_trial, simulated_design
from psitrial.simulations.scenarios.population import population_of
from psitrial.simulations.scenarios.recruits import Recruits
from psitrial.simulations.studies.request import parse_request
from psitrial.simulations.studies.study import simulate
from tests.builders import document, normal

APART = [[0, 0], [1, 1], [2, 0.5]]
SMALL = document("AB", endpoints=[normal("x")], max_participants=100, cohort_size=20, delta=0.1)
GAP = [[0], [1]]


def scenario(trial, means, name="invented", **departures):
    endpoints = [endpoint["name"] for endpoint in trial["endpoints"]]
    rows = zip(trial["arms"], means, strict=True)
    by_arm = {arm["name"]: dict(zip(endpoints, row, strict=True)) for arm, row in rows}
    return {"name": name, "means": by_arm} | departures


def study(trial=None, means=APART, departures=None, **fields):
    trial = trial or document()
    return {"trial": trial, "scenarios": [scenario(trial, means, **departures or {})], "runs": 20} | fields


def result(*arguments, **fields):
    return simulate(parse_request(study(*arguments, **fields))).scenarios[0]


def recruits(trial, means, seed=0, **departures):
    request = parse_request(study(trial, means, departures))
    return Recruits(population_of(request.trial, request.scenarios[0]), np.random.default_rng(seed))


def one_run(trial, means, seed=0, **departures):
    design = simulated_design(parse_request(study(trial, means, departures)).trial)
    return run_trial(design, recruits(trial, means, seed, **departures), str(seed).encode())
