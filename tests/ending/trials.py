"""An invented dose-ranging trial in which people deviate, leave and enrol after the last look."""

import numpy as np

from psitrial.certificates.verify import verify
from tests.api.trials import act
from tests.builders import binary, normal, planned

ARMS = [{"name": "Placebo", "control": True}, "Low", "High"]
EFFECTS = {"Placebo": 0.0, "Low": 1.1, "High": 1.5}


def doses(**fields):
    endpoints = [
        normal("score", adjust_for=["age"]),
        binary("rash", better="lower"),
        normal("weight", better="neither"),
    ]
    design = {
        "endpoints": endpoints,
        "covariates": [{"name": "age", "type": "number"}, {"name": "sex", "levels": ["female", "male"]}],
        "constraints": [{"endpoint": "score", "at_least": 0, "versus": "control"}],
        "subgroups": ["sex", "site"],
        "goal": "screen",
        "looks": [30, 60],
        "delta": 0.025,
    }
    return planned(ARMS, **design | fields)


def enrol(api, trial, count, first=1):
    """Gives their allocations."""
    slots = []
    for site, numbers in (
        ("Leeds", range(first, first + count, 2)),
        ("York", range(first + 1, first + count, 2)),
    ):
        people = [
            {
                "participant": f"{n:03}",
                "baseline": {"age": 40 + n % 23, "sex": ["female", "male"][n % 3 == 0]},
            }
            for n in numbers
        ]
        slots += api.ok("POST", f"{trial}/next-allocation", json={"participants": people, "site": site})[
            "allocations"
        ]
    return slots


def values_of(slots, seed=0):
    rng = np.random.default_rng(seed)
    return {
        slot["participant"]: {
            "score": round(rng.normal(EFFECTS[slot["arm"]]), 3),
            "rash": int(rng.random() < 0.1 + EFFECTS[slot["arm"]] / 8),
            "weight": round(rng.normal(70, 8), 1),
        }
        for slot in slots
    }


def deviate(api, trial, participant, kind="major", **more):
    response = act(api, trial, "participants/deviation", participant=participant, kind=kind, **more)
    assert response.is_success, response.text
    return response.json()


def eventful(api, **fields):
    """It stops at its first look, with 90 participants. 20 more had enrolled, and 4 of them are pending."""
    trial = api.create(doses(**fields))
    slots = enrol(api, trial, 90) + enrol(api, trial, 21, first=91)
    ids = [slot["participant"] for slot in slots]
    act(api, trial, "participants/void", participant=ids[-1]).raise_for_status()
    for participant, category in zip(ids[3:80:9], ["treatment", "eligibility"] * 5, strict=False):
        deviate(api, trial, participant, category=category)
    deviate(api, trial, ids[1], "minor")
    deviate(api, trial, ids[95])
    reasons = ["adverse event", "lost to follow-up", None] * 4
    leavers = dict(zip([*ids[5:90:9], ids[3], ids[93]], reasons, strict=True))
    for participant, category in leavers.items():
        act(
            api, trial, "participants/withdraw", participant=participant, category=category
        ).raise_for_status()
    values = values_of(slots[:-5])
    api.report(trial, {name: own for name, own in values.items() if name not in leavers}).raise_for_status()
    assert api.ok("GET", trial)["state"] == "finished"
    return trial, slots


def verified(api, trial):
    found = verify(api.get(f"{trial}/certificate/bundle").content, api.get("/signing-key").content)
    assert found.failure is None
    assert api.ok("GET", f"{trial}/audit/check")["problems"] == []
    return found.certificate
