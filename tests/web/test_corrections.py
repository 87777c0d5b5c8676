"""Correcting a participant's data: nothing is done unasked, and nothing asked tells a result."""

import pytest

from psitrial.cli.remote import print_upload
from psitrial.service.web.trial.finishing import MAY_FINISH
from tests.api.test_families import TIMED, design, started, stored
from tests.api.trials import LEVEL, act, enrol, events, external, problem, slots
from tests.builders import document
from tests.web.invented import confirmed, hidden, secret, visitor, words

DEATH = {"time": 20, "event": True}


@pytest.fixture
def timed(api):
    """A trial of survival, and its EDC on the pages."""
    trial = started(api, TIMED)
    with visitor(api, secret(api.role("edc", trial))) as client:
        yield trial, client
    assert api.ok("GET", f"{trial}/audit/check")["intact"]


def so_far(days):
    return {"value.0": str(days), "value.0.event": "none"}


def after(client, question):
    return words(client.get(confirmed(client, question).headers["location"]))


def send(api, trial, reason=None, **outcome):
    return api.post(f"{trial}/outcomes", json={"outcomes": [outcome], "reason": reason})


@pytest.mark.parametrize("step", ["values", "correct-0", "void", "withdraw"])
def test_a_step_that_finishes_a_trial_is_asked_about_just_as_one_that_does_not(api, step):
    """A is far ahead of B or level with it. One of A's values is wild, or has yet to come."""
    asked, states = [], []
    for lead in (30, 0):
        trial = api.create(document("AB", blinded=True, cohort_size=8))
        given = slots(api, trial, *"12345678")
        values = {s["participant"]: dict.fromkeys("xy", lead * (s["arm"] == "A")) for s in given}
        odd = next(s for s in given if s["arm"] == "A")
        del values[odd["participant"]]
        if step in ("correct-0", "void"):
            values[odd["participant"]] = {"x": -3 * lead - 1, "y": lead}
        api.report(trial, values).raise_for_status()
        fields = {"reason": "A slip", "value.0": str(lead), "value.1": str(lead)}
        if step == "correct-0":
            fields = {"reason": "A slip", "value.0": str(lead), "previous": f'{{"x": {-3 * lead - 1}}}'}
        with visitor(api, secret(api.role("edc", trial))) as client:
            question = client.submit(f"/ui{trial}/participants/{odd['sequence']}/{step}", **fields)
            assert api.ok("GET", trial)["state"] == "enrolling"
            asked.append(words(question).partition("A slip" if step in ("void", "withdraw") else "This")[2])
            confirmed(client, question)
        states.append(api.ok("GET", trial)["state"])
    assert states == ["finished", "enrolling"]
    assert asked[0] == asked[1] and MAY_FINISH.removeprefix("This") in asked[0]


def test_in_an_open_trial_only_the_value_that_brings_on_a_look_is_asked_about(api):
    trial = external(api)
    enrol(api, trial, [(n, "AB"[n % 2], LEVEL if n < 3 else {}) for n in range(1, 5)]).raise_for_status()
    with visitor(api, secret(api.role("edc", trial))) as client:
        third, last = (
            client.submit(f"/ui{trial}/participants/{n}/values", **{"value.0": "1", "value.1": "1"})
            for n in (3, 4)
        )
    assert (third.status_code, MAY_FINISH in words(last)) == (303, True)


def test_a_preview_shows_a_changed_time_of_enrolment_and_one_value_among_many_arms(api, capsys):
    trial = api.create(design(TIMED, allocation="external"))
    api.ok("PUT", f"{trial}/mapping", json={"enrolled_at": "start"})

    def file(arms, start="2025-01-01", time=20):
        rows = [f"{n},{n},{arms[n % 2]},2025-01-01,20,1" for n in range(1, 25)]
        last = f"25,25,{arms[1]},{start},{time},1"
        return "\n".join(["participant,sequence,arm,start,os,os_event", *rows, last])

    csv = {"Content-Type": "text/csv"}
    api.ok("POST", f"{trial}/outcomes", content=file("PA"), headers=csv)
    with visitor(api, secret(api.role("statistician", trial))) as client:

        def preview(text):
            return client.submit(f"/ui{trial}/upload", {"file": ("a.csv", text)}, reason="Checked")

        unfolded = preview(file("AP", "2025-02-02", 21)).text.partition("<details")[0]
        assert "2025-02-02" in unfolded and "event at 21" in unfolded
        page = preview(file("PA", "2025-02-02"))
        assert "1 time corrected" in words(page) and MAY_FINISH in words(page)
        print_upload(
            api.ok(
                "POST",
                f"{trial}/outcomes?dry_run=true&reason=x",
                content=file("PA", "2025-02-02"),
                headers=csv,
            )
        )
        assert "25  enrolled_at = 2025-02-02" in capsys.readouterr().out
        client.submit(f"/ui{trial}/upload/confirm", previewed=hidden(page, "previewed")).raise_for_status()
        assert "in place of followed from 2025-01-01" in words(client.get(f"/ui{trial}/participants/25"))


