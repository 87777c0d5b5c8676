"""The main journeys, in Chromium."""

import io
import re

import pytest
from playwright.sync_api import expect
from pypdf import PdfReader

from psitrial.certificates.verify import verify
from tests.api.trials import slots
from tests.builders import binary, document
from tests.web.browsing import check_page, downloaded, follow, press, sign_in
from tests.web.invented import DOSES

pytestmark = pytest.mark.slow


def test_a_file_is_previewed_and_recorded_and_an_arm_is_closed(api, page):
    trial = api.create(DOSES)
    api.allocate(trial, "007", "008")
    sign_in(page, f"/ui{trial}", api.role("statistician", trial))
    file = {"name": "lab.csv", "mimeType": "text/csv", "buffer": b"participant;igg;tox\n007;812,5;0\n"}
    page.get_by_label("File of outcomes").set_input_files(file)
    press(page, "Preview")
    expect(page.get_by_role("row", name="007 igg 812.5")).to_be_visible()
    assert "812.5" not in api.get(f"{trial}/outcomes.csv").text
    press(page, "Confirm and record")
    follow(page, "Back to the trial")
    assert "812.5" in api.get(f"{trial}/outcomes.csv").text
    expect(page.locator("#waiting tbody tr")).to_have_text([re.compile(r"008\s*–\s*igg, tox")])

    page.get_by_label("Arm to close").select_option("High dose")
    page.locator("form[action$='arms/close']").get_by_label("Reason").fill("The board asked for a pause")
    press(page, "Close the arm")
    expect(page.get_by_text("Reason: The board asked for a pause")).to_be_visible()
    assert api.ok("GET", f"{trial}/analysis")["closed_arms"] == ["High dose"]


def test_back_from_a_slip_gives_the_form_and_allocates_no_one(api, page):
    trial = api.create(DOSES)
    sign_in(page, f"/ui{trial}/allocate", api.role("edc", trial))
    page.get_by_label("Participant's id").fill("007")
    press(page, "Continue")
    press(page, "Allocate")
    page.go_back()
    expect(page.get_by_role("heading", name="Allocate a participant")).to_be_visible()
    assert api.ok("GET", trial)["participants"] == 1


@pytest.mark.parametrize(
    ("form", "its_page"),
    [
        ("/participants/1/void", "/participants/1"),
        ("/participants/unblind", "/participants"),
        ("/arms/close", ""),
    ],
)
def test_the_address_of_a_question_leads_to_its_page(api, ongoing, form, its_page):
    page = api.get(f"/ui{ongoing}{form}", follow_redirects=True)
    assert (page.status_code, page.url.path) == (200, f"/ui{ongoing}{its_page}")


def test_the_safety_table_fits_a_phone(api, page):
    harm = "serious_adverse_event"
    rule = {"endpoint": harm, "at_most": 0.3, "probability": 0.95}
    trial = api.create(document(endpoints=[binary(harm, better="lower")], safety_rules=[rule]))
    api.report(trial, {slot["participant"]: {harm: 0} for slot in slots(api, trial)}).raise_for_status()
    sign_in(page, f"/ui{trial}", api.role("board", trial))
    check_page(page, "safety")


def test_a_reviewer_downloads_the_certificate_and_what_verifies_it(api, page, finished):
    sign_in(page, "/", api.role("reviewer", finished))
    follow(page, DOSES["name"])
    follow(page, "Certificate")
    summary = api.ok("GET", f"{finished}/certificate")["result"]["summary"]
    expect(page.locator(".verdict.proven")).to_contain_text(summary)
    first_page = PdfReader(io.BytesIO(downloaded(page, "Download the PDF"))).pages[0].extract_text()
    assert summary in " ".join(first_page.split())
    bundle = downloaded(page, "bundle.json")
    assert verify(bundle, downloaded(page, "key.pem")).failure is None

    press(page, "Sign out")
    page.goto(f"/ui{finished}/certificate")
    expect(page.get_by_role("heading", level=1)).to_have_text("Sign in")


def test_the_api_docs_work_offline_under_the_security_policy(page):
    assert "script-src 'self';" in page.goto("/docs").headers["content-security-policy"]
    page.locator(".opblock-summary", has_text="certificate.pdf").click()
    expect(page.get_by_text("The certificate for people to read and file.")).to_be_visible()
