"""Seeded random walks through the life of a trial. Each must end with certificates that verify.

PSITRIAL_WALKS=100:400 takes other seeds.
"""

import os
import random
from collections import Counter

import pytest

from psitrial.certificates.verify import verify
from psitrial.engine.goals.registry import goals_of
from psitrial.methods.anytime.sampling.registry import ALGORITHMS
from psitrial.methods.registry import latest_rules
from tests.api.trials import act, analysis
from tests.builders import binary, document, normal

STEPS = 60
ENDPOINTS = [
    normal("x"),
    normal("y", better="lower", margin=1),
    normal("titre", type="lognormal", margin=2, lower_limit=0.05),
    binary("tox", better="lower", margin=0.3),
]
LIMITS = {"x": {"at_least": -2}, "y": {"at_most": 2}, "titre": {"at_least": 0.2}, "tox": {"at_most": 0.4}}
SAFETY = {"endpoint": "tox", "at_most": 0.4, "probability": 0.9, "min_participants": 3}


def seeds(default):
    return range(*map(int, os.environ.get("PSITRIAL_WALKS", default).split(":")))


def random_definition(rng):
    """It may be one that is refused."""

    def sometimes(chance, **fields):
        return fields if rng.random() < chance else {}

    arms = [{"name": name} | sometimes(0.2, max_participants=rng.randint(1, 12)) for name in "ABCD"]
    arms = arms[: rng.randint(2, 4)]
    arms[0] |= sometimes(0.35, control=True)
    algorithm = ALGORITHMS[rng.choice(["weakest-link"] * 8 + list(ALGORITHMS))]
    for arm in arms if algorithm.features else ():
        arm["features"] = [1, rng.randint(-2, 2)]
    endpoints = rng.sample(ENDPOINTS, rng.randint(1, 3))
    names, goal = [endpoint["name"] for endpoint in endpoints], rng.choice(goals_of(algorithm))
    constraints = [{"endpoint": name} | LIMITS[name] for name in names if rng.random() < 0.3]
    if rng.random() < 0.15:
        constraints.append({"weights": dict.fromkeys(names, 1), "at_most": 3, "tolerance": 1})
    for constraint in constraints if "control" in arms[0] else ():
        constraint |= sometimes(0.5, versus="control")
    return document(
        arms,
        endpoints=endpoints,
        constraints=constraints * algorithm.constraints,
        safety_rules=[SAFETY] * ("tox" in names and rng.random() < 0.6),
        algorithm=algorithm.name,
        stopping=rng.choice([name for name in latest_rules().rules_for(algorithm) if name != "calibrated"]),
        goal=goal,
        shortlist_size=rng.randint(1, 2) if goal == "shortlist" else None,
        delta=rng.choice([0.05, 0.5]),
        max_participants=rng.choice([8, 30, 80, 200]),
        cohort_size=rng.choice([1, 3, 6, 12]),
        max_open_cohorts=rng.choice([1, 1, 2, 5]),
        **sometimes(0.35, allocation="external"),
        **sometimes(0.3, blinded=True),
        **sometimes(0.2, equal_share=0.4),
        **sometimes(0.5 * ("control" in arms[0]), control_share=0.3),
    )


