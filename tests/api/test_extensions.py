"""A stopping rule, a goal and a version of the rules, each added from outside through its registry."""

import json
from dataclasses import replace

import numpy as np
import pytest
from pydantic import create_model

from psitrial.certificates.verify import verify
from psitrial.definition import checks
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.fingerprint import fingerprint
from psitrial.engine.claims.bounds import MIXTURE, Bounds
from psitrial.engine.claims.evidence import Evidence, Figures
from psitrial.engine.goals.pareto import Pareto
from psitrial.engine.goals.registry import GOALS
from psitrial.engine.parts import Rule
from psitrial.engine.problem import NOBODY
from psitrial.engine.statuses import Status
from psitrial.errors import Fault, Invalid
from psitrial.methods.anytime.stopping.mixture import MIXTURE_RULE, mixture_bounds
from psitrial.methods.registry import RULEBOOKS, latest_rules
from psitrial.simulations.studies.request import parse_request
from psitrial.simulations.studies.study import simulate
from tests.api.trials import CLEAR, finished
from tests.builders import document
from tests.engine.easy_trial import easy
from tests.serving import invented
from tests.simulations.invented import study

NEAR = {"A": [1, 0], "B": [0, 1], "C": [-1, -1]}


class Streaks(Evidence):
    """A toy: a claim is shown once the cohorts' own medians have borne it out three times running."""

    def __init__(self, design, look):
        self._medians = look.memory.get("medians", np.empty((0, *look.tally.total.shape)))[-3:]
        super().__init__(design.problem, look.tally, look.contender, look.infeasible)

    def strength(self, claim):
        return self.examine(claim).evidence / 2.5

    def examine(self, claim):
        arm, other, measure, side, target = claim
        gaps = self._medians[:, arm, measure] - (0 if other == NOBODY else self._medians[:, other, measure])
        observed = float(gaps.mean()) if len(gaps) else 0.0
        return Figures(observed, observed, float((side * (gaps - target) > 0).sum()), 2.5)


class ByMedians(Rule):
    def remember(self, design, look, cohort):
        medians = [[np.median(cohort.values[cohort.arm == arm], axis=0) for arm in range(design.arms)]]
        return {
            "medians": np.concatenate([look.memory["medians"], medians]) if look.memory else np.array(medians)
        }


TOY_RULE = ByMedians(
    "streaks",
    "none",
    "a toy",
    weigh=Streaks,
    bounds=mixture_bounds,
    algorithms=("uniform",),
    assumptions=("Three times is a pattern.",),
)


class WeedOne(Pareto):
    """A toy: stop as soon as one arm is shown to be dominated, and keep the rest."""

    name = "weed-one"

    def decide(self, evidence, last):
        return evidence.status, Status.DOMINATED in evidence.status.tolist()

    def promise(self, words):
        return "a weed was pulled"


def verified(api, trial):
    return verify(api.get(f"{trial}/certificate/bundle").content, api.get("/signing-key").content)


def stricter(rule):
    if rule.name != "concurrent":
        return rule
    return replace(
        MIXTURE_RULE, name=rule.name, bounds=lambda design, participants: Bounds(MIXTURE, 30.0, 30.0)
    )


@pytest.fixture
def api(own_api):
    return own_api


@pytest.fixture
def next_version(monkeypatch):
    """Registers, when called, a later version whose default rule has another threshold."""

    def register():
        now = latest_rules()
        later = replace(now, version=now.version + 1, rules=list(map(stricter, now.rules)))
        monkeypatch.setitem(RULEBOOKS, later.version, later)

    return register


