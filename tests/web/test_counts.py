"""Counts, risk ratios and shares of grades on the pages. All participants are invented."""

import pytest

from tests.api.test_counts import COLUMNS, FEWER, PLANNED, played
from tests.api.test_families import TIMED, started, stored
from tests.api.test_ratios_and_grades import finished, graded, infections, uncontrolled, vaccine
from tests.api.trials import enrol
from tests.builders import binary
from tests.web.browsing import check_page, follow, press, sign_in

pytestmark = pytest.mark.slow


def test_a_site_enters_a_bare_count_and_a_withdrawal_ends_its_exposure(api, page):
    trial = started(api, PLANNED, constraints=FEWER)
    sign_in(page, f"/ui{trial}/participants/1", api.role("statistician", trial))
    page.locator("[name='value.0']").fill("3")
    check_page(page, "count-entry")
    press(page, "Record")
    page.get_by_text("They have left the trial").click()
    page.get_by_label("Reason to withdraw").fill("moved away")
    page.get_by_label("Days from enrolment to the last contact").fill("21")
    press(page, "Withdraw")
    assert "this records 3 events in an exposure of 3" in page.inner_text("main")
    press(page, "for good")
    assert stored(api, trial, *COLUMNS)[0] == "3 3"


def test_the_certificate_and_the_protocol_word_a_rate_ratio(api, page):
    trial = played(api)
    sign_in(page, f"/ui{trial}/certificate", api.role("statistician", trial))
    assert "rate per week" in page.inner_text("main") and "× 0." in page.inner_text("#contrasts")
    check_page(page, "count-certificate")
    follow(page, "Protocol")
    assert "negative binomial" in page.inner_text("main")


def test_they_word_a_risk_ratio_and_a_share_of_grades(api, page):
    for name, definition, rows, shown, planned in (
        ("ratio", vaccine(TIMED), infections(0), "A ratio is the risk ratio", "Miettinen"),
        ("share", uncontrolled(), graded((2, 4)), "grade (moderate or higher)", "is 20% or more"),
    ):
        trial, _ = finished(api, definition, rows)
        page.context.clear_cookies()
        sign_in(page, f"/ui{trial}/certificate", api.role("statistician", trial))
        assert shown in page.inner_text("main")
        check_page(page, f"{name}-certificate")
        follow(page, "Protocol")
        assert planned in page.inner_text("main")


def test_the_board_sees_how_near_an_arm_is_to_closing_for_lack_of_response(api, page):
    rule = {"endpoint": "response", "at_least": 0.3, "probability": 0.95}
    limit = {"endpoint": "response", "at_least": 0.3}
    trial = api.create(
        uncontrolled(binary("response"), constraints=[limit], safety_rules=[rule], allocation="external")
    )
    enrol(api, trial, [(n, "AB"[n % 2], {"response": int(n in (1, 3))}) for n in range(1, 13)])
    sign_in(page, f"/ui{trial}", api.role("statistician", trial))
    assert "Chance it is below 30%" in page.inner_text("#safety")
    check_page(page, "lack-of-response")
    follow(page, "Protocol")
    assert "The most responses that close an arm" in page.inner_text("main")
