"""The REDCap link against a stand-in that speaks the export API. The records are invented."""

import csv
import logging

import pytest

from tests.api.test_families import TIMED, started
from tests.builders import binary, document, normal
from tests.cli.remote import id_of, runner
from tests.intake.stand_in_redcap import DOWN, GROUP, OUTAGES, TOKEN, StandInRedcap, listed
from tests.stand_in import privately_signed, stand_in

pytestmark = pytest.mark.slow

WEEK_4 = "week_4_arm_1"
WRONG_TOKEN = (403, "application/json", b'{"error": "The API token %s is not valid"}' % TOKEN.encode())
MAPPING = {
    "participant": "record_id",
    "endpoints": {"x": {"event": WEEK_4}, "ae": {"column": "events___1", "event": WEEK_4}},
}
# The dictionary, the ids, one batch, the settings and the groups.
PULL = 5


def visits(*entered, **enrolment):
    """For records 1, 2 and so on: a baseline, and what was entered at week 4, or just its x."""
    return [
        {"record_id": str(number)} | row
        for number, each in enumerate(entered, 1)
        for row in (
            {"redcap_event_name": "baseline_arm_1", "name": "Invented Name", "x": "99"} | enrolment,
            {"redcap_event_name": WEEK_4} | (each if isinstance(each, dict) else {"x": each}),
        )
    ]


def new_trial(api, mapping=MAPPING, ids="123", **fields):
    trial = api.create(document(endpoints=[normal("x"), binary("ae")], **fields))
    if ids:
        api.allocate(trial, *ids)
    api.ok("PUT", f"{trial}/mapping", json=mapping)
    return trial


@pytest.fixture
def trial(api):
    return new_trial(api)


@pytest.fixture
def sync(api, monkeypatch, capsys, caplog):
    """Runs the command with an EDC's token."""
    run = runner(api, monkeypatch, capsys)
    monkeypatch.setattr("psitrial.retries.sleep", lambda seconds: None)
    monkeypatch.setattr("psitrial.cli.redcap.sleep", lambda seconds: None)
    monkeypatch.setattr("psitrial.intake.redcap.project.sleep", lambda seconds: None)
    caplog.set_level(logging.DEBUG)

    def sync(trial, redcap, *options, tls=None):
        edc = api.role("edc", trial)["Authorization"].removeprefix("Bearer ")
        with stand_in(redcap, tls) as url:
            monkeypatch.setenv("PSITRIAL_REDCAP_URL", f"{url}/api/")
            monkeypatch.setenv("PSITRIAL_REDCAP_TOKEN", TOKEN)
            result = run("redcap", "sync", id_of(trial), *options, token=edc)
        assert TOKEN not in result.out + result.err + caplog.text
        return result

    return sync


def stored(api, trial, column="x"):
    return [row[column] for row in csv.DictReader(api.get(f"{trial}/outcomes.csv").text.splitlines())]


def test_only_the_mapped_fields_are_pulled_in_batches_with_a_decimal_point(api, trial, sync):
    rows = visits({"x": "1,234", "comment": "a stray \udc92 byte"}, ",5", "", "")
    rows.append({"record_id": "3", "redcap_event_name": "diary_arm_1", "redcap_repeat_instance": "1"})
    redcap = StandInRedcap(rows)
    result = sync(trial, redcap, "--batch-size", "2")
    assert (result.code, stored(api, trial)) == (0, ["1.234", "0.5", ""])
    assert "passed over: 1, first '4'" in result.err
    ids, *batches = [form for form in redcap.requests if form["content"] == "record"]
    assert listed(ids, "fields") == ["record_id"]
    assert [listed(form, "records") for form in batches] == [["1", "2"], ["3", "4"]]
    assert listed(batches[0], "fields") == ["record_id", "x", "events", "safety_complete"]
    assert batches[0]["decimalCharacter"] == "."


def test_a_mapping_with_decimal_commas_gets_them(api, sync):
    trial = new_trial(api, MAPPING | {"decimal": ","})
    assert sync(trial, StandInRedcap(visits("1,234"))).code == 0
    assert stored(api, trial) == ["1.234", "", ""]


def test_fields_and_logic_narrow_a_pull(api, trial, sync):
    redcap = StandInRedcap(visits({"x": "1", "assessed": "1"}, "2"))
    assert sync(trial, redcap, "--field", "x", "--filter-logic", "[assessed]=1").code == 0
    assert (stored(api, trial), listed(redcap.requests[2], "fields")) == (["1.0", "", ""], ["record_id", "x"])
    assert '"fields" are not valid' in sync(trial, redcap, "--field", "y").err


def test_logic_picks_records_and_keeps_their_later_visits(api, trial, sync):
    rows = visits("1", "2")
    rows[0]["group"] = "1"
    assert sync(trial, StandInRedcap(rows), "--filter-logic", "[group]=1").code == 0
    assert stored(api, trial) == ["1.0", "", ""]


