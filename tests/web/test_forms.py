"""A form is taken once, and outlives a fault or the end of a sign-in."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import httpx
import pytest
from playwright.sync_api import expect

from psitrial.service.access import sign_ins
from tests.api.trials import events
from tests.serving import ADMIN_TOKEN
from tests.web.browsing import check_page, press, sign_in, use_token
from tests.web.invented import DOSES, hidden, visitor, words


@pytest.fixture
def trial(api):
    trial = api.create(DOSES | {"blinded": True})
    api.allocate(trial, "007")
    return trial


@pytest.mark.slow
def test_a_double_click_or_a_reload_logs_one_unblinding(api, trial):
    with visitor(api, ADMIN_TOKEN) as client:

        def unblind(once):
            return client.submit(
                f"/ui{trial}/participants/unblind", participant="007", reason="SAE", once=once
            )

        first = hidden(client.get(f"/ui{trial}/participants"), "once")
        with ThreadPoolExecutor(3) as pool:
            assert all("is in the arm" in words(page) for page in pool.map(unblind, [first] * 3))
        assert len(events(api, trial, "participant.unblinded")) == 1
        unblind(hidden(client.get(f"/ui{trial}/participants"), "once"))
        assert len(events(api, trial, "participant.unblinded")) == 2


def test_a_notice_is_shown_once(api, trial):
    with visitor(api, ADMIN_TOKEN) as client:
        address = client.submit(f"/ui{trial}/arms/close", arm="Low dose", reason="A pause").headers[
            "location"
        ]
        assert ['class="notice"' in client.get(address).text for _ in range(2)] == [True, False]


@pytest.mark.slow
def test_signing_out_ends_every_copy_of_the_cookie(api):
    with visitor(api, ADMIN_TOKEN) as client, httpx.Client(base_url=api.base_url, trust_env=False) as copy:
        copy.cookies = httpx.Cookies(client.cookies)
        assert copy.get("/ui/trials").status_code == 200
        client.submit("/ui/sign-out")
        assert copy.get("/ui/trials").status_code == 401


def test_a_form_in_another_tab_works_after_signing_in_again(api, trial):
    with visitor(api, ADMIN_TOKEN) as client:
        assert client.submit("/ui/sign-in", token=ADMIN_TOKEN).status_code == 303
        assert client.submit(f"/ui{trial}/participants/unblind", participant="007", reason="SAE").is_success


def test_a_form_that_is_not_ours_is_not_kept_over_a_sign_in(api, trial, monkeypatch):
    with visitor(api, ADMIN_TOKEN) as client:
        monkeypatch.setattr(sign_ins, "LIFETIME", timedelta(0))
        client.csrf = "another site's"
        page = client.submit(f"/ui{trial}/close", reason="Not asked for")
    assert (page.status_code, "Nothing was done" in page.text, 'name="kept"' in page.text) == (
        401,
        True,
        False,
    )


@pytest.mark.slow
def test_a_form_outlives_its_sign_in_and_says_that_nothing_was_done(api, page, trial, monkeypatch):
    pharmacist = api.role("pharmacist", trial)
    sign_in(page, f"/ui{trial}/participants", pharmacist)
    page.get_by_label("Participant", exact=True).fill("007")
    page.get_by_label("Reason").fill("Anaphylaxis")
    with monkeypatch.context() as patch:
        patch.setattr(sign_ins, "LIFETIME", timedelta(0))
        press(page, "Unblind")
        expect(page.get_by_role("alert")).to_contain_text("Nothing was done")
    check_page(page, "sign-in")
    use_token(page, pharmacist)
    check_page(page, "resend")
    assert not events(api, trial, "participant.unblinded")
    press(page, "Send it now")
    expect(page.get_by_text("is in the arm")).to_be_visible()
    assert [event["reason"] for event in events(api, trial, "participant.unblinded")] == ["Anaphylaxis"]


def test_a_second_click_on_sign_in_or_out_is_no_fault(api):
    with visitor(api) as client:
        assert [client.submit("/ui/sign-in", token=ADMIN_TOKEN).status_code for _ in range(2)] == [303, 303]
        client.csrf = hidden(client.get("/ui/trials"), "csrf")
        assert [client.submit("/ui/sign-out").status_code for _ in range(2)] == [303, 303]