class Walk:
    """A trial, and what its people know that they were told and sent."""

    definitions = staticmethod(random_definition)

    def __init__(self, api, seed):
        self.api, self.rng = api, random.Random(seed)
        response = None
        while response is None or response.status_code == 422:
            self.definition = self.definitions(self.rng)
            response = api.post("/trials", json=self.definition)
        self.trial = f"/trials/{response.raise_for_status().json()['id']}"
        self.is_external = "allocation" in self.definition
        self.arms = [arm["name"] for arm in self.definition["arms"]]
        self.endpoints = [endpoint["name"] for endpoint in self.definition["endpoints"]]
        self.arm_of, self.values, self.voided = {}, {}, set()
        self.draw_means()

    def draw_means(self):
        spread = self.rng.choice([0, 0.5, 4])
        self.means = {(arm, name): self.rng.gauss(0, spread) for arm in self.arms for name in self.endpoints}

    def value(self, participant, endpoint):
        level = self.rng.gauss(self.means[self.arm_of[participant], endpoint], 1)
        if self.rng.random() < 0.05:
            return None
        return {"tox": int(level > 0.5), "titre": 2.7**level}.get(endpoint, level)

    def baseline(self):
        return {}

    def some(self, participants, share):
        return [participant for participant in participants if self.rng.random() < share]

    def pending(self, participant):
        return [name for name in self.endpoints if name not in self.values[participant]]

    def send(self, values, **more):
        self.api.report(self.trial, values, **more).raise_for_status()
        for participant, found in values.items():
            self.values[participant] |= found

    def enrol(self):
        (self.enrol_externally if self.is_external else self.allocate)()

    def allocate(self):
        before = analysis(self.api, self.trial)
        ids = [f"id{len(self.arm_of) + n}" for n in range(self.rng.choice([0, 0, 1, 3, 15]))]
        answer = self.api.allocate(self.trial, *ids)
        assert answer["status"] != "waiting" or answer["pending"], "it waits for nothing"
        for slot in answer.get("allocations", []):
            assert slot["arm"] not in before["closed_arms"] and before["state"] in ("draft", "enrolling")
            assert slot["participant"] not in self.arm_of
            self.arm_of[slot["participant"]], self.values[slot["participant"]] = slot["arm"], {}

    def enrol_externally(self):
        free = [n for n in range(1, len(self.arm_of) + 20) if str(n) not in self.arm_of]
        for n in self.some(free[: self.rng.choice([1, 4, 10])], 0.9):
            row = {"participant": str(n), "sequence": n, "arm": self.rng.choice(self.arms)} | self.baseline()
            response = self.api.post(f"{self.trial}/outcomes", json={"outcomes": [row]})
            if response.status_code != 422:  # past a cap
                response.raise_for_status()
                self.arm_of[str(n)], self.values[str(n)] = row["arm"], {}

    def report(self, share=None):
        share = share or self.rng.choice([0.5, 1, 1])
        self.send({p: {e: self.value(p, e) for e in self.some(self.pending(p), share)} for p in self.values})

    def correct(self):
        """One value or many, and perhaps of another truth, so that the stop moves."""
        if self.rng.random() < 0.6:
            self.draw_means()
        chosen = self.some(self.values, self.rng.choice([0.1, 1]))
        self.send({p: {e: self.value(p, e) for e in self.values[p]} for p in chosen}, reason="a slip")

    def correct_arm(self):
        if self.is_external and self.arm_of:
            row = {"participant": self.rng.choice(list(self.arm_of)), "arm": self.rng.choice(self.arms)}
            self.api.ok("POST", f"{self.trial}/outcomes", json={"outcomes": [row], "reason": "a slip"})
            self.arm_of[row["participant"]] = row["arm"]

    def withdraw(self):
        for participant in self.some([p for p in self.values if p not in self.voided], 0.05):
            act(self.api, self.trial, "participants/withdraw", participant=participant).raise_for_status()
            self.values[participant] |= dict.fromkeys(self.pending(participant))

    def void(self):
        for participant in self.some(list(self.values)[-12:], self.rng.choice([0.1, 0.1, 0.8])):
            act(self.api, self.trial, "participants/void", participant=participant).raise_for_status()
            self.voided.add(participant)

    def toggle_arm(self):
        closed = analysis(self.api, self.trial)["closed_arms"]
        arm = self.rng.choice(self.arms + closed * 3)
        response = act(self.api, self.trial, "arms/reopen" if arm in closed else "arms/close", arm=arm)
        assert response.status_code in (200, 409), response.text

    def close(self, wait=None):
        response = act(self.api, self.trial, "close", wait=self.rng.random() < 0.7 if wait is None else wait)
        assert response.status_code in (200, 409), response.text

    def steps(self):
        weights = {self.enrol: 30, self.report: 25, self.correct: 6, self.correct_arm: 2}
        return weights | {self.withdraw: 3, self.void: 4, self.toggle_arm: 6, self.close: 0.5}

    def run(self):
        weights = self.steps()
        for step in self.rng.choices(list(weights), list(weights.values()), k=STEPS):
            step()
        self.close(wait=True)
        self.report(share=1)
        if self.is_external:  # a gap may be left
            self.close(wait=False)
        self.correct()


def check_nothing_is_lost(walk):
    stored = walk.api.pages(f"{walk.trial}/allocations")
    assert {slot["participant"]: slot["arm"] for slot in stored} == walk.arm_of
    assert walk.api.report(walk.trial, walk.values).json()["recorded"] == 0
    sizes = Counter(arm for participant, arm in walk.arm_of.items() if participant not in walk.voided)
    assert sizes.total() <= walk.definition["max_participants"]
    for arm in () if walk.is_external else walk.definition["arms"]:
        assert sizes[arm["name"]] <= arm.get("max_participants", sizes.total())


def verified_results(walk):
    """Of every certificate, once the trial is seen to have finished with its audit check clean."""
    api, results = walk.api, []
    assert analysis(api, walk.trial)["state"] == "finished"
    for version in range(1, api.ok("GET", f"{walk.trial}/certificate")["version"] + 1):
        bundle = api.get(f"{walk.trial}/certificate/bundle", params={"version": version})
        report = verify(bundle.content, api.get("/signing-key").content)
        assert report.failure is None, f"version {version}"
        results.append(report.certificate.result)
    assert api.ok("GET", f"{walk.trial}/audit/check")["problems"] == []
    return results


def check_selection(walk, result):
    if result.conclusion == "certified":
        assert result.selected or walk.definition["constraints"]
        assert result.selected == [arm.name for arm in result.arms if arm.status == "optimal"]


@pytest.mark.drill
@pytest.mark.parametrize("seed", seeds("0:10"))
def test_any_run_of_ordinary_events_ends_with_certificates_that_verify(api, seed):
    walk = Walk(api, seed)
    walk.run()
    check_nothing_is_lost(walk)
    for result in verified_results(walk):
        check_selection(walk, result)
