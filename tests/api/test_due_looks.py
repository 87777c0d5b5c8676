"""A closure shortens the cohort that is being issued, and a look that this makes due is taken at once."""

import pytest

from psitrial.certificates.verify import verify
from tests.api.trials import LEVEL, act, analysis, slots
from tests.builders import document, normal, planned

STAGED = {
    "name": "Invented trial",
    "arms": [{"name": name} for name in "ABC"],
    "endpoints": [normal("x"), normal("y")],
    "stopping": "staged",
    "looks": [4, 8],
    "randomisation": "blocks",  # so that the tests know which arm has the last slot
}


def all_but_the_last_slot(api, definition, size=12):
    """The trial, with every value in, and the arm that has the last slot of its first cohort."""
    trial = api.create(definition)
    given = slots(api, trial, *(f"p{n}" for n in range(size - 1)))
    api.report(trial, {slot["participant"]: LEVEL for slot in given}).raise_for_status()
    arms = [slot["arm"] for slot in given]
    return trial, min("ABC", key=arms.count)


@pytest.mark.parametrize(
    ("definition", "size"),
    [(STAGED, 12), (document(stopping="concurrent", burn_in_per_arm=4), 12)],
    ids=["staged", "concurrent"],
)
def test_closing_the_arm_with_the_last_slot_takes_the_look(api, definition, size):
    trial, arm = all_but_the_last_slot(api, definition, size)
    assert analysis(api, trial)["waiting_for"]["not_enrolled"] == 1
    act(api, trial, "arms/close", arm=arm).raise_for_status()
    now = analysis(api, trial)
    assert (now["look"], now["participants"], now["waiting_for"]["cohort"]) == (1, 11, 2)


def test_under_independent_draws_the_look_comes_with_the_closure_that_leaves_no_place(api):
    trial, _ = all_but_the_last_slot(api, STAGED | {"randomisation": "simple"})
    looks = []
    for arm in "ABC":
        act(api, trial, "arms/close", arm=arm).raise_for_status()
        now = analysis(api, trial)
        looks.append(now["look"])
        if now["look"]:
            break
        assert now["waiting_for"]["not_enrolled"] == 1
    assert (looks[-1], now["participants"]) == (1, 11)


def test_in_the_last_stage_that_look_ends_the_trial(api):
    trial, arm = all_but_the_last_slot(api, STAGED | {"looks": [4]})
    assert act(api, trial, "arms/close", arm=arm).json()["state"] == "finished"


def test_places_left_leave_out_a_closed_arm_and_count_it_again_if_it_is_reopened(api):
    trial = api.create(STAGED)
    (first,) = slots(api, trial, "p")
    arm = next(name for name in "ABC" if name != first["arm"])
    for route, in_stage, in_trial in (("arms/close", 7, 15), ("arms/reopen", 11, 23)):
        act(api, trial, route, arm=arm).raise_for_status()
        now = analysis(api, trial)
        assert now["waiting_for"]["not_enrolled"] == in_stage
        assert f"can enrol {in_trial} more participants at most" in now["outlook"]


@pytest.mark.parametrize("closed", ["A", "BC"])
def test_a_slight_correction_leaves_a_trial_that_a_closure_ended_as_it_was(api, closed):
    arms = [{"name": "A", "control": True}, "B", "C"]
    better = [{"endpoint": "x", "at_least": 0, "versus": "control"}]
    trial = api.create(
        planned(arms, endpoints=[normal("x")], constraints=better, goal="screen", looks=[4, 20])
    )
    issued = slots(api, trial, *map(str, range(30)))
    api.report(trial, {s["participant"]: {"x": s["sequence"] % 5} for s in issued}).raise_for_status()
    for arm in closed:
        act(api, trial, "arms/close", arm=arm).raise_for_status()
    before = api.ok("GET", f"{trial}/certificate")["result"]
    api.report(trial, {"0": {"x": 1.01}}, reason="a typing error").raise_for_status()
    after = api.ok("GET", f"{trial}/certificate")["result"]
    assert before["participants"] == after["participants"] == 30
    assert before["summary"] == after["summary"]
    bundle, key = (api.get(path).content for path in (f"{trial}/certificate/bundle", "/signing-key"))
    assert verify(bundle, key).failure is None
