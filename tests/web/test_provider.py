"""Signing in through a real provider on loopback: npm's oidc-provider, as pinned in tests/provider."""

import json
import re
import shutil
import socket
import subprocess
import time
from datetime import timedelta
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect
from sqlalchemy import select

from psitrial.service.access import provider
from psitrial.service.storage.tables import ProviderRequest
from tests.api.trials import events
from tests.builders import document
from tests.web.browsing import LAPTOP, check_page, press
from tests.web.invented import confirmed, hidden, visitor, words
from tests.web.people import (
    invite,
    invite_administrator,
    joined,
    key_of,
    new_address,
    service_events,
    service_length,
    sign_in,
    take_up,
)

pytestmark = pytest.mark.drill
FOLDER = Path(__file__).parent.parent / "provider"
STALE = "has expired, was used already or began in another browser"


@pytest.fixture(scope="module")
def api(own_api):
    """A service whose provider is running."""
    if not (shutil.which("node") and shutil.which("npm")):
        pytest.skip("there is no Node.js on PATH; on Debian, install the packages nodejs and npm")
    if not (FOLDER / "node_modules").is_dir():
        subprocess.run(["npm", "ci"], cwd=FOLDER, check=True, timeout=300)
    settings, url = own_api.service.settings, str(own_api.base_url).rstrip("/")
    command = ["node", "provider.js", url + provider.CALLBACK]
    with subprocess.Popen(command, cwd=FOLDER, stdout=subprocess.PIPE, text=True) as process:
        try:
            issuer = next(line.split()[-1] for line in process.stdout if line.startswith("Listening"))
            given = {
                "oidc_issuer": issuer,
                "oidc_client_id": "psitrial",
                "oidc_client_secret": "an invented secret",
            }
            for name, value in type(settings)(**given, public_url=url):
                if name.startswith(("oidc", "public")):
                    setattr(settings, name, value)
            yield own_api
        finally:
            process.kill()


@pytest.fixture(scope="module")
def trial(api):
    return api.create(document(blinded=True))


@pytest.fixture
def doctor(api, trial):
    return invite(api, trial, "investigator")


def answer_to(departure, who):
    """Sign in at the provider, and give the address that it sends the browser back to."""
    address = departure.headers["refresh"].partition("url=")[2]
    with httpx.Client(trust_env=False) as there:
        form = there.get(address, follow_redirects=True).url
        return there.send(there.post(form, data={"who": who}).next_request).next_request.url


def answer(client, who):
    return answer_to(client.submit("/ui/sign-in/provider"), who)


def is_refused(client, page, why):
    return page.status_code == 401 and why in words(page) and client.get("/ui/trials").status_code == 401


def test_a_verified_address_signs_in_and_takes_the_place_of_a_password(api, trial, doctor):
    with joined(api, doctor) as earlier, visitor(api) as client:
        departure = client.submit("/ui/sign-in/provider", next=f"/ui{trial}")
        assert "code_challenge_method=S256" in departure.headers["refresh"]
        assert client.get(answer_to(departure, doctor["email"])).headers["location"] == f"/ui{trial}"
        assert doctor["email"] in client.get("/ui/account").text
        assert [earlier.get("/ui/trials").status_code, sign_in(earlier, doctor["email"]).status_code] == [
            401,
            401,
        ]


def test_an_unverified_address_needs_its_link_once(api, trial):
    doctor, other = (invite(api, trial, "edc", email=new_address("example.net")) for _ in range(2))

    def by_link(client, link, who):
        return client.get(answer_to(client.submit("/ui/welcome/provider", key=key_of(link)), who))

    with visitor(api) as client:
        for who in (doctor["email"], new_address()):
            assert is_refused(client, client.get(answer(client, who)), "no account here")
        assert is_refused(
            client, by_link(client, doctor["link"] + "x", doctor["email"]), "This link is wrong"
        )
        assert by_link(client, doctor["link"], doctor["email"]).status_code == 303
        client.submit("/ui/sign-out")
        assert is_refused(client, by_link(client, doctor["link"], other["email"]), "This link is wrong")
        assert is_refused(
            client, by_link(client, other["link"], doctor["email"]), "belongs to another account"
        )
        assert client.get(answer(client, doctor["email"])).status_code == 303
        api.ok("DELETE", f"/people/{doctor['id']}")
        assert is_refused(client, client.get(answer(client, doctor["email"])), "no account here")


