from tests.api.trials import CLEAR, LEVEL, TIED, act, external, finished, problem, slots, statuses
from tests.builders import document
from tests.serving import invented


def test_a_trial_runs_from_definition_to_certificate(api):
    trial = api.create(document())
    problem(api.get(f"{trial}/certificate"), 409)
    result = api.play(trial, invented(CLEAR))["result"]
    assert (result["conclusion"], result["guarantee"], result["selected"]) == (
        "certified",
        "proven",
        ["A", "B"],
    )
    assert statuses(result)["C"] == "dominated"
    assert api.ok("GET", f"{trial}/certificate")["result"] == result
    assert api.ok("GET", trial)["state"] == "finished"


def test_the_definition_can_be_replaced_until_the_first_participant(api):
    trial = api.create(document())
    assert api.ok("PUT", trial, json=document("XY"))["state"] == "draft"
    assert slots(api, trial, "1")[0]["arm"] in "XY"
    assert "locked" in problem(api.put(trial, json=document()), 409)["detail"]


def test_ids_are_text_and_are_served_in_order_until_the_cohort_is_full(api):
    trial = api.create(document())
    answer = api.allocate(trial, "007", "7", "c", "d", "e", "f", "g", "h")
    assert [slot["participant"] for slot in answer["allocations"]] == ["007", "7", "c", "d", "e", "f"]
    assert answer["unallocated"] == ["g", "h"]
    assert api.allocate(trial, "g") == {"status": "waiting", "reason": "outcomes", "pending": 6}
    problem(api.post(f"{trial}/next-allocation", json={"participants": [7]}), 422)
    problem(api.post(f"{trial}/next-allocation", json={"participants": ["x", "x"]}), 422)


def test_ids_run_on_into_a_further_cohort_if_it_may_open(api):
    trial = api.create(document(max_open_cohorts=2))
    answer = api.allocate(trial, *map(str, range(20)))
    assert [slot["cohort"] for slot in answer["allocations"]] == [1] * 6 + [2] * 12
    # The second cohort's outcomes free a place, though the first still holds up the look.
    api.report(trial, {str(index): LEVEL for index in range(6, 18)})
    assert slots(api, trial, "18")[0]["cohort"] == 3


def test_without_ids_the_rest_of_the_cohort_gets_generated_ones(api):
    trial = api.create(document())
    slots(api, trial, "P000003")
    ids = [slot["participant"] for slot in slots(api, trial)]
    assert len({"P000003", *ids}) == 6


def test_a_known_id_gets_its_allocation_again_in_every_state(api):
    trial = finished(api)
    first = api.pages(f"{trial}/allocations?limit=5")[0]
    answer = api.allocate(trial, "new", first["participant"])
    assert (answer["allocations"], answer["unallocated"]) == ([first], ["new"])


def test_an_id_from_another_site_is_a_conflict(api):
    route = f"{api.create(document())}/next-allocation"
    first = api.ok("POST", route, json={"participants": ["1"], "site": "Leeds"})
    assert api.ok("POST", route, json={"participants": ["1"], "site": "Leeds"}) == first
    refusal = problem(api.post(route, json={"participants": ["2", "1"], "site": "York"}), 409)
    assert refusal["errors"][0]["field"] == "participants[1]"
    assert api.ok("POST", route, json={"participants": ["3"]})["allocations"][0]["sequence"] == 2


def test_at_the_cap_enrolment_has_ended_and_the_result_is_inconclusive_but_useful(api):
    trial = api.create(document(max_participants=18))
    api.play(trial, invented(TIED | {"C": [-9, -9]}), cohorts=1)
    last = slots(api, trial)
    assert api.allocate(trial) == {"status": "waiting", "reason": "enrolment_ended", "pending": 12}
    api.report(
        trial, {slot["participant"]: LEVEL if slot["arm"] != "C" else {"x": -9, "y": -9} for slot in last}
    )
    result = api.allocate(trial)["result"]
    assert (result["conclusion"], result["participants"], result["undecided"]) == (
        "inconclusive",
        18,
        ["A", "B"],
    )
    assert statuses(result)["C"] == "dominated"
    assert result["best_guess"]
    assert result["arms"][0]["explanation"] == "Still open: whether it is beaten on every endpoint by B."
    assert result["arms"][2]["probability_optimal"] == 0 < result["arms"][0]["probability_optimal"]


def test_all_arms_infeasible_is_a_certificate_that_says_so(api):
    trial = api.create(document(constraints=[{"endpoint": "x", "at_least": 5}]))
    result = api.play(trial, invented(CLEAR))["result"]
    assert (result["conclusion"], result["selected"]) == ("certified", [])
    assert "no remaining arm meets the constraints" in result["summary"]


def test_a_closed_arm_is_never_allocated_and_issued_slots_stand(api):
    trial = api.create(document(burn_in_per_arm=10, stopping="mixture"))
    before = slots(api, trial, *"123")
    assert act(api, trial, "arms/close", arm="B").json() == {"state": "enrolling", "arm": "B", "open": False}
    rest = slots(api, trial, *map(str, range(4, 21)))
    assert {slot["arm"] for slot in rest} == {"A", "C"}
    assert slots(api, trial, *"123") == before
    act(api, trial, "arms/reopen", arm="B").raise_for_status()
    last = slots(api, trial)
    assert (len(last), {slot["cohort"] for slot in last}, {slot["arm"] for slot in last}) == (
        10,
        {1},
        set("ABC"),
    )


def test_a_look_that_closes_an_arm_redraws_the_cohort_that_is_being_issued(api):
    constraints = [{"endpoint": "x", "at_least": -3}]
    trial = api.create(document(constraints=constraints, max_open_cohorts=2, cohort_size=30))
    first = slots(api, trial)
    slots(api, trial, "opens the second cohort")
    api.report(trial, {slot["participant"]: {"x": -30 * (slot["arm"] == "C"), "y": 0} for slot in first})
    assert {slot["arm"] for slot in slots(api, trial)} == {"A", "B"}


def test_an_external_trial_gives_no_allocations(api):
    assert "externally" in problem(api.post(f"{external(api)}/next-allocation"), 409)["detail"]


def test_trials_are_listed_newest_first_in_pages(api):
    headers = api.role("statistician")
    made = [api.ok("POST", "/trials", json=document(), headers=headers)["id"] for _ in range(5)]
    assert [trial["id"] for trial in api.pages("/trials?limit=2", headers=headers)] == made[::-1]
