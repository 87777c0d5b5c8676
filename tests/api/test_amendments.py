"""Amendments, from the request to a certificate that verifies."""

import base64
import json

import numpy as np
import pytest
from scipy import stats

from psitrial.certificates import signing
from psitrial.certificates.verify import verify
from psitrial.client import Client
from psitrial.methods.staged.interface.resizing import restoring_looks
from psitrial.service.storage import tables
from psitrial.service.storage.keys import signing_key
from tests.api.trials import (
    CLEAR,
    LEVEL,
    TIED,
    TOX,
    act,
    analysis,
    enrol,
    events,
    external,
    finished,
    problem,
    slots,
    statuses,
)
from tests.builders import binary, document, normal
from tests.serving import ADMIN_TOKEN, invented

PLATFORM = {"stopping": "concurrent", "max_arms": 5}
TOX_RULE = {"endpoint": "tox", "at_most": 0.2, "probability": 0.9, "min_participants": 2}


def amend(api, trial, **changes):
    return act(api, trial, "amendments", **changes)


def running(api, **fields):
    trial = api.create(document(**fields))
    slots(api, trial, "first")
    return trial


def staged(**fields):
    trial = document(
        [{"name": "A", "control": True}, "B"],
        endpoints=[normal("x")],
        constraints=[{"endpoint": "x", "at_least": 0, "versus": "control"}],
        goal="screen",
        stopping="staged",
        looks=[6, 12],
        max_open_cohorts=1,
    )
    return {
        key: value for key, value in trial.items() if key not in ("cohort_size", "max_participants")
    } | fields


def verified(api, trial, change=None):
    """With `change`, of the same bundle altered and signed again with the service's own key."""
    bundle = api.get(f"{trial}/certificate/bundle").content
    if change:
        document, key = (
            json.loads(base64.b64decode(json.loads(bundle)["payload"])),
            signing_key(api.service.settings),
        )
        change(document["certificate"])
        payload = json.dumps(document).encode()
        sealed = signing.envelope(payload, signing.sign(key, payload), signing.key_id(key.public_key()))
        bundle = sealed.model_dump_json().encode()
    return verify(bundle, api.get("/signing-key").content)


def platform(api):
    """Three tied arms, and then a better one that is added within a cohort, with a higher cap."""
    trial, outcome = api.create(document(max_participants=36, **PLATFORM)), invented(TIED | {"D": (4, 4)})
    api.play(trial, outcome, cohorts=2)
    early = slots(api, trial, "early")[0]
    amend(api, trial, add_arms=[{"name": "D"}], max_participants=400).raise_for_status()
    api.report(trial, {"early": outcome(early["arm"])})
    assert api.play(trial, outcome)["status"] == "finished"
    return trial


@pytest.mark.slow
def test_a_platform_that_adds_an_arm_ends_in_a_certificate_that_verifies(api):
    trial = platform(api)
    certificate, view = api.ok("GET", f"{trial}/certificate"), api.ok("GET", trial)
    assert statuses(certificate["result"]) == dict.fromkeys("ABC", "dominated") | {"D": "optimal"}
    assert certificate["result"]["conclusion"] == "certified"
    (row,) = certificate["amendments"]
    assert (row["after_look"], row["cohorts"], row["participants"]) == (2, 3, 19)
    assert row["previous"] == {"max_participants": 36}
    assert [len(look["statuses"]) for look in certificate["looks"][:3]] == [3, 3, 4]
    assert min(slot["cohort"] for slot in api.pages(f"{trial}/allocations") if slot["arm"] == "D") == 4
    assert (view["max_participants"], len(view["definition"]["arms"])) == (400, 4)
    assert view["locked_definition"] == certificate["definition"]
    assert view["definition_hash"] == certificate["definition_hash"]
    assert verified(api, trial).failure is None
    assert api.ok("GET", f"{trial}/audit/check")["intact"]
    assert api.get(f"{trial}/looks.csv").text.count(",D,") == len(certificate["looks"]) - 2

    # The replay after a correction takes the same steps.
    api.report(trial, {"early": LEVEL}, reason="Misread").raise_for_status()
    assert api.ok("GET", f"{trial}/certificate")["version"] == 2
    assert verified(api, trial).failure is None

    for change, said in (
        (lambda c: c["amendments"][0].update(cohorts=4), "before amendment 1"),
        (lambda c: c["amendments"][0].update(after_look=1), "not opened as"),
        (lambda c: c["amendments"][0]["changes"].update(add_arms=[{"name": n} for n in "DEF"]), "room for 2"),
        (lambda c: c["amendments"][0]["changes"].pop("max_participants"), "more participants than"),
        (lambda c: c["amendments"].clear(), "not opened as"),
    ):
        assert said in verified(api, trial, change).failure


