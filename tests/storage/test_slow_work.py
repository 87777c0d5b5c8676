"""On SQLite one lock serves every trial, so one trial's slow work must not hold it. The data are invented."""

from collections import Counter

import pytest

from psitrial.definition import warnings
from psitrial.methods.staged import boundaries, counts, guards, inverse_normal
from psitrial.service.trials.stored import attempts
from tests.api.test_staged import certified
from tests.api.trials import act, analysis, events, problem
from tests.builders import binary, document, normal
from tests.serving import connected, fresh_settings

# A function from within each kind of slow work.
SLOW = {
    "exact boundary or bound": (counts, "_along_edge"),
    "normal boundary": (boundaries, "_boundary"),
    "stage fits": (guards, "stage_effects"),
    "combined statistic or bound": (inverse_normal, "_combined"),
    "warnings": (warnings, "_warnings"),
}


def screen(delta, **fields):
    """Each test has a δ of its own, so that it finds no boundary worked out already."""
    return {
        "name": "Invented",
        "arms": [{"name": "control", "control": True}, {"name": "new"}],
        "endpoints": [binary("x"), normal("y")],
        "constraints": [{"endpoint": name, "at_least": 0, "versus": "control"} for name in "xy"],
        "goal": "screen",
        "stopping": "staged",
        "looks": [6, 12],
        "delta": delta,
    } | fields


@pytest.fixture
def server(tmp_path):
    with (
        fresh_settings(tmp_path, server_url="") as settings,
        connected(settings.model_copy(update={"database_wait_seconds": 1})) as api,
    ):
        yield api


@pytest.fixture
def unblindings(server, monkeypatch):
    """Whenever slow work runs, it waits for an unblinding in another trial. Counts the answers."""
    other, answers = server.create(document(blinded=True)), Counter()
    server.allocate(other, "007")

    def pausing(kind, work):
        def paused(*arguments):
            if all(status == 200 for _, status in answers):
                answers[kind, act(server, other, "participants/unblind", participant="007").status_code] += 1
            return work(*arguments)

        return paused

    for kind, (module, name) in SLOW.items():
        monkeypatch.setattr(module, name, pausing(kind, getattr(module, name)))
    return answers


def report_stage(api, trial):
    """One value is missing, so the look needs boundaries that the design's table has not."""
    slots = api.allocate(trial)["allocations"]
    values = {s["participant"]: {"x": int(s["arm"] == "new"), "y": n % 5} for n, s in enumerate(slots)}
    values[slots[0]["participant"]]["x"] = None
    api.report(trial, values).raise_for_status()
    return slots[0]["participant"]


@pytest.mark.drill
def test_an_unblinding_is_served_during_all_the_slow_work_of_another_trial(server, unblindings):
    trial = server.create(screen(0.0311))
    server.ok("PUT", trial, json=screen(0.0312, max_open_cohorts=1))
    lacking = report_stage(server, trial)
    assert analysis(server, trial)["look"] == 1
    assert server.get(f"/ui{trial}").status_code == 200
    report_stage(server, trial)
    server.report(trial, {lacking: {"x": 1}}, reason="found").raise_for_status()
    assert set(unblindings) == {(kind, 200) for kind in SLOW}
    # Nothing of an attempt that was rolled back is stored.
    assert [len(events(server, trial, f"looks.{how}")) for how in ("taken", "replayed")] == [2, 1]
    assert server.ok("GET", f"{trial}/certificate")["version"] == 2


def test_the_same_check_fails_if_the_lock_is_kept(server, unblindings, monkeypatch):
    monkeypatch.setattr(attempts, "_MOST_ATTEMPTS", 0)
    server.create(screen(0.0313))
    assert set(unblindings) == {("warnings", 503)}


def test_boundaries_and_warnings_are_worked_out_once(server, unblindings, monkeypatch):
    trial = server.create(screen(0.0314, max_open_cohorts=1))
    report_stage(server, trial)
    analysis(server, trial)
    server.ok("GET", trial)
    unblindings.clear()
    server.get(f"/ui{trial}").raise_for_status()
    assert {kind for kind, _ in unblindings} <= {"stage fits", "combined statistic or bound"}
    monkeypatch.undo()
    report_stage(server, trial)
    certified(server, trial)


TWENTY_ARMS = [{"name": "control", "control": True}, *({"name": f"dose {n}"} for n in range(19))]


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"looks": [499_997, 499_998, 499_999, 500_000]}, "at least 1/10,000 of the last look, here 50"),
        ({"arms": TWENTY_ARMS, "looks": list(range(30, 601, 30))}, "use fewer looks"),
    ],
)
def test_a_design_that_would_take_minutes_or_gigabytes_is_refused_before_any_work(
    server, unblindings, fields, why
):
    (fault,) = problem(server.post("/trials", json=screen(0.025, **fields)), 422)["errors"]
    assert fault["field"] == "looks" and why in fault["message"]
    assert not unblindings


def test_a_stored_trial_that_is_past_the_limit_runs_on(server, monkeypatch):
    trial = server.create(screen(0.025, max_open_cohorts=1))
    report_stage(server, trial)
    monkeypatch.setattr("psitrial.limits.BOUNDARY_CELLS", 1)
    assert server.post("/trials", json=screen(0.025)).status_code == 422
    report_stage(server, trial)
    certified(server, trial)
