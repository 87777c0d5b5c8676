"""Random walks that hold the account against a tally of what the walk itself did.

PSITRIAL_WALKS=100:400 takes other seeds.
"""

from collections import Counter

import pytest

from tests.api.test_random_walks import Walk, seeds, verified_results
from tests.api.trials import act, analysis
from tests.builders import binary, normal

ARMS = "ABCD"


def random_design(rng):
    def sometimes(chance, **fields):
        return fields if rng.random() < chance else {}

    trial = {
        "name": "Invented",
        "arms": [{"name": arm} | ({"control": True} if arm == "A" else {}) for arm in ARMS],
        "endpoints": [normal("x", margin=0.5), binary("tox", better="lower")],
        "constraints": [{"endpoint": "tox", "at_most": 0.4}],
        "delta": 0.4,
        "max_open_cohorts": rng.choice([1, 2, 3]),
    }
    trial |= rng.choice([{"goal": "screen"}, {"goal": "choose", "choose_by": {"endpoint": "x"}}])
    trial |= sometimes(0.5, stops="advised")
    trial |= sometimes(0.3, safety_rules=[{"endpoint": "tox", "at_most": 0.7, "probability": 0.97}])
    if rng.random() < 0.6:
        return trial | {"stopping": "staged", "looks": [3, 5, 7, 10, 12]} | sometimes(0.4, futility=0.2)
    stopping = rng.choice(["mixture", "concurrent"])
    return trial | {"stopping": stopping, "max_participants": 90, "cohort_size": 8}


