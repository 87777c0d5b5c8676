"""A restore of trials with stages, strata and amendments, from lists as they are really saved."""

import csv
import io
from datetime import date

import openpyxl
import pytest

from psitrial.definition.fields import MOST_FAULTS
from psitrial.intake.files import XLSX
from tests.api.test_cohort_strata import in_cohorts
from tests.api.test_strata import ask, people, stratified
from tests.api.trials import act, problem, slots
from tests.builders import binary, document, normal
from tests.cli.test_restore import CSV, enter, listed, restored, resume, run, warnings_of
from tests.serving import connected, fresh_settings

pytestmark = [pytest.mark.drill, pytest.mark.database]
EFFECTS = {"P": 0, "A": 0.6, "B": -3, "C": 0.5, "D": 0.7}
LARGER, ADDED = {"looks": [6, 16, 24]}, {"add_arms": [{"name": "D"}], "max_participants": 90}


def staged(**fields):
    return stratified("PABC", **{"looks": [6, 12, 18], "futility": 0.1} | fields)


PLAIN = staged(adjust_for=(), covariates=[], strata=[])
PLATFORM = {key: part for key, part in PLAIN.items() if key not in ("looks", "futility")} | {
    "stopping": "concurrent",
    "max_arms": 5,
    "max_participants": 40,
    "cohort_size": 8,
}
STAGED_PLATFORM, ARM = (
    PLAIN | {"max_arms": 5, "spending": [0, 0, 1], "futility": None},
    {"add_arms": [{"name": "D"}]},
)
IN_COHORTS = in_cohorts(arms="PA", cohort_size=20, max_participants=50, delta=0.001)
# Each has five participants at the backup. Then come so many more, or a request.
STORIES = {
    "staged": (PLAIN, [70]),
    "stratified": (staged(strata=["site", "severity"]), [70]),
    "minimised": (
        staged(randomisation="minimisation", blinded=True, futility=None),
        [5, *[("participants/void", {"participant": who}) for who in "27"], 70],
    ),
    "in cohorts": (IN_COHORTS, [9, ("participants/void", {"participant": "2"}), 70]),
    "larger": (PLAIN, [8, ("amendments", LARGER), 40]),
    "added": (PLATFORM, [12, ("amendments", ADDED), 20]),
    "added late": (PLATFORM, [12, ("amendments", ADDED), 20]),
    "added to stages": (STAGED_PLATFORM, [25, ("amendments", ARM), 200]),
    "added too early": (STAGED_PLATFORM, [25, ("amendments", ARM), 200]),
    "no cohorts": (PLAIN, [30]),
    "outcomes first": (PLAIN, [70]),
}


def go_on(api, trial, count):
    """One at a time, each with a value at once. An arm's values alternate about its mean, however drawn."""
    stored = api.ok("GET", trial)
    arms = [slot["arm"] for slot in api.pages(f"{trial}/allocations")]
    first = len(arms)
    for number in range(first, first + count):
        who = people(1, number) if stored["definition"].get("covariates") else {str(number): {}}
        answer = ask(api, trial, who, site="York" if number % 3 else "Leeds").json()
        if answer["status"] != "allocated":
            return
        arms.append(arm := answer["allocations"][0]["arm"])
        value = EFFECTS[arm] + (-1) ** arms.count(arm)
        api.report(trial, {str(number): {"y": value}}).raise_for_status()


@pytest.fixture(scope="module")
def disaster(tmp_path_factory):
    folder, was = tmp_path_factory.mktemp("designs"), {}
    with fresh_settings(folder / "data") as settings, connected(settings) as api:
        trials = {name: api.create(definition) for name, (definition, _) in STORIES.items()}
        for trial in trials.values():
            go_on(api, trial, 5)
        timed = document(endpoints=[normal("x"), binary("tox", better="lower", window=28)])
        others = {name: api.create(timed) for name in ("saved", "respelled")}
        others["pattern"] = api.create(timed | {"id_pattern": "[0-9]{3}"})
        for trial in others.values():
            slots(api, trial, "001")
        assert run(settings, "backup", folder / "backup").exit_code == 0
        for name, trial in trials.items():
            for step in STORIES[name][1]:
                if isinstance(step, int):
                    go_on(api, trial, step)
                else:
                    act(api, trial, step[0], **step[1]).raise_for_status()
            was[name] = {part: api.get(f"{trial}/{part}.csv").text for part in ("outcomes", "looks")}
            was[name] |= {"list": listed(api, trial), "state": api.ok("GET", trial)["state"]}
    with restored(folder / "backup", folder / "restored") as api:
        yield api, trials | others, was


def recover(api, trial, was):
    enter(api, trial, was["list"]).raise_for_status()
    api.ok("POST", f"{trial}/outcomes", content=was["outcomes"], headers=CSV)
    resume(api, trial, len(was["list"].splitlines()) - 1).raise_for_status()
    assert listed(api, trial) == was["list"]


@pytest.mark.parametrize("name", ["staged", "stratified", "minimised", "in cohorts"])
def test_a_trial_that_had_dropped_an_arm_and_ended_ends_again_with_the_same_looks(disaster, name):
    api, trial, was = disaster[0], disaster[1][name], disaster[2][name]
    recover(api, trial, was)
    assert api.ok("GET", trial)["state"] == was["state"] == "finished"
    assert len(was["list"].splitlines()) > 30, "it must go on past its first stage of 24"
    assert api.get(f"{trial}/looks.csv").text == was["looks"]
    assert "restored from a backup" in warnings_of(api, trial)


