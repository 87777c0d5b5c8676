from tests.api.trials import LEVEL, problem, slots
from tests.builders import document


def keyed(key):
    return {"Idempotency-Key": key}


def test_a_retry_gets_the_first_reply_and_changes_nothing(api):
    first, again = (api.post("/trials", json=document(), headers=keyed("create")) for _ in range(2))
    assert (again.status_code, again.content) == (201, first.content)
    trial = f"/trials/{first.json()['id']}"
    cohort = api.allocate(trial, headers=keyed("one"))
    body = {
        "outcomes": [{"participant": slot["participant"], "values": LEVEL} for slot in cohort["allocations"]]
    }
    # The key is scoped to the route, so it can serve here too.
    replies = [api.ok("POST", f"{trial}/outcomes", json=body, headers=keyed("one")) for _ in range(2)]
    assert replies[0] == replies[1]
    assert api.allocate(trial, headers=keyed("one")) == cohort
    assert api.ok("GET", trial)["participants"] == 6


def test_a_changed_body_under_the_same_key_is_refused(api):
    trial = api.create(document())
    api.allocate(trial, "1", headers=keyed("k"))
    refusal = problem(
        api.post(f"{trial}/next-allocation", json={"participants": ["2"]}, headers=keyed("k")), 422
    )
    assert refusal["errors"][0]["field"] == "Idempotency-Key"


def test_neither_a_waiting_answer_nor_a_refusal_is_stored(api):
    trial = api.create(document())
    early = {"json": {"outcomes": [{"participant": "P000001", "values": LEVEL}]}, "headers": keyed("early")}
    problem(api.post(f"{trial}/outcomes", **early), 422)
    first = slots(api, trial)
    assert api.ok("POST", f"{trial}/outcomes", **early)["recorded"] == 2
    assert api.allocate(trial, headers=keyed("k"))["status"] == "waiting"
    api.report(trial, {slot["participant"]: LEVEL for slot in first})
    assert api.allocate(trial, headers=keyed("k"))["status"] == "allocated"
