"""Advised stops and `min_participants`, from the engine to a verified certificate."""

import json

import numpy as np
import pytest

from psitrial.certificates import signing
from psitrial.certificates.verify import verify
from psitrial.engine.advice import decided
from psitrial.engine.course import Course
from psitrial.service.storage.keys import signing_key
from psitrial.simulations.studies.request import parse_request
from psitrial.simulations.studies.study import simulate
from tests.api.trials import CLEAR, TOX, act, analysis, enrol, external, problem
from tests.builders import design_of, document
from tests.serving import invented

pytestmark = pytest.mark.slow

LIMIT = [{"endpoint": "y", "at_least": -1}]
MEANS = {arm: dict(zip("xy", means, strict=True)) for arm, means in CLEAR.items()}
ONE_BAD = {"A": [0, 0], "B": [0, 0], "C": [0, -6]}
GOALS = {
    "pareto": {},
    "screen": {"goal": "screen", "constraints": LIMIT, "arms": [{"name": "A"}, {"name": "B"}]},
}
STAGED = {"stopping": "staged", "looks": [8, 16, 100, 110], "cohort_size": None}
# So that eight an arm can settle a claim.
STAGED |= {"spending": "pocock", "randomisation": "blocks"}
GOALS |= {
    "staged screen": GOALS["screen"] | STAGED,
    "staged choose": STAGED | {"goal": "choose", "choose_by": {"weights": {"x": 1}, "margin": 0.1}},
}


def decide(api, trial, decision, **more):
    return act(api, trial, "decisions", decision=decision, **more)


def failure(api, trial, edit=None):
    """Of `verify`, on the bundle as it is or as it is edited and signed again."""
    bundle, key = api.get(f"{trial}/certificate/bundle").content, signing_key(api.service.settings)
    if edit:
        content = json.loads(
            signing.signed_payload(signing.Envelope.model_validate_json(bundle), key.public_key())
        )
        edit(content["certificate"])
        payload = json.dumps(content).encode()
        bundle = signing.envelope(payload, signing.sign(key, payload), "").model_dump_json().encode()
    return verify(bundle, api.get("/signing-key").content).failure


@pytest.mark.parametrize("goal", GOALS)
def test_a_stop_waits_for_a_decision_and_the_certificate_replays_each_one(api, goal):
    trial, outcome = api.create(document(stops="advised") | GOALS[goal]), invented(CLEAR | {"A": [3, 1]})
    problem(decide(api, trial, "follow"), 409)
    while not (advice := analysis(api, trial)["advice"]) or not advice["stop"]:
        if advice:
            decide(api, trial, "follow").raise_for_status()
        assert api.play(trial, outcome) == {"status": "waiting", "reason": "decision", "pending": 0}
    first = analysis(api, trial)
    assert (first["state"], first["conclusion"]) == ("enrolling", "ongoing")
    assert first["advice"]["if_followed"].startswith("Certified")
    problem(decide(api, trial, "follow", look=first["look"] + 1), 409)

    assert decide(api, trial, "overrule", reason="We want more safety data").json() == {"state": "enrolling"}
    assert api.play(trial, outcome)["reason"] == "decision"
    assert decide(api, trial, "follow").json() == {"state": "finished"}
    certificate = api.ok("GET", f"{trial}/certificate")
    assert certificate["result"]["conclusion"] == "certified"
    assert certificate["result"]["participants"] > first["participants"]
    assert [d["decision"] for d in certificate["decisions"][-2:]] == ["overrule", "follow"]
    assert "The guarantee is not weakened" in " ".join(certificate["meaning"])
    assert failure(api, trial) is None
    assert "no decision" in failure(api, trial, lambda signed: signed["decisions"].pop(-2))
    assert "should have stopped" in failure(
        api, trial, lambda signed: signed["decisions"][-2].update(decision="follow")
    )
    assert api.ok("GET", f"{trial}/audit/check")["intact"]


def test_an_arm_stays_open_until_its_closure_is_followed(api):
    trial, outcome = api.create(document(stops="advised", constraints=LIMIT)), invented(ONE_BAD)
    api.play(trial, outcome)
    held = analysis(api, trial)
    assert (held["advice"]["close"], held["advice"]["stop"], held["closed_arms"]) == (["C"], False, [])
    decide(api, trial, "overrule").raise_for_status()
    api.play(trial, outcome)
    assert analysis(api, trial)["arms"][2]["participants"] > held["arms"][2]["participants"]
    decide(api, trial, "follow").raise_for_status()
    assert analysis(api, trial)["closed_arms"] == ["C"]
    act(api, trial, "close").raise_for_status()
    assert failure(api, trial) is None