@pytest.mark.parametrize(("name", "amendment"), [("larger", LARGER), ("added", ADDED)])
def test_a_list_that_needs_a_lost_amendment_waits_for_it(disaster, name, amendment):
    api, trial, was = disaster[0], disaster[1][name], disaster[2][name]
    assert "make it again first" in problem(enter(api, trial, was["list"]), 409)["detail"]
    act(api, trial, "amendments", **amendment).raise_for_status()
    recover(api, trial, was)
    go_on(api, trial, 100)
    assert "restored from a backup" in warnings_of(api, trial)


def test_an_added_arm_has_no_slot_in_a_cohort_that_began_before_its_amendment(disaster):
    api, trial = disaster[0], disaster[1]["added late"]
    act(api, trial, "amendments", **ADDED).raise_for_status()
    refusal = problem(enter(api, trial, "participant,arm\nnew,D\n"), 409)
    assert "'D' was added after cohort 1 began" in refusal["detail"]
    assert enter(api, trial, "participant,arm,cohort\nnew,D,2\n").json()["entered"] == 1


def test_an_arm_with_its_own_stages_is_added_again_in_its_turn(disaster):
    api, trials, stories = disaster
    trial, was = trials["added to stages"], stories["added to stages"]
    assert "the cohorts before its first" in problem(enter(api, trial, was["list"]), 409)["detail"]
    enter(api, trial, "\n".join(was["list"].splitlines()[:31])).raise_for_status()
    act(api, trial, "amendments", **ARM).raise_for_status()
    recover(api, trial, was)
    assert api.ok("GET", trial)["state"] == was["state"] == "finished"
    assert api.get(f"{trial}/looks.csv").text.splitlines()[-5:] == was["looks"].splitlines()[-5:]

    early = trials["added too early"]
    act(api, early, "amendments", **ARM).raise_for_status()
    assert enter(api, early, stories["added too early"]["list"]).status_code == 409


def test_the_end_of_a_stage_is_not_guessed(disaster):
    api, trial = disaster[0], disaster[1]["no cohorts"]
    rows = [",".join(row[:2]) for row in csv.reader(io.StringIO(disaster[2]["no cohorts"]["list"]))]
    assert "give each row the `cohort`" in problem(enter(api, trial, "\n".join(rows)), 409)["detail"]
    assert enter(api, trial, "\n".join(rows[:25])).json() == {"entered": 19, "unchanged": 5}


def test_a_list_may_follow_an_end_that_came_while_the_trial_was_held(disaster):
    api, trial, was = disaster[0], disaster[1]["outcomes first"], disaster[2]["outcomes first"]
    assert act(api, trial, "close").json()["state"] == "finished"
    recover(api, trial, was)
    assert "lost allocations again" in warnings_of(api, trial)


def test_a_long_list_of_misspelt_arms_is_read_no_further_than_the_limit(disaster):
    rows = "".join(f"new-{number},Z\n" for number in range(3_000))
    refusal = problem(enter(disaster[0], disaster[1]["pattern"], f"participant,arm\n{rows}"), 409)
    assert refusal["error_count"] == MOST_FAULTS


def test_ids_that_lost_their_zeros_are_refused(disaster):
    api, trial = disaster[0], disaster[1]["respelled"]
    (arm,) = [slot["arm"] for slot in slots(api, trial, "001")]
    for text in (f"participant,arm\n1,{arm}\n2,B\n", f"participant,arm,sequence\n1,{arm},1\n2,B,2\n"):
        assert "'1' looks like '001'" in problem(enter(api, trial, text), 409)["detail"]
    assert enter(api, trial, "participant,arm,sequence\n1,A,2\n").json()["entered"] == 1
    assert "pattern" in problem(enter(api, disaster[1]["pattern"], "participant,arm\n2,B\n"), 409)["detail"]


def test_a_list_is_read_as_excel_r_and_windows_save_it(disaster, tmp_path):
    api, trial = disaster[0], disaster[1]["saved"]

    def as_workbook(*row):
        book, body = openpyxl.Workbook(), io.BytesIO()
        for cells in (("participant", "arm", "enrolled_at", "site"), row):
            book.active.append(cells)
        book.save(body)
        path = f"{trial}/restore/allocations?reason=from the EDC"
        return api.post(path, content=body.getvalue(), headers={"Content-Type": XLSX})

    refusal = problem(as_workbook("002", "A", None, date(2025, 1, 2)), 422)
    assert refusal["detail"].startswith("row 2, column 'site': holds a date")
    assert as_workbook("002", "A", date(2025, 3, 31), "Leeds").json()["entered"] == 1
    enter(api, trial, '"participant","arm","sequence","site"\n"003","B",3.0,NA\n').raise_for_status()
    (file := tmp_path / "list.csv").write_text("participant;arm;site;Stage\n004;C;Zürich;1\n", "windows-1252")
    arguments = "lost-allocations", trial.rpartition("/")[2], file, "--reason=EDC", "--charset=windows-1252"
    assert "the column 'Stage' was not read" in run(api.service.settings, *arguments, api=api).output
    assert [slot["site"] for slot in api.pages(f"{trial}/allocations")] == [None, "Leeds", None, "Zürich"]
    history = api.ok("GET", f"{trial}/participants/record?participant=002")["history"]
    assert history[0]["details"]["timing"]["enrolled_at"].startswith("2025-03-31")
