"""Notices with the receiver down or slow, the service killed, several workers, and a restore."""

import logging
from collections import Counter
from contextlib import ExitStack, closing

import pytest
from aiosmtpd.smtp import AuthResult
from pydantic import SecretStr
from sqlalchemy import update

from psitrial.clock import timestamp
from psitrial.errors import Invalid, Unavailable
from psitrial.service.notices import delivery, sending
from psitrial.service.settings import Settings
from psitrial.service.storage.database import Database
from psitrial.service.storage.tables import Notice
from psitrial.service.trials.running.restoring import hold_everything
from tests.api.trials import act
from tests.builders import document
from tests.notices.receivers import Mailbox, Receiver, certificate, delivered, receiving, waiting
from tests.serving import Api, ServerProcess, connected, until
from tests.web.browsing import check_page, follow, press, sign_in, watched_page
from tests.web.invented import confirmed, words
from tests.web.people import PASSWORD, invite, invite_administrator, joined, key_of, member

pytestmark = pytest.mark.drill


def failures(api):
    return {(each["type"], each["to"]): each for each in api.ok("GET", "/notices")["items"]}


def let_time_pass(database):
    with database.write() as session:
        session.execute(update(Notice).where(Notice.due_at.is_not(None)).values(due_at=timestamp()))


def watched(api, receiver, role="monitor"):
    trial = api.create(document(max_open_cohorts=3))
    return trial, member(api, trial, role), receiver.add(api, trial, role)


def notices_in(mailbox, person):
    return [message for message in mailbox.of(person) if "psitrial" not in message["subject"]]


def test_a_receiver_that_is_down_gets_its_notices_once_it_is_back(settings):
    with Mailbox() as mailbox, Receiver() as receiver, connected(mailbox.serving(settings)) as api:
        trial, person, webhook = watched(api, receiver)
        gone, invited = member(api, trial, "board"), invite(api, trial, "edc")
        api.allocate(trial, "1")
        both = {("participant.randomised", to) for to in (person["email"], gone["email"], webhook["name"])}
        until(lambda: both <= failures(api).keys())
        assert all(
            "could not be reached" in f["error"] and f["next_attempt_at"] for f in failures(api).values()
        )
        assert key_of(invited["link"]) not in str([vars(notice) for notice in waiting(api)])
        assert "psitrial_notices_failed 0" not in api.get("/metrics").text

        api.ok("DELETE", f"{trial}/people/{gone['id']}")
        mailbox.start(), receiver.start()
        let_time_pass(api.service.database)
        delivered(api)
        assert [len(mailbox.of(each)) for each in (person, gone, invited)] == [1, 0, 1]
        assert len(receiver.of(webhook)) == 1 and not failures(api)


def test_a_slow_receiver_holds_up_no_request_and_no_other_receiver(settings, monkeypatch):
    with receiving() as (mailbox, slow), Receiver() as quick, connected(mailbox.serving(settings)) as api:
        trial, person, webhook = watched(api, slow)
        other = quick.start().add(api, trial, "edc")
        delivered(api)
        mailbox.answering.clear(), slow.answering.clear()
        api.allocate(trial, "1")
        until(lambda: notices_in(mailbox, person) and slow.got)
        api.allocate(trial, "2")
        until(lambda: len(quick.of(other)) == 2)
        assert (len(notices_in(mailbox, person)), len(slow.got), failures(api)) == (1, 1, {})
        mailbox.answering.set(), slow.answering.set()
        delivered(api)

        monkeypatch.setattr(sending, "TIMEOUT_SECONDS", 0.3)
        mailbox.answering.clear(), slow.answering.clear()
        api.ok("DELETE", f"/webhooks/{other['id']}")
        api.allocate(trial, "3")
        until(lambda: len(failures(api)) == 2)
        assert all("did not answer in time" in each["error"] for each in failures(api).values())
        monkeypatch.undo()
        mailbox.answering.set(), slow.answering.set()
        api.ok("POST", "/notices/resend")
        delivered(api)
        assert slow.of(webhook)[-1]["data"]["participants"] == ["3"]
        assert len({headers["webhook-id"] for _, headers, _ in slow.got}) == 3
        assert len({message["message-id"] for message in notices_in(mailbox, person)}) == 3


