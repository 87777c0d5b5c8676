"""Who may see and do what."""

import re
import secrets
from functools import partial

import httpx

from psitrial.qualification.checks import Check, Failed, expect
from psitrial.qualification.scratch import WHY, Scratch, bearer
from psitrial.service.access import links


def checks(scratch: Scratch) -> list[Check]:
    return [
        Check(
            "A blinded role is shown no arm and no interim result",
            "docs/blinding.md#in-a-blinded-trial",
            "A site's token allocates, and asks for lists and analyses.",
            partial(_blind, scratch),
        ),
        Check(
            "An emergency unblinding is audited",
            "docs/blinding.md#finding-out-who-has-been-unblinded",
            "An investigator unblinds a participant.",
            partial(_unblinding, scratch),
        ),
        Check(
            "A site reaches only its own participants",
            "docs/api.md#tokens",
            "A site's token lists the participants, and sends another site's outcome.",
            partial(_sites, scratch),
        ),
        Check(
            "A revoked token stops working at once",
            "docs/api.md#tokens",
            "A token is used, revoked and used again.",
            partial(_revoked, scratch),
        ),
        Check(
            "A person can do only what their role allows",
            "docs/people.md#the-roles",
            "A monitor is invited, signs in, opens three pages, and is taken off the trial.",
            partial(_person, scratch),
        ),
    ]


def _blind(scratch: Scratch) -> str:
    trial = scratch.blinded()
    site = scratch.role(trial, "edc")
    (slot,) = scratch.allocate(trial, ["007"], site)
    listed = scratch.ask("GET", f"{trial}/allocations", headers=site)["items"]
    expect(slot["code"] and not any("arm" in each for each in (slot, *listed)), "it was shown an arm")
    for route in ("analysis", "outcomes.csv", "audit"):
        expect(scratch.api.get(f"{trial}/{route}", headers=site).status_code == 403, f"it could read {route}")
    return "it got a code and no arm, and was refused the analysis, the outcomes and the audit trail"


def _unblinding(scratch: Scratch) -> str:
    trial = scratch.blinded()
    (slot,), doctor = scratch.allocate(trial, ["007"]), scratch.role(trial, "investigator")
    shown = scratch.ask("POST", f"{trial}/participants/unblind", {"participant": "007"} | WHY, doctor)
    expect(shown["arm"] == slot["arm"], "it showed another arm")
    events = scratch.ask("GET", f"{trial}/audit")["items"]
    by = [event["by"]["role"] for event in events if event["action"] == "participant.unblinded"]
    expect(by == ["investigator"], "the audit trail does not have it")
    return "it showed the right arm, and the audit trail names who asked"


def _sites(scratch: Scratch) -> str:
    trial = scratch.blinded()
    north, south = (scratch.role(trial, "edc", sites=[site]) for site in ("North", "South"))
    scratch.allocate(trial, ["ours"], north)
    scratch.allocate(trial, ["theirs"], south)
    listed = [
        each["participant"] for each in scratch.ask("GET", f"{trial}/allocations", headers=north)["items"]
    ]
    expect(listed == ["ours"], f"it was shown {listed}")
    outcome = {"outcomes": [{"participant": "theirs", "values": {"x": 1}}]}
    answer = scratch.api.post(f"{trial}/outcomes", json=outcome, headers=north)
    expect(answer.is_client_error, "it could record another site's outcome")
    other = scratch.api.get(scratch.blinded(), headers=north)
    expect(other.status_code == 404, "it could read another trial")
    return "it saw and changed nothing of the other site, or of another trial"


def _revoked(scratch: Scratch) -> str:
    trial = scratch.blinded()
    issued = scratch.token(trial, "edc")
    scratch.ask("GET", trial, headers=bearer(issued["token"]))
    scratch.ask("DELETE", f"/tokens/{issued['id']}")
    expect(scratch.api.get(trial, headers=bearer(issued["token"])).status_code == 401, "it still worked")
    return "its next request was refused"


def _person(scratch: Scratch) -> str:
    trial = scratch.blinded()
    scratch.allocate(trial, ["007"])
    email = f"monitor-{secrets.token_hex(4)}@example.org"
    role = {"name": "An invented monitor", "email": email, "role": "monitor"}
    member = scratch.ask("POST", f"{trial}/people", role)
    with httpx.Client(base_url=scratch.api.base_url, timeout=scratch.api.timeout, trust_env=False) as browser:

        def opens(page: str) -> bool:
            return browser.get(f"/ui{trial}/{page}").status_code == 200

        _take_up(browser, httpx.URL(member["link"]).params["key"])
        expect(opens("participants"), "the monitor could not list the participants")
        for page in ("allocate", "audit"):
            expect(not opens(page), f"the monitor could open the page “{page}”")
        scratch.ask("DELETE", f"{trial}/people/{member['id']}")
        expect(not opens("participants"), "the monitor could list the participants after being taken off")
    return "they could list the participants until they were taken off, and never allocate or read the audit"


def _take_up(browser: httpx.Client, key: str) -> None:
    """Open an invitation and choose a password, which signs them in."""
    csrf = re.search('name="csrf" value="([^"]*)"', browser.get(links.PAGE, params={"key": key}).text)
    if csrf is None:
        raise Failed("the invitation did not open")
    passwords = dict.fromkeys(("new-password", "new-password-again"), secrets.token_urlsafe())
    browser.post(links.PAGE, data={"csrf": csrf[1], "key": key, **passwords})
