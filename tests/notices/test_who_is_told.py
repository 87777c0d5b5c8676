"""Which change gives which notice, to whom, and in what words. The trials are invented."""

from typing import get_args

import pytest

from psitrial.service.access.roles import Role
from tests.api.test_amendments import amend
from tests.api.test_eligibility import BOTH, ask, entrant
from tests.api.test_staged_platform import PLATFORM, around
from tests.api.trials import CLEAR, TOX, act, events, problem
from tests.builders import document
from tests.notices.receivers import PUBLIC_URL, SENDER, delivered
from tests.serving import ADMIN_TOKEN, invented
from tests.web.invented import confirmed, visitor, words
from tests.web.people import invite, invite_administrator, joined, member, take_up

pytestmark = [pytest.mark.slow, pytest.mark.database]
ARMS = ["Zeta-A", "Zeta-B", "Zeta-C"]
HARM = [{"endpoint": "tox", "at_most": 0.3, "probability": 0.9, "min_participants": 3}]
# Written from docs/notices.md, not from the code.
AT_A_SITE = ["participant.randomised", "participant.unblinded", "enrolment.paused", "enrolment.resumed"]
TOLD = dict.fromkeys(get_args(Role), (*AT_A_SITE, "trial.finished")) | {
    "reviewer": ("trial.finished",),
    **dict.fromkeys(("statistician", "board"), (*AT_A_SITE, "arm.closed", "trial.finished")),
}


def types(notices):
    return [notice["type"] for notice in notices]


def allocate(api, trial, site, *ids, **options):
    return api.ok("POST", f"{trial}/next-allocation", json={"participants": ids, "site": site}, **options)


def test_each_role_is_told_what_it_may_know_and_no_arm_value_or_reason(post):
    api, mailbox, receiver = post
    trial = api.create(document(ARMS, endpoints=TOX, blinded=True, safety_rules=HARM, max_open_cohorts=3))
    told = {role: (member(api, trial, role), receiver.add(api, trial, role)) for role in TOLD}
    york = member(api, trial, "edc", sites=["york"]), receiver.add(api, trial, "edc", sites=["york"])
    stranger, invited = member(api, api.create(document()), "board"), invite(api, trial, "board")
    delivered(api)
    mailbox.got.clear()

    slots = allocate(api, trial, "Leeds", *map(str, range(18)))["allocations"]
    act(api, trial, "participants/unblind", participant="7", reason="hepatitis").raise_for_status()
    for step in ("pause", "resume"):
        act(api, trial, step, site="Leeds", reason="hepatitis").raise_for_status()
    api.report(trial, {s["participant"]: {"x": 4.3219, "tox": int(s["arm"] == "Zeta-C")} for s in slots})
    act(api, trial, "close", reason="hepatitis").raise_for_status()
    api.report(trial, {"7": {"x": 1}}, reason="a correction ends no trial twice").raise_for_status()
    delivered(api)

    for role, (person, webhook) in told.items():
        assert sorted(types(receiver.of(webhook))) == sorted(TOLD[role]), role
        assert len(mailbox.of(person)) == len(TOLD[role]), role
    assert (len(mailbox.of(york[0])), types(receiver.of(york[1]))) == (1, ["trial.finished"])
    assert not mailbox.of(stranger) + mailbox.of(invited)
    sent = [f"{m['subject']} {m.get_content()}" for _, m in mailbox.got] + [
        str(each) for each in receiver.got
    ]
    assert not [text for text in sent for secret in ("Zeta", "4.3219", "tox", "hepatitis") if secret in text]

    about = {"trial": trial.rpartition("/")[2], "trial_name": "Invented trial", "rehearsal": False}
    first = receiver.of(told["pharmacist"][1])[0]
    assert first["data"] == about | {"site": "Leeds", "participants": list(map(str, range(18)))}
    (closure,) = [
        m for m in mailbox.of(told["board"][0]) if "A safety rule has closed an arm" in m.get_content()
    ]
    assert closure["subject"] == "Invented trial: Confidential, please read now"
    assert f"{PUBLIC_URL}/ui{trial}" in closure.get_content()