def thresholds(certificate):
    return {round(claim["threshold"], 2) for arm in certificate["result"]["arms"] for claim in arm["claims"]}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fields", "looks"),
    [
        ({"stopping": "streaks"}, 3),
        ({"goal": "weed-one"}, None),
        ({"stopping": "streaks", "goal": "weed-one"}, 3),
    ],
)
def test_a_toy_rule_and_a_toy_goal_run_to_a_verified_certificate(api, monkeypatch, fields, looks):
    now = latest_rules()
    monkeypatch.setitem(RULEBOOKS, now.version, replace(now, rules=[*now.rules, TOY_RULE]))
    monkeypatch.setitem(GOALS, "weed-one", WeedOne())
    definition = document(algorithm="uniform", randomisation="blocks", **fields)
    trial = api.create(definition)
    result = api.play(trial, invented({"A": [9, 0], "B": [0, 9], "C": [-9, -9]}))["result"]
    certificate = api.ok("GET", f"{trial}/certificate")

    assert result["selected"] == ["A", "B"]
    assert looks in (None, result["look"])
    assert ("Three times is a pattern." in certificate["assumptions"]) == ("stopping" in fields)
    assert ("a weed was pulled" in " ".join(certificate["meaning"])) == (fields == {"goal": "weed-one"})
    assert verified(api, trial).failure is None
    assert api.get(f"{trial}/certificate.pdf").content.startswith(b"%PDF")
    assert (
        simulate(parse_request(study(definition, [[9, 0], [0, 9], [-9, -9]]))).scenarios[0].inconclusive_rate
        == 0
    )


@pytest.mark.slow
def test_a_later_version_leaves_issued_certificates_and_running_trials_alone(api, next_version):
    version, issued = latest_rules().version, finished(api)
    undisturbed, running = api.create(document()), api.create(document())
    expected = api.play(undisturbed, invented(NEAR))["result"]
    outcome = invented(NEAR)
    api.play(running, outcome, cohorts=2)

    next_version()
    assert verified(api, issued).failure is None
    assert api.play(running, outcome)["result"] == expected
    # A correction replays every look, under the old rules still.
    api.report(running, {"P000001": {"x": 0.5}}, reason="a typo").raise_for_status()
    old = api.ok("GET", f"{running}/certificate")
    assert (old["version"], old["rules_version"], thresholds(old)) == (2, version, {5.48})
    assert verified(api, running).failure is None

    new = api.ok("GET", f"{finished(api)}/certificate")
    assert (new["rules_version"], thresholds(new)) == (version + 1, {30.0})


def test_a_verifier_that_lacks_a_version_says_to_upgrade(api, next_version, monkeypatch):
    next_version()
    trial = finished(api)
    bundle, key = api.get(f"{trial}/certificate/bundle").content, api.get("/signing-key").content
    monkeypatch.undo()
    assert "upgrade" in verify(bundle, key).failure


def test_a_study_is_repeated_under_the_version_that_it_names(next_version):
    def sizes(**fields):
        report = simulate(parse_request(study(means=list(NEAR.values()), runs=5, **fields)))
        return report.rules_version, report.scenarios[0].participants.mean

    version, before = sizes()
    next_version()
    assert sizes(rules_version=version) == (version, before)
    assert sizes()[0] == version + 1 and sizes()[1] > before
    with pytest.raises(Invalid, match=r"rules_version.*upgrade"):
        sizes(rules_version=99)


def test_a_calibration_holds_only_under_the_version_that_made_it(next_version):
    calibrated, version = easy("weakest-link", "calibrated"), latest_rules().version
    next_version()
    assert checks.parse_definition(calibrated, version).rules_version == version
    with pytest.raises(Invalid, match=f"holds under rules version {version} only.*calibrate it again"):
        checks.parse_definition(calibrated)


def test_a_stricter_check_locks_no_one_out_of_a_stored_trial(api, monkeypatch):
    trial = api.create(document(name="admitted once"))
    monkeypatch.setattr(checks, "_name_faults", lambda definition: [Fault("no longer allowed", "name")])
    assert api.post("/trials", json=document()).status_code == 422
    assert api.play(trial, invented(CLEAR))["status"] == "finished"
    assert verified(api, trial).failure is None
    # Nor do the ranges of its fields apply.
    assert TrialDefinition.restored(document(delta=7.0)).delta == 7


def test_a_new_field_moves_no_hash_until_it_is_set():
    later = create_model("Later", __base__=TrialDefinition, patience=(int, 3), tags=(list[str], []))
    today = TrialDefinition.model_validate(document())
    assert json.dumps(later.model_validate(document()).plain()) == json.dumps(today.plain())
    assert fingerprint(later.model_validate(document())) == fingerprint(today)
    assert fingerprint(later.model_validate(document(patience=4))) != fingerprint(today)