def test_a_safety_rule_acts_at_once_and_can_leave_nothing_to_decide(api):
    rule = {"endpoint": "tox", "at_most": 0.3, "probability": 0.95, "min_participants": 6}
    limit = [{"endpoint": "x", "at_least": -1}]
    trial = external(api, stops="advised", endpoints=TOX, constraints=limit, safety_rules=[rule])
    enrol(api, trial, [(n, "AB"[n % 2], {"x": -40 * (n % 2), "tox": n % 2}) for n in range(1, 5)])
    assert analysis(api, trial)["advice"]["close"] == ["B"]
    enrol(api, trial, [(n, "B", {"tox": 1}) for n in range(5, 9)]).raise_for_status()
    now = analysis(api, trial)
    assert (now["advice"], now["closed_arms"]) == (None, ["B"])
    act(api, trial, "close", wait=False).raise_for_status()
    assert [d["by"] for d in api.pages(f"{trial}/decisions")] == ["psitrial"]
    assert failure(api, trial) is None


def test_a_correction_keeps_the_decisions_that_still_fit_and_asks_only_at_the_latest_look(api):
    trial = external(api, stops="advised", constraints=LIMIT)

    def report(numbers, y_of_b):
        rows = [(n, "AB"[n % 2], {"x": 0, "y": y_of_b if n % 2 else -1}) for n in numbers]
        enrol(api, trial, rows, reason="Typed in the wrong units").raise_for_status()

    report(range(1, 13), -1)
    assert analysis(api, trial)["advice"] is None
    report(range(1, 13), -40)
    assert analysis(api, trial)["advice"]["look"] == 3
    decide(api, trial, "follow").raise_for_status()
    made = api.pages(f"{trial}/decisions")
    assert [(d["look"], d["decision"]) for d in made] == [(1, "overrule"), (2, "overrule"), (3, "follow")]
    report(range(1, 13), -30)
    assert (api.pages(f"{trial}/decisions"), analysis(api, trial)["closed_arms"]) == (made, ["B"])
    act(api, trial, "close").raise_for_status()
    report(range(1, 13), -1)
    assert (api.ok("GET", f"{trial}/certificate")["version"], failure(api, trial)) == (2, None)


@pytest.mark.parametrize("goal", GOALS)
def test_min_participants_bars_an_early_stop_and_not_the_closure_of_an_infeasible_arm(api, goal):
    fields = document(min_participants=200, constraints=LIMIT) | GOALS[goal] | {"arms": document()["arms"]}
    trial = api.create(fields)
    result = api.play(trial, invented({"A": [4, 2], "B": [0, 6], "C": [0, -6]}))["result"]
    assert (result["conclusion"], 200 <= result["participants"] <= 300) == ("certified", True)
    assert result["arms"][2]["participants"] < 10
    assert failure(api, trial) is None


def test_a_board_that_overrules_every_stop_adds_no_error():
    """Two arms on their limit, where a screen spends nearly all of δ. A false status at any look counts."""
    fields = {"goal": "screen", "constraints": [{"endpoint": "x", "at_least": 0}], "delta": 0.2}
    design = design_of(document("AB", stops="advised", **fields, **STAGED | {"looks": [20, 40, 60]}))
    rng, runs, false = np.random.default_rng(0), 1_000, 0
    for run in range(runs):
        course = Course(design, str(run).encode())
        course.decide = lambda held: decided(design, held, follow=False)
        looks = course.at_once(lambda _, arms: rng.standard_normal((len(arms), 2)))
        false += any([course.look.selected.any() for _ in looks])  # noqa: C419
        assert course.look.tally.participants == 120
    assert 0.15 < false / runs < 0.2 + 2 * np.sqrt(0.2 * 0.8 / runs)


def test_a_simulation_follows_advice_at_once_and_keeps_to_the_minimum():
    def participants(**fields):
        request = parse_request(
            {"trial": document(**fields), "scenarios": [{"name": "clear", "means": MEANS}], "runs": 3}
        )
        return simulate(request).scenarios[0].participants.mean

    assert participants() == participants(stops="advised") < 100
    assert participants(stops="advised", min_participants=100) == 102


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"min_participants": 601}, "min_participants"),
        ({"min_participants": 60, "algorithm": "ege-sr"}, "min_participants"),
        ({"stops": "advised", "algorithm": "ege-sr"}, "stops"),
    ],
)
def test_what_cannot_be_put_off_is_refused(api, fields, field):
    assert field in [
        fault["field"] for fault in problem(api.post("/trials", json=document(**fields)), 422)["errors"]
    ]
