"""Compile the kernels before the first request, by running a tiny invented trial of each kind.

Those that only one kind of fit uses wait until a trial has it. They take a second or two, once.
"""

from functools import cache
from typing import Any

import numpy as np

from psitrial.certificates.results import result_of
from psitrial.definition.checks import parse_definition
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.translate import translate
from psitrial.definition.warnings import design_warnings
from psitrial.engine.course import Course
from psitrial.engine.goals.registry import goals_of
from psitrial.methods.anytime.sampling.registry import ALGORITHMS
from psitrial.methods.registry import latest_rules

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
    unsized = {name: _TRIAL[name] for name in ("name", "endpoints")}
    arms = [{"name": name} for name in "ABC"]
    staged = unsized | {"arms": arms, "stopping": "staged", "looks": [3]}
    controlled = [*arms[:-1], arms[-1] | {"control": True}]
    beats_control = [{"endpoint": "x", "at_least": 0, "versus": "control"}]
    screen = {"arms": controlled, "goal": "screen", "constraints": beats_control, "blinded": True}
    _run(parse_definition(staged | screen), scatter=0.1)
    _run(parse_definition(staged | {"endpoints": endpoints}))
    _run(parse_definition(staged | {"strata": ["site"]}))
    for algorithm in ALGORITHMS.values():
        for stopping in latest_rules().rules_for(algorithm).keys() - {"calibrated"}:
            choice = {"algorithm": algorithm.name, "stopping": stopping, "goal": goals_of(algorithm)[0]}
            _run(TrialDefinition.model_validate(_TRIAL | choice))


def _run(definition: TrialDefinition, scatter: float = 0.0) -> None:
    design = translate(definition)
    design_warnings(definition, design)
    course = Course(design, b"", lambda first, arms: np.zeros((len(arms), 1)))
    for _ in course.at_once(lambda first, arms: _MEANS[arms] + scatter * np.arange(len(arms))[:, None]):
        pass
    result_of(definition, design, course.look)