def test_what_is_given_up_is_shown_only_to_those_who_may_know_of_it(settings, monkeypatch):
    monkeypatch.setattr(delivery, "WAITS", (0, 0))
    with receiving() as (mailbox, receiver), connected(mailbox.serving(settings)) as api:
        trial = api.create(document(blinded=True))
        webhook, here = receiver.add(api, trial, "board"), f"/ui{trial}/people/notices"
        with (
            joined(api, invite(api, trial, "statistician")) as own,
            joined(api, invite_administrator(api)) as blind,
        ):
            delivered(api)
            mailbox.answer, receiver.answer = "550 Zeta is no concern of ours", 307

            def seen():
                pages = [words(blind.get(page)) for page in ("/ui/notices", here, f"/ui{trial}/people")]
                return pages, [line for line in api.get("/metrics").text.splitlines() if "notices" in line]

            before = seen()
            act(api, trial, "arms/close", arm="C").raise_for_status()
            until(lambda: [notice.due_at for notice in waiting(api)] == [None, None])
            assert [path for path, *_ in receiver.got] == [webhook["url"].removeprefix(receiver.url)] * 3
            assert seen() == before
            for page in ("/ui/notices", here):
                blind.submit(f"{page}/resend")
                assert "Sending 0 notices" in words(blind.get(page))
                question = blind.submit(f"{page}/discard")
                assert "Discard 0 notices" in words(question)
                confirmed(blind, question)
            assert [notice.attempts for notice in waiting(api)] == [3, 3]

            shown = words(own.get(here))
            assert all(each in shown for each in ("An arm is closed", "code 550", "status 307", "Given up"))
            assert "Zeta" not in shown and "Notices: 2 failed" in words(own.get(f"/ui{trial}/people"))
            receiver.answer = 200
            own.submit(f"{here}/resend")
            until(lambda: [notice.due_at for notice in waiting(api)] == [None])
            confirmed(own, own.submit(f"{here}/discard"))
            assert (len(receiver.got), waiting(api)) == (4, [])


def test_several_workers_send_each_notice_once(settings):
    with (
        receiving() as (mailbox, receiver),
        connected(mailbox.serving(settings)) as api,
        ExitStack() as stack,
    ):
        for _ in range(3):
            database = stack.enter_context(closing(Database(settings)))
            stack.enter_context(delivery.delivering(database, api.service.settings))
        trial, person, webhook = watched(api, receiver)
        delivered(api)
        mailbox.answering.clear(), receiver.answering.clear()
        for number in range(12):
            api.allocate(trial, str(number))
        until(lambda: len(receiver.got) == 4)
        mailbox.answering.set(), receiver.answering.set()
        delivered(api)
        told = Counter(each["data"]["participants"][0] for each in receiver.of(webhook))
        assert (told, len(notices_in(mailbox, person))) == (Counter(map(str, range(12))), 12)


def test_a_service_that_is_killed_while_it_sends_loses_no_notice(settings):
    with receiving() as (mailbox, receiver):
        with ServerProcess(mailbox.serving(settings), workers=1) as server, Api(server.url) as api:
            trial, person, webhook = watched(api, receiver)
            mailbox.answering.clear(), receiver.answering.clear()
            api.allocate(trial, "sending")
            until(lambda: mailbox.got and receiver.got)
            api.allocate(trial, "waiting")
        mailbox.answering.set(), receiver.answering.set()
        with connected(mailbox.serving(settings)) as api:
            until(lambda: len(waiting(api)) == 2)
            let_time_pass(api.service.database)
            delivered(api)
        assert [each["data"]["participants"] for each in receiver.of(webhook)] == [
            ["sending"],
            ["waiting"],
            ["sending"],
        ]
        assert receiver.got[0][1]["webhook-id"] == receiver.got[2][1]["webhook-id"]
        assert len({message["message-id"] for message in notices_in(mailbox, person)}) == 2


def test_after_a_restore_nothing_is_sent_until_someone_says_so(settings):
    with Mailbox() as mailbox, Receiver() as receiver:
        with connected(mailbox.serving(settings)) as api:
            trial, person, webhook = watched(api, receiver)
            invited = invite(api, trial, "edc")
            api.allocate(trial, "1")
        with closing(Database(settings)) as database:
            hold_everything(database)
        mailbox.start(), receiver.start()
        with connected(mailbox.serving(settings)) as api:
            assert [("backup" in f["error"], f["next_attempt_at"]) for f in failures(api).values()] == [
                (True, None)
            ] * 2
            lost = {"allocations": [{"participant": "2", "arm": "A"}], "reason": "from the EDC"}
            api.ok("POST", f"{trial}/restore/allocations", json=lost)
            act(api, trial, "participants/unblind", participant="1").raise_for_status()
            until(lambda: sum("suspended" in each["error"] for each in failures(api).values()) == 2)
            assert not mailbox.got + receiver.got
            for path in (f"/webhooks/{webhook['id']}", f"/people/{person['id']}"):
                api.ok("POST", f"{path}/confirm")
            api.ok("POST", "/notices/resend")
            delivered(api)
            assert [
                len(each) for each in (receiver.of(webhook), mailbox.of(person), mailbox.of(invited))
            ] == [2, 2, 0]
            assert api.ok("GET", "/audit/check")["intact"]


def send(mailbox, **more):
    settings = mailbox.serving(Settings.model_construct(), **more)
    sending.send_mail(settings, "someone@example.org", "msg_1", "A subject", "A text")


