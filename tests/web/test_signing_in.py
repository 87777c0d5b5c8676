"""Passwords, links, failures and idle sign-ins. The people are invented."""

import re
import time
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from argon2 import Type, extract_parameters
from sqlalchemy import select

from psitrial.errors import Invalid
from psitrial.service.access import failures, links, passwords
from psitrial.service.launch import prepare
from psitrial.service.storage.database import Database
from psitrial.service.storage.tables import Base
from psitrial.service.web.frame import routing, sessions
from tests.builders import document
from tests.conftest import REAL_HASHER
from tests.serving import connected
from tests.web.invented import hidden, visitor, words
from tests.web.people import (
    PASSWORD,
    invite,
    joined,
    key_of,
    new_address,
    new_password,
    service_events,
    service_length,
    sign_in,
    take_up,
)

DEAD = "This link is wrong, has been used or has expired"


@pytest.fixture(scope="module")
def trial(own_api):
    return own_api.create(document(blinded=True))


@pytest.fixture
def api(own_api):
    return own_api


@pytest.fixture
def doctor(api, trial):
    return invite(api, trial, "investigator")


def test_the_default_hash_is_argon2id_with_64_mib(monkeypatch):
    monkeypatch.setattr(passwords, "HASHER", REAL_HASHER)
    used = extract_parameters(passwords.new_hash(PASSWORD, ()))
    assert (used.type, used.memory_cost, used.time_cost) == (Type.ID, 65_536, 3)


def test_a_link_works_once_and_opening_it_does_not_use_it(api, doctor):
    with visitor(api) as client, visitor(api) as second:
        assert all("Welcome, The investigator" in words(client.get(doctor["link"])) for _ in range(2))
        assert take_up(client, doctor["link"]).status_code == 303
        assert "Invented trial" in client.get("/ui/trials").text
        for page in (
            second.get(doctor["link"]),
            take_up(second, doctor["link"], "a wholly different phrase 9"),
        ):
            assert (page.status_code, DEAD in words(page)) == (401, True)
        # As another keyboard would send it.
        typed = unicodedata.normalize("NFD", PASSWORD)
        assert sign_in(second, f" {doctor['email'].upper()} ", typed).status_code == 303


def test_of_two_who_use_a_link_at_once_one_gets_in(api, doctor):
    with visitor(api) as first, visitor(api) as second, ThreadPoolExecutor(2) as pool:
        answers = pool.map(lambda client: take_up(client, doctor["link"]).status_code, (first, second))
        assert sorted(answers) == [303, 401]


def test_a_wrong_replaced_or_expired_link_is_refused_and_audited(api, doctor, monkeypatch):
    monkeypatch.setattr(links, "LIFETIME", timedelta(0))
    expired, before = api.ok("POST", f"/people/{doctor['id']}/link"), service_length(api)
    assert expired["status"] == "needs-link"
    with visitor(api) as client:
        for link in (doctor["link"] + "x", doctor["link"], expired["link"]):
            assert DEAD in words(take_up(client, link))
        assert DEAD in words(client.get("/ui/welcome"))
    assert [(e["action"], e["details"]["with"]) for e in service_events(api, before)] == [
        ("sign_in.failed", "link")
    ] * 4


def test_a_weak_password_is_refused_and_leaves_the_link_unused(api, doctor):
    weak = dict.fromkeys(["kx7!Qp2#vLm9zR", "x" * 257], "15 to 256 characters")
    weak |= dict.fromkeys(
        ["passwordpassword", "qwertyuiopasdfgh", doctor["email"], "psitrialpsitrial1"], "too easy"
    )
    with visitor(api) as client:
        for password, why in weak.items():
            page = take_up(client, doctor["link"], password)
            assert (page.status_code, why in words(page)) == (422, True), password
        mistyped = new_password(PASSWORD) | {"new-password-again": "other"}
        page = client.submit("/ui/welcome", key=key_of(doctor["link"]), **mistyped)
        assert ("not the same" in words(page), "herons" in page.text) == (True, False)
        assert take_up(client, doctor["link"]).status_code == 303


