"""The safety board: what it reads, the record of that, and its two reports."""

import re

import pytest
from scipy.stats import beta

from psitrial.service.web.site import PAGES
from tests.api.trials import TOX, act, events, problem, slots
from tests.api.trials import enrol as report
from tests.builders import document
from tests.web.invented import pdf_words, secret, visitor, words

RULE = {"endpoint": "tox", "at_most": 0.3, "probability": 0.95, "min_participants": 6}
ARMS = ["Zeta-low", "Zeta-high"]


def watched(api, **fields):
    """The first look sees 1 event in 10 of the high dose. With what has come since, it has 9 in 21."""
    fields = {"endpoints": TOX, "safety_rules": [RULE], "allocation": "external", "cohort_size": 20} | fields
    trial = api.create(document(ARMS, constraints=[{"endpoint": "tox", "at_most": 0.3}], **fields))
    rows = (
        [("Zeta-high", int(n == 0)) for n in range(10)] + [("Zeta-low", 0)] * 10 + [("Zeta-high", None)] * 2
    )
    enrol(api, trial, rows + [("Zeta-high", int(n < 8)) for n in range(11)])
    return trial


def enrol(api, trial, rows):
    outcomes = [
        {
            "participant": f"p{n}",
            "sequence": n,
            "arm": arm,
            "values": {} if tox is None else {"x": 4321.5, "tox": tox},
        }
        for n, (arm, tox) in enumerate(rows, start=api.ok("GET", trial)["participants"] + 1)
    ]
    api.ok("POST", f"{trial}/outcomes", json={"outcomes": outcomes})


@pytest.fixture(scope="module")
def trial(api):
    return watched(api, blinded=True, planned_per_week=10)


def high(api, trial):
    return api.ok("GET", f"{trial}/safety")["items"][1]


def test_safety_counts_all_that_has_arrived_and_leads_the_page(api, trial):
    item = high(api, trial)
    assert [item[name] for name in ("arm", "endpoint", "events", "n", "under_observation")] == [
        "Zeta-high",
        "tox",
        9,
        21,
        2,
    ]
    assert item["probability"] == pytest.approx(beta.sf(0.3, 10, 13))
    page = words(api.get(f"/ui{trial}"))
    assert page.index("2 more under observation 9 of 21 43%") < page.index("Ongoing after 20")
    assert "As at look 1, which has 20 of the 33 enrolled" in page


def test_so_many_more_events_close_the_arm_and_no_fewer(api):
    trial = watched(api, safety_rules=[RULE | {"probability": 0.99}])
    needed = high(api, trial)["events_to_close"]
    assert needed > 1
    enrol(api, trial, [("Zeta-high", 1)] * (needed - 1))
    assert (high(api, trial)["closed"], high(api, trial)["events_to_close"]) == (False, 1)
    enrol(api, trial, [("Zeta-high", 1)])
    assert high(api, trial)["closed"]
    assert re.search(r"Zeta-high was closed after look \d+ by a safety rule: ", words(api.get(f"/ui{trial}")))


def test_before_the_first_look_the_arms_are_listed_and_a_harm_needs_no_rule(api):
    trial = api.create(document(endpoints=TOX))
    (slot,) = slots(api, trial, "1")
    api.report(trial, {"1": {"tox": 1}}).raise_for_status()
    page = words(api.get(f"/ui{trial}"))
    assert (f"{slot['arm']} 1 of 1 100%" in page, f"{slot['arm']} 1 1 x 1 Open" in page) == (True, True)
    assert "cannot stop before its first look" in page


def test_one_sentence_says_how_near_the_trial_is_to_stopping(api, trial):
    outlook = api.ok("GET", f"{trial}/analysis")["outlook"]
    assert outlook.startswith("The trial is far from stopping")
    assert outlook.count(". ") == 0
    assert outlook in words(api.get(f"/ui{trial}"))


@pytest.mark.slow
def test_every_view_of_the_boards_is_an_event_and_it_changes_nothing(api, trial):
    headers = api.role("board", trial)
    routes = [path for path, found in api.ok("GET", "/openapi.json")["paths"].items() if "get" in found]
    routes += [f"/ui{page.path}" for page in PAGES if "GET" in page.methods]
    views = 0
    for route in (route for route in routes if "{trial_id}" in route):
        before = api.ok("GET", f"{trial}/audit/check")["events"]
        path = route.replace("/trials/{trial_id}", trial).replace("{sequence}", "1")
        query = {"participant": "p1"} if route.endswith("/record") else {}
        if api.get(path, params=query, headers=headers).is_success:
            added = [e for e in api.pages(f"{trial}/audit?after={before}") if e["by"]["role"] == "board"]
            assert added, route
            assert all(event["action"].endswith((".read", ".viewed", ".exported")) for event in added), route
            views += 1
    assert views > 20
    assert api.pages(f"{trial}/audit?limit=1&action=trial.viewed", headers=headers)