def test_a_look_that_waits_is_told_of_once(post):
    api, _, receiver = post
    trial = api.create(document(stops="advised"))
    board, edc = (receiver.add(api, trial, role) for role in ("board", "edc"))
    assert api.play(trial, invented(CLEAR))["reason"] == "decision"
    api.report(trial, {"P000001": {"x": 0.01}}, reason="a typo").raise_for_status()
    delivered(api)
    (waits,) = [each for each in receiver.of(board) if each["type"] == "look.awaits_decision"]
    assert waits["data"]["look"] == api.ok("GET", f"{trial}/analysis")["look"]
    assert set(types(receiver.of(edc))) == {"participant.randomised"}


@pytest.mark.drill
@BOTH
def test_those_whom_a_closure_turns_away_are_recorded_and_told_of_once_a_site(post, design):
    api, mailbox, receiver = post
    trial = api.create(design | {"blinded": True})
    hooks = {role: receiver.add(api, trial, role) for role in ("statistician", "board", "investigator")}
    edc, board = api.role("edc", trial), member(api, trial, "board")

    def told(role):
        delivered(api)
        notices = receiver.of(hooks[role])
        return sorted(n["data"]["site"] for n in notices if n["type"] == "participant.turned_away")

    def recorded():
        found = [e["details"] for e in events(api, trial, "participants.turned_away")]
        assert all(details["open_arms"] == ["P", "A"] for details in found)
        return [[tuple(entry.values()) for entry in details["turned_away"]] for details in found]

    ask(api, trial, entrant(0)).raise_for_status()
    act(api, trial, "arms/close", arm="B").raise_for_status()
    ask(api, trial, entrant("dry", "Hull"), headers=edc, params={"dry_run": True}).raise_for_status()
    for sent in (entrant(1, "Hull"), entrant(1, "Hull"), entrant(2, "Hull"), entrant(3, without=["A"])):
        assert ask(api, trial, sent, headers=edc).json()["reason"] == "outcomes"
    assert recorded() == [
        [({"A": "eligible"}, "1", "Hull")],
        [({"A": "eligible"}, "2", "Hull")],
        [({"A": "exclude_arms"}, "3", "Leeds")],
    ]
    assert told("statistician") == told("board") == ["Hull", "Leeds"] and not told("investigator")
    mails = [mail for mail in mailbox.of(board) if "could not be randomised at" in mail.get_content()]
    assert [mail["subject"] for mail in mails] == ["Invented trial: Confidential, please read now"] * 2

    # Their history, which the site may read, has nothing of it.
    assert ask(api, trial, entrant(3), headers=edc).json()["status"] == "allocated"
    with visitor(api, edc["Authorization"].split()[1]) as client:
        assert "Turned away" not in words(client.get(f"/ui{trial}/participants/3"))
    with visitor(api, ADMIN_TOKEN) as client:
        assert "1: barred from A; site Hull" in words(client.get(f"/ui{trial}/audit?kind=enrolment"))

    for step in ("reopen", "close"):
        act(api, trial, f"arms/{step}", arm="B").raise_for_status()
    assert ask(api, trial, entrant(1, "Hull"), entrant(4, "Hull"), headers=edc).json()["status"] == "waiting"
    assert len(recorded()[3]) == 2 and told("board") == ["Hull", "Hull", "Leeds"]
    assert api.ok("GET", f"{trial}/audit/check")["intact"]


