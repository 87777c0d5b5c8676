"""Giving roles as someone does who makes slips and changes their mind. The people are invented."""

import pytest

from tests.builders import document
from tests.cli.remote import id_of
from tests.web.invented import confirmed, secret, visitor, words
from tests.web.people import invite, invite_administrator, joined, new_address, take_up

pytestmark = pytest.mark.slow


def test_an_invitation_that_is_taken_back_ends_its_link_and_can_be_made_afresh(api):
    trial, other = (api.create(document()) for _ in range(2))
    wrong, wanted_elsewhere = invite(api, trial, "edc", name="Misspelt"), invite(api, trial, "edc")
    invite(api, other, "edc", email=wanted_elsewhere["email"])
    for person in (wrong, wanted_elsewhere):
        api.ok("DELETE", f"{trial}/people/{person['id']}")
    with visitor(api) as client:
        assert "ask for a new one" in words(take_up(client, wrong["link"]))
        again = invite(api, trial, "edc", email=wrong["email"], name="Spelt well")
        assert (again["name"], take_up(client, again["link"]).status_code) == ("Spelt well", 303)
    assert api.pages(f"{other}/people")[0]["status"] == "invited"


def test_the_page_asks_before_what_may_be_a_slip(api):
    trial = api.create(document(blinded=True))
    for participant, site in enumerate(["Leeds", "Site 1"]):
        api.ok("POST", f"{trial}/next-allocation", json={"participants": [str(participant)], "site": site})
    pharmacist, doctor = invite(api, trial, "pharmacist"), invite(api, trial, "investigator", sites=["Leeds"])
    with joined(api, pharmacist), visitor(api, secret(api.role("statistician", trial))) as client:
        api.ok("DELETE", f"{trial}/people/{pharmacist['id']}")

        def ask(email, sites):
            return client.submit(
                f"/ui{trial}/people", email=email, name="A", role="investigator", sites=sites
            )

        before = api.pages(f"{trial}/people")
        for email, sites, said in [
            (new_address(), "Leds", "a new site, and not Leeds"),
            (new_address(), "Leeds, York", "the name of one site"),
            (pharmacist["email"], "", "has had an unblinded role"),
            (doctor["email"], "York", "already, as Investigator at Leeds"),
        ]:
            question = ask(email, sites)
            assert said in words(question)
        assert api.pages(f"{trial}/people") == before
        confirmed(client, question)
        assert api.pages(f"{trial}/people")[0]["sites"] == ["York"]
        assert "Copy it now" in words(ask(new_address(), "LEEDS\nHull\nSite 2"))


def test_whoever_loses_access_cannot_come_back_by_a_link_that_they_were_given(api):
    trial, token = api.create(document(blinded=True)), {"name": "Script", "role": "statistician"}

    def status(invited):
        return next(each["status"] for each in api.pages("/people") if each["email"] == invited)

    def invited_by(person):
        with joined(api, person) as client:
            client.submit(f"/ui{trial}/people", email=(email := new_address()), name="New", role="board")
        assert status(email) == "invited"
        return email

    removed, taken_off, blinded, kept = (invite(api, trial, "statistician") for _ in range(4))
    demoted = invite_administrator(api)
    held = [invited_by(each) for each in (removed, taken_off, blinded, demoted)]
    script = api.ok("POST", "/tokens", json=token | {"trials": [id_of(trial)]})
    by_script = invite(api, trial, "board", {"Authorization": f"Bearer {script['token']}"})
    still_held, other = invited_by(kept), api.create(document())
    # An administrator's link survives a further role, and a statistician's survives one of their own.
    assert invite(api, other, "edc", email=held[-1])["link"] is None
    invite(api, other, "edc", email=kept["email"])

    api.ok("DELETE", f"/people/{removed['id']}")
    api.ok("DELETE", f"{trial}/people/{taken_off['id']}")
    invite(api, trial, "monitor", email=blinded["email"])
    api.ok("PUT", f"/people/{demoted['id']}", json={"name": "Demoted", "standing": "designer"})
    api.ok("DELETE", f"/tokens/{script['id']}")
    assert [status(each) for each in (*held, still_held)] == [*["needs-link"] * 4, "invited"]
    with visitor(api) as client:
        assert take_up(client, by_script["link"]).status_code == 401
    assert api.ok("GET", "/audit/check")["intact"]


def test_a_deleted_draft_leaves_no_role_and_no_invitation(api):
    draft, real = (api.create(document()) for _ in range(2))
    statistician, doctor = invite(api, draft, "statistician"), invite(api, draft, "investigator")
    with joined(api, statistician) as client:
        assert client.get("/ui/design").status_code == 200
        assert confirmed(client, client.submit(f"/ui{draft}/delete")).headers["location"] == "/ui/trials"
        assert client.get("/ui/design").status_code == 403
    again = invite(api, real, "investigator", api.role("statistician", real), email=doctor["email"])
    with visitor(api) as client:
        assert [take_up(client, each["link"]).status_code for each in (doctor, again)] == [401, 303]
    assert api.ok("GET", "/audit/check")["intact"]