def test_a_failure_tells_nothing_of_who_has_an_account(api, trial, doctor, monkeypatch):
    removed, pending, hashes = invite(api, trial, "edc"), invite(api, trial, "edc"), []
    with joined(api, doctor), joined(api, removed):
        api.ok("DELETE", f"/people/{removed['id']}")
    cheap = passwords.HASHER
    counting = {
        name: lambda *given, name=name: hashes.append(name) or getattr(cheap, name)(*given)
        for name in ("hash", "verify")
    }
    monkeypatch.setattr(passwords, "HASHER", SimpleNamespace(**counting))
    told = []
    with visitor(api) as client:
        for email in (doctor["email"], removed["email"], pending["email"], new_address()):
            pages = [sign_in(client, email, "wrong") for _ in range(6)]
            told.append(
                [(page.status_code, re.sub(rf"{email}|\d seconds?", "", page.text)) for page in pages]
            )
    assert told == told[:1] * 4
    assert [status for status, _ in told[0]] == [401] * 5 + [429]
    assert len(hashes) == 5 * 4


def test_a_stranger_is_slowed_and_the_doctor_is_not(api, doctor, monkeypatch):
    email, now = doctor["email"], datetime.now(UTC)

    def at(seconds):
        moment = now + timedelta(seconds=seconds)
        monkeypatch.setattr(
            failures, "datetime", SimpleNamespace(now=lambda _: moment, fromisoformat=datetime.fromisoformat)
        )
        monkeypatch.setattr(failures, "timestamp", lambda given=moment: given.isoformat())

    at(0)
    with joined(api, doctor) as ward, visitor(api) as stranger, visitor(api) as at_home:
        with ThreadPoolExecutor(8) as pool:
            answers = pool.map(lambda _: sign_in(stranger, email, "wrong").status_code, range(8))
            assert sorted(answers) == [401] * 5 + [429] * 3
        elapsed = 0
        for wait in (2, 4, 8, 16, 32, 60, 60):
            assert f"try again in {wait} seconds" in words(sign_in(stranger, email))
            at(elapsed := elapsed + wait)
            assert sign_in(stranger, email, "wrong").status_code == 401
        # From the stranger's own network, in a browser that knows them; and from elsewhere, in a new one.
        ward.submit("/ui/sign-out")
        at_home.headers["X-Forwarded-For"] = "192.0.2.7"
        assert [sign_in(client, email).status_code for client in (ward, at_home, stranger)] == [303, 303, 429]


def test_a_stranger_cannot_fill_the_trail(api, monkeypatch):
    monkeypatch.setattr(failures, "AUDITED", 3)
    before = service_length(api)
    with visitor(api) as client:
        for number in range(9):
            client.headers["X-Forwarded-For"] = f"2001:db8::{number + 1}"
            client.submit("/ui/sign-in", token="wrong")
    assert [event["details"]["failures_from_there"] for event in service_events(api, before)] == [
        1,
        2,
        3,
        6,
        9,
    ]


def test_sign_ins_are_audited_and_no_secret_is_stored_or_logged(api, trial, caplog):
    caplog.set_level("INFO", "psitrial")
    before, body = service_length(api), {"name": "Doctor", "email": new_address(), "role": "edc"}
    request = {"json": body, "headers": {"Idempotency-Key": "invite"}}
    doctor, retry = (api.ok("POST", f"{trial}/people", **request) for _ in range(2))
    assert retry == doctor | {"link": None}
    with joined(api, doctor) as client:
        client.submit("/ui/sign-out")
        sign_in(client, "herons@typed.here", "wrong")
        sign_in(client, doctor["email"], "wrong")
        sign_in(client, doctor["email"])
    email = doctor["email"]
    assert [
        (e["action"], e["by"].get("account"), e["details"].get("account"))
        for e in service_events(api, before)
    ] == [
        ("link.made", None, email),
        ("role.given", None, email),
        ("sign_in.began", email, None),
        ("sign_in.ended", email, None),
        ("sign_in.failed", None, None),
        ("sign_in.failed", None, email),
        ("sign_in.began", email, None),
    ]
    with api.service.database.read() as session:
        stored = str([session.execute(select(table)).all() for table in Base.metadata.tables.values()])
    assert "/ui/welcome" in caplog.text
    assert not re.search(f"herons|{key_of(doctor['link'])}", stored + caplog.text)
    assert api.ok("GET", "/audit/check")["problems"] == []


