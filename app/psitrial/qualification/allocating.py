"""Who gets an arm, and which."""

from collections import Counter, defaultdict
from functools import partial
from itertools import pairwise

import numpy as np
from scipy.stats import chi2_contingency, chisquare

from psitrial.qualification.checks import Check, expect
from psitrial.qualification.invented import versus_control
from psitrial.qualification.scratch import ARMS, WHY, Scratch

_LONGEST_BLOCK = 4  # in rounds
_STAGE = [500, 250, 250]


def checks(scratch: Scratch) -> list[Check]:
    return [
        Check(
            "Arms are given at random, in their ratios",
            "docs/running.md#allocating",
            "Stages at 2 : 1 : 1 are counted, and successive arms are tested for independence.",
            partial(_ratios, scratch),
        ),
        Check(
            "Permuted blocks balance each stratum",
            "docs/baseline.md#choosing-a-randomisation-method",
            "The arms of three strata are counted after each allocation.",
            partial(_strata, scratch),
        ),
        Check(
            "A participant is randomised once",
            "docs/running.md#allocating",
            "The same id is sent twice.",
            partial(_once, scratch),
        ),
        Check(
            "A request that is sent again allocates no one again",
            "docs/api.md#errors-and-retries",
            "A request for a stage is sent twice, with one Idempotency-Key.",
            partial(_retry, scratch),
        ),
        Check(
            "No one is given an arm that they cannot have",
            "docs/eligibility.md#barring-an-arm",
            "One arm is barred at a site, and another for each participant elsewhere.",
            partial(_barred, scratch),
        ),
        Check(
            "Enrolment waits for criteria, approval and the end of a pause",
            "docs/enrolment.md",
            "An allocation is asked for in three trials, each of which lacks one.",
            partial(_held_back, scratch),
        ),
        Check(
            "A safety rule closes a harmful arm at once",
            "docs/running.md#safety-rules",
            "Within a stage, everyone in one arm is reported to be harmed.",
            partial(_safety, scratch),
        ),
    ]


def _stage(scratch: Scratch, randomisation: str) -> list[str]:
    definition = versus_control(ARMS[1:], [250], randomisation=randomisation)
    definition["arms"][0]["ratio"] = 2
    return [slot["arm"] for slot in scratch.allocate(scratch.create(definition))]


def _ratios(scratch: Scratch) -> str:
    blocks, simple = _stage(scratch, "blocks"), _stage(scratch, "simple")
    exact, loose = ([arms.count(arm) for arm in ARMS] for arms in (blocks, simple))
    pairs = Counter(pairwise(simple))
    independence = chi2_contingency([[pairs[one, two] for two in ARMS] for one in ARMS]).pvalue
    found = f"blocks gave {exact}, and simple randomisation {loose}, with p = {independence:.2g}"
    fit = chisquare(loose, _STAGE).pvalue
    expect(exact == _STAGE and min(independence, fit) > 0.001, found)
    return found


def _strata(scratch: Scratch) -> str:
    levels, rng = ["mild", "moderate", "severe"], np.random.default_rng(0)
    strata = {"covariates": [{"name": "severity", "levels": levels}], "strata": ["severity"]}
    trial = scratch.create(versus_control(ARMS[1:], [200], randomisation="blocks", **strata))
    drawn = rng.choice(levels, 450, p=[0.6, 0.3, 0.1]).tolist()
    slots = scratch.allocate(
        trial, [{"participant": str(n), "baseline": {"severity": s}} for n, s in enumerate(drawn)]
    )
    counts, widest = defaultdict[str, Counter[str]](lambda: Counter(dict.fromkeys(ARMS, 0))), 0
    for slot, level in zip(slots, drawn, strict=True):
        counts[level][slot["arm"]] += 1
        widest = max(widest, max(counts[level].values()) - min(counts[level].values()))
    found = f"in {len(slots)} allocations, the widest gap was {widest}; blocks allow {_LONGEST_BLOCK}"
    expect(widest <= _LONGEST_BLOCK, found)
    return found


def _once(scratch: Scratch) -> str:
    trial = scratch.blinded()
    first, again = (scratch.allocate(trial, ["007"]) for _ in range(2))
    expect(first == again and scratch.enrolled(trial) == 1, "it was allocated twice")
    return "it got the same allocation, and is counted once"


def _retry(scratch: Scratch) -> str:
    trial = scratch.blinded()
    first, again = (scratch.allocate(trial, headers={"Idempotency-Key": "once"}) for _ in range(2))
    expect(first == again and scratch.enrolled(trial) == len(first), "the retry had another answer")
    return f"both answers had the same {len(first)} allocations, and no more were made"


def _barred(scratch: Scratch) -> str:
    sites = [{"name": "site", "levels": ["North", "South"]}]
    definition = versus_control(ARMS[1:], [100], covariates=sites)
    definition["arms"][2]["eligible"] = {"site": ["North"]}
    trial, given = scratch.create(definition), []
    for site, excluded, possible in (("South", [], "Low"), ("North", ["Low"], "High")):
        who = [{"participant": f"{site} {n}", "exclude_arms": excluded} for n in range(40)]
        slots = scratch.ask("POST", f"{trial}/next-allocation", {"site": site, "participants": who})
        arms = [slot["arm"] for slot in slots["allocations"]]
        expect({*arms} == {"Control", possible}, f"those who could have {possible} got {sorted({*arms})}")
        given += arms
    return f"each of {len(given)} participants got an arm that they could have"


def _held_back(scratch: Scratch) -> str:
    trials = {
        "with unconfirmed criteria": scratch.blinded(criteria=["Has consented"]),
        "before approval": scratch.blinded(approval="required"),
        "during a pause": (paused := scratch.blinded()),
    }
    scratch.allocate(paused, ["before"])
    scratch.ask("POST", f"{paused}/pause", WHY)
    for when, trial in trials.items():
        before = scratch.enrolled(trial)
        answer = scratch.api.post(f"{trial}/next-allocation", json={"participants": ["007"]})
        expect(scratch.enrolled(trial) == before, f"someone was allocated {when}")
        expect(not answer.is_server_error, f"it was answered with {answer.status_code}")
    scratch.ask("POST", f"{paused}/resume", WHY)
    expect(scratch.allocate(paused, ["007"]), "no one was allocated after the pause")
    return "no one was allocated, until the pause ended"


def _safety(scratch: Scratch) -> str:
    rule = {"endpoint": "harm", "at_most": 0.3, "probability": 0.9, "min_participants": 4}
    definition = versus_control(ARMS[1:], [40], safety_rules=[rule], randomisation="blocks")
    definition["endpoints"].append({"name": "harm", "type": "binary", "better": "lower"})
    trial = scratch.create(definition)
    first = scratch.allocate(trial, [f"early {n}" for n in range(24)])
    outcomes = [{"participant": s["participant"], "values": {"harm": int(s["arm"] == "High")}} for s in first]
    scratch.ask("POST", f"{trial}/outcomes", {"outcomes": outcomes})
    later = [slot["arm"] for slot in scratch.allocate(trial, [f"late {n}" for n in range(30)])]
    expect({*later} == {"Control", "Low"}, f"later participants got {sorted({*later})}")
    return f"none of the next {len(later)} participants got the harmful arm"