@pytest.mark.drill
def test_a_platform_that_waits_for_an_arm_tells_those_who_can_add_one_once_for_each_wait(post):
    api, mailbox, receiver = post
    trial, outcome = api.create(PLATFORM | {"max_open_cohorts": 9, "spending": [0, 1]}), around()
    hooks = {role: receiver.add(api, trial, role) for role in ("statistician", "board", "edc")}
    statistician = member(api, trial, "statistician")

    def told(role="statistician"):
        delivered(api)
        return types(receiver.of(hooks[role])).count("enrolment.awaits_arm")

    slots = api.allocate(trial, *map(str, range(23)))["allocations"]
    assert not told()
    # The last place is gone, though no value has come.
    slots += api.allocate(trial, "last")["allocations"]
    assert told() == 1 and api.allocate(trial, "one more")["reason"] == "arms"
    api.report(trial, {slot["participant"]: outcome(slot["arm"]) for slot in slots}).raise_for_status()
    amend(api, trial, add_arms=[{"name": "C"}]).raise_for_status()
    api.allocate(trial, "one more")
    assert told() == 1
    act(api, trial, "arms/close", arm="C").raise_for_status()
    assert (told(), told("board"), told("edc")) == (2, 0, 0)
    mails = [mail for mail in mailbox.of(statistician) if "Add an arm" in mail.get_content()]
    assert len(mails) == 2 and all("Confidential" in mail["subject"] for mail in mails)
    assert api.ok("GET", f"{trial}/audit/check")["intact"]


def test_a_pause_of_the_whole_trial_reaches_every_site_and_a_participant_with_no_site_none(post):
    api, _, receiver = post
    trial = api.create(document())
    york = receiver.add(api, trial, "investigator", sites=["York"])
    api.allocate(trial, "1")
    act(api, trial, "pause").raise_for_status()
    delivered(api)
    assert types(receiver.of(york)) == ["enrolment.paused"]


def test_a_sites_pause_is_told_to_every_spelling_that_it_stops(post):
    api, _, receiver = post
    trial = api.create(document())
    allocate(api, trial, "Site 1", "1")
    same = receiver.add(api, trial, "edc", sites=["Site 01"])
    other = receiver.add(api, trial, "monitor", sites=["Site 10"])
    act(api, trial, "pause", site="Site 1").raise_for_status()
    assert allocate(api, trial, "Site 01", "2")["reason"] == "paused"
    delivered(api)
    assert (types(receiver.of(same)), receiver.of(other)) == (["enrolment.paused"], [])


def test_only_a_change_that_is_committed_gives_a_notice_and_only_one(post):
    api, _, receiver = post
    trial = api.create(document(blinded=True))
    webhook = receiver.add(api, trial, "board")
    allocate(api, trial, "Leeds", "dry", params={"dry_run": True})
    # The first allocation is rolled back to plan its cohort, and run again.
    for headers in ({"Idempotency-Key": "k"}, {"Idempotency-Key": "k"}, {}):
        allocate(api, trial, "Leeds", "real", headers=headers)
    act(api, trial, "participants/unblind?dry_run=true", participant="real").raise_for_status()
    act(api, trial, "close?dry_run=true", wait=False).raise_for_status()
    with joined(api, invite(api, trial, "statistician")) as client:
        assert 'name="confirmed"' in client.submit(f"/ui{trial}/close", reason="unsure").text
    delivered(api)
    assert [each["data"].get("participants") for each in receiver.of(webhook)] == [["real"]]


@pytest.mark.parametrize(
    "name",
    ["=?utf-8?q?x=0D=0ABcc:_other@example.org?=", "<b>Étude</b> {0} %s 試験, " + "long " * 30 + "end", "."],
)
def test_what_users_typed_stays_text(post, name):
    api, mailbox, _ = post
    trial = api.create(document(name=name))
    person = member(api, trial, "monitor")
    allocate(api, trial, name, name)
    delivered(api)
    message = mailbox.of(person)[-1]
    assert message["subject"] == f"{name}: Randomisation"
    assert message.get_content().startswith(f"Randomised at {name}: {name}.")
    assert (message.get_content_type(), message["bcc"], message["to"]) == (
        "text/plain",
        None,
        person["email"],
    )
    assert message["from"] == f"psitrial <{SENDER}>"


def test_a_rehearsal_s_notices_say_so(post):
    api, mailbox, receiver = post
    trial = api.create(document(rehearsal=True))
    person, webhook = member(api, trial, "pharmacist"), receiver.add(api, trial, "pharmacist")
    api.allocate(trial, "1")
    delivered(api)
    message = mailbox.of(person)[-1]
    assert message["subject"].startswith("REHEARSAL: ") and message.get_content().startswith("REHEARSAL: ")
    assert [notice["data"]["rehearsal"] for notice in receiver.of(webhook)] == [True]


