"""An invented trial whose score is measured at three visits."""

import numpy as np

VISITS = ["w2", "w4", "w8"]
SCORE = {"name": "score", "type": "normal", "better": "lower", "sd": 8, "visits": VISITS}
GAIN = {"P": 0, "A": 1, "B": 4}


def design(arms="PAB", score=(), **fields):
    return {
        "name": "Invented trial",
        "arms": [{"name": arm, "control": arm == "P"} for arm in arms],
        "endpoints": [SCORE | dict(score)],
        "constraints": [{"endpoint": "score", "at_most": 0, "versus": "control"}],
        "goal": "screen",
        "stopping": "staged",
        "looks": [15],
    } | fields


def scores(arm, rng):
    """By visit. Someone whose score is high at w2 may leave."""
    values = (40 + rng.normal(0, 6) + rng.normal(0, 4, 3) - GAIN[arm] * np.arange(1, 4)).round(1).tolist()
    leaves = values[0] > 42 and rng.random() < 0.5
    return dict(zip(VISITS, [values[0], None, None] if leaves else values, strict=True))


def people(count, arms="PAB", seed=0):
    """As a wide file's rows."""
    rng = np.random.default_rng(seed)
    return [
        {"participant": str(n), "arm": arm} | {f"score_{visit}": y for visit, y in scores(arm, rng).items()}
        for n, arm in enumerate(arms * count, start=1)
    ]


def played(api, **fields):
    """To its certificate, one visit at a time."""
    trial, rng = api.create(design(**fields)), np.random.default_rng(1)
    slots = api.allocate(trial, *map(str, range(1, 46)))["allocations"]
    values = {slot["participant"]: scores(slot["arm"], rng) for slot in slots}
    for visit in VISITS:
        assert api.ok("GET", trial)["state"] != "finished"
        api.report(
            trial, {who: {"score": {visit: own[visit]}} for who, own in values.items()}
        ).raise_for_status()
    return trial, values
