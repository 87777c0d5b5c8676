import numpy as np
import pytest

from psitrial.service.api.examples import COMPLEXITY
from tests.builders import document, normal


def test_the_example_gets_its_figures_and_shares_that_add_up(api):
    reply = api.post("/complexity", json=COMPLEXITY)
    found = reply.json()
    assert reply.status_code == 200 and found["applies"]
    assert 0 < found["h"] < found["characteristic_time"] < found["lower_bound"]
    assert sum(arm["share"] for arm in found["arms"]) == pytest.approx(1)


def test_a_key_gets_the_same_reply_again_and_refuses_another_body(api):
    key = {"Idempotency-Key": "complexity"}
    first, again = (api.post("/complexity", json=COMPLEXITY, headers=key) for _ in range(2))
    assert first.status_code == 200 and first.content == again.content
    other = COMPLEXITY | {"trial": COMPLEXITY["trial"] | {"delta": 0.01}}
    assert api.post("/complexity", json=other, headers=key).status_code == 422


def test_a_case_too_large_is_refused_with_the_limit(api):
    arms, names, rng = [f"arm {k}" for k in range(100)], "uvwxyz", np.random.default_rng(0)
    means = {arm: {name: rng.normal() for name in names} for arm in arms}
    trial = document(arms, endpoints=[normal(name) for name in names])
    reply = api.post("/complexity", json={"trial": trial, "scenario": {"name": "invented", "means": means}})
    assert reply.status_code == 413 and "the limit is 50,000" in reply.json()["detail"]