def test_a_person_can_turn_off_the_mail_at_each_randomisation_and_no_other(post):
    api, mailbox, _ = post
    trial = api.create(document())
    with joined(api, person := invite(api, trial, "board")) as client:
        delivered(api)
        mailbox.got.clear()
        client.submit("/ui/account/notices")
        api.allocate(trial, "1")
        act(api, trial, "participants/unblind", participant="1").raise_for_status()
        client.submit("/ui/account/notices", randomisations="on")
    api.allocate(trial, "2")
    delivered(api)
    subjects = [message["subject"].partition(": ")[2] for message in mailbox.of(person)]
    assert sorted(subjects) == ["Emergency unblinding", "Randomisation"]
    assert api.ok("GET", "/audit/check")["intact"]


def link_in(message):
    return next(line for line in message.get_content().splitlines() if line.startswith(PUBLIC_URL))


def test_invitations_and_new_links_come_by_mail_and_work(post):
    api, mailbox, _ = post
    trial = api.create(document())
    api.ok("POST", "/people?dry_run=true", json={"name": "Dry", "email": "dry@example.org"})
    person, newcomer = invite(api, trial, "monitor"), {"email": "newcomer@example.org"}
    with joined(api, invite(api, trial, "statistician")) as client:
        page = client.submit(f"/ui{trial}/people", name="New", role="edc", **newcomer)
        assert "on its way to them by mail" in words(page)
    delivered(api)
    for each in (person, newcomer):
        with visitor(api) as client:
            assert take_up(client, link_in(*mailbox.of(each))).status_code == 303
    api.ok("POST", f"/people/{person['id']}/link")
    delivered(api)
    subjects = [message["subject"] for message in mailbox.of(person)]
    assert subjects == ["An invitation to psitrial", "A new link to your psitrial account"]
    with visitor(api) as client:
        assert take_up(client, link_in(mailbox.of(person)[1])).status_code == 303
    assert not mailbox.of({"email": "dry@example.org"})


def test_a_webhook_that_learns_interim_results_leaves_a_trace_and_its_secret_is_shown_once(post):
    api, _, receiver = post
    trial = api.create(document())
    body, key = {"name": "Mine", "url": f"{receiver.url}/hush", "role": "board"}, {"Idempotency-Key": "once"}
    first, again = (api.ok("POST", f"{trial}/webhooks", json=body, headers=key) for _ in range(2))
    assert first["secret"].startswith("whsec_") and again == first | {"secret": None}
    (event,) = events(api, trial, "access.unblinded")
    assert (event["details"]["through"], event["details"]["host"]) == ("a webhook", "127.0.0.1")
    assert first["secret"] not in "".join(
        api.get(path).text for path in ("/webhooks", "/ui/notices", "/audit")
    )
    with joined(api, invite_administrator(api)) as client:
        confirmed(client, client.submit(f"/ui/notices/webhooks/{first['id']}/remove"))
    api.allocate(trial, "1")
    delivered(api)
    assert not receiver.of(first) and events(api, trial, "webhook.removed")
    assert api.ok("GET", "/audit/check")["intact"]


@pytest.mark.parametrize(
    "fields",
    [
        *({"url": url} for url in ("http://edc.invalid/", "edc.invalid", "ftp://edc.invalid/", "https://")),
        *({"url": url} for url in ("https://me:secret@edc.invalid/", "https://edc.invalid:99999/")),
        {"role": "admin"},
        {"role": "board", "sites": ["Leeds"]},
    ],
    ids=str,
)
def test_a_bad_webhook_is_refused(post, fields):
    api, _, receiver = post
    body = {"name": "EDC", "url": receiver.url, "role": "edc"} | fields
    problem(api.post(f"{api.create(document())}/webhooks?dry_run=true", json=body), 422)