def test_a_second_withdrawal_moves_the_censoring_that_the_first_made(api, timed):
    trial, client = timed
    api.report(trial, {"3": {"os": DEATH}})
    for name, days in (("1", 55), ("1", 55), ("1", 60), ("2", 0), ("2", 7), ("3", 30), ("3", 30)):
        act(api, trial, "participants/withdraw", participant=name, after_days=days).raise_for_status()
    refused = act(api, trial, "participants/withdraw", participant="3", after_days=40)
    assert "correct the value itself" in problem(refused, 409)["detail"]
    assert stored(api, trial, "os", "os_event")[:3] == ["60 0", "7 0", "20 1"]
    assert len(events(api, trial, "participant.withdrawn")) == 5

    assert "Correct when or why they left" in words(client.get(f"/ui{trial}/participants/1"))
    question = client.submit(f"/ui{trial}/participants/1/withdraw", reason="A slip", after_days="6")
    assert "Left after 6 days" in words(question) and "in place of no event by 60" in words(question)
    assert "os from no event by 60 to no event by 6" in after(client, question)


def test_a_time_so_far_is_shown_and_is_shortened_only_with_a_reason(api, timed):
    trial, client = timed
    address = f"/ui{trial}/participants/1/values"
    page = after(client, client.submit(address, **so_far(90)))
    assert "Recorded: os, no event by 90 so far" in page and "Values os no event by 90 so far" in page
    assert "give a reason to shorten that" in words(client.submit(address, **so_far(30)))
    problem(
        send(api, trial, participant="1", values={"os": {"time": 30, "event": False, "final": True}}), 409
    )
    page = after(client, client.submit(address, reason="Misread", **so_far(30)))
    assert "Corrected: os, no event by 30 so far (was no event by 90 so far)" in page
    assert (
        "earlier than a time" in send(api, trial, participant="1", values={"os": DEATH}).json()["warnings"][0]
    )


@pytest.mark.parametrize("typed", [{"value.0.taken-back": "on"}, so_far(15)])
def test_a_death_that_was_entered_for_the_wrong_person_is_taken_back(api, timed, typed):
    trial, client = timed
    api.report(trial, {"1": {"os": DEATH}})
    shown = hidden(client.get(f"/ui{trial}/participants/1"), "previous")
    question = client.submit(
        f"/ui{trial}/participants/1/correct-0", previous=shown, reason="Not her", **typed
    )
    assert "os taken back, from event at 20" in after(client, question)
    assert api.ok("GET", f"{trial}/participants/record?participant=1")["pending"] == ["os"]


def test_a_value_is_taken_back_only_with_a_reason_and_before_a_look_has_used_it(api):
    trial = external(api)
    enrol(api, trial, [(n, "AB"[n % 2], LEVEL) for n in range(1, 6)]).raise_for_status()
    assert (
        "a look has used it"
        in problem(send(api, trial, "x", participant="4", take_back=["x"]), 409)["detail"]
    )
    problem(send(api, trial, participant="5", take_back=["x"]), 409)
    problem(send(api, trial, "x", participant="5", take_back=["x"], previous={"x": 1}), 409)
    problem(send(api, trial, "x", participant="5", take_back=["x"], values={"x": 1}), 422)
    replies = [send(api, trial, "x", participant="5", take_back=["X"]).json() for _ in range(2)]
    assert [reply["corrected"] for reply in replies] == [1, 0]
    assert api.ok("GET", f"{trial}/participants/record?participant=5")["values"] == {"y": 0}
    assert api.ok("GET", f"{trial}/audit/check")["intact"]


@pytest.mark.parametrize("fields", [{}, {"strata": ["site"]}])
def test_a_mistyped_site_is_corrected_and_its_own_staff_then_see_the_participant(api, fields):
    trial = api.create(design(TIMED, **fields))
    for name, site in (("1", "Leds"), ("2", "Leeds")):
        api.ok("POST", f"{trial}/next-allocation", json={"participants": [name], "site": site})
    token = api.ok(
        "POST", "/tokens", json={"name": "L", "role": "edc", "trials": [trial[8:]], "sites": ["Leeds"]}
    )
    leeds = {"Authorization": f"Bearer {token['token']}"}
    problem(send(api, trial, participant="1", site="Leeds"), 409)
    away = {"outcomes": [{"participant": "2", "site": "York"}], "reason": "x"}
    problem(api.post(f"{trial}/outcomes", json=away, headers=leeds), 422)
    with visitor(api, secret(api.role("edc", trial))) as client:
        question = client.submit(f"/ui{trial}/participants/1/site", site="leeds", reason="Mistyped")
        assert "From Leds To Leeds" in words(question)
        assert "site from Leds to Leeds" in after(client, question)
    first, _ = api.pages(f"{trial}/allocations", headers=leeds)
    assert first["site"] == "Leeds"
    if fields:
        assert (first["stratum"], first["baseline"]) == ({"site": "Leds"}, {"site": "Leeds"})
    assert api.ok("GET", f"{trial}/audit/check")["intact"]
