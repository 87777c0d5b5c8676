"""Compile every kernel before the first request, by running a tiny invented trial of each kind."""

from functools import cache
from typing import Any

import numpy as np

from app.certificates.results import result_of
from app.design.checks import parse_definition
from app.design.definition import TrialDefinition
from app.design.translate import translate
from app.design.warnings import design_warnings
from app.engine.algorithms.base import Memory
from app.engine.algorithms.registry import ALGORITHMS
from app.engine.cohorts import plan_cohort
from app.engine.looks import Look, advance
from app.engine.tally import Rows

_MEANS = np.array([[1.0, 0.0], [0.0, 1.0], [0.0, 0.0]])
_TRIAL: dict[str, Any] = {
    "name": "warm-up",
    "arms": [{"name": str(index), "features": [*row, 1.0]} for index, row in enumerate(_MEANS.tolist())],
    "endpoints": [{"name": name, "type": "normal", "better": "higher", "sd": 0.1} for name in "xy"],
    "max_participants": 60,
    "cohort_size": 30,
}


@cache
def warm_up() -> None:
    endpoints = [{"name": name, "type": "binary", "better": "higher"} for name in "xy"]
    constraints = [{"endpoint": name, "at_most": 0.99} for name in "xy"]
    _run(
        parse_definition(
            _TRIAL | {"endpoints": endpoints, "constraints": constraints, "max_participants": 200}
        )
    )
    for algorithm in ALGORITHMS.values():
        for stopping in algorithm.rules.keys() - {"calibrated"}:
            choice = {"algorithm": algorithm.name, "stopping": stopping, "goal": algorithm.goals[0]}
            _run(TrialDefinition.model_validate(_TRIAL | choice))


def _run(definition: TrialDefinition) -> None:
    design = translate(definition)
    design_warnings(definition, design)
    look = Look.start(design)
    memory: Memory = {}
    while not look.finished:
        cohort = look.cohorts + 1
        arms, memory = plan_cohort(design, look, Rows.none(design), memory, cohort, seed=b"")
        rows = Rows(arms, np.full(len(arms), cohort), _MEANS[arms], np.zeros((len(arms), 2), np.bool_))
        *_, look = advance(design, look, rows, cohort, seed=b"", ending="open" if len(arms) else "now")
    result_of(definition, design, look)
