"""Arms that not everyone can have, through the API and the pages. All participants are invented."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from psitrial.certificates.verify import verify
from tests.api.test_strata import bundle_of, fields
from tests.api.trials import act, problem
from tests.builders import document, example, normal, planned
from tests.certificates.test_verify import PEM, resigned

ARMS = [
    {"name": "P", "control": True},
    {"name": "A", "eligible": {"site": ["Leeds"], "diabetes": ["no"]}},
    {"name": "B"},
]
SCREEN = {
    "covariates": [{"name": "diabetes", "levels": ["no", "yes"]}],
    "endpoints": [normal("x", sd=2)],
    "constraints": [{"endpoint": "x", "at_least": 0, "versus": "control"}],
    "goal": "screen",
}
STAGED = planned(ARMS, looks=[15, 30], **SCREEN)
CONCURRENT = document(ARMS, max_participants=120, cohort_size=30, max_open_cohorts=9, **SCREEN)
BOTH = pytest.mark.parametrize("design", [STAGED, CONCURRENT], ids=["staged", "concurrent"])


def entrant(name, site="Leeds", diabetes="no", without=()):
    return {"participant": str(name), "baseline": {"diabetes": diabetes}, "exclude_arms": list(without)}, site


def ask(api, trial, *entrants, **options):
    body = {"participants": [person for person, _ in entrants], "site": entrants[0][1]}
    return api.post(f"{trial}/next-allocation", json=body, **options)


def number(n):
    """Half are at Hull, and some of the others have diabetes or cannot have B."""
    site = ["Leeds", "Hull"][n % 2]
    return entrant(n, site, "yes" if n % 10 == 2 else "no", ["B"] if n % 10 == 4 else [])


def barred_for(n):
    return ["A"] if n % 2 or n % 10 == 2 else ["B"] if n % 10 == 4 else []


def enrolled(api, trial, numbers):
    slots = []
    for site in (0, 1):
        slots += ask(api, trial, *(number(n) for n in numbers if n % 2 == site)).json()["allocations"]
    return slots


def to_the_end(api, trial, first=0):
    """No arm does anything, and Hull is far sicker."""
    rng = np.random.default_rng(0)
    while api.ok("GET", trial)["state"] != "finished":
        slots, first = enrolled(api, trial, range(first, first + 15)), first + 15
        values = {s["participant"]: {"x": rng.normal(-4.0 * (s["site"] == "Hull"))} for s in slots}
        api.report(trial, values).raise_for_status()
    return api.ok("GET", f"{trial}/certificate")


@BOTH
def test_a_trial_compares_only_those_who_could_have_had_either_and_its_certificate_verifies(api, design):
    trial = api.create(design | {"delta": 0.001})
    certificate, data = to_the_end(api, trial), bundle_of(api, trial)["data"]
    assert certificate["result"]["selected"] == []
    assert all(data["arms"][place] != arm for arm, places in data["barred"].items() for place in places)
    assert len(data["barred"]["A"]) > len(data["arms"]) / 2
    sealed = api.get(f"{trial}/certificate/bundle").content
    given_a = data["arms"].index("A")
    for barred, said in (
        ({}, "the data give"),
        ({"A": [given_a]}, "was barred"),
        ({"A": [999]}, "do not fit"),
    ):
        forged = resigned(sealed, lambda _, data, barred=barred: data.update(barred=barred))
        assert said in verify(forged, PEM).failure
    assert api.ok("GET", f"{trial}/audit/check")["intact"]


@pytest.mark.database
@BOTH
def test_no_one_is_given_a_barred_arm_when_sites_ask_at_once(api, design):
    trial = api.create(design | {"strata": ["diabetes"]})
    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda n: ask(api, trial, number(n // 2)).json(), range(80)))
    for n, reply in enumerate(replies):
        (slot,) = reply["allocations"]
        assert slot.get("barred_arms", []) == barred_for(n // 2) and slot["arm"] not in barred_for(n // 2)
        assert slot == replies[n ^ 1]["allocations"][0]


def test_what_cannot_be_randomised_is_refused_and_changes_nothing(api):
    trial = api.create(STAGED)
    for sent, field, said in (
        (entrant(1, "Hull", without=["B"]), "participants[0].exclude_arms", "only 'P'"),
        (entrant(1, without=["Z"]), "participants[0].exclude_arms", "unknown arm 'Z'"),
        (entrant(1, site=None), "site", "depends on 'site'"),
        (entrant(1, diabetes=None), "participants[0].baseline.diabetes", "give 'no' or 'yes'"),
    ):
        refused = ask(api, trial, sent)
        assert fields(refused, 422) == [field] and said in refused.text
    assert api.ok("GET", trial)["state"] == "draft"
    first = ask(api, trial, entrant(1, " leeds", without=["b"])).json()["allocations"]
    assert first[0]["barred_arms"] == ["B"]
    assert api.allocate(trial, "1")["allocations"] == first
    assert "did not exclude 'A'" in problem(ask(api, trial, entrant(1, without=["A"])), 409)["detail"]


@BOTH
def test_a_closure_that_leaves_one_arm_is_told_only_to_those_who_may_know(api, design):
    trial = api.create(design | {"blinded": True})
    ask(api, trial, entrant(0)).raise_for_status()
    act(api, trial, "arms/close", arm="B").raise_for_status()
    assert "fewer than two" in problem(ask(api, trial, entrant(1), entrant(2, diabetes="yes")), 409)["detail"]
    edc = api.role("edc", trial)
    alone = ask(api, trial, entrant(2, diabetes="yes"), headers=edc).json()
    assert (alone["status"], alone["reason"]) == ("waiting", "outcomes")
    both = ask(api, trial, entrant(2, diabetes="yes"), entrant(1), headers=edc).json()
    assert (both["unallocated"], [slot["sequence"] for slot in both["allocations"]]) == (["2"], [2])


@pytest.mark.parametrize(
    ("design", "said"),
    [
        (CONCURRENT | {"stopping": "mixture"}, "needs stopping 'staged', or 'concurrent'"),
        (STAGED | {"keep": [1]}, "`futility` can drop arms"),
        (STAGED | {"strata": ["diabetes"], "randomisation": "minimisation"}, "'blocks' or 'simple'"),
        (CONCURRENT | {"arms": [*ARMS[:2], {"name": "B", "max_participants": 9}]}, "arms with no cap"),
        (example("dose-response"), "a goal such as 'screen'"),
    ],
)
def test_a_design_that_cannot_honour_them_refuses_both_and_names_what_would_work(api, design, said):
    arms = [{key: value for key, value in arm.items() if key != "eligible"} for arm in design["arms"]]
    limited = [arms[0], arms[1] | {"eligible": {"site": ["Leeds"]}}, *arms[2:]]
    assert said in problem(api.post("/trials", json=design | {"arms": limited}), 422)["detail"]
    body = {"participants": [{"participant": "1", "exclude_arms": [arms[1]["name"]]}]}
    refused = api.post(f"{api.create(design | {'arms': arms})}/next-allocation", json=body)
    assert said in problem(refused, 422)["detail"]