def test_a_token_that_sees_one_site_is_told_so(api, trial, sync):
    rows = [row | {GROUP: f"site_{row['record_id']}"} for row in visits("1", "2")]
    assert "only that site's" in sync(trial, StandInRedcap(rows, tokens_group="site_1")).err
    assert stored(api, trial) == ["1.0", "", ""]
    assert (
        "If so, the token's user"
        in sync(trial, StandInRedcap(rows, tokens_group="site_1", may_list_groups=False)).err
    )
    for redcap in (StandInRedcap(rows, may_list_groups=False), StandInRedcap(visits("1"))):
        assert "access group" not in sync(trial, redcap).err


def test_every_request_is_paced_well_within_redcaps_limit(trial, sync, monkeypatch):
    pauses, redcap = [], StandInRedcap(visits("1", "2", "3"), mishaps={3: DOWN})
    monkeypatch.setattr("psitrial.intake.redcap.project.sleep", pauses.append)
    assert sync(trial, redcap, "--batch-size", "1").code == 0
    assert len(pauses) == len(redcap.requests) and 60 / min(pauses) <= 300


def test_a_private_authority_is_named_as_the_cause_until_it_is_trusted(
    api, trial, sync, tmp_path, monkeypatch
):
    (tls, authority), redcap = privately_signed(tmp_path), StandInRedcap(visits("1"))
    refused = sync(trial, redcap, "--every", "1", tls=tls)
    assert (refused.code, "certificate of 127.0.0.1 is not trusted" in refused.err, redcap.requests) == (
        1,
        True,
        [],
    )
    monkeypatch.setenv("SSL_CERT_FILE", str(authority))
    assert (sync(trial, redcap, tls=tls).code, stored(api, trial)) == (0, ["1.0", "", ""])


def test_a_checkbox_counts_once_its_form_is_filled_in_and_the_projects_codes_are_missing(api, sync):
    trial = new_trial(api, ids="123456")
    entered = [
        {"x": "NASK", "events": ["1"], "safety_complete": "0"},
        {"x": "-99", "events": ["2"], "safety_complete": "2"},
        {"events": ["-99"], "safety_complete": "2"},
        {"safety_complete": "1"},
        {"safety_complete": "0"},
        {},
        {},
    ]
    result = sync(trial, StandInRedcap(visits(*entered)))
    assert (result.code, stored(api, trial)[:3]) == (0, ["NA", "NA", ""])
    assert stored(api, trial, "ae") == ["1.0", "0.0", "NA", "0.0", "", ""]
    assert "'safety' is incomplete: 1 rows, first of record '5'" in result.err


def test_the_mapping_may_say_otherwise_when_a_checkbox_counts(api, sync):
    ae = {"column": "events___1", "event": WEEK_4, "where": {"assessed": "1"}}
    trial = new_trial(api, MAPPING | {"endpoints": {"ae": ae, "x": {"event": WEEK_4}}})
    assert sync(trial, StandInRedcap(visits({"assessed": "1", "safety_complete": "0"}, {}))).code == 0
    assert stored(api, trial, "ae") == ["0.0", "", ""]


@pytest.mark.parametrize("outage", OUTAGES)
def test_an_outage_that_claims_success_is_tried_again_at_every_step(api, trial, sync, outage):
    redcap = StandInRedcap(visits("1", "2"), mishaps=dict.fromkeys(range(1, 2 * PULL, 2), OUTAGES[outage]))
    assert (sync(trial, redcap).code, len(redcap.requests)) == (0, 2 * PULL)
    assert stored(api, trial) == ["1.0", "2.0", ""]


def test_a_pull_outlasts_a_time_out(api, trial, sync):
    assert sync(trial, StandInRedcap(visits("1"), mishaps={1: "slow", 2: DOWN}), "--timeout", "0.2").code == 0
    assert stored(api, trial) == ["1.0", "", ""]


def test_at_an_interval_a_later_pull_repairs_what_was_missed(api, trial, sync):
    redcap = StandInRedcap(visits("1", ""))
    redcap.mishaps = dict.fromkeys(range(PULL + 1, PULL + 6), OUTAGES["a page"]) | {
        PULL + 6: lambda: redcap.rows[3].update(x="typo"),
        2 * PULL + 6: lambda: redcap.rows[3].update(x="2"),
        3 * PULL + 6: WRONG_TOKEN,
    }
    result = sync(trial, redcap, "--every", "60")
    assert (result.code, len(redcap.requests), stored(api, trial)) == (1, 3 * PULL + 6, ["1.0", "2.0", ""])
    assert "it may be offline" in result.err and "[token] is not valid" in result.err
    assert "record '2', column 'x': 'typo' is not a number" in result.err


@pytest.mark.parametrize(
    ("mishaps", "message"),
    [
        (dict.fromkeys(range(1, 6), DOWN), "REDCap answered 503"),
        (dict.fromkeys(range(1, 6)), "no answer from REDCap"),
        (dict.fromkeys(range(2, 7), OUTAGES["no bytes"]), "an empty reply"),
        (dict.fromkeys(range(3, 8), (200, "text/csv", b"\n")), "an empty reply"),
        (dict.fromkeys(range(3, 8), OUTAGES["the database"]), "could not connect"),
        ({1: (302, "text/html", b"")}, "check its API address"),
    ],
)
def test_a_failed_pull_says_why_and_records_nothing(api, trial, sync, mishaps, message):
    result = sync(trial, redcap := StandInRedcap(visits("1"), mishaps=mishaps))
    assert (result.code, len(redcap.requests), message in result.err) == (1, max(mishaps), True)
    assert stored(api, trial) == ["", "", ""]


