"""After a restore no one gets a second arm, and no revoked token works again."""

import csv
import io
import sqlite3
from contextlib import closing, contextmanager

import pytest
from typer.testing import CliRunner

from psitrial.certificates.verify import verify
from psitrial.cli.main import cli
from tests.api.test_strata import ask, given, people, stratified
from tests.api.trials import CLEAR, LEVEL, TIED, act, finished, problem, slots
from tests.builders import document
from tests.freezing.frozen import RELEASES
from tests.serving import ADMIN_TOKEN, connected, environment, fresh_settings, invented

pytestmark = [pytest.mark.slow, pytest.mark.database]
CSV = {"Content-Type": "text/csv"}


def run(settings, *arguments, api=None):
    remote = {"PSITRIAL_URL": str(api.base_url), "PSITRIAL_TOKEN": ADMIN_TOKEN} if api else {}
    return CliRunner().invoke(cli, list(map(str, arguments)), env=environment(settings) | remote)


def listed(api, trial):
    return api.get(f"{trial}/allocations.csv").text


def enter(api, trial, text):
    return api.post(f"{trial}/restore/allocations?reason=from the EDC", content=text.encode(), headers=CSV)


def resume(api, trial, allocated, **more):
    """Unless told otherwise, it confirms the closures that the trial has, and that it had not ended."""
    confirmed = {"closed_arms": api.ok("GET", f"{trial}/restore")["closed_arms"], "ended": False} | more
    return act(api, trial, "restore/resume", allocated=allocated, reason="the disk failed", **confirmed)


@contextmanager
def restored(backup, folder):
    with fresh_settings(folder) as settings:
        assert run(settings, "restore", backup).exit_code == 0
        assert "already" in (again := str(run(settings, "restore", backup).exception)) or "exists" in again
        with connected(settings) as api:
            yield api


@pytest.fixture(scope="module")
def disaster(tmp_path_factory):
    """Trials as they were before the loss, by name, and a server on the backup that was made earlier."""
    folder, was = tmp_path_factory.mktemp("restore"), {}
    with fresh_settings(folder / "data") as settings, connected(settings) as api:
        trials = {
            name: api.create(document(blinded=name == "blinded")) for name in ("open", "blinded", "refused")
        }
        trials |= {"strata": api.create(stratified()), "short": api.create(document(max_participants=6))}
        trials |= {"draft": api.create(document()), "done": finished(api)}
        for name in ("open", "blinded", "refused"):
            slots(api, trials[name], "1", "2")
        given(api, trials["strata"], people(3))
        slots(api, trials["short"])
        was["tokens"] = {role: api.role(role, trials["open"]) for role in ("edc", "pharmacist")}
        assert run(settings, "backup", folder / "backup").exit_code == 0

        was["ids"] = {token["role"]: token["id"] for token in api.pages("/tokens")}
        api.ok("DELETE", f"/tokens/{was['ids']['pharmacist']}")
        for name in ("open", "blinded", "refused"):
            api.report(trials[name], dict.fromkeys("12", LEVEL))
            api.play(trials[name], invented(TIED), cohorts=2)
            slots(api, trials[name], "late", "later")
        given(api, trials["strata"], people(27, 3))
        slots(api, trials["draft"], "first")
        was |= {name: listed(api, trial) for name, trial in trials.items()}
        was["outcomes"] = api.get(f"{trials['open']}/outcomes.csv").content
        was["looks"], was["bundle"] = (
            api.get(f"{trials['open']}/looks.csv").text,
            api.get(f"{trials['done']}/certificate/bundle").content,
        )
    with restored(folder / "backup", folder / "restored") as api:
        yield api, trials, was


def warnings_of(api, trial):
    assert (
        verify(api.get(f"{trial}/certificate/bundle").content, api.get("/signing-key").content).failure
        is None
    )
    assert api.ok("GET", f"{trial}/audit/check")["problems"] == []
    return " ".join(api.ok("GET", f"{trial}/certificate")["warnings"])


def test_a_trial_is_held_until_its_allocations_are_back_and_its_tokens_reviewed(disaster, tmp_path):
    (api, trials, was), trial = disaster, disaster[1]["open"]
    settings, trial_id = api.service.settings, trial.rpartition("/")[2]
    assert (
        "restored"
        in problem(api.post(f"{trial}/next-allocation", json={"participants": ["late"]}), 409)["detail"]
    )
    assert [slot["sequence"] for slot in slots(api, trial, "1", "2")] == [1, 2]
    assert {api.get(trial, headers=token).status_code for token in was["tokens"].values()} == {401}
    assert "has 2 allocations" in problem(resume(api, trial, 20), 409)["detail"]

    (file := tmp_path / "list.csv").write_text(was["open"])
    for said in ("Entered again: 18. There already: 2.", "Entered again: 0. There already: 20."):
        assert (
            said in run(settings, "lost-allocations", trial_id, file, "--reason=from the EDC", api=api).output
        )
    assert listed(api, trial) == was["open"]
    api.ok("POST", f"{trial}/outcomes", content=was["outcomes"], headers=CSV)
    assert api.get(f"{trial}/looks.csv").text == was["looks"]

    assert "'the edc' and 'the pharmacist'" in problem(resume(api, trial, 20), 409)["detail"]
    ids = was["ids"]
    shown = run(settings, "tokens", "--confirm", ids["edc"], "--revoke", ids["pharmacist"], api=api).output
    assert [line.split("\t")[1] for line in shown.splitlines()] == ["issued", "revoked"]
    assert [api.get(trial, headers=token).status_code for token in was["tokens"].values()] == [200, 401]
    command = "resume", trial_id, "--allocated=20", "--reason=the disk failed", "--none-closed", "--not-ended"
    assert "nothing was stored" in run(settings, *command, "--dry-run", api=api).output
    assert run(settings, *command, api=api).exit_code == 0

    problem(enter(api, trial, "participant,arm\nfavoured,A\n"), 409)
    api.report(trial, dict.fromkeys(("late", "later"), LEVEL))
    assert api.play(trial, invented(CLEAR))["status"] == "finished"
    assert "admin entered 18 lost allocations again and resumed it: the disk failed." in warnings_of(
        api, trial
    )
    assert api.ok("GET", "/audit/check")["problems"] == []
    assert api.get(f"{trials['done']}/certificate/bundle").content == was["bundle"]


