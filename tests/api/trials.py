"""Invented trials that the API's tests share."""

from tests.builders import binary, document, normal
from tests.serving import invented

CLEAR = {"A": [3, 0], "B": [0, 3], "C": [-2, -2]}
TIED = dict.fromkeys("ABC", (0, 0))
LEVEL = {"x": 0, "y": 0}
TOX = [normal("x"), binary("tox", better="lower")]


def finished(api, **fields):
    trial = api.create(document(**fields))
    assert api.play(trial, invented(CLEAR))["status"] == "finished"
    return trial


def external(api, **fields):
    return api.create(document("AB", **{"allocation": "external", "cohort_size": 4} | fields))


def enrol(api, trial, rows, **more):
    """Rows of (sequence, arm, values); the participant's id is its sequence."""
    outcomes = [
        {"participant": str(n), "sequence": n, "arm": arm, "values": values} for n, arm, values in rows
    ]
    return api.post(f"{trial}/outcomes", json={"outcomes": outcomes, **more})


def analysis(api, trial):
    return api.ok("GET", f"{trial}/analysis")


def statuses(result):
    return {arm["name"]: arm["status"] for arm in result["arms"]}


def slots(api, trial, *ids):
    return api.allocate(trial, *ids)["allocations"]


def act(api, trial, route, **body):
    return api.post(f"{trial}/{route}", json={"reason": "a reason"} | body)


def events(api, trial, action):
    return [event for event in api.pages(f"{trial}/audit") if event["action"] == action]


def problem(response, status):
    assert (response.status_code, response.headers["content-type"]) == (status, "application/problem+json"), (
        response.text
    )
    return response.json()
