"""The end of an invented trial, in a browser."""

import psitrial
from tests.ending.trials import eventful
from tests.web.browsing import check_page, downloaded, follow, press, sign_in


def test_the_pages_lead_from_a_deviation_to_the_locked_report(api, page):
    trial, _ = eventful(api, population="per-protocol")
    sign_in(page, f"/ui{trial}/participants/4", api.role("statistician", trial))
    page.get_by_text("Add a deviation").click()
    check_page(page, "deviations")
    follow(page, "Overview")
    page.get_by_label("Reason to lock").fill("All queries are resolved")
    press(page, "Lock the data")
    check_page(page, "lock-data")
    press(page, "Lock them")
    check_page(page, "locked")
    follow(page, "Final report")
    check_page(page, "final-report")
    assert "DRAFT" not in page.inner_text("main")
    assert psitrial.verify(
        downloaded(page, "Download the archive"), api.get("/signing-key").content
    ).certificate