@pytest.mark.slow
def test_a_higher_cap_lets_enrolment_go_on_and_moves_no_evidence(api):
    trial, outcome = api.create(document(max_participants=42)), invented(TIED)
    api.play(trial, outcome, cohorts=3)
    last, before = api.allocate(trial)["allocations"], analysis(api, trial)
    assert api.allocate(trial)["reason"] == "enrolment_ended"
    amend(api, trial, max_participants=3_000).raise_for_status()
    with api.service.database.read() as session:
        row = session.get(tables.Trial, trial.rpartition("/")[2])
        assert json.loads(row.definition)["max_participants"] == 42
    assert analysis(api, trial)["arms"] == before["arms"]
    api.report(trial, {slot["participant"]: outcome(slot["arm"]) for slot in last})
    assert api.play(trial, invented(CLEAR))["result"]["participants"] > 42
    assert verified(api, trial).failure is None


def test_an_external_trial_takes_an_arm_once_it_is_added(api):
    trial = external(api, **PLATFORM)
    enrol(api, trial, [(n, "AB"[n % 2], LEVEL) for n in range(1, 7)]).raise_for_status()
    problem(enrol(api, trial, [(7, "C", LEVEL)]), 422)
    amend(api, trial, add_arms=[{"name": "C"}]).raise_for_status()
    rows = [(n, "CACB"[n % 4], dict.fromkeys("xy", 0.0 if n % 2 else 2.5)) for n in range(7, 200)]
    enrol(api, trial, rows).raise_for_status()
    assert api.ok("GET", f"{trial}/certificate")["result"]["selected"] == ["C"]
    assert verified(api, trial).failure is None


def test_a_new_safety_rule_acts_on_what_has_arrived_and_a_dry_run_only_says_so(api):
    trial = api.create(document(endpoints=TOX))
    api.play(trial, lambda arm: {"x": 0, "tox": int(arm == "C")}, cohorts=1)
    body = {"reason": "The board asked", "safety_rules": [TOX_RULE]}
    assert api.ok("POST", f"{trial}/amendments?dry_run=true", json=body)["closed_arms"] == ["C"]
    assert (analysis(api, trial)["closed_arms"], api.pages(f"{trial}/amendments")) == ([], [])
    assert api.ok("POST", f"{trial}/amendments", json=body)["closed_arms"] == ["C"]
    assert analysis(api, trial)["closed_arms"] == ["C"]
    amend(api, trial, safety_rules=[]).raise_for_status()
    assert api.ok("GET", trial)["definition"]["safety_rules"] == []
    assert [event["reason"] for event in events(api, trial, "trial.amended")] == [
        "The board asked",
        "a reason",
    ]
    assert api.ok("GET", f"{trial}/audit/check")["intact"]


def test_the_client_amends_once_however_often_it_asks(api):
    trial = running(api)
    slots(api, trial)
    assert api.allocate(trial)["status"] == "waiting"
    with Client(str(api.base_url), ADMIN_TOKEN) as client:
        name, change = (
            trial.rpartition("/")[2],
            {"reason": "Slow assays", "max_open_cohorts": 2, "name": "New"},
        )
        assert client.amend(name, change, idempotency_key="k") == client.amend(
            name, change, idempotency_key="k"
        )
        assert [row["previous"] for row in client.amendments(name)] == [
            {"name": "Invented trial", "max_open_cohorts": 1}
        ]
        assert client.trial(name)["name"] == "New"
    assert api.allocate(trial)["status"] == "allocated"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fields", "changes", "field", "said"),
    [
        ({}, {"delta": 0.2}, None, "delta cannot be amended"),
        ({}, {}, None, "changes nothing"),
        ({}, {"max_participants": 600}, None, "changes nothing"),
        ({}, {"max_participants": 500}, "max_participants", "only be raised"),
        ({}, {"add_arms": [{"name": "D"}]}, "add_arms", "locked with `max_arms`"),
        ({}, {"looks": [10, 20]}, "looks", "only under stopping 'staged'"),
        ({}, {"safety_rules": [TOX_RULE | {"endpoint": "x"}]}, "safety_rules[0].endpoint", "binary"),
        ({"algorithm": "ege-sr"}, {"max_participants": 900}, "max_participants", "'mixture' or"),
        ({"stopping": "concurrent"}, {"add_arms": [{"name": "D"}]}, "add_arms", "`max_arms`"),
        (PLATFORM, {"add_arms": [{"name": name} for name in "DEF"]}, "add_arms", "2 more arms only"),
        (PLATFORM, {"add_arms": [{"name": "D"}, {"name": " a"}]}, "add_arms[1].name", "duplicate"),
        (PLATFORM, {"add_arms": [{"name": "D", "control": True}]}, "add_arms[0].control", "candidate"),
    ],
)
def test_a_bad_amendment_is_refused_and_changes_nothing(api, fields, changes, field, said):
    trial = running(api, **fields)
    before = api.ok("GET", trial), api.ok("GET", f"{trial}/audit/check")["head"]
    refusal = problem(amend(api, trial, **changes), 422)
    assert said in refusal["detail"]
    assert field is None or refusal["errors"][0]["field"] == field
    assert (api.ok("GET", trial), api.ok("GET", f"{trial}/audit/check")["head"]) == before