def test_the_board_records_its_own_recommendation_and_no_one_else_does(api, trial):
    request = {"recommendation": "pause", "reason": "Too many events on the high dose"}
    problem(api.post(f"{trial}/recommendations", json=request, headers=api.role("statistician", trial)), 403)
    with visitor(api, secret(api.role("board", trial))) as client:
        for _ in range(2):
            assert client.submit(f"/ui{trial}/recommendations", **request, once="twice").status_code == 303
    (given,) = api.pages(f"{trial}/recommendations")
    assert (given["by"], given["participants"], api.ok("GET", trial)["state"]) == (
        "the board",
        33,
        "enrolling",
    )
    assert request["reason"] in words(api.get(f"/ui{trial}"))
    assert request["reason"] in api.get(f"{trial}/audit.csv").text
    assert request["reason"] not in words(api.get(f"/ui{trial}", headers=api.role("edc", trial)))


def test_the_open_report_pools_the_arms_and_holds_no_outcome(api, trial):
    headers = api.role("edc", trial)
    page, pdf = (
        api.get(path, headers=headers) for path in (f"/ui{trial}/reports/open", f"{trial}/reports/open.pdf")
    )
    for seen in (words(page), pdf_words(pdf)):
        for said in (
            "Data cut-off: 20",
            "33 of at most 600",
            "10 a week, or 0 by now: 33 ahead",
            "x 31 0 2",
            "does not count the values of tox",
        ):
            assert said in seen
        before_the_design = seen.partition("The design")[0]
        assert not [secret for secret in ("Zeta", "4321", "4,32", "9 of 21") if secret in before_the_design]


def test_the_closed_report_is_by_arm_and_reading_it_is_an_event(api, trial):
    headers, before = api.role("board", trial), len(events(api, trial, "analysis.read"))
    page, pdf = (
        api.get(f"{door}{trial}/reports/closed{end}", headers=headers)
        for door, end in (("/ui", ""), ("", ".pdf"))
    )
    for seen in (words(page), pdf_words(pdf)):
        for said in ("Data cut-off: 20", "Confidential", "9 of 21", "4,322", "Zeta-high 23 0 0 0 4"):
            assert said in seen
    assert len(events(api, trial, "analysis.read")) == before + 2


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({}, "is far from stopping: 2 arms are undecided, and the furthest behind, B, has almost none"),
        (
            {"shortlist_size": 1},
            "is near to stopping: 2 arms are undecided, and the nearest, A, has about three",
        ),
        (
            {"stopping": "staged", "looks": [10, 20], "cohort_size": None},
            "stops at its next look, which is the last",
        ),
    ],
)
def test_the_sentence_follows_the_arm_that_holds_up_the_goal(api, fields, said):
    limit = {"goal": "screen", "constraints": [{"endpoint": "x", "at_least": 0}], "cohort_size": 20}
    trial = api.create(document("AB", allocation="external", **limit | fields))
    rows = [(n + 1, "AB"[n % 2], {"x": (1.3, 0)[n % 2] + n - 10, "y": 0}) for n in range(20)]
    if "looks" not in fields:
        rows = [(n, arm, {"x": 1.25 * (arm == "A"), "y": 0}) for n, arm, _ in rows]
    report(api, trial, rows).raise_for_status()
    assert said in api.ok("GET", f"{trial}/analysis")["outlook"]


def test_the_sentence_weighs_an_arm_that_was_reopened_since_the_last_look(api):
    limit = [{"endpoint": "x", "at_least": 0}]
    trial = api.create(document(goal="screen", constraints=limit, allocation="external", cohort_size=6))
    level = {"x": 0, "y": 0}
    report(api, trial, [(n + 1, "ABC"[n % 3], level) for n in range(3)]).raise_for_status()
    act(api, trial, "arms/close", arm="C").raise_for_status()
    report(api, trial, [(n + 1, "AB"[n % 2], level) for n in range(3, 6)]).raise_for_status()
    for route, arm in (("reopen", "C"), ("close", "A"), ("close", "B")):
        act(api, trial, f"arms/{route}", arm=arm).raise_for_status()
    assert (
        "C is undecided, and it has almost none of the evidence"
        in api.ok("GET", f"{trial}/analysis")["outlook"]
    )
