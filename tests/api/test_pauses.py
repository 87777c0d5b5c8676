"""Pausing enrolment, in the whole trial or at a site. The data are invented."""

import pytest

from tests.api.test_dry_runs import hold
from tests.api.trials import CLEAR, LEVEL, act, analysis, events, external, problem, slots
from tests.builders import document
from tests.cli.remote import id_of, runner
from tests.ending.trials import verified
from tests.serving import invented
from tests.web.invented import confirmed, pdf_words, secret, visitor, words


def ask(api, trial, *ids, site=None, **options):
    return api.post(f"{trial}/next-allocation", json={"participants": list(ids), "site": site}, **options)


def test_a_pause_stops_new_allocations_and_nothing_else(api):
    trial, twin = (api.create(document(blinded=True)) for _ in range(2))
    first = slots(api, trial, "1", "2")
    assert act(api, trial, "pause?dry_run=true").json()["enrolment"] == "paused"
    assert api.ok("GET", trial)["paused"] == []
    act(api, trial, "pause", reason="Harm in B").raise_for_status()
    problem(act(api, trial, "pause"), 409)

    retry = {"headers": {"Idempotency-Key": "3"}}
    for answer in (ask(api, trial, "3", **retry).json(), api.allocate(trial)):
        assert (answer["status"], answer["reason"]) == ("waiting", "paused")
    mixed = api.allocate(trial, "1", "3")
    assert (mixed["allocations"], mixed["unallocated"]) == (first[:1], ["3"])
    api.report(trial, {"1": LEVEL}).raise_for_status()
    assert act(api, trial, "participants/unblind", participant="2").json()["arm"] == first[1]["arm"]

    assert act(api, trial, "resume").json() == {"enrolment": "open", "paused": []}
    problem(act(api, trial, "resume"), 409)
    # The twin has the same seed, so the pause has used up no slot.
    (third,) = ask(api, trial, "3", **retry).json()["allocations"]
    assert (third["sequence"], third["arm"]) == (3, slots(api, twin, "1", "2", "3")[2]["arm"])
    assert [event["reason"] for event in events(api, trial, "enrolment.paused")] == ["Harm in B"]
    assert api.ok("GET", f"{trial}/audit/check")["intact"]


def test_a_sites_pause_holds_however_it_is_named_and_outlasts_the_trials(api):
    trial = api.create(document(strata=["site"], stopping="concurrent", cohort_size=30))
    leeds, york = (api.role("edc", trial, sites=[site]) for site in ("Leeds", "York"))
    assert "Leeds" in problem(act(api, trial, "pause", site="Leds"), 422)["detail"]
    act(api, trial, "pause", site=" leeds").raise_for_status()
    for answer in (ask(api, trial, "1", site="LEEDS"), ask(api, trial, "1", headers=leeds)):
        assert answer.json()["reason"] == "paused"
    both = [{"participant": site, "baseline": {"site": site}} for site in ("Leeds", "York")]
    assert ask(api, trial, *both).json()["unallocated"] == ["Leeds"]
    assert [len(api.ok("GET", trial, headers=each)["paused"]) for each in (leeds, york)] == [1, 0]

    assert "'Leeds'" in problem(act(api, trial, "resume"), 409)["detail"]
    act(api, trial, "pause").raise_for_status()
    assert ask(api, trial, "2", headers=york).json()["reason"] == "paused"
    assert [each["site"] for each in act(api, trial, "resume").json()["paused"]] == ["Leeds"]
    assert ask(api, trial, "1", headers=leeds).json()["reason"] == "paused"
    act(api, trial, "resume", site="LEEDS").raise_for_status()
    assert ask(api, trial, "1", headers=leeds).json()["status"] == "allocated"


def test_leaving_out_the_site_is_no_way_round_its_pause(api):
    trial = api.create(document())
    ask(api, trial, "1", site="Leeds").raise_for_status()
    act(api, trial, "pause", site="Leeds").raise_for_status()
    assert problem(ask(api, trial, "2"), 422)["errors"][0]["field"] == "site"


def test_only_enrolment_that_is_ours_and_has_not_ended_can_be_paused(api):
    assert "another system" in problem(act(api, external(api), "pause"), 409)["detail"]
    trial = api.create(document())
    slots(api, trial, "1")
    for route in ("pause", "close"):
        act(api, trial, route).raise_for_status()
    assert api.allocate(trial, "2")["reason"] == "enrolment_ended"
    for route in ("pause", "resume"):
        assert "ended for good" in problem(act(api, trial, route), 409)["detail"]
    assert analysis(api, trial)["account"]["pauses"][0]["resumed_at"] is None


def test_neither_a_pause_nor_the_hold_after_a_restore_ends_the_other(api):
    trial = api.create(document())
    act(api, trial, "pause").raise_for_status()
    assert "resume-enrolment" in problem(act(api, trial, "restore/resume", allocated=0), 409)["detail"]
    hold(api, trial)
    assert act(api, trial, "resume").json() == {"enrolment": "restore", "paused": []}
    assert "after a restore" in problem(act(api, trial, "resume"), 409)["detail"]
    act(api, trial, "pause").raise_for_status()
    recovery = act(api, trial, "restore/resume", allocated=0, closed_arms=[], ended=False).json()
    assert (recovery["held"], len(recovery["paused"])) == (False, 1)
    assert api.allocate(trial, "1")["reason"] == "paused"


@pytest.mark.slow
def test_the_page_and_the_command_pause_and_the_documents_tell_of_it(api, monkeypatch, capsys):
    trial, run = api.create(document(blinded=True)), runner(api, monkeypatch, capsys)
    ask(api, trial, "1", site="Leeds").raise_for_status()
    assert "Paused: Leeds" in run("pause-enrolment", id_of(trial), "--reason=Fridge", "--site=Leeds").out
    assert "Paused: Leeds" in run("status", id_of(trial)).out
    with visitor(api, secret(api.role("statistician", trial))) as client:
        assert client.submit(f"/ui{trial}/pause", reason="Harm in B").status_code == 303
        for role in ("investigator", "pharmacist", "monitor", "reviewer"):
            page = words(api.get(f"/ui{trial}", headers=api.role(role, trial)))
            assert "has been paused since" in page and "Harm in B" not in page
        question = client.submit(f"/ui{trial}/resume", reason="Reviewed")
        assert "Leeds stays paused" in words(question)
        assert confirmed(client, question).status_code == 303
        assert "is paused" in words(client.submit(f"/ui{trial}/allocate", participant="2", site="Leeds"))
    assert "nothing" in run("resume-enrolment", id_of(trial), "--reason=Mended", "--site=Leeds").out

    api.report(trial, {"1": LEVEL}).raise_for_status()
    api.play(trial, invented(CLEAR))
    listed = [(each.site, each.reason, each.resumed_reason) for each in verified(api, trial).account.pauses]
    assert listed == [("Leeds", "Fridge", "Mended"), (None, "Harm in B", "Reviewed")]
    assert "Harm in B" in pdf_words(api.get(f"{trial}/certificate.pdf"))
    assert "Mended" in words(api.get(f"/ui{trial}/reports/final"))