@pytest.mark.filterwarnings("ignore:Session.login_data is deprecated")  # aiosmtpd's warning to itself
def test_mail_goes_only_through_tls_to_a_server_that_is_trusted(tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.CRITICAL, "mail.log")
    (tls, file), (misnamed, other_file) = certificate(tmp_path), certificate(tmp_path, "127.0.0.2")
    default, given = Settings.model_fields["smtp_tls"].default, []

    def authenticator(server, session, envelope, mechanism, data):
        given.append(data.password)
        return AuthResult(success=data.password == b"right", handled=False)

    user = {"smtp_tls": default, "smtp_user": "psitrial", "smtp_password": SecretStr("right")}
    with (
        Mailbox() as plain,
        Mailbox(tls_context=tls, authenticator=authenticator, auth_required=True) as starttls,
        Mailbox(tls_context=misnamed, authenticator=authenticator) as impostor,
    ):
        monkeypatch.setenv("SSL_CERT_FILE", other_file)
        for mailbox, why in (
            (plain, "does not offer STARTTLS"),
            (starttls, "not trusted"),
            (impostor, "not trusted"),
        ):
            with pytest.raises(Unavailable, match=why):
                send(mailbox.start(), **user)
        assert not plain.got + starttls.got + impostor.got + given
        monkeypatch.setenv("SSL_CERT_FILE", file)
        with pytest.raises(Unavailable, match="refused the user name or the password"):
            send(starttls, **user | {"smtp_password": SecretStr("wrong")})
        send(starttls, **user)
        assert len(starttls.got) == 1


def test_mail_by_implicit_tls_and_a_webhook_check_the_certificate_too(tmp_path, monkeypatch):
    tls, file = certificate(tmp_path)
    with Mailbox(ssl_context=tls) as mailbox, Receiver(tls) as receiver:
        mailbox.start(), receiver.start()
        attempts = (
            lambda: send(mailbox, smtp_tls="tls"),
            lambda: sending.send_webhook(f"{receiver.url}/", "whsec_c2VjcmV0", "msg_1", "{}"),
        )
        for attempt in attempts:
            with pytest.raises(Unavailable, match="not trusted"):
                attempt()
        monkeypatch.setenv("SSL_CERT_FILE", file)
        for attempt in attempts:
            attempt()
        assert (len(mailbox.got), len(receiver.got)) == (1, 1)


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"public_url": None}, "PUBLIC_URL"),
        ({"mail_from": "trials@example.org\nBcc: other@example.org"}, "MAIL_FROM"),
        ({"smtp_user": "psitrial"}, "SMTP_PASSWORD"),
        (
            {"smtp_user": "psitrial", "smtp_password": SecretStr("x"), "smtp_host": "mail.invalid"},
            "without TLS",
        ),
    ],
)
def test_mail_that_is_set_badly_stops_the_start(fields, named):
    with Mailbox() as mailbox, pytest.raises(Invalid, match=named):
        sending.check_settings(mailbox.serving(Settings.model_construct(), **fields))


def test_the_pages_in_a_browser(browser, settings, monkeypatch):
    monkeypatch.setattr(delivery, "WAITS", ())
    with (
        Mailbox() as mailbox,
        Receiver() as receiver,
        connected(mailbox.serving(settings)) as api,
        watched_page(browser, str(api.base_url)) as page,
    ):
        trial = api.create(document(blinded=True))
        statistician = member(api, trial, "statistician")
        sign_in(page, "/ui/notices", api.headers)
        page.get_by_label("The system that receives it").fill("The <b>pharmacy</b>")
        page.get_by_label("Its address").fill(f"{receiver.url}/{'long' * 30}")
        page.get_by_label("Trial").select_option(label="Invented trial")
        page.get_by_label("Role").select_option("pharmacist")
        press(page, "Add the webhook")
        assert page.locator(".secret").inner_text().startswith("whsec_")
        check_page(page, "webhook-secret")
        api.allocate(trial, "1"), api.allocate(trial, "2")
        act(api, trial, "arms/close", arm="C").raise_for_status()
        until(lambda: not any(notice.due_at for notice in waiting(api)))
        follow(page, "Done")
        assert "The <b>pharmacy</b>" in page.locator("table").first.inner_text()
        check_page(page, "notices")
        press(page, "Sign out")
        page.get_by_label("Email").fill(statistician["email"])
        page.get_by_label("Password", exact=True).fill(PASSWORD)
        press(page, "Sign in")
        page.goto("/ui/account")
        check_page(page, "own-notices")
        page.goto(f"/ui{trial}/people")
        follow(page, "Notices: 5 failed")
        check_page(page, "trial-notices")
        mailbox.start(), receiver.start()
        press(page, "Send them again now")
        until(lambda: len(notices_in(mailbox, statistician)) == 3 and len(receiver.got) == 2)
