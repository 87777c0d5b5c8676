"""Random walks through trials with planned looks or concurrent comparisons, where their features meet.

PSITRIAL_WALKS=100:400 takes other seeds.
"""

import math

import pytest

from psitrial.engine.goals.registry import GOALS
from tests.api.test_random_walks import SAFETY, Walk, seeds, verified_results
from tests.api.trials import act, analysis
from tests.builders import binary, normal

NUMBERS = [
    normal("x", margin=1),
    normal("titre", type="lognormal", margin=2, lower_limit=0.3),
    binary("tox", better="lower", margin=0.3),
]
OTHERS = [
    {"name": "grade", "type": "ordinal", "better": "higher", "levels": [0, 1, 2], "margin": 0.2},
    {"name": "life", "type": "time-to-event", "better": "higher", "horizon": 10, "margin": 3},
]
LIMITS = {"x": -1, "titre": 0.4, "life": 3}
VERSUS = {"x": -0.5, "titre": 0.5, "life": -1, "grade": -0.1}
COVARIATES = [{"name": "age", "type": "number"}, {"name": "sex", "levels": ["f", "m"]}]


def random_protocol(rng):
    """It may be one that is refused."""

    def sometimes(chance, **fields):
        return fields if rng.random() < chance else {}

    staged, goal = rng.random() < 0.7, rng.choice([*GOALS, "screen", "screen", "choose"])
    arms = [{"name": name} for name in "ABCD"[: rng.randint(2, 4)]]
    arms[0] |= sometimes(0.6, control=True)
    endpoints = [dict(endpoint) for endpoint in rng.sample(NUMBERS + OTHERS * staged, rng.randint(1, 3))]
    names, constraints = [endpoint["name"] for endpoint in endpoints], []
    for name in rng.sample(names, rng.randint(0, len(names))):
        versus = sometimes(0.6 * ("control" in arms[0]), versus="control")
        limit = {"at_most": 0.4} if name == "tox" else {"at_least": (VERSUS if versus else LIMITS).get(name)}
        constraints.append({"endpoint": name} | limit | versus)
    constraints += [{"weights": {names[0]: 1}, "at_most": 3, "tolerance": 1}] * (rng.random() < 0.15)
    for endpoint in endpoints:
        endpoint |= sometimes(0.4 * (endpoint["name"] == "tox"), window=5)
        has_fit = staged and endpoint["name"] not in ("grade", "life")
        endpoint |= sometimes(0.4 * has_fit, adjust_for=["age", "sex"])
    for arm in arms:
        arm |= sometimes(0.25 * staged, ratio=2)
        arm |= sometimes(0.3 * (goal == "screen" and "control" not in arm), error_share=3)
    trial = {"name": "Invented", "arms": arms, "endpoints": endpoints, "constraints": constraints}
    trial |= {"goal": goal, "delta": rng.choice([0.05, 0.5]), "max_open_cohorts": rng.choice([1, 3])}
    trial |= sometimes(goal == "shortlist" or 0.3 * (goal == "screen"), shortlist_size=1)
    utility = {"weights": dict.fromkeys(names[:2], 1), "margin": 1}
    trial |= sometimes(goal == "choose", choose_by=rng.choice([{"endpoint": names[0]}, utility]))
    trial |= sometimes(0.6 * ("tox" in names), safety_rules=[SAFETY]) | sometimes(0.2, dose_order=True)
    trial |= sometimes(0.3, allocation="external") | sometimes(0.3, stops="advised")
    trial |= sometimes(0.2, min_participants=20)
    if not staged:
        trial |= sometimes(0.6, max_arms=5) | sometimes(0.3, algorithm="uniform")
        return trial | {"stopping": "concurrent", "max_participants": 60, "cohort_size": 8}
    trial |= {"stopping": "staged", "looks": rng.choice([[1, 2, 3], [3, 6, 9], [10, 20], [4, 5, 12, 14]])}
    trial |= {"covariates": COVARIATES} | sometimes(0.4, futility=0.2)
    trial |= sometimes(0.25, max_participants=rng.randint(10, 50))
    return trial | sometimes(0.4, strata=["sex"], **sometimes(0.5, randomisation="minimisation"))


