"""Invented people, who are invited and sign in as real ones do."""

import secrets
from contextlib import contextmanager
from urllib.parse import parse_qs, urlsplit

from tests.web.invented import confirmed, hidden, visitor

PASSWORD = "seven herons drank café au lait"


def new_address(domain="example.org"):
    return f"person-{secrets.token_hex(4)}@{domain}"


def invite(api, trial, role, headers=None, **more):
    body = {"name": f"The {role}", "email": new_address(), "role": role} | more
    return api.ok("POST", f"{trial}/people", json=body, headers=headers)


def invite_administrator(api):
    return api.ok(
        "POST", "/people", json={"name": "Administrator", "email": new_address(), "standing": "administrator"}
    )


def key_of(link):
    return parse_qs(urlsplit(link).query)["key"][0]


def new_password(password):
    return {"new-password": password, "new-password-again": password}


def take_up(client, link, password=PASSWORD):
    return _entered(client, client.submit("/ui/welcome", key=key_of(link), **new_password(password)))


def sign_in(client, email, password=PASSWORD):
    return _entered(client, client.submit("/ui/sign-in", email=email, password=password))


def _entered(client, answer):
    if answer.status_code == 303:
        client.csrf = hidden(client.get("/ui/trials"), "csrf")
    return answer


@contextmanager
def joined(api, invited):
    """The browser of someone who has just opened their link."""
    with visitor(api) as client:
        assert take_up(client, invited["link"]).status_code == 303
        yield client


def approve(client, trial):
    page = f"/ui{trial}/approval"
    question = client.submit(page, hash=hidden(client.get(page), "hash"))
    assert confirmed(client, question, password=PASSWORD).status_code == 303


def member(api, trial, role, **more):
    """Someone who has taken up their account."""
    with joined(api, person := invite(api, trial, role, **more)):
        return person


def service_events(api, after=0):
    return api.pages(f"/audit?after={after}&limit=1000")


def service_length(api):
    return api.ok("GET", "/audit/check")["events"]
