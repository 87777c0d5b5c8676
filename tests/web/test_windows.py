"""A window on the pages: those under observation, and withdrawing someone within it."""

import pytest
from playwright.sync_api import expect

from tests.api.test_windows import RULE, TOX, send
from tests.api.trials import external
from tests.web.browsing import check_page, press, sign_in


@pytest.mark.slow
def test_the_time_followed_is_shown_and_a_withdrawal_asks_about_the_event(api, page):
    trial = external(api, endpoints=[TOX], safety_rules=[RULE], cohort_size=20)
    send(api, trial, [(5, {"tox": 1})] * 3 + [(21, {})] * 6).raise_for_status()
    sign_in(page, f"/ui{trial}", api.role("statistician", trial))
    expect(page.get_by_text("40% of 7.5, by the time followed")).to_be_visible()
    check_page(page, "window-trial")

    page.goto(f"/ui{trial}/participants/1")
    page.get_by_text("They have left the trial").click()
    page.get_by_label("Reason to withdraw").fill("moved away")
    press(page, "Withdraw…")
    expect(page.get_by_text("say whether that is why they left")).to_be_visible()
    check_page(page, "window-withdrawal")
    page.get_by_label("Days from enrolment to leaving").fill("4")
    page.get_by_label("Did a recorded event make them leave?").select_option("No")
    press(page, "Withdraw…")
    press(page, "for good")
    expect(page.get_by_text("The participant is withdrawn.")).to_be_visible()
    assert api.ok("GET", f"{trial}/audit/check")["intact"]
    left = api.pages(f"{trial}/audit")
    (change,) = next(event for event in left if event["action"] == "participant.withdrawn")["details"][
        "changes"
    ]
    assert change["timing"] == {"left_after": 4, "because_of_event": False}
