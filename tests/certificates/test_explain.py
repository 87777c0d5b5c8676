import numpy as np
import pytest

from psitrial.certificates.results import result_of
from psitrial.definition.checks import parse_definition
from psitrial.definition.phrases import number
from psitrial.definition.translate import translate
from psitrial.engine.looks import advance
from psitrial.engine.parts import Look
from tests.builders import binary, complete_rows, document, engine_means, normal

ENDPOINTS = [
    normal("titre", type="lognormal"),
    normal("pain", better="lower", sd=10),
    binary("tox", better="lower"),
]


def explanations(means, arms="AB", **fields):
    """With 400 participants an arm, whose averages are exactly `means`."""
    trial = document(arms, endpoints=ENDPOINTS, max_participants=5_000, stopping="mixture", **fields)
    definition, allocated = parse_definition(trial), np.repeat(np.arange(len(means)), 400)
    values = np.array(means, float)[allocated]
    values[:, 2] = np.tile(np.arange(400), len(means)) < 400 * values[:, 2]
    design = translate(definition)
    look = next(
        advance(
            design, Look.start(design), complete_rows(allocated, engine_means(trial, values)), 1, seed=b""
        )
    )
    return [arm.explanation for arm in result_of(definition, design, look).arms]


def test_dominance_is_told_in_each_endpoints_own_units_and_direction():
    # The normal radius is sqrt(2 · 2 · 450/400² · (log 60 + log 9)) = 0.266 SDs.
    assert explanations([[200, 30, 0.1], [100, 40, 0.4]])[1].startswith(
        "A is better on every endpoint: titre is 2-fold higher (at least 1.53-fold higher); "
        "pain is 10 lower (at least 7.34 lower); tox is 30 percentage points lower (at least 1"
    )


@pytest.mark.parametrize(
    ("constraint", "says"),
    [
        ({"endpoint": "tox", "at_most": 0.25}, "“tox at most 25%”: its rate is 40% (shown to be at least 3"),
        (
            {"endpoint": "titre", "at_least": 150},
            "“titre at least 150”: its geometric mean is 100 (shown to be at most 11",
        ),
        (
            {"weights": {"pain": 1, "tox": -10}, "at_most": 32},
            "“1 × pain − 10 × tox at most 32”: its mean is 36 (shown",
        ),
    ],
)
def test_a_broken_constraint_is_named_with_how_far_it_is_broken(constraint, says):
    assert explanations([[200, 30, 0.1], [100, 40, 0.4]], constraints=[constraint])[1].startswith(
        f"It breaks the constraint {says}"
    )


def test_a_better_arm_that_lies_past_a_limit_is_not_said_to_meet_it():
    constraint = {"endpoint": "pain", "at_least": 30.5, "tolerance": 5}
    told = explanations([[200, 30, 0.1], [100, 40, 0.4]], constraints=[constraint])
    assert told[1].startswith("A meets the constraints within their tolerances and is better")


def test_a_constraint_versus_the_control_is_told_as_a_difference():
    constraint = {"endpoint": "pain", "at_most": -5, "versus": "control"}
    told = explanations(
        [[1, 40, 0.1], [1, 41, 0.1]], [{"name": "placebo", "control": True}, "B"], constraints=[constraint]
    )
    assert (
        "“pain at least 5 lower than the control's”: against the control its pain is 1 higher (at most 1."
        in told[1]
    )


@pytest.mark.parametrize(
    ("value", "text"), [(13359.73, "13,360"), (0.012345, "0.0123"), (100, "100"), (-2.50, "-2.5"), (0, "0")]
)
def test_numbers_are_short(value, text):
    assert number(value) == text