@pytest.mark.parametrize("name", ["blinded", "strata", "draft"])
def test_codes_strata_and_a_start_come_back_from_a_list_in_any_order(disaster, name):
    api, trials, was = disaster
    header, *rows = was[name].splitlines()
    enter(api, trials[name], "\n".join([header, *reversed(rows)])).raise_for_status()
    resume(api, trials[name], len(rows)).raise_for_status()
    assert listed(api, trials[name]) == was[name]
    if name == "blinded":
        # Under `concurrent`, a cohort in which the list departs from the draw ends there, and so waits.
        api.report(trials[name], {row.partition(",")[0]: LEVEL for row in rows}).raise_for_status()
    more = ask(api, trials[name], people(1, 100) if name == "strata" else {"next": {}})
    assert more.json()["allocations"][0]["sequence"] == len(rows) + 1
    assert api.ok("GET", f"{trials[name]}/audit/check")["problems"] == []


def test_a_list_that_cannot_be_right_changes_nothing_and_one_of_ids_and_arms_alone_will_do(disaster):
    (api, _, was), trial = disaster, disaster[1]["refused"]
    header, *rows = was["refused"].splitlines()
    other = "B" if rows[0].startswith("1,A") else "A"
    for text, says in (
        (
            "\n".join([header, *rows[:5], *rows[6:]]),
            "row 7, column 'sequence': the next allocation is number 6",
        ),
        (f"participant,arm\n1,{other}\n", "row 2, column 'arm': '1' is in another arm"),
        ("participant,arm\nnew,Z\n", "unknown arm"),
        ("participant,arm,cohort\nnew,A,4\n", "cohort 4 cannot follow cohort 1"),
        ("participant,arm\nnew,A\nnew,B\n", "twice"),
        ("id,group\nnew,A\n", "needs the columns"),
    ):
        assert says in enter(api, trial, text).json()["detail"]
    assert api.ok("GET", trial)["participants"] == 2
    bare = [
        {key: row[key] for key in ("participant", "arm")}
        for row in csv.DictReader(io.StringIO(was["refused"]))
    ]
    assert act(api, trial, "restore/allocations", allocations=bare).json() == {"entered": 18, "unchanged": 2}
    now, then = (list(csv.DictReader(io.StringIO(text))) for text in (listed(api, trial), was["refused"]))
    # The list had no times, and those of the restore are not the randomisations'.
    assert now == [*then[:2], *(row | {"enrolled_at": ""} for row in then[2:])]


def test_a_trial_that_finishes_while_it_is_held_says_so_until_it_is_resumed(disaster):
    api, trial = disaster[0], disaster[1]["short"]
    api.report(trial, {slot["participant"]: LEVEL for slot in api.pages(f"{trial}/allocations")})
    assert "No one has yet confirmed" in warnings_of(api, trial)
    assert resume(api, trial, 6, closed_arms=["B"], ended=None).json()["held"] is False
    assert "entered 0 lost allocations" in (warnings := warnings_of(api, trial))
    assert "The closure of B had been lost, and the trial finished before" in warnings


def test_a_backup_that_the_release_made_is_held_and_runs_on(tmp_path):
    (tmp_path / "backup").mkdir()
    with closing(sqlite3.connect(tmp_path / "backup" / "psitrial.db")) as database:
        database.executescript((RELEASES[0] / "sqlite.sql").read_text(encoding="utf-8"))
    with fresh_settings(tmp_path / "data", server_url="") as settings:
        assert "Trials held: 3." in run(settings, "restore", tmp_path / "backup").output
        assert run(settings, "rotate-key", "--lost").exit_code == 0
        with connected(settings) as api:
            for token in api.pages("/tokens"):
                api.ok("DELETE", f"/tokens/{token['id']}")
            held = next(trial for trial in api.pages("/trials") if trial["state"] == "enrolling")
            trial = f"/trials/{held['id']}"
            assert enter(api, trial, "participant,arm,code\nlost,A,K1\n").json()["entered"] == 1
            resume(api, trial, held["participants"] + 1).raise_for_status()
            act(api, trial, "close", wait=False).raise_for_status()
            assert "entered 1 lost allocation again" in warnings_of(api, trial)