def test_de_identified_rights_are_named_when_they_lose_a_field_or_hash_the_ids(api, sync):
    trial = new_trial(api, {"participant": "record_id", "endpoints": {"x": "typed"}})
    result = sync(trial, StandInRedcap(visits({"typed": "1"}), is_de_identified=True))
    assert result.code == 1 and "left out 'typed'" in result.err and "de-identified" in result.err
    result = sync(trial, StandInRedcap(visits("1"), is_de_identified=True, id_is_identifier=True))
    assert result.code == 1 and "hashed the record ids" in result.err and "de-identified" in result.err


def test_true_ids_may_look_hashed(api, sync):
    trial = new_trial(api, ids=[long_id := "0123456789abcdef" * 2])
    rows = [row | {"record_id": long_id} for row in visits("1")]
    assert (sync(trial, StandInRedcap(rows)).code, stored(api, trial)) == (0, ["1.0"])


def test_keep_going_records_everyone_else_and_reports_the_rest(api, trial, sync):
    redcap = StandInRedcap(visits("1", "2", "3"))
    sync(trial, redcap)
    event = {"events": ["1"], "safety_complete": "2"}
    redcap.rows = visits({"x": "typo"} | event, {"x": "2,5"} | event, {"x": "3"} | event, "4")
    assert (sync(trial, redcap).code, stored(api, trial, "ae")) == (1, ["", "", ""])
    result = sync(trial, redcap, "--keep-going")
    assert (result.code, stored(api, trial), stored(api, trial, "ae")) == (
        1,
        ["1.0", "2.0", "3.0"],
        ["", "", "1.0"],
    )
    assert all(f"refused: record '{record}'" in result.out for record in "124")


def test_keep_going_leaves_an_external_trials_order_alone(api, sync):
    arm = {"column": "group", "labels": {"1": "A", "2": "B"}}
    trial = new_trial(api, MAPPING | {"arm": arm}, ids="", allocation="external")
    redcap = StandInRedcap(visits("1", "typo", "3", "4", "5", group="1"))
    redcap.rows[6]["group"] = "7"
    assert sync(trial, redcap, "--keep-going", "--in-enrolment-order").code == 1
    assert stored(api, trial) == ["1.0", "", "3.0"]
    redcap.rows = visits("1", "2", "3", "4", "5", group="1")
    assert sync(trial, redcap, "--keep-going", "--in-enrolment-order").code == 0
    assert stored(api, trial, "participant") == stored(api, trial, "sequence") == list("12345")


def test_a_blinded_link_never_pulls_the_arm(api, sync):
    trial = new_trial(api, MAPPING | {"arm": "group"}, blinded=True)
    assert sync(trial, redcap := StandInRedcap(visits("1"))).code == 0
    assert "group" not in listed(redcap.requests[2], "fields")


def test_a_trial_without_a_mapping_is_told_the_record_id(api, sync):
    assert "its record id, 'record_id'" in sync(new_trial(api, {}), StandInRedcap(visits("1"))).err


def test_an_empty_project_is_not_an_error(trial, sync):
    assert sync(trial, StandInRedcap())[:2] == (0, "REDCap has no records to export.\n")


@pytest.mark.parametrize(
    "option", [("--reason", "Whatever changes"), ("--new-ids",), ("--absent", "missing")]
)
def test_a_standing_decision_about_every_future_pull_is_refused(trial, sync, option):
    assert (sync(trial, redcap := StandInRedcap(), "--every", "60", *option).code, redcap.requests) == (1, [])


def test_a_baseline_value_and_both_columns_of_a_time_to_an_event_are_pulled(api, sync):
    trial = started(api, TIMED, covariates=[{"name": "age", "type": "number"}])
    mapping = {
        "participant": "record_id",
        "baseline": {"age": {"column": "x", "event": "baseline_arm_1"}},
        "endpoints": {"os": {"time": "x", "event_flag": "assessed", "event": WEEK_4}},
    }
    api.ok("PUT", f"{trial}/mapping", json=mapping)
    entered = [{"x": time, "assessed": flag} for time, flag in (("20", "1"), ("100", "0"), ("UNK", "UNK"))]
    first = sync(trial, StandInRedcap(visits(*entered, x="61")))
    assert (first.code, "missing stays pending: 'os' of '3'" in first.out + first.err) == (0, True)
    assert stored(api, trial, "os")[:3] == ["20.0", "100.0", ""]
    entered[2] = {"x": "35", "assessed": "1"}
    assert sync(trial, StandInRedcap(visits(*entered, x="61"))).code == 0
    assert [stored(api, trial, column)[:3] for column in ("age", "os", "os_event")] == [
        ["61.0"] * 3,
        ["20.0", "100.0", "35.0"],
        ["1.0", "0.0", "1.0"],
    ]
