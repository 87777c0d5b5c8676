import pytest

from psitrial.certificates.verify import verify
from tests.api.trials import (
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
from tests.builders import document
from tests.engine.easy_trial import MEANS, easy
from tests.serving import invented

SAFETY = [{"endpoint": "tox", "at_most": 0.3, "probability": 0.95, "min_participants": 3}]
FLOOR = [{"endpoint": "x", "at_least": -3}]


def verified(api, trial, version=None):
    """The certificate, once its bundle and the audit check have held."""
    query = {"version": version} if version else {}
    report = verify(
        api.get(f"{trial}/certificate/bundle", params=query).content, api.get("/signing-key").content
    )
    assert report.failure is None
    assert api.ok("GET", f"{trial}/audit/check")["problems"] == []
    return api.ok("GET", f"{trial}/certificate", params=query)


def apart(first, last, gap=1.0):
    """A is ahead of B by `gap` on both endpoints."""
    return [(n, "BA"[n % 2], {"x": gap * (n % 2), "y": gap * (n % 2)}) for n in range(first, last + 1)]


def test_closing_awaits_outcomes_and_then_takes_a_last_look_at_a_part_cohort(api):
    trial = api.create(document())
    slots(api, trial, *"1234")
    assert act(api, trial, "close").json() == {"state": "awaiting-outcomes"}
    assert api.allocate(trial) == {"status": "waiting", "reason": "enrolment_ended", "pending": 4}
    api.report(trial, dict.fromkeys("1234", LEVEL))
    certificate = verified(api, trial)
    assert (certificate["result"]["conclusion"], certificate["result"]["participants"]) == ("inconclusive", 4)
    assert certificate["reason"] == "a reason"
    problem(act(api, trial, "close"), 409)


def test_closing_now_stops_at_the_first_pending_value_and_late_outcomes_are_follow_up(api):
    trial = api.create(document())
    slots(api, trial, *"1234")
    api.report(trial, dict.fromkeys("124", LEVEL))
    act(api, trial, "close", wait=False).raise_for_status()
    before = verified(api, trial)
    assert api.report(trial, {"3": LEVEL}).json()["follow_up"] == 2
    after = verified(api, trial)
    assert (after["version"], after["result"], before["result"]["participants"]) == (1, before["result"], 2)
    assert (before["follow_up"]["participants"], after["follow_up"]["participants"]) == (1, 2)


def test_a_trial_closed_before_anyone_enrols_is_inconclusive(api):
    trial = api.create(document())
    act(api, trial, "close").raise_for_status()
    assert verified(api, trial)["result"]["summary"].startswith("Inconclusive after 0 participants")


def test_a_safety_rule_closes_an_arm_on_what_has_arrived_without_waiting_for_a_look(api):
    trial = api.create(document(endpoints=TOX, safety_rules=SAFETY, burn_in_per_arm=10))
    toxic = [slot["participant"] for slot in slots(api, trial, *map(str, range(15))) if slot["arm"] == "C"]
    api.report(trial, {name: {"tox": 1} for name in toxic[:2]})
    assert analysis(api, trial)["closed_arms"] == []
    api.report(trial, {toxic[2]: {"tox": True}})
    arm = analysis(api, trial)["arms"][2]
    assert (arm["status"], analysis(api, trial)["look"]) == ("withdrawn", 0)
    assert "tox in 3 of 3, so its rate is above 30% with probability 0.992" in arm["explanation"]
    assert "C" not in {slot["arm"] for slot in slots(api, trial)}

    # Reopened, it stays open until a new value trips the rule again.
    act(api, trial, "arms/reopen", arm="C")
    api.report(trial, {next(str(n) for n in range(15) if str(n) not in toxic): {"tox": 0}})
    assert analysis(api, trial)["closed_arms"] == []
    api.report(trial, {toxic[3]: {"tox": 1}})
    assert analysis(api, trial)["closed_arms"] == ["C"]


def test_a_safety_rule_never_closes_the_control(api):
    arms = [{"name": "A", "control": True}, {"name": "B"}]
    trial = api.create(document(arms, endpoints=TOX, safety_rules=SAFETY, allocation="external"))
    enrol(api, trial, [(n, "A", {"tox": 1}) for n in range(1, 9)]).raise_for_status()
    assert analysis(api, trial)["closed_arms"] == []


def test_an_infeasible_arm_stays_so_until_reopened_and_closes_again_if_its_claim_holds(api):
    trial = api.create(document(constraints=FLOOR))
    outcome = invented(TIED | {"C": [-20, 0]})
    api.play(trial, outcome, cohorts=2)
    assert "“x at least -3”" in analysis(api, trial)["arms"][2]["explanation"]
    problem(act(api, trial, "arms/close", arm="C"), 409)
    act(api, trial, "arms/reopen", arm="c").raise_for_status()
    assert analysis(api, trial)["closed_arms"] == []
    api.play(trial, outcome, cohorts=1)
    act(api, trial, "close")
    closures = [(c["action"], c["cause"], c["after_look"]) for c in verified(api, trial)["closures"]]
    assert closures == [("closed", "infeasible", 1), ("reopened", "person", 2), ("closed", "infeasible", 3)]


def test_an_infeasible_arm_keeps_the_evidence_of_the_look_that_closed_it(api):
    trial = external(api, constraints=FLOOR, max_participants=8)
    enrol(
        api, trial, [(n, "BA"[n % 2], {"x": 0 if n % 2 else -9 if n < 5 else 3, "y": 0}) for n in range(1, 9)]
    )
    arm = verified(api, trial)["result"]["arms"][1]
    assert (arm["status"], arm["claims"][0]["look"], arm["claims"][0]["estimate"]) == ("infeasible", 1, -9)


def test_closing_the_control_ends_a_trial_that_still_needs_it(api):
    arms = [{"name": "A", "control": True}, "B", "C"]
    trial = api.create(document(arms, constraints=[{"endpoint": "x", "at_least": 0, "versus": "control"}]))
    api.play(trial, invented(TIED), cohorts=2)
    assert act(api, trial, "arms/close", arm="A").json()["state"] == "finished"
    assert verified(api, trial)["result"]["conclusion"] == "inconclusive"


def test_a_withdrawal_makes_pending_values_missing_and_frees_the_look(api):
    trial = api.create(document())
    ids = [slot["participant"] for slot in slots(api, trial)]
    api.report(trial, dict.fromkeys(ids[1:], LEVEL) | {ids[0]: {"x": 1}})
    assert act(api, trial, "participants/withdraw", participant=ids[0]).json()["state"] == "withdrawn"
    assert analysis(api, trial)["participants"] == 6
    problem(act(api, trial, "participants/withdraw", participant="nobody"), 422)
    problem(act(api, trial, "participants/withdraw", participant=ids[1], reason=" "), 422)
    act(api, trial, "close")
    flow = verified(api, trial)["flow"]
    assert [sum(arm["withdrawn"] for arm in flow), sum(arm["missing"]["y"] for arm in flow)] == [1, 1]


def test_a_voided_participant_is_out_of_the_cap_and_the_analysis(api):
    trial = api.create(document(max_participants=8))
    api.play(trial, invented(TIED), cohorts=1)
    slots(api, trial, "a", "b")
    for participant in ("P000001", "a"):
        act(api, trial, "participants/void", participant=participant).raise_for_status()
    assert analysis(api, trial)["participants"] == 5
    assert api.report(trial, {"a": LEVEL, "b": LEVEL}).json()["voided"] == ["a"]
    api.play(trial, invented(TIED))
    certificate = verified(api, trial)
    assert (certificate["result"]["participants"], sum(arm["allocated"] for arm in certificate["flow"])) == (
        8,
        10,
    )


def test_a_correction_before_the_stop_replays_the_looks_and_reopens_a_wrongly_closed_arm(api):
    trial = api.create(document(constraints=FLOOR))
    first = slots(api, trial)
    typo = [slot["participant"] for slot in first if slot["arm"] == "C"]
    api.report(
        trial, {slot["participant"]: LEVEL for slot in first} | dict.fromkeys(typo, LEVEL | {"x": -50})
    )
    assert statuses(analysis(api, trial))["C"] == "infeasible"
    api.report(trial, dict.fromkeys(typo, LEVEL), reason="wrong units").raise_for_status()
    assert (statuses(analysis(api, trial))["C"], len(events(api, trial, "arm.reopened"))) == ("undecided", 1)


@pytest.mark.slow
def test_a_correction_after_the_stop_supersedes_the_certificate_and_gives_what_clean_data_would(api):
    trial, clean = external(api), external(api)
    enrol(api, trial, apart(1, 12, gap=9) + apart(13, 120))
    enrol(api, clean, apart(1, 120))
    enrol(api, trial, apart(1, 12), reason="wrong units").raise_for_status()
    old, new = verified(api, trial, 1), verified(api, trial)
    assert (old["superseded_by"], new["version"], new["supersedes"], new["reason"]) == (
        2,
        2,
        1,
        "wrong units",
    )
    assert old["result"]["participants"] < new["result"]["participants"]
    assert (new["result"], new["looks"]) == (verified(api, clean)["result"], verified(api, clean)["looks"])
    problem(api.get(f"{trial}/certificate?version=3"), 404)


def test_enrolment_does_not_restart_when_a_correction_undoes_the_conclusion(api):
    trial = finished(api)
    everyone = [slot["participant"] for slot in api.pages(f"{trial}/allocations")]
    api.report(trial, dict.fromkeys(everyone, LEVEL), reason="the wrong file").raise_for_status()
    assert (
        api.allocate(trial)["result"]["conclusion"]
        == verified(api, trial)["result"]["conclusion"]
        == "inconclusive"
    )


def test_the_certificate_warns_when_a_correction_moves_the_stop_to_before_a_closure(api):
    trial = external(api)
    enrol(api, trial, apart(1, 12, gap=0))
    act(api, trial, "arms/close", arm="A")
    enrol(api, trial, apart(1, 12, gap=9), reason="wrong units").raise_for_status()
    assert verified(api, trial)["warnings"] == ["A is selected, but was closed after the final look."]

    # The closure still counts when a second correction moves the stop past it again.
    enrol(api, trial, apart(1, 12, gap=0) + apart(13, 40, gap=9), reason="right after all").raise_for_status()
    certificate = verified(api, trial)
    assert statuses(certificate["result"]) == {"A": "withdrawn", "B": "optimal"}
    assert certificate["warnings"][0].startswith("B is selected as the only open candidate")


def test_a_correction_after_the_stop_that_trips_a_safety_rule_is_a_signed_warning(api):
    endpoints = [TOX[0], TOX[1] | {"better": "neither"}]
    trial = external(api, endpoints=endpoints, safety_rules=SAFETY)
    enrol(api, trial, [(n, "BA"[n % 2], {"x": 9 * (n % 2), "tox": 0}) for n in range(1, 9)])
    enrol(api, trial, [(n, "A", {"tox": 1}) for n in (1, 3, 5, 7)], reason="late review").raise_for_status()
    (warning,) = verified(api, trial)["warnings"]
    assert warning.startswith("A is open, but trips a safety rule: tox in 4 of 4")


@pytest.mark.slow
@pytest.mark.parametrize("event", ["arm corrected", "value made missing", "voided", "no longer infeasible"])
def test_whatever_changes_an_arms_data_is_put_to_the_safety_rules(api, event):
    rules = [SAFETY[0] | {"probability": 0.99}]
    trial = api.create(
        document(endpoints=TOX, safety_rules=rules, constraints=FLOOR, allocation="external", cohort_size=2)
    )
    enrol(
        api,
        trial,
        [(1, "A", {"x": -50 * (event == "no longer infeasible"), "tox": 1}), (2, "B", {"x": 0, "tox": 0})],
    )
    # Three events in three trip the rule, and three in four do not.
    rest = {"arm corrected": [("B", 1)], "no longer infeasible": [("A", 1)]}.get(event, [("A", 0), ("A", 1)])
    enrol(api, trial, [(n, arm, {"tox": tox}) for n, (arm, tox) in enumerate([("A", 1), *rest], start=3)])
    assert events(api, trial, "arm.closed") == [] or event == "no longer infeasible"
    {
        "arm corrected": lambda: enrol(api, trial, [(4, "A", {})], reason="a slip"),
        "value made missing": lambda: api.report(trial, {"4": {"tox": None}}, reason="a slip"),
        "voided": lambda: act(api, trial, "participants/void", participant="4"),
        "no longer infeasible": lambda: api.report(trial, {"1": {"x": 0}}, reason="a slip"),
    }[event]().raise_for_status()
    assert statuses(analysis(api, trial))["A"] == "withdrawn"


def test_a_closure_is_explained_by_its_own_reason_when_the_stop_moves_to_before_the_reopening(api):
    trial = api.create(document(allocation="external", cohort_size=4))
    act(api, trial, "arms/close", arm="C", reason="a pause")
    enrol(api, trial, apart(1, 12, gap=0))
    act(api, trial, "arms/reopen", arm="C", reason="found safe")
    enrol(api, trial, apart(1, 12, gap=9), reason="wrong units")
    assert "a pause" in verified(api, trial)["result"]["arms"][2]["explanation"]


def test_a_closure_since_the_latest_look_gets_a_last_look_of_its_own(api):
    trial = api.create(document(constraints=FLOOR))
    api.play(trial, invented(TIED | {"C": [-20, 0]}), cohorts=1)
    act(api, trial, "arms/reopen", arm="C")
    act(api, trial, "close")
    assert [closure["action"] for closure in verified(api, trial)["closures"]] == [
        "closed",
        "reopened",
        "closed",
    ]


def test_closing_awaits_a_gap_even_if_everyone_after_it_is_voided(api):
    trial = external(api)
    enrol(api, trial, [(1, "A", LEVEL), (3, "B", LEVEL)])
    act(api, trial, "participants/void", participant="3")
    assert act(api, trial, "close").json()["state"] == "awaiting-outcomes"
    assert enrol(api, trial, [(2, "B", LEVEL)]).json()["state"] == "finished"


def test_extreme_ratios_are_explained_and_an_sd_on_the_raw_scale_is_queried(api):
    endpoint = {"name": "x", "type": "lognormal", "better": "lower", "sd": 1000}
    created = api.ok("POST", "/trials", json=document(endpoints=[endpoint], max_participants=60))
    assert any("raw scale" in warning for warning in created["warnings"])
    trial = external(api, endpoints=[endpoint | {"sd": 1}])
    enrol(
        api, trial, [(n, "AB"[n % 2], {"x": 1e15 if n % 2 else 5e-324}) for n in range(1, 5)]
    ).raise_for_status()
    assert verified(api, trial)["result"]["selected"] == ["A"]


def test_the_certificate_warns_when_the_data_contradict_the_declared_sd(api):
    trial = external(api, max_participants=40)
    enrol(api, trial, [(n, "AB"[n % 2], {"x": 3 * (-1) ** (n // 2), "y": 0}) for n in range(1, 41)])
    warning, of_drift = verified(api, trial)["warnings"]
    assert "contradict the declared SD of x (1): it is 3.08" in warning
    assert "A drift between cohorts also raises that SD of x" in of_drift


def test_a_rule_without_a_proof_never_says_certified(api):
    certificate = verified(api, finished(api, algorithm="uniform", stopping="published-heuristic"))
    assert (certificate["result"]["conclusion"], certificate["result"]["guarantee"]) == (
        "recommended",
        "none",
    )
    assert "certified" not in str(certificate).lower()


@pytest.mark.slow
def test_voiding_leaves_a_fixed_budget_unspent_so_its_recommendation_is_withdrawn(api):
    trial = api.create(easy("ege-sh", "published"))
    first = api.play(trial, invented(dict(zip("ABCD", MEANS, strict=True))))["result"]
    assert (first["conclusion"], first["participants"]) == ("recommended", 240)

    act(api, trial, "participants/void", participant="P000001").raise_for_status()
    certificate = api.ok("GET", f"{trial}/certificate")
    result = certificate["result"]
    assert (certificate["version"], result["conclusion"], result["participants"]) == (2, "inconclusive", 239)
    assert result["selected"] == ["A", "B"]
    assert (
        verify(api.get(f"{trial}/certificate/bundle").content, api.get("/signing-key").content).failure
        is None
    )
