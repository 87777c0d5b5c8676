"""Ordinal and time-to-event endpoints on the pages. All participants are invented."""

import io

import pytest
from pypdf import PdfReader

from tests.api.test_families import GRADED, LEVELS, TIMED, design, played, started, stored
from tests.api.trials import enrol
from tests.web.browsing import check_page, follow, press, sign_in

pytestmark = pytest.mark.slow


def test_a_site_enters_a_level_and_a_time_and_a_withdrawal_ends_the_follow_up(api, page):
    trial = started(api, TIMED, GRADED)
    sign_in(page, f"/ui{trial}/participants/1", api.role("statistician", trial))
    page.locator("[name='value.0']").fill("40,5")
    page.locator("[name='value.1']").select_option("mild")
    press(page, "Record")
    assert "Say whether the event happened" in page.locator("#values").inner_text()
    check_page(page, "timed-entry")
    page.get_by_label("At that time").select_option("No event so far")
    press(page, "Record")
    press(page, "Record it")
    assert "os no event by 40.5 so far" in page.locator("main").inner_text()
    assert stored(api, trial, "os", "os_event", "grade")[0] == "mild"
    page.get_by_text("They have left the trial").click()
    page.get_by_label("Reason to withdraw").fill("moved away")
    press(page, "Withdraw")
    assert "this records no event by 40.5" in page.locator("main").inner_text()
    press(page, "for good")
    assert stored(api, trial, "os", "os_event", "grade")[0] == "40.5 0 mild"


def test_the_certificate_draws_the_curves_and_the_shares(api, page):
    trial = played(api)
    sign_in(page, f"/ui{trial}/certificate", api.role("statistician", trial))
    curves, shares = (plot.get_attribute("aria-label") for plot in page.locator("#distributions svg").all())
    assert "Regimen B ends at" in curves and "none, mild, moderate, severe" in shares
    assert " days" in page.locator("#contrasts").inner_text()
    assert "a bracket holds a large-sample confidence bound" in page.inner_text("main")
    assert "its rate of events in survival, by the horizon, is 95% likely" in page.inner_text("main")
    assert page.get_by_role("row", name="Usual care □ Control").locator(".guess").inner_text() == "–"
    check_page(page, "survival-certificate")
    paper = PdfReader(io.BytesIO(api.get(f"{trial}/certificate.pdf").content))
    assert any("Kaplan–Meier curves" in each.extract_text() for each in paper.pages)


def test_the_mapping_page_takes_two_columns_and_the_codes_of_the_flag(api, page):
    trial = started(api, TIMED)
    sign_in(page, f"/ui{trial}/upload", api.role("statistician", trial))
    text = b"participant,time,vital\n1,9,2\n2,130,1\n3,20,9\n"
    page.get_by_label("File of outcomes").set_input_files(
        {"name": "a.csv", "mimeType": "text/csv", "buffer": text}
    )
    press(page, "Propose a mapping")
    page.get_by_role("radio", name="time").check()
    press(page, "Continue")
    page.get_by_label("Column that is 1 for an event").select_option("vital")
    press(page, "Show the values")
    for code, meaning in {"2": "yes", "1": "no", "9": "missing"}.items():
        page.get_by_label(f"“{code}” means").fill(meaning)
    press(page, "Show the values")
    assert page.locator("tbody td.figure").all_inner_texts() == ["event at 9", "no event by 130", "missing"]
    check_page(page, "timed-mapping")
    press(page, "Save the mapping")
    assert api.ok("GET", f"{trial}/mapping")["endpoints"]["os"]["labels"] == {"2": 1, "1": 0, "9": None}


def test_the_board_s_pages_and_the_protocol_word_a_trial_that_is_under_way(api, page):
    both = [
        {"endpoint": "os", "at_least": 0, "versus": "control"},
        {"endpoint": "grade", "at_most": 0, "versus": "control"},
    ]
    trial = api.create(design(TIMED, GRADED, allocation="external", constraints=both))
    rows = [
        (n, "PA"[n % 2], {"os": {"time": 4 * n, "event": True}, "grade": LEVELS[n % 3]}) for n in range(1, 34)
    ]
    enrol(api, trial, rows).raise_for_status()
    sign_in(page, f"/ui{trial}", api.role("statistician", trial))
    assert page.locator("#distributions svg").count() == 2
    for tab, words in {"Closed report": "Kaplan–Meier", "Open report": "grade", "Protocol": "Munzel"}.items():
        follow(page, tab)
        assert words in page.locator("main").inner_text()
