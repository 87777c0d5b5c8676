from app.client import Client
from tests.api.test_strata import stratified
from tests.cli.remote import id_of, runner
from tests.serving import ADMIN_TOKEN


def test_baseline_values_go_through_the_command_and_the_client(api, monkeypatch, capsys):
    run, trial = runner(api, monkeypatch, capsys), id_of(api.create(stratified(strata=["site", "severity"])))
    ask = ("allocate", trial, "007", "--site", "Leeds", "--baseline")
    assert "a stratum is needed" in run(*ask, "age=61").err
    assert "must be a number" in run(*ask, "severity=mild", "--baseline", "age=61,5").err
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
        assert client.export(trial, "allocations").decode().splitlines()[1].endswith("Leeds,enrolled,mild")
