"""What is checked of a participant before they are allocated. The data are invented."""

import re

import pytest

from tests.api.trials import act, events, problem
from tests.builders import document
from tests.cli.remote import id_of, runner
from tests.web.drafting import Opened, begun
from tests.web.invented import confirmed, secret, visitor, words

CRITERIA = ["Has consented, in writing; not by proxy", "Aged 18 or over"]
SCORE = {"name": "score", "type": "number", "range": [0, 100]}


def ask(api, trial, *people, **body):
    return api.post(f"{trial}/next-allocation", json={"participants": list(people) or None} | body)


def test_no_one_is_allocated_unless_the_criteria_are_confirmed(api):
    trial = api.create(document(criteria=CRITERIA))
    for body in ({}, {"eligible": False}, {"eligible": "yes"}):
        assert problem(ask(api, trial, "1", **body), 422)["errors"][0]["field"] == "eligible"
    assert problem(ask(api, trial, eligible=True), 422)["errors"][0]["field"] == "participants"
    assert api.ok("GET", trial)["state"] == "draft"
    first = ask(api, trial, "1", eligible=True).json()
    assert ask(api, trial, "1").json() == first
    problem(ask(api, trial, "1", "2"), 422)
    assert [event["details"]["eligible"] for event in events(api, trial, "participants.enrolled")] == [True]
    problem(ask(api, api.create(document()), "1", eligible=False), 422)


@pytest.mark.parametrize(
    ("fields", "place"),
    [
        ({"criteria": ["Adult", "adult"]}, "criteria[1]"),
        ({"criteria": ["Adult"], "allocation": "external"}, "criteria"),
        ({"covariates": [SCORE | {"range": [5, 5]}]}, "covariates[0].range"),
        ({"covariates": [{"name": "sex", "levels": ["f", "m"], "range": [0, 1]}]}, "covariates[0].range"),
    ],
)
def test_a_senseless_check_is_refused(api, fields, place):
    assert [e["field"] for e in problem(api.post("/trials", json=document(**fields)), 422)["errors"]] == [
        place
    ]


def test_a_baseline_outside_its_range_is_refused_by_every_way_in(api):
    trial = api.create(document(covariates=[SCORE]))
    refused = problem(ask(api, trial, {"participant": "1", "baseline": {"score": -999}}), 422)
    assert "outside its range" in refused["detail"]
    assert ask(api, trial, {"participant": "1", "baseline": {"score": 0}}, "2").json()["unallocated"] == []
    late = {"outcomes": [{"participant": "2", "baseline": {"score": 101}}]}
    file = {"content": "participant,x,score\n2,1,101\n", "headers": {"Content-Type": "text/csv"}}
    for sent in ({"json": late}, file):
        assert "outside its range" in problem(api.post(f"{trial}/outcomes", **sent), 422)["detail"]
    assert "from 0, up to 100" in words(api.get(f"/ui{trial}/protocol"))


@pytest.mark.slow
def test_criteria_are_typed_ticked_and_amended(api, monkeypatch, capsys):
    with visitor(api, secret(api.role("statistician"))) as client:
        trial = begun(client, document=document())
        many = [f"{n} " + "long " * 30 + "statement" for n in range(50)]
        for typed in (many, CRITERIA):
            Opened(client, trial, "conduct").send({"trial.criteria": "\r\n".join(typed)})
            assert api.ok("GET", trial)["definition"]["criteria"] == typed
        assert CRITERIA[0] in words(client.get(f"/ui{trial}/protocol"))

        page = f"/ui{trial}/allocate"
        ticks = dict.fromkeys(re.findall(r'name="(criterion-\w+)"', client.get(page).text), "on")
        one = client.submit(page, participant="1", **dict([*ticks.items()][:1]))
        assert (one.status_code, one.text.lower().count("unless this is true")) == (422, 1)
        assert confirmed(client, client.submit(page, participant="1", **ticks)).status_code == 303

        question = client.submit(page, participant="2", **ticks)
        act(api, trial, "amendments", criteria=[CRITERIA[0], "Aged 21 or over"]).raise_for_status()
        assert confirmed(client, question).status_code == 422
        amending = client.submit(f"/ui{trial}/amend", criteria="Adult\r\n", reason="Simpler")
        assert "Aged 21 or over) to (Adult)" in words(amending)
    assert runner(api, monkeypatch, capsys)("allocate", id_of(trial), "2", "--eligible").out.startswith("2\t")
