"""The code on a slip finds its participant, however it is typed."""

import pytest

from tests.api.trials import act, events, problem
from tests.builders import document


def typings(code):
    misread = code.replace("0", "O").replace("1", "l")
    return code, code.replace("-", ""), code.lower().replace("-", " "), code.replace("-", "\u2011"), misread


@pytest.fixture
def trial(api):
    trial = api.create(document(blinded=True))
    for participant, site in (("ours", "Leeds"), ("theirs", "York")):
        api.ok("POST", f"{trial}/next-allocation", json={"participants": [participant], "site": site})
    return trial


def test_unblinding_takes_a_whole_code_of_the_tokens_own_site(api, trial):
    (ours, theirs), headers = (
        api.pages(f"{trial}/allocations"),
        api.role("pharmacist", trial, sites=["Leeds"]),
    )

    def unblind(typed):
        request = {"participant": typed, "reason": "anaphylaxis"}
        return api.post(f"{trial}/participants/unblind", json=request, headers=headers)

    assert [unblind(typed).json() for typed in typings(ours["code"])] == [ours] * 5
    for typed in (theirs["code"], ours["code"][:-1], "-"):
        assert "unknown participant" in problem(unblind(typed), 422)["detail"]
    assert [event["details"] for event in events(api, trial, "participant.unblinded")] == [
        {"participant": "ours"}
    ] * 5
    problem(act(api, trial, "participants/void", participant=ours["code"]), 422)


def test_search_takes_a_code_or_a_part_of_one(api, trial):
    ours, _ = api.pages(f"{trial}/allocations")
    for typed in (*typings(ours["code"]), ours["code"].replace("-", "")[2:]):
        assert api.ok("GET", f"{trial}/allocations", params={"search": typed})["items"] == [ours]
        assert ours["code"] in api.get(f"/ui{trial}/participants", params={"search": typed}).text
    assert api.ok("GET", f"{trial}/allocations", params={"search": "%"})["items"] == []
