import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from psitrial.engine.looks import Closure, advance
from psitrial.engine.parts import Look
from psitrial.engine.statuses import STATUS_NAMES
from psitrial.engine.truth import Truth
from tests.builders import binary, complete_rows, design_of, document, engine_means, normal

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)
seeds = st.integers(0, 2**32)


def look_at(trial, arms, values, closures=()):
    design = design_of(trial)
    rows = complete_rows(arms, engine_means(trial, values))
    return next(advance(design, Look.start(design), rows, 1, seed=b"", closures=closures))


def statuses(trial, means, n=400, closures=()):
    """By name, after n values that all equal each arm's mean."""
    arms = np.repeat(np.arange(len(means)), n)
    look = look_at(trial | {"max_participants": 10_000}, arms, np.array(means, float)[arms], closures)
    return [STATUS_NAMES[status] for status in look.status], look.met


MARGINS = [normal("x", margin=1), normal("y", margin=1)]
FLOOR = [{"endpoint": "y", "at_least": 0}]


@pytest.mark.parametrize(
    ("fields", "means", "expected", "met"),
    [
        ({}, [[2, 0], [0, 2], [-1, -1]], "optimal optimal dominated", True),
        ({}, [[2, 2], [2, 0], [0, -2]], "optimal undecided dominated", False),
        # An infeasible arm dominates no one.
        (
            {"constraints": [{"endpoint": "y", "at_most": 3}]},
            [[5, 5], [1, 1], [0, 0]],
            "infeasible optimal dominated",
            True,
        ),
        # Nor does one that lies on its limit, until a tolerance lets it.
        ({"constraints": FLOOR}, [[2, 0], [0, -0.01], [0, -9]], "undecided undecided infeasible", False),
        (
            {"constraints": [FLOOR[0] | {"tolerance": 1}]},
            [[2, 0], [0, 2], [9, -0.5]],
            "optimal optimal infeasible",
            True,
        ),
        ({"constraints": FLOOR}, [[0, -1], [1, -2], [2, -3]], "infeasible infeasible infeasible", True),
        # Two near twins are both optimal; neither is dropped on account of the other.
        (
            {"endpoints": MARGINS, "goal": "cover"},
            [[0, 0], [0.1, 0.1], [-2, 0.2]],
            "optimal optimal optimal",
            True,
        ),
        (
            {"endpoints": MARGINS, "goal": "cover"},
            [[3, 3], [2.1, 2.9], [0, 0]],
            "optimal optimal dominated",
            True,
        ),
        (
            {"endpoints": [normal("x", cover_margin=1), normal("y", cover_margin=1)], "goal": "cover"},
            [[3, 3], [0, 3], [0, 0]],
            "optimal covered dominated",
            True,
        ),
        (
            {"goal": "shortlist", "shortlist_size": 1},
            [[2, 2], [2, 0], [2, -2]],
            "optimal undecided undecided",
            True,
        ),
        ({"goal": "best-per-endpoint"}, [[3, 0], [2, 2], [0, 3]], "optimal not-selected optimal", True),
        ({"goal": "best-per-endpoint"}, [[3, 0], [2, 3], [0, 3]], "optimal undecided undecided", False),
    ],
)
def test_the_table_of_statuses(fields, means, expected, met):
    assert statuses(document(**fields), means) == (expected.split(), met)


def test_the_control_and_withdrawn_arms_dominate_no_one():
    trial = document([{"name": "placebo", "control": True}, "B", "C"])
    found = statuses(trial, [[9, 9], [5, 5], [0, 0]], closures=[Closure(1, True, 0)])
    assert found == (["control", "withdrawn", "optimal"], True)


def test_an_empty_selection_is_no_answer_unless_an_arm_is_infeasible():
    closures = [Closure(arm, True, 0) for arm in range(3)]
    assert statuses(document(), [[0, 0]] * 3, closures=closures) == (["withdrawn"] * 3, False)


def test_a_constraint_versus_the_control_is_on_the_ratio_for_a_lognormal_endpoint():
    arms = [{"name": "placebo", "control": True}, "B", "C"]
    endpoint = normal("x", type="lognormal", better="lower")
    constraint = {"endpoint": "x", "at_most": 0.5, "versus": "control"}
    trial = document(arms, endpoints=[endpoint], constraints=[constraint])
    assert statuses(trial, [[100], [25], [90]])[0] == ["control", "optimal", "infeasible"]


