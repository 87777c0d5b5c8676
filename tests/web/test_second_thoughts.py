"""Giving roles as someone does who makes slips and changes their mind. The people are invented."""

import pytest

from tests.builders import document
from tests.web.invented import confirmed, secret, visitor, words
from tests.web.people import invite, joined, new_address, take_up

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
