"""People's roles on their trials, and the trace that every change of access leaves. All are invented."""

import re
from html import unescape

import pytest

from psitrial.service.access import teams
from psitrial.service.access.people import actor_of
from psitrial.service.access.roles import Action
from psitrial.service.api import examples
from psitrial.service.trials.running.restoring import hold_everything
from tests.api.trials import act, events, problem
from tests.builders import document
from tests.cli.remote import id_of, runner
from tests.serving import ADMIN_TOKEN, connected
from tests.simulations.waiting import once
from tests.web.invented import confirmed, hidden, visitor, words
from tests.web.people import PASSWORD, invite, invite_administrator, joined, new_address, sign_in, take_up

ARMS = ["Zeta-one", "Zeta-two"]


@pytest.fixture
def trial(api):
    trial = api.create(document(ARMS, blinded=True))
    for participant, site in (("L-1", "Leeds"), ("Y-1", "York")):
        api.ok("POST", f"{trial}/next-allocation", json={"participants": [participant], "site": site})
    return trial


def shown_secret(page):
    return unescape(re.search('class="secret">([^<]+)', page.text)[1])


def test_one_account_has_a_role_on_each_trial_and_the_trail_names_the_person(api, trial):
    own, foreign = (api.create(document(name=name)) for name in ("Their own", "Foreign"))
    doctor = invite(api, trial, "investigator", name="Dr Ngozi <b>", sites=["Leeds"])
    assert invite(api, own, "statistician", email=doctor["email"].upper())["id"] == doctor["id"]
    with joined(api, doctor) as client:
        listed = client.get(f"/ui{trial}/participants").text
        assert [each in listed for each in ("L-1", "Y-1", "Zeta", "Ngozi <b>")] == [True, False, False, False]
        assert [client.get(f"/ui{each}/audit").status_code for each in (trial, own, foreign)] == [
            403,
            200,
            404,
        ]
        assert client.submit(f"/ui{trial}/people", email=doctor["email"], role="board").status_code == 403
        assert "Foreign" not in client.get("/ui/trials").text
        assert (
            "Zeta" in client.submit(f"/ui{trial}/participants/unblind", participant="L-1", reason="SAE").text
        )
    (event,) = events(api, trial, "participant.unblinded")
    assert event["by"] == {
        "name": "Dr Ngozi <b>",
        "role": "investigator",
        "token": None,
        "account": doctor["email"],
    }
    assert f"Dr Ngozi <b> <{doctor['email']}>" in api.get(f"{trial}/audit.csv").text
    with api.service.database.read() as session:
        (person,) = teams.on_trial(session, id_of(trial))
        actor = actor_of(person).on(id_of(trial))
    assert [actor.may(Action.UNBLIND), actor.may(Action.READ_ARMS), actor.reaches("York")] == [
        True,
        False,
        False,
    ]
    assert api.ok("GET", f"{trial}/audit/check")["problems"] == []


@pytest.mark.slow
def test_a_role_on_one_trial_opens_no_study_of_another(api):
    theirs, other = api.create(examples.TRIAL), api.create(examples.TRIAL)
    studies = [
        api.ok("POST", f"{each}/simulations", json=examples.SIMULATION)["id"] for each in (theirs, other)
    ]
    person = invite(api, theirs, "board")
    invite(api, other, "edc", email=person["email"])
    for study in studies:
        once(api, f"/simulations/{study}")
    with joined(api, person) as client:
        assert [client.get(f"/ui/simulations/{study}").status_code for study in studies] == [200, 404]
        assert client.get("/ui/design").status_code == 403


def test_a_designer_with_no_trial_starts_one_and_is_its_statistician(api):
    person = api.ok(
        "POST", "/people", json={"name": "Designer", "email": new_address(), "standing": "designer"}
    )
    with joined(api, person) as client:
        draft = re.search(r"/trials/\w+", client.submit("/ui/design", kind="three-dose").headers["location"])[
            0
        ]
        assert {client.get(f"/ui{draft}/{page}").status_code for page in ("edit", "people")} == {200}
        assert client.get("/ui/people").status_code == 403
    assert events(api, draft, "trial.created")[0]["by"]["role"] == "statistician"