def test_a_wrong_reused_or_expired_state_is_refused_and_audited(api, doctor, monkeypatch):
    before = service_length(api)
    with visitor(api) as client, visitor(api) as other:
        good = answer(client, doctor["email"])
        for wrong in (good.copy_set_param("state", "wrong"), good.copy_remove_param("state")):
            assert is_refused(client, client.get(wrong), STALE)
        assert is_refused(other, other.get(good), STALE)
        assert client.get(good).status_code == 303
        client.submit("/ui/sign-out")
        assert is_refused(client, client.get(good), STALE)
        late = answer(client, doctor["email"])
        monkeypatch.setattr(provider, "LIFETIME", timedelta(0))
        assert is_refused(client, client.get(late), STALE)
    assert [event["action"] for event in service_events(api, before)].count("sign_in.failed") == 5


def test_a_wrong_reused_or_expired_sign_in_is_refused(api, doctor, monkeypatch):
    email = doctor["email"]
    with visitor(api) as client, visitor(api) as other:
        used, unused = answer(other, email), answer(other, email)
        assert other.get(used).status_code == 303
        # The last is good, but only with the other browser's PKCE verifier.
        for code in ("wrong", used.params["code"], unused.params["code"]):
            assert is_refused(
                client, client.get(answer(client, email).copy_set_param("code", code)), "invalid_grant"
            )
        assert is_refused(client, client.get(answer(client, "")), "did not sign you in")
        elsewhere = answer(client, email).copy_set_param("iss", "https://other.example")
        assert is_refused(client, client.get(elsewhere), "did not sign you in")

        back = answer(client, email)
        with api.service.database.write() as session:
            for row in session.scalars(select(ProviderRequest)):
                row.content = json.dumps(json.loads(row.content) | {"nonce": "another"})
        assert is_refused(client, client.get(back), "invalid_claim")

        back, later = answer(client, email), time.time() + 3_600
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: later)
            page = client.get(back)
        assert is_refused(client, page, "expired")


def test_with_the_provider_down_passwords_work_unless_they_are_switched_off(api, trial, doctor, monkeypatch):
    settings, newcomer = api.service.settings, invite(api, trial, "edc")
    with joined(api, doctor), visitor(api) as client, socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setattr(settings, "oidc_issuer", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        page = client.submit("/ui/sign-in/provider")
        assert (page.status_code, "does not answer" in words(page)) == (503, True)
        assert sign_in(client, doctor["email"]).status_code == 303
        monkeypatch.setattr(settings, "oidc_only", True)
        for page in (sign_in(client, doctor["email"]), take_up(client, newcomer["link"])):
            assert ("takes no passwords" in words(page), 'name="password"' in page.text) == (True, False)


def test_a_recheck_needs_a_fresh_sign_in_of_the_same_person_for_that_very_step(api, doctor):
    trial, email = api.create(document()), invite_administrator(api)["email"]
    with visitor(api) as client:
        client.get(answer(client, email))
        client.csrf = hidden(client.get("/ui/trials"), "csrf")
        question = client.submit(f"/ui{trial}/people", email=email, role="monitor", reason="To check")
        assert client.get(answer_to(confirmed(client, question), doctor["email"])).status_code == 403

        # As if the provider had kept its own sign-in of an hour ago.
        back = answer_to(confirmed(client, question), email)
        with api.service.database.write() as session:
            for row in session.scalars(select(ProviderRequest)):
                row.content = json.dumps(json.loads(row.content) | {"began": time.time() + 3_600})
        assert client.get(back).status_code == 403

        proven = client.get(answer_to(confirmed(client, question), email))
        another = client.submit(f"/ui{trial}/people", email=email, role="board", reason="To check")
        assert "refresh" in confirmed(client, another, rechecked=hidden(proven, "rechecked")).headers
        assert api.pages(f"{trial}/people") == []
        assert confirmed(client, proven).status_code == 303
    assert [event["details"]["role"] for event in events(api, trial, "role.given")] == ["monitor"]


def test_in_a_browser_a_form_outlives_an_idle_sign_in_and_the_way_to_the_provider(
    api, browser, trial, doctor, monkeypatch
):
    def at_the_provider():
        press(page, "Continue with your institution")
        page.get_by_label("Who").fill(doctor["email"])
        press(page, "Go on")

    with browser.new_context(base_url=str(api.base_url), viewport=LAPTOP) as context:
        page = context.new_page()
        page.goto(doctor["link"])
        check_page(page, "welcome-provider")
        at_the_provider()
        expect(page).to_have_url(re.compile("/ui/trials$"))
        page.goto(f"/ui{trial}/allocate")
        page.get_by_label("Participant's id").fill("kept-007")
        with monkeypatch.context() as patch:
            patch.setattr(api.service.settings, "idle_minutes", 0)
            press(page, "Continue")
        check_page(page, "sign-in-provider")
        # It asks who they are again, though it remembers them.
        at_the_provider()
        press(page, "Send it now")
        expect(page.get_by_text("kept-007").first).to_be_visible()