def test_an_idle_sign_in_ends_and_keeps_its_form_while_one_in_use_goes_on(api, trial, doctor, monkeypatch):
    clock = SimpleNamespace(time=time.time)
    for module in (sessions, routing):
        monkeypatch.setattr(module, "time", clock)
    with joined(api, doctor) as client:
        for minutes in (29, 58):
            clock.time = lambda minutes=minutes: time.time() + 60 * minutes
            assert client.get("/ui/trials").status_code == 200
        clock.time = lambda: time.time() + 60 * 89
        assert client.get("/ui/trials").status_code == 401
        kept = hidden(
            client.submit(f"/ui{trial}/allocate", participant="kept-007", password="herons"), "kept"
        )
        again = client.submit("/ui/sign-in", email=doctor["email"], password=PASSWORD, kept=kept)
        assert (hidden(again, "participant"), "herons" in again.text) == ("kept-007", False)


def test_a_new_password_needs_the_old_and_ends_the_other_sign_ins(api, doctor):
    new = "a marmot reads the timetable"
    with joined(api, doctor) as client, visitor(api) as other:
        sign_in(other, doctor["email"])
        assert "password is wrong" in words(
            client.submit("/ui/account/password", password="x", **new_password(new))
        )
        assert other.get("/ui/trials").status_code == 200
        assert (
            client.submit("/ui/account/password", password=PASSWORD, **new_password(new)).status_code == 303
        )
        assert [each.get("/ui/trials").status_code for each in (client, other)] == [200, 401]
        assert [sign_in(other, doctor["email"], each).status_code for each in (PASSWORD, new)] == [401, 303]


def test_only_a_new_database_prints_a_link_which_makes_one_administrator(settings, capsys):
    database = Database(settings)
    for _ in range(2):
        prepare(database, settings, "http://127.0.0.1:8000")
    database.close()
    (link,) = re.findall(r"http://127.0.0.1:8000(/ui/welcome\S+)", capsys.readouterr().out)
    with connected(settings) as api, visitor(api) as client:
        assert "Make the first administrator" in words(client.get(link))
        first = {"key": key_of(link), "name": "First", "email": "first@example.org"}
        assert client.submit("/ui/welcome/first", **first | {"key": "wrong"}).status_code == 401
        assert (
            "must be an email address"
            in words(client.submit("/ui/welcome/first", **first | {"email": "x"})).lower()
        )
        assert client.submit("/ui/welcome/first", **first).headers["location"] == link
        client.submit("/ui/welcome/first", **first | {"email": "second@example.org"})
        take_up(client, link)
        assert client.get("/ui/people").status_code == 200
        assert DEAD in words(client.get(link))
        assert [(p["email"], p["standing"]) for p in api.pages("/people")] == [
            ("first@example.org", "administrator")
        ]
        assert api.ok("GET", "/audit/check")["problems"] == []


@pytest.mark.parametrize(
    ("given", "says"),
    [
        ({"admin_token": "ab"}, "too easy to guess"),
        ({"admin_token": "changeme-changeme-changeme"}, "too easy to guess"),
        ({"oidc_issuer": "https://login.example.org"}, "PSITRIAL_OIDC_CLIENT_ID"),
        ({"oidc_only": True}, "PSITRIAL_OIDC_ISSUER"),
        ({"public_url": "trials.example.org"}, "must look like"),
        (
            {"oidc_issuer": "http://a.example", "oidc_client_id": "x", "public_url": "https://b.example"},
            "https://",
        ),
    ],
)
def test_unsafe_settings_stop_the_start(settings, given, says):
    unsafe = type(settings)(**settings.model_dump() | given)
    with pytest.raises(Invalid, match=says):
        prepare(Database(unsafe), unsafe)