class TalliedWalk(Walk):
    """After each step it compares the account with its own notes."""

    definitions = staticmethod(random_design)

    def __init__(self, api, seed):
        super().__init__(api, seed)
        self.cohort_of, self.left, self.deeds = {}, set(), {arm: [] for arm in ARMS}
        self.now = analysis(api, self.trial)

    def draw_means(self):
        self.means = {(arm, "x"): self.rng.gauss(0, 1) for arm in ARMS}
        self.means |= {(arm, "tox"): self.rng.choice([-2, 0.2, 0.2, 3]) for arm in ARMS}

    def allocate(self):
        ids = [f"id{len(self.arm_of) + n}" for n in range(self.rng.choice([1, 3, 7, 20]))]
        answer = self.api.allocate(self.trial, *ids)
        for slot in answer.get("allocations", []):
            assert self.account(slot["arm"])["state"] == "open"
            self.arm_of[slot["participant"]], self.values[slot["participant"]] = slot["arm"], {}
            self.cohort_of[slot["participant"]] = slot["cohort"]
        later = analysis(self.api, self.trial)
        assert (later["look"], later["state"] == "finished") == (
            self.now["look"],
            self.now["state"] == "finished",
        ), "an allocation brings no data, so it took a look that was due before"

    def withdraw(self):
        for participant in self.some([p for p in self.values if p not in self.voided], 0.05):
            act(self.api, self.trial, "participants/withdraw", participant=participant).raise_for_status()
            self.values[participant] |= dict.fromkeys(self.pending(participant))
            self.left.add(participant)

    def toggle_arm(self):
        closed = [arm for arm in ARMS if self.account(arm)["state"] == "closed"]
        arm = self.rng.choice([*ARMS[1:], *closed * 3])
        route, deed = ("arms/reopen", "reopened") if arm in closed else ("arms/close", "closed")
        response = act(self.api, self.trial, route, arm=arm)
        assert response.status_code in (200, 409), response.text
        if response.is_success:
            self.deeds[arm].append((deed, self.now["look"]))

    def decide(self):
        if advice := self.now["advice"]:
            decision = self.rng.choice(["follow", "overrule", "overrule"])
            act(self.api, self.trial, "decisions", decision=decision).raise_for_status()
            for arm in advice["close"] if decision == "overrule" else ():
                self.deeds[arm].append(("overruled", advice["look"]))

    def account(self, arm):
        return self.now["account"]["arms"][ARMS.index(arm)]

    def run(self):
        weights = {self.allocate: 30, self.report: 22, self.decide: 15, self.toggle_arm: 6}
        weights |= {self.correct: 3, self.withdraw: 3, self.void: 2}
        steps = self.rng.choices(list(weights), list(weights.values()), k=45)
        for step in [*steps, lambda: self.close(wait=True), lambda: self.report(share=1), self.correct]:
            before = self.now
            step()
            self.now = analysis(self.api, self.trial)
            if step not in (self.correct, self.void):
                self.check_when_looks_closed(before)
            self.check_no_look_is_due()
            for arm in ARMS:
                self.check_counts(arm)
                self.check_history(arm)

    def check_no_look_is_due(self):
        if waiting := self.now["waiting_for"]:
            anyone = any(self.pending(p) for p in self.values if p not in self.voided)
            assert waiting["pending"] or waiting["not_enrolled"] or anyone

    def check_when_looks_closed(self, before):
        """Without a replay, an arm is closed by a look that this step took or decided, and that stands."""
        first = before["look"] + (not before["advice"] and self.now["look"] > before["look"])
        for earlier, later in zip(before["account"]["arms"], self.now["account"]["arms"], strict=True):
            old, new = (
                [e["look"] for e in arm["history"] if (e["action"], e["cause"]) == ("closed", "look")]
                for arm in (earlier, later)
            )
            assert new[: len(old)] == old
            assert all(first <= look <= self.now["look"] for look in new[len(old) :])

    def check_counts(self, arm):
        enrolled = [p for p in self.arm_of if p not in self.voided]
        ours, seen = [p for p in enrolled if self.arm_of[p] == arm], enrolled[: self.now["participants"]]
        in_look = [p for p in ours if p in seen]
        analysed = [p for p in in_look if not self.is_overrun(p)]
        pending = Counter(name for p in ours for name in self.pending(p))
        # A missing toxicity is imputed, so everyone who is analysed has one.
        no_tox = sum(self.values[p]["tox"] is None for p in analysed)
        tally = {
            "allocated": list(self.arm_of.values()).count(arm),
            "voided": sum(self.arm_of[p] == arm for p in self.voided),
            "after_last_look": len(ours) - len(in_look),
            "after_closure": len(in_look) - len(analysed),
            "analysed": len(analysed),
            "with_value": {
                "x": sum(self.values[p].get("x") is not None for p in analysed),
                "tox": len(analysed),
            },
            "imputed": {"tox": no_tox} if no_tox else {},
            "withdrawn": len(self.left.intersection(ours)),
            "withdrawn_analysed": len(self.left.intersection(analysed)),
            "pending": sum(bool(self.pending(p)) for p in ours),
            "pending_values": dict(pending),
        }
        assert {name: self.account(arm)[name] for name in tally} == tally
        shown = self.now["arms"][ARMS.index(arm)]
        assert shown["participants"] == len(analysed)
        assert {name: found["n"] for name, found in shown["estimates"].items()} == tally["with_value"]
        harms, harm = [self.values[p].get("tox") for p in ours], self.now["account"]["harms"][ARMS.index(arm)]
        assert (harm["events"], harm["n"]) == (harms.count(1), harms.count(1) + harms.count(0))

    def is_overrun(self, participant):
        """In a stage after the look that closed their arm, unless someone then withdrew or reopened it."""
        history = [e for e in self.account(self.arm_of[participant])["history"] if e["in_result"]]
        stage = self.cohort_of[participant]
        changes = [e for e in history if e["action"] in ("closed", "reopened")]
        before = [e for e in changes if e["look"] < stage]
        reopened = any(e["action"] == "reopened" and stage <= e["look"] < self.now["look"] for e in changes)
        return "looks" in self.definition and bool(before) and before[-1]["cause"] == "look" and not reopened

    def check_history(self, arm):
        history, words = self.account(arm)["history"], self.now["arms"][ARMS.index(arm)]["explanation"]
        by_us = [(e["action"], e["look"]) for e in history if e["by"] == "admin"]
        assert sorted(by_us) == sorted(self.deeds[arm])
        advised = (self.now["advice"] or {"close": []})["close"]
        assert any(event["action"] == "advised" for event in history) == (arm in advised)
        changes = [e for e in history if e["in_result"] and e["action"] in ("closed", "reopened")]
        is_closed = bool(changes) and changes[-1]["action"] == "closed"
        assert is_closed == (arm in self.now["closed_arms"])
        assert is_closed or ("It was dropped" not in words and "It was closed" not in words)
        if arm in self.now["selected"] and any(event["cause"] == "safety-rule" for event in history):
            assert "by a safety rule" in self.now["summary"] and "by a safety rule" in words


@pytest.mark.drill
@pytest.mark.parametrize("seed", seeds("0:6"))
def test_the_account_agrees_with_what_was_done_and_no_look_stays_due(api, seed):
    walk = TalliedWalk(api, seed)
    walk.run()
    assert verified_results(walk)
