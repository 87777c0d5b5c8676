"""A window on the pages: those under observation, and withdrawing someone within it."""

import pytest
from playwright.sync_api import expect

from tests.api.test_missing_and_secondary import TITRE, screen
from tests.api.test_windows import RULE, TOX, send
from tests.api.trials import external, slots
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


@pytest.mark.slow
def test_the_pages_tell_of_an_imputed_value_and_of_secondary_ones_to_come(api, page):
    trial = api.create(screen(TITRE, looks=[5]))
    first, *rest = (slot["participant"] for slot in slots(api, trial))
    api.report(trial, {name: {"cure": 1} for name in rest}).raise_for_status()
    sign_in(page, f"/ui{trial}/participants/1", api.role("statistician", trial))
    page.get_by_text("They have left the trial").click()
    page.get_by_label("Reason to withdraw").fill("moved away")
    press(page, "Withdraw…")
    expect(page.get_by_text("The analysis counts them as not having had cure.")).to_be_visible()
    press(page, f"Withdraw {first} for good")

    api.report(trial, {rest[0]: {"titre": 40}}).raise_for_status()
    page.goto(f"/ui{trial}/certificate")
    for said in (
        "no value of cure count as",
        "titre are still to come",
        "1 missing cure, imputed",
        "1 secondary value since",
    ):
        expect(page.get_by_text(said)).to_be_visible()
    check_page(page, "secondary-trial")