def random_trial(rng):
    arms = rng.integers(2, 6)
    endpoints = [
        normal("x", margin=float(rng.choice([0, 0.5]))),
        normal("y", type="lognormal", margin=float(rng.choice([1, 1.5]))),
        binary("z", margin=float(rng.choice([0, 0.2]))),
    ]
    constraints = [
        {"endpoint": "x", "at_least": -1.0, "tolerance": float(rng.choice([0, 0.5]))},
        {"endpoint": "z", "at_least": 0.2},
        {"weights": {"x": 1.0, "z": 2.0}, "at_most": 4.0},
    ]
    goal = str(rng.choice(["pareto", "cover", "shortlist", "best-per-endpoint"]))
    extra = {"shortlist_size": 1} if goal == "shortlist" else {}
    chosen = [constraint for constraint in constraints if rng.random() < 0.6]
    return document("ABCDE"[:arms], endpoints=endpoints, constraints=chosen, goal=goal, **extra)


def random_data(rng, trial):
    means = rng.normal(size=(len(trial["arms"]), 1)) + rng.normal(0, 0.6, (len(trial["arms"]), 3))
    arms = rng.integers(len(means), size=500)
    values = rng.normal(means[arms])
    values[:, 1], values[:, 2] = np.exp(values[:, 1]), values[:, 2] > 0
    return arms, np.where(rng.random(values.shape) < 0.05, np.nan, values)


def restated(trial, endpoint, factor, shift):
    """The same trial, with the normal or binary endpoint measured as shift + factor × value."""
    trial = trial | {
        "endpoints": [dict(e) for e in trial["endpoints"]],
        "constraints": [dict(c) for c in trial["constraints"]],
    }
    fields = trial["endpoints"][endpoint]
    for key in fields.keys() & {"sd", "margin"}:
        fields[key] *= abs(factor)
    fields["better"] = "higher" if factor > 0 else "lower"
    for constraint in trial["constraints"]:
        if constraint.get("endpoint") == fields["name"]:
            constraint["at_least" if factor > 0 else "at_most"] = shift + factor * constraint.pop("at_least")
            constraint["tolerance"] = constraint.get("tolerance", 0) * abs(factor)
        elif "weights" in constraint:
            weight = constraint["weights"][fields["name"]] / factor
            constraint["weights"] = constraint["weights"] | {fields["name"]: weight}
            constraint["at_most"] += weight * shift
    return trial


@pytest.mark.slow
@seeded
@given(seeds, st.sampled_from([1000.0, 0.001, -1.0, -37.5]), st.sampled_from([0.0, 273.15]))
def test_statuses_do_not_change_with_units_or_direction(seed, factor, shift):
    rng = np.random.default_rng(seed)
    trial = random_trial(rng)
    arms, values = random_data(rng, trial)
    other = restated(restated(trial, 0, factor, shift), 2, -1.0, 1.0)
    other["endpoints"][1]["better"] = "lower"
    converted = np.column_stack([shift + factor * values[:, 0], 50 / values[:, 1], 1 - values[:, 2]])
    assert look_at(other, arms, converted).status.tolist() == look_at(trial, arms, values).status.tolist()


@pytest.mark.slow
@seeded
@given(seeds)
def test_statuses_do_not_change_with_the_order_of_arms_or_endpoints(seed):
    rng = np.random.default_rng(seed)
    trial = random_trial(rng)
    arms, values = random_data(rng, trial)
    order, columns = rng.permutation(len(trial["arms"])), rng.permutation(3)
    other = trial | {"endpoints": [trial["endpoints"][column] for column in columns]}
    if trial["goal"] == "best-per-endpoint":
        # Of several winners the first is selected, so only the endpoints may move.
        order = np.sort(order)
    assert (
        look_at(other, order[arms], values[:, columns]).status[order].tolist()
        == look_at(trial, arms, values).status.tolist()
    )


@pytest.mark.parametrize(
    ("named", "false"),
    [
        ("optimal dominated infeasible", [False, False, False]),
        ("dominated optimal optimal", [True, True, True]),
        ("infeasible covered undecided", [True, True, False]),
        ("withdrawn optimal undecided", [False, False, False]),
    ],
)
def test_the_judge_of_statuses_can_find_fault(named, false):
    truth = Truth(design_of(document(constraints=FLOOR, goal="cover")), np.array([[2.0, 2], [1, 1], [9, -1]]))
    status = np.array([STATUS_NAMES.index(name) for name in named.split()])
    assert truth.false_statuses(status).tolist() == false