def test_only_a_running_trial_is_amended(api):
    assert "draft" in problem(amend(api, api.create(document()), name="New"), 409)["detail"]
    assert "last look" in problem(amend(api, finished(api), name="New"), 409)["detail"]
    closed = running(api)
    act(api, closed, "close").raise_for_status()
    assert "closed for good" in problem(amend(api, closed, max_participants=900), 409)["detail"]
    amend(api, closed, name="New").raise_for_status()


def test_room_for_more_arms_needs_the_concurrent_rule(api):
    other_rule = document(max_arms=5, stopping="mixture")
    assert "'concurrent'" in problem(api.post("/trials", json=other_rule), 422)["detail"]
    too_few = document(stopping="concurrent", max_arms=2)
    assert "at least the 3" in problem(api.post("/trials", json=too_few), 422)["detail"]


def test_a_stage_grows_as_the_analysis_offers_and_keeps_its_weight(api):
    trial, given = api.create(staged(randomisation="blocks")), {"A": [], "B": []}

    def outcome(arm):
        # Symmetric and with one SD, so that the guard is the t test itself.
        given[arm].append(0.8 * (arm == "B") + 2.3 * (-1) ** len(given[arm]))
        return {"x": given[arm][-1]}

    api.play(trial, outcome, cohorts=1)
    offer, planned = analysis(api, trial)["resizing"], api.ok("GET", f"{trial}/boundaries")["looks"]
    assert offer["observed_sd"] == pytest.approx(
        np.sqrt(np.mean([np.var(v, ddof=1) for v in given.values()]))
    )
    assert offer["looks"] == [6, 6 + int(np.ceil(6 * (2 * offer["observed_sd"] - 1) ** 2))]
    for looks, said in ([8, 30], "begin with [6]"), ([6, 10], "at least the 6"), ([6, 20, 30], "2 looks"):
        assert said in problem(amend(api, trial, looks=looks), 422)["detail"]

    amend(api, trial, looks=offer["looks"]).raise_for_status()
    assert analysis(api, trial)["resizing"] is None
    table = api.ok("GET", f"{trial}/boundaries")["looks"]
    assert [(look["per_arm"], look["z"]) for look in table] == [
        (size, look["z"]) for size, look in zip(offer["looks"], planned, strict=True)
    ]
    result = api.play(trial, outcome)["result"]
    assert result["participants"] == 2 * offer["looks"][-1]
    z = [
        stats.norm.isf(stats.ttest_ind(given["B"][part], given["A"][part], alternative="greater").pvalue)
        for part in (slice(6), slice(6, None))
    ]
    assert result["contrasts"][0]["z"] == pytest.approx(sum(z) / np.sqrt(2))
    assert verified(api, trial).failure is None
    assert "has begun" in verified(api, trial, lambda c: c["amendments"][0].update(cohorts=2)).failure


def test_the_looks_of_an_exact_test_stay(api):
    trial = api.create(staged(endpoints=[binary("x")]))
    slots(api, trial, "first")
    assert "exact test" in problem(amend(api, trial, looks=[6, 30]), 422)["detail"]


@pytest.mark.parametrize(
    ("weights", "begun", "ratio", "looks"),
    [
        ((20, 20), (20,), 1.5, [20, 100]),
        ((20, 20), (20,), 0.7, [20, 40]),
        ((10, 10, 20), (10, 40), 1.5, [10, 50, 95]),
    ],
)
def test_the_offer_restores_the_mean_of_the_last_statistic(weights, begun, ratio, looks):
    assert restoring_looks(weights, begun, ratio) == looks