class ProtocolWalk(Walk):
    definitions = staticmethod(random_protocol)

    def value(self, participant, endpoint):
        level = super().value(participant, "x" if endpoint in ("grade", "life") else endpoint)
        if level is None and endpoint == "life":
            return {"time": 0, "event": False, "final": True}
        if level is None or endpoint not in ("grade", "life"):
            return level
        if endpoint == "grade":
            return (level > -0.5) + (level > 0.5)
        return {"time": min(6 * math.exp(level), 10), "event": level < 0.3, "final": True}

    def draw_means(self):
        spread = self.rng.choice([0, 0.5, 3])
        self.means = {
            (arm, name): self.rng.gauss(0, spread) for arm in "ABCDEFGH" for name in [*LIMITS, "tox"]
        }

    def baseline(self):
        if "covariates" not in self.definition:
            return {}
        age = None if self.rng.random() < 0.02 else self.rng.gauss(50, 10)
        return {"baseline": {"age": age, "sex": self.rng.choice("fm")}}

    def allocate(self):
        first, count = len(self.arm_of), self.rng.choice([1, 3, 8, 15])
        people = [{"participant": f"id{first + n}"} | self.baseline() for n in range(count)]
        before, answer = analysis(self.api, self.trial), self.api.allocate(self.trial, *people)
        assert answer["status"] != "waiting" or answer["pending"] or answer["reason"] == "decision"
        for slot in answer.get("allocations", []):
            assert slot["arm"] not in before["closed_arms"]
            self.arm_of[slot["participant"]], self.values[slot["participant"]] = slot["arm"], {}

    def withdraw(self):
        for participant in self.some([p for p in self.values if p not in self.voided], 0.03):
            left = {"participant": participant, "after_days": 3, "because_of_event": False}
            act(self.api, self.trial, "participants/withdraw", **left).raise_for_status()
            self.values[participant] |= dict.fromkeys(self.pending(participant))

    def amend(self):
        now = self.api.ok("GET", self.trial)["definition"]
        changes, arm = [{"safety_rules": [SAFETY]}, {"max_open_cohorts": 2}], "ABCDEFGH"[len(self.arms)]
        if looks := now.get("looks"):
            kept = self.rng.randrange(1, len(looks))
            changes += [{"looks": looks[:kept] + [size + 2 for size in looks[kept:]]}] * 4
        else:
            changes += [{"max_participants": now["max_participants"] + 13}, {"add_arms": [{"name": arm}]}] * 2
        change = self.rng.choice(changes)
        response = act(self.api, self.trial, "amendments", **change)
        assert response.status_code in (200, 201, 409, 422), response.text
        self.arms += [arm] * (response.is_success and "add_arms" in change)

    def decide(self):
        if advice := analysis(self.api, self.trial).get("advice"):
            decision = self.rng.choice(["follow", "overrule", "overrule"])
            act(self.api, self.trial, "decisions", look=advice["look"], decision=decision).raise_for_status()

    def steps(self):
        return super().steps() | {self.amend: 8, self.decide: 20 * ("stops" in self.definition)}


def selecting_protocol(rng):
    trial = random_protocol(rng)
    most = sorted((rng.choice([1, 1, 2, 3]) for _ in trial.get("looks", [1, 2])[1:]), reverse=True)
    return trial | {"goal": "screen", "keep": most, "max_open_cohorts": rng.choice([1, 1, 3])}


class SelectingWalk(ProtocolWalk):
    definitions = staticmethod(selecting_protocol)

    def decide(self):
        selection = (analysis(self.api, self.trial).get("advice") or {}).get("selection")
        if not selection:
            return super().decide()
        keep = self.some(selection["candidates"], 0.5) or None
        response = act(self.api, self.trial, "decisions", decision="overrule", keep=keep)
        if response.status_code == 422:
            response = act(self.api, self.trial, "decisions", decision="follow")
        return response.raise_for_status()

    def allocate(self):
        super().allocate()
        if self.api.ok("GET", self.trial)["definition"]["max_open_cohorts"] == 1:
            slots, control = self.api.pages(f"{self.trial}/allocations"), self.definition["arms"][0]
            for stage, most in enumerate(self.definition["keep"], start=2):
                given = {slot["arm"] for slot in slots if slot["cohort"] == stage}
                assert len(given - {control.get("control") and control["name"]}) <= most


def dose_protocol(rng):
    trial = random_protocol(rng)
    arms = [arm | {"dose": 5 * place, "control": not place} for place, arm in enumerate(trial["arms"])]
    endpoint = rng.choice(trial["endpoints"])
    asked = {"endpoint": endpoint["name"], "target": endpoint["margin"]}
    return trial | {"arms": arms, "goal": "dose-response", "dose_response": asked}


class DoseWalk(ProtocolWalk):
    definitions = staticmethod(dose_protocol)


def closed_protocol(rng):
    """Dunnett's test of the arms that are kept, perhaps behind a test for trend and per protocol."""
    trial = selecting_protocol(rng)
    arms = [{"name": name, "control": name == "A"} for name in "ABCD"]
    name = next((each["name"] for each in trial["endpoints"] if each["name"] in VERSUS), "x")
    trial |= {
        "arms": arms,
        "constraints": [{"endpoint": name, "at_least": VERSUS[name], "versus": "control"}],
    }
    trial |= {"multiplicity": "dunnett", "population": rng.choice(["as-randomised", "per-protocol"])}
    if rng.random() < 0.5:
        return trial
    arms = [arm | {"dose": 5 * place} for place, arm in enumerate(arms)]
    return trial | {"arms": arms, "goal": "dose-response", "dose_response": {"endpoint": name}}


class ClosedWalk(SelectingWalk):
    definitions = staticmethod(closed_protocol)

    def deviate(self):
        for participant in self.some([p for p in self.values if p not in self.voided], 0.08):
            act(
                self.api, self.trial, "participants/deviation", participant=participant, kind="major"
            ).raise_for_status()

    def steps(self):
        return super().steps() | {self.deviate: 4, self.toggle_arm: 1.5}

    def run(self):
        super().run()
        self.api.ok("GET", f"{self.trial}/reports/final")


@pytest.mark.drill
@pytest.mark.parametrize("kind", [ProtocolWalk, SelectingWalk, DoseWalk, ClosedWalk])
@pytest.mark.parametrize("seed", seeds("0:5"))
def test_any_protocol_and_conduct_end_with_certificates_that_verify(api, seed, kind):
    walk = kind(api, seed)
    walk.run()
    assert verified_results(walk)
