"""Small definitions, and running one on invented participants."""

import json

import numpy as np

from psitrial.definition.checks import parse_definition
from psitrial.definition.scales import to_engine
from psitrial.definition.translate import translate
from psitrial.engine.course import Course
from psitrial.engine.goals.registry import GOALS
from psitrial.engine.tally import Rows
from psitrial.resources import EXAMPLES

# Those that are about the arms alone, and so need no doses, no control and no planned looks.
GOALS_OF_ARMS = [name for name, goal in GOALS.items() if not goal.tests_trend]


def example(name):
    return json.loads((EXAMPLES / f"{name}.json").read_text())


def normal(name, **fields):
    return {"name": name, "type": "normal", "better": "higher", "sd": 1} | fields


def binary(name, **fields):
    return {"name": name, "type": "binary", "better": "higher"} | fields


def document(arms="ABC", **fields):
    """Arms A, B and C on normal endpoints x and y, unless `fields` says otherwise."""
    return {
        "name": "Invented trial",
        "arms": [{"name": arm} if isinstance(arm, str) else arm for arm in arms],
        "endpoints": [normal("x"), normal("y")],
        "max_participants": 600,
        "cohort_size": 12,
    } | fields


def planned(arms="ABC", **fields):
    """The same with planned looks, which `fields` must give."""
    trial = document(arms, stopping="staged", **fields)
    return {
        key: value
        for key, value in trial.items()
        if key in fields or key not in ("max_participants", "cohort_size")
    }


def goal_fields(goal):
    """A goal with the fields that it needs, for a trial that has an endpoint x."""
    needed = {"shortlist_size": 1, "choose_by": {"weights": {"x": 1}, "margin": 0.5}}
    return {"goal": goal} | {field: needed[field] for field in GOALS[goal].needs}


def design_of(document):
    return translate(parse_definition(document))


def engine_means(document, means):
    """Means by arm and endpoint in the users' units, on the engine's scale."""
    return to_engine(parse_definition(document), np.array(means, float))


def complete_rows(arms, values, cohort=1):
    values = np.array(values, float)
    arms = np.array(arms, np.int64)
    return Rows(arms, np.full(len(arms), cohort), values, np.zeros(values.shape, bool))


def draw(design, means, arms, rng):
    problem, shape = design.problem, (len(arms), design.endpoints)
    noisy = means[arms] + problem.sd[: design.endpoints] * rng.standard_normal(shape)
    return np.where(problem.is_rate[: design.endpoints], rng.random(shape) < means[arms], noisy)


def run(design, means, seed=0):
    """Every (cohort's arms, look) of one trial whose outcomes arrive at once."""
    rng, course = np.random.default_rng(seed), Course(design, str(seed).encode())
    cohorts = course.at_once(lambda first, arms: draw(design, np.asarray(means, float), arms, rng))
    return [(arms, course.look) for arms in cohorts]
