"""The REDCap link against a stand-in that speaks the export API. The records are invented."""

import logging
import time
from urllib.parse import parse_qsl

import pytest

from tests.builders import document
from tests.cli.remote import id_of, runner
from tests.stand_in import stand_in

TOKEN = "0123456789ABCDEF0123456789ABCDEF"
DOWN = (503, "text/html", b"<h1>Maintenance</h1>")
WRONG_TOKEN = (403, "application/json", b'{"error": "The API token %s is not valid"}' % TOKEN.encode())


def records(*values):
    rows = "".join(f"{n},baseline_arm_1,99\n{n},week_4_arm_1,{value}\n" for n, value in enumerate(values, 1))
    return 200, "text/csv; charset=utf-8", f"record_id,redcap_event_name,x\n{rows}".encode()


@pytest.fixture
def trial(api):
    trial = api.create(document())
    api.allocate(trial, "1", "2")
    mapping = {"participant": "record_id", "endpoints": {"x": {"event": "week_4_arm_1"}}}
    api.ok("PUT", f"{trial}/mapping", json=mapping)
    return trial


@pytest.fixture
def sync(api, trial, monkeypatch, capsys, caplog):
    """Runs the command against a REDCap that gives these replies in turn. Gives the run and the forms."""
    run = runner(api, monkeypatch, capsys)
    edc = api.role("edc", trial)["Authorization"].removeprefix("Bearer ")
    monkeypatch.setattr("app.retries.sleep", lambda seconds: None)
    monkeypatch.setattr("app.cli.redcap.sleep", lambda seconds: None)
    caplog.set_level(logging.DEBUG)

    def sync(replies, *options):
        forms = []

        def redcap(method, path, headers, body):
            forms.append(dict(parse_qsl(body.decode())))
            reply = replies[len(forms) - 1]
            return time.sleep(0.3) if reply == "slow" else reply

        with stand_in(redcap) as url:
            monkeypatch.setenv("PSITRIAL_REDCAP_URL", f"{url}/api/")
            monkeypatch.setenv("PSITRIAL_REDCAP_TOKEN", TOKEN)
            result = run("redcap", "sync", id_of(trial), *options, token=edc)
        assert TOKEN not in result.out + result.err + caplog.text
        return result, forms

    return sync


def stored(api, trial):
    return [line.split(",")[3] for line in api.get(f"{trial}/outcomes.csv").text.splitlines()[1:]]


def test_a_pull_outlasts_a_time_out_and_an_outage_and_passes_over_the_only_screened(api, trial, sync):
    options = ("--timeout", "0.2", "--field", "record_id", "--field", "x", "--filter-logic", "[ok]=1")
    result, forms = sync(["slow", DOWN, records(".34", "", "")], *options)
    assert (result.code, stored(api, trial)) == (0, ["0.34", ""])
    assert "passed over: 1, first '3'" in result.err
    expected = {"token": TOKEN, "content": "record", "format": "csv", "type": "flat", "fields[1]": "x"}
    assert forms[-1].items() >= (expected | {"filterLogic": "[ok]=1"}).items()


def test_at_an_interval_a_later_pull_repairs_what_was_missed(api, trial, sync):
    replies = [records(1, ""), *[DOWN] * 5, records(1, "typo"), records(1, 2), WRONG_TOKEN]
    result, forms = sync(replies, "--every", "60")
    assert (result.code, len(forms), stored(api, trial)) == (1, len(replies), ["1.0", "2.0"])
    assert "'typo' is not a number" in result.err and "[token] is not valid" in result.err


@pytest.mark.parametrize(
    ("replies", "message"),
    [
        ([DOWN] * 5, "REDCap answered 503"),
        ([None] * 5, "no answer from REDCap"),
        ([(200, "text/html", b"<html>Log in</html>")], "check its API address"),
        ([(302, "text/html", b"")], "check its API address"),
    ],
)
def test_a_failed_pull_says_why_and_records_nothing(api, trial, sync, replies, message):
    result, forms = sync(replies)
    assert (result.code, len(forms), message in result.err) == (1, len(replies), True)
    assert stored(api, trial) == ["", ""]


def test_an_empty_project_is_not_an_error(sync):
    assert sync([(200, "text/csv", b"\n")])[0][:2] == (0, "REDCap has no records to export.\n")


def test_a_standing_reason_for_every_future_change_is_refused(sync):
    result, forms = sync([], "--every", "60", "--reason", "Whatever changes")
    assert (result.code, forms) == (1, [])