def test_whoever_copies_a_trial_is_its_statistician(api, trial):
    person = invite(api, trial, "statistician")
    with joined(api, person) as client:
        copy = re.search(r"/trials/\w+", client.submit(f"/ui{trial}/copy").headers["location"])[0]
        assert client.get(f"/ui{copy}/edit").status_code == 200
    assert [(each["id"], each["role"]) for each in api.pages(f"{copy}/people")] == [
        (person["id"], "statistician")
    ]
    api.ok("DELETE", copy)
    assert api.ok("DELETE", f"/people/{person['id']}")["status"] == "removed"


def test_an_administrator_is_blind_and_each_way_to_the_arms_is_in_the_trials_trail(api, trial):
    administrator, pharmacist = invite_administrator(api), invite(api, trial, "pharmacist")
    people = f"/ui{trial}/people"
    with joined(api, administrator) as client, joined(api, pharmacist):
        assert "You have no role on this trial" in words(client.get(f"/ui{trial}"))
        assert {client.get(f"/ui{trial}/{page}").status_code for page in ("participants", "audit")} == {403}
        own = {"email": administrator["email"], "role": "statistician"}
        assert "why you are changing your own role" in words(client.submit(people, **own))
        question = client.submit(people, **own, reason="Ours is on leave")
        for wrong in ({}, {"password": "wrong"}):
            assert "Your password" in words(confirmed(client, question, **wrong))
        assert client.get(f"/ui{trial}/audit").status_code == 403
        assert confirmed(client, question, password=PASSWORD).status_code == 303
        client.submit(people, email=new_address(), name="Their other self", role="board")
        client.submit("/ui/tokens", name="Their script", role="pharmacist", trials=id_of(trial))
        confirmed(client, client.submit(f"/ui/people/{pharmacist['id']}/link"))
        page = words(client.get(f"/ui{trial}/audit?kind=unblinding"))
    _, *theirs = events(api, trial, "access.unblinded")
    assert {event["by"]["account"] for event in theirs} == {administrator["email"]}
    ways = [event["details"]["through"] for event in theirs]
    assert ways == ["their own change of role", "a role", "a token", "a link"]
    assert all(each in page for each in [*ways, "Ours is on leave"])
    assert all(api.ok("GET", f"{chain}/audit/check")["intact"] for chain in (trial, ""))


def test_a_statistician_gets_no_link_that_reaches_beyond_their_own_trial(api, trial):
    own = api.create(document())
    statistician = api.role("statistician", own)
    pharmacist, squatted = invite(api, trial, "pharmacist"), invite(api, own, "edc", statistician)
    assert invite(api, own, "edc", statistician, email=pharmacist["email"])["link"] is None
    with visitor(api) as client:
        client.headers.update(statistician)
        client.csrf = hidden(client.get("/ui/trials"), "csrf")
        assert client.submit(f"/ui{own}/people/{pharmacist['id']}/link").status_code == 403
        held = shown_secret(client.submit(f"/ui{own}/people/{squatted['id']}/link"))
    # Once the account is to reach another trial, the link that they hold is dead.
    fresh = invite(api, trial, "pharmacist", email=squatted["email"])
    with visitor(api) as client:
        links = (squatted["link"], held, fresh["link"], pharmacist["link"])
        assert [take_up(client, link).status_code for link in links] == [401, 401, 303, 303]


def test_a_change_of_role_or_a_removal_holds_from_the_next_request(api, trial):
    person = invite(api, trial, "pharmacist")
    with joined(api, person) as client:
        assert client.submit(f"/ui{trial}/participants/arms").status_code == 200
        invite(api, trial, "monitor", email=person["email"])
        assert client.submit(f"/ui{trial}/participants/arms").status_code == 403
        api.ok("DELETE", f"{trial}/people/{person['id']}")
        assert [client.get(page).status_code for page in (f"/ui{trial}", "/ui/account")] == [404, 200]
        invite(api, trial, "edc", email=person["email"])
        api.ok("DELETE", f"/people/{person['id']}")
        assert [client.get("/ui/account").status_code, sign_in(client, person["email"]).status_code] == [
            401,
            401,
        ]
        problem(api.post(f"{trial}/people", json={"email": person["email"], "role": "edc"}), 409)
        back = api.ok("POST", "/people", json={"name": "Back", "email": person["email"]})
        assert (back["id"], back["roles"], client.get("/ui/account").status_code) == (person["id"], [], 401)
    found = [e for e in api.pages(f"{trial}/audit") if e["details"].get("account") == person["email"]]
    assert [e["action"] for e in found] == ["access.unblinded", *["role.given", "role.removed"] * 2]


