"""A kernel that first compiles inside a request holds up a clinic for seconds."""

import gc
import subprocess
import sys
from itertools import product

import pytest
from numba.core.dispatcher import Dispatcher

from psitrial.certificates.results import result_of
from psitrial.definition.checks import parse_definition
from psitrial.definition.translate import translate
from psitrial.definition.warnings import design_warnings
from psitrial.errors import Invalid
from psitrial.methods.anytime.sampling.registry import ALGORITHMS
from psitrial.service.trials.stored.state import dump_look, dump_memory, load_look, load_memory
from psitrial.service.trials.warm_up import warm_up
from tests.builders import binary, normal
from tests.conftest import ROOT
from tests.engine.easy_trial import EVERY_RULE, MEANS, Trial, arms_for, easy

# Each algorithm gets those that it supports. One row or column can change an array's layout, and so its type.
SHAPES = [
    {},
    {"endpoints": [normal("x")], "cohort_size": 1},
    {"endpoints": [binary("x"), normal("y", better="neither")]},
    {"endpoints": [normal("x", margin=0.5), normal("y")], "correlation": [[1, 0.5], [0.5, 1]]},
    {"constraints": [{"endpoint": "x", "at_most": 0.5}]},
    {
        "arms": arms_for(MEANS, D={"control": True}),
        "endpoints": [binary("x"), binary("y")],
        "constraints": [
            {"endpoint": "x", "at_least": 0, "versus": "control"},
            {"weights": {"x": 1, "y": 1}, "at_most": 1.5},
        ],
    },
]


def compiled():
    kernels = (found for found in gc.get_objects() if type(found) in Dispatcher.__subclasses__())
    return {
        (kernel.py_func.__module__, kernel.__name__, types)
        for kernel in kernels
        for types in kernel.signatures
    }


def try_everything():
    for (algorithm, stopping), shape in product(EVERY_RULE, SHAPES):
        try:
            definition = parse_definition(easy(algorithm, stopping, **shape))
        except Invalid:
            continue
        design = translate(definition)
        design_warnings(definition, design)
        trial = Trial(design, MEANS[:, : design.endpoints] / 40, missing=0.1)
        for step in range(3):
            if step == 2:
                trial.close(0)
            trial.step()
            trial.look, trial.memory = (
                load_look(dump_look(trial.look)),
                load_memory(dump_memory(trial.memory)),
            )
            result_of(definition, design, trial.look)
        yield algorithm


@pytest.mark.drill
def test_the_warm_up_leaves_nothing_to_compile():
    # In a process of its own, since other tests have compiled kernels in this one.
    command = [sys.executable, "-m", "tests.trials.test_warm_up"]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=600, check=False)
    assert run.returncode == 0, run.stderr


if __name__ == "__main__":
    warm_up()
    before = compiled()
    assert before
    assert set(try_everything()) == set(ALGORITHMS)
    assert compiled() == before, sorted(name for _, name, _ in compiled() - before)
