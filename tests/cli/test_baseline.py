from psitrial.client import Client
from tests.api.test_families import GRADED, TIMED, started
from tests.api.test_strata import stratified
from tests.api.trials import CLEAR, LEVEL
from tests.builders import document
from tests.cli.remote import id_of, runner
from tests.serving import ADMIN_TOKEN, invented


def test_baseline_values_go_through_the_command_and_the_client(api, monkeypatch, capsys):
    run, trial = runner(api, monkeypatch, capsys), id_of(api.create(stratified(strata=["site", "severity"])))
    ask = ("allocate", trial, "007", "--site", "Leeds", "--baseline")
    assert "a stratum is needed" in run(*ask, "age=61").err
    assert "must be a number" in run(*ask, "severity=mild", "--baseline", "age=6,150").err
    assert "NAME=VALUE" in run(*ask, "mild").err
    assert "exactly one id" in run(*ask, "severity=mild", "008").err
    assert run(*ask, "severity=Mild", "--baseline", "age=61.5").code == 0

    with Client(str(api.base_url), ADMIN_TOKEN) as client:
        client.allocate(trial, [{"participant": "008", "baseline": {"severity": "severe"}}], site="York")
        client.record(trial, [{"participant": "008", "baseline": {"age": None}}])
        assert [slot["baseline"] for slot in client.allocations(trial)] == [
            {"age": 61.5, "severity": "mild", "site": "Leeds"},
            {"age": None, "severity": "severe", "site": "York"},
        ]
        assert len(client.balance(trial)["by_level"]) == 4
        assert (
            client.export(trial, "allocations")
            .decode()
            .splitlines()[1]
            .startswith("007,P,1,1,Leeds,enrolled,mild,")
        )


def test_a_dry_run_and_a_proposal_show_times_and_grades(api, monkeypatch, capsys, tmp_path):
    run, trial = runner(api, monkeypatch, capsys), id_of(started(api, TIMED, GRADED))
    (file := tmp_path / "os.csv").write_text("participant,os,os_event,grade\n1,20,1,Mild\n2,100,0,none\n")
    assert "1  os = event at 20\n" in run("upload", trial, file, "--dry-run").out
    assert "no event by 100  none" in run("mapping", trial, "--from", file, "--dry-run").err


def test_allocate_warns_of_a_twin_and_says_that_a_decision_is_awaited(api, monkeypatch, capsys):
    run, trial = runner(api, monkeypatch, capsys), api.create(document(stops="advised"))
    assert "'ab-4' looks like 'AB-04'" in run("allocate", id_of(trial), "AB-04", "ab-4").err
    api.report(trial, dict.fromkeys(("AB-04", "ab-4"), LEVEL)).raise_for_status()
    assert api.play(trial, invented(CLEAR))["reason"] == "decision"
    assert run("allocate", id_of(trial), "next").err.startswith("Waiting for a decision")