def test_bad_input_changes_nothing(api, trial):
    listing = api.create(document(covariates=[{"name": "site", "levels": ["Leeds", "York"]}]))
    before, good = api.pages("/people"), {"name": "Someone", "email": new_address(), "role": "monitor"}
    for bad in (
        {"email": "a@b\nBcc: c"},
        {"name": None},
        {"role": "admin"},
        {"role": "board", "sites": ["Leeds"]},
    ):
        problem(api.post(f"{trial}/people", json=good | bad), 422)
    with visitor(api, ADMIN_TOKEN) as client:
        page = client.submit(f"/ui{listing}/people", **good, sites="Leeds\r\nLeds")
        assert (page.status_code, "Unknown site 'Leds'" in words(page), good["email"] in page.text) == (
            422,
            True,
            True,
        )
    assert api.pages("/people") == before


def test_a_reload_makes_no_second_link_or_token_and_shows_no_secret(api, trial):
    forms = {
        f"/ui{trial}/people": {"email": new_address(), "name": "Once", "role": "edc"},
        "/ui/tokens": {
            "name": "Made once",
            "role": "edc",
            "trials": id_of(trial),
            "expires_at": "2999-01-31",
        },
    }
    with visitor(api, ADMIN_TOKEN) as client:
        for address, form in forms.items():
            first, again = (client.submit(address, **form, once="1") for _ in range(2))
            assert shown_secret(first) not in again.text and "not shown a second time" in words(again)
    (token,) = (each for each in api.pages("/tokens") if each["name"] == "Made once")
    assert token["expires_at"] == "2999-01-31T23:59:59.999Z"
    assert api.get(trial, headers={"Authorization": f"Bearer {shown_secret(first)}"}).is_success


def test_an_administrator_cannot_end_their_own_access(api):
    administrator = invite_administrator(api)
    address = f"/ui/people/{administrator['id']}"
    with joined(api, administrator) as client:
        for end in ("", "/remove", "/link"):
            assert client.submit(address + end, name="Administrator", standing="member").status_code == 409
        assert client.get(address).status_code == 200


@pytest.mark.slow
def test_a_restore_suspends_everyone_until_an_administrator_has_reviewed_them(settings, monkeypatch, capsys):
    with connected(settings) as api:
        trial, administrator = api.create(document()), invite_administrator(api)
        doctor, pending = invite(api, trial, "investigator"), invite(api, trial, "edc")
        resumption = {"allocated": 0, "closed_arms": [], "ended": False}
        with joined(api, doctor) as ward, joined(api, administrator) as office:
            hold = hold_everything(api.service.database)
            assert (
                hold.people,
                ward.get("/ui/trials").status_code,
                office.get("/ui/trials").status_code,
            ) == (3, 401, 401)
            assert "restored from a backup" in words(sign_in(ward, doctor["email"]))
            assert "restored" not in words(sign_in(ward, doctor["email"], "wrong"))
            assert take_up(ward, pending["link"]).status_code == 401
            assert (
                "The investigator" in problem(act(api, trial, "restore/resume", **resumption), 409)["detail"]
            )

            form = {"key": hold.link_key, "name": "Administrator", "email": administrator["email"]}
            take_up(office, office.submit("/ui/welcome/first", **form).headers["location"])
            assert office.submit(f"/ui/people/{doctor['id']}/confirm").status_code == 303
            assert [ward.get("/ui/trials").status_code, sign_in(ward, doctor["email"]).status_code] == [
                401,
                303,
            ]
        listed = runner(api, monkeypatch, capsys)("people", "--remove", pending["id"]).out
        assert [line.split("\t")[1] for line in listed.splitlines()] == ["active", "removed", "active"]
        act(api, trial, "restore/resume", **resumption).raise_for_status()
        assert all(api.ok("GET", f"{chain}/audit/check")["intact"] for chain in (trial, ""))
