"""What the blinded roles of a trials unit are shown. The data are invented."""

import pytest

from tests.api.trials import events, problem
from tests.builders import document

ARMS = ["Zeta-one", "Zeta-two"]


@pytest.fixture
def trial(api):
    trial = api.create(document(ARMS, blinded=True))
    for participant, site in (("1", "Leeds"), ("2", "York")):
        api.ok("POST", f"{trial}/next-allocation", json={"participants": [participant], "site": site})
    api.report(trial, {"1": {"x": 1.5, "y": None}, "2": {"x": 2.5}}).raise_for_status()
    return trial


def test_an_investigator_unblinds_one_of_their_own_and_can_list_no_arm(api, trial):
    doctor, address = api.role("investigator", trial, sites=["Leeds"]), f"{trial}/participants/unblind"
    ours, theirs = ({"participant": each, "reason": "anaphylaxis"} for each in "12")
    assert "Zeta" not in api.post(f"{address}?dry_run=true", json=ours, headers=doctor).text
    problem(api.post(address, json=theirs, headers=doctor), 422)
    told = api.ok("POST", address, json=ours, headers=doctor)
    assert told["arm"] == api.pages(f"{trial}/allocations")[0]["arm"]
    assert [event["by"]["role"] for event in events(api, trial, "participant.unblinded")] == ["investigator"]
    for route in ("allocations", "allocations.csv", "participants/record?participant=1"):
        assert "Zeta" not in api.get(f"{trial}/{route}", headers=doctor).raise_for_status().text


def test_the_export_of_values_has_no_arm_keeps_to_the_readers_sites_and_uploads_again(api, trial):
    manager, monitor = api.role("data-manager", trial), api.role("monitor", trial, sites=["york"])
    whole, york = (api.get(f"{trial}/values.csv", headers=each).text for each in (manager, monitor))
    header, *rows = whole.removeprefix("\ufeff").splitlines()
    assert header == "participant,sequence,x,y,_site,_state,_withdrawal_reason,_deviation"
    assert rows == ["1,1,1.5,NA,Leeds,enrolled,,none", "2,2,2.5,,York,enrolled,,none"]
    assert york.splitlines()[1:] == rows[1:]
    assert [event["by"]["role"] for event in events(api, trial, "data.exported")] == [
        "data-manager",
        "monitor",
    ]
    again = api.ok("POST", f"{trial}/outcomes", content=whole, headers=manager | {"Content-Type": "text/csv"})
    assert (again["recorded"], again["unchanged"]) == (0, 3)


def test_a_blinded_data_manager_neither_reads_nor_changes_which_code_is_which_arm(api, trial):
    arm = {"column": "kit", "labels": {"K1": "Zeta-one", "K2": "Zeta-two"}}
    api.ok("PUT", f"{trial}/mapping", json={"arm": arm})
    manager, swapped = api.role("data-manager", trial), arm | {"labels": {"K1": "Zeta-two"}}
    replies = [
        api.get(f"{trial}/mapping", headers=manager),
        api.put(f"{trial}/mapping", json={"participant": "id", "arm": swapped}, headers=manager),
        api.post(
            f"{trial}/mapping/proposal",
            content="id,kit,x,y\n1,K1,1,2\n2,K2,3,4\n",
            headers=manager | {"Content-Type": "text/csv"},
        ),
    ]
    assert not [reply.url for reply in replies[:2] if "Zeta" in reply.raise_for_status().text]
    assert "Zeta" not in str(replies[2].raise_for_status().json()["mapping"])
    assert api.ok("GET", f"{trial}/mapping") == {"participant": "id", "arm": arm}
