"""A blinded, stratified trial with planned looks, from its design to its certificate, in a browser alone.

Only the tokens are made through the API. PSITRIAL_SCREENSHOTS=FOLDER saves every page at both widths.
"""

import json
import re
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from psitrial.certificates.verify import verify
from tests.web.browsing import LAPTOP, PHONE, check_page, downloaded, follow, press, sign_in, watched_page
from tests.web.proxy import tls_proxy

TRIAL = {
    "name": "Two doses at two sites (invented)",
    "arms": [{"name": "10 mg"}, {"name": "40 mg"}],
    "endpoints": [
        {"name": "fev1", "type": "normal", "better": "higher", "sd": 1},
        {"name": "rash", "type": "binary", "better": "lower"},
    ],
    "constraints": [{"endpoint": "fev1", "at_least": 0}],
    "safety_rules": [{"endpoint": "rash", "at_most": 0.3, "probability": 0.99, "min_participants": 3}],
    "covariates": [{"name": "severity", "levels": ["mild", "severe"]}, {"name": "age", "type": "number"}],
    "strata": ["site", "severity"],
    "goal": "screen",
    "stopping": "staged",
    "looks": [2, 4],
    "stops": "advised",
    "blinded": True,
    "id_pattern": "[A-Z]-[0-9]+",
    "planned_per_week": 2,
}
PEOPLE = [
    (f"{site[0]}-{n}", site, severity)
    for n, (site, severity) in enumerate(
        [("Leeds", "mild"), ("Leeds", "mild"), ("York", "severe"), ("York", "severe")] * 2, start=1
    )
]


def allocate(page, participant, site, severity, look_at):
    """By the keyboard alone. Gives the code on the slip."""
    follow(page, "Allocate")
    look_at(page, "allocate")
    page.get_by_label("Participant's id").focus()
    for typed in (participant, site, severity):
        page.keyboard.type(typed)
        page.keyboard.press("Tab")
    page.keyboard.type("61,5\n")
    expect(page.locator(".facts dd")).to_have_text([participant, site, severity, "61.5"])
    look_at(page, "allocate-question")
    page.get_by_role("button", name="Allocate").press("Enter")
    expect(page.get_by_role("status")).to_have_text(f"{participant} is allocated.")
    expect(page.locator("main")).not_to_contain_text(" mg")
    look_at(page, "slip")
    return page.locator(".given dd").last.inner_text()


@pytest.mark.slow
def test_a_whole_trial_is_run_from_the_browser(api, browser, tmp_path):
    """On SQLite each page is also checked. On PostgreSQL it all goes through a TLS proxy."""
    way, checked = "direct" if api.service.database.is_sqlite else "tls", set()

    def look_at(page, name):
        if way == "direct" and name not in checked:
            checked.add(name)
            check_page(page, name)

    with ExitStack() as stack:
        url = (
            str(api.base_url)
            if way == "direct"
            else stack.enter_context(tls_proxy(str(api.base_url), tmp_path))
        )

        def person(path, headers, size=LAPTOP):
            page = stack.enter_context(watched_page(browser, url, ignore_https_errors=True))
            page.set_viewport_size(size)
            sign_in(page, path, headers)
            return page

        statistician = person("/ui/design", api.role("statistician"))
        file = {"name": "trial.json", "mimeType": "application/json", "buffer": json.dumps(TRIAL).encode()}
        statistician.get_by_label("A definition or a study").set_input_files(file)
        press(statistician, "Import")
        statistician.wait_for_url("**/ui/trials/**")
        trial = re.search(r"/trials/\w+", statistician.url)[0]
        here = f"/ui{trial}"
        site = person(here, api.role("edc", trial, sites=["Leeds", "York"]), PHONE)
        pharmacist, board = (person(here, api.role(role, trial)) for role in ("pharmacist", "board"))
        assert [cookie["secure"] for cookie in site.context.cookies()] == [way == "tls"]

        # The first stage: each value is typed in on a phone.
        look_at(site, "site-overview")
        codes = [allocate(site, *each, look_at) for each in PEOPLE[:4]]
        follow(pharmacist, "Participants")
        expect(pharmacist.locator("main")).not_to_contain_text(" mg")
        look_at(pharmacist, "participants")
        press(pharmacist, "Show the arms")
        arms = [pharmacist.get_by_role("cell", name=code).inner_text().split("\n")[0] for code in codes]
        assert set(arms) == {"10 mg", "40 mg"}
        for n, (participant, _, _) in enumerate(PEOPLE[:4]):
            site.goto(f"{here}/participants?show=pending")
            follow(site, participant)
            site.get_by_label("fev1", exact=False).first.fill(f"20.0{n}")
            site.get_by_label(re.compile(r"^rash( \(overdue\))?$")).select_option("Yes" if n == 0 else "No")
            look_at(site, "participant")
            press(site, "Record")
            press(site, "Record it")
        site.get_by_text("Correct fev1").click()
        site.get_by_label("The right value of fev1").fill("20.04")
        site.get_by_label("Reason for correcting fev1").fill("Misread the chart")
        press(site, "Record the correction")
        press(site, "Record it")
        expect(site.locator(".events")).to_contain_text("fev1 from 20.03 to 20.04")
        expect(site.locator(".heading .state").first).to_have_text("Waiting")

        # The look would close an arm. The board wants more safety data, so that is overruled.
        board.reload()
        expect(board.locator("#decision")).to_contain_text("Look 1 advises")
        expect(board.locator("#decision dd").first).to_contain_text("It meets “fev1 at least 0”")
        expect(board.locator("#safety").get_by_role("row", name=arms[0])).to_contain_text(
            f"1 of {arms.count(arms[0])}"
        )
        look_at(board, "board-overview")
        board.get_by_label("The board recommends").select_option("Continue as planned")
        board.get_by_label("Reason for the recommendation").fill("Too few to judge the rash")
        press(board, "Record it")
        for name in ("Open report", "Closed report"):
            follow(board, name)
            look_at(board, name.split()[0].lower() + "-report")
            assert downloaded(board, "Download the PDF").startswith(b"%PDF")
        statistician.goto(here)
        look_at(statistician, "statistician-overview")
        statistician.get_by_label("The decision", exact=True).select_option("Overrule it")
        statistician.get_by_label("Reason for the decision").fill("The board wants more safety data")
        press(statistician, "Decide")
        look_at(statistician, "decision-question")
        statistician.get_by_role("button", name="Overrule it").dblclick()
        expect(statistician.get_by_role("status")).to_have_text("The advice of look 1 was overruled.")

        # The second stage: one is unblinded, one withdraws, and the rest come in a file.
        for each in PEOPLE[4:]:
            allocate(site, *each, look_at)
        follow(site, "Go to the participant")
        site.get_by_text("They have left the trial").click()
        site.get_by_label("Reason to withdraw").fill("Moved away")
        press(site, "Withdraw")
        press(site, "Withdraw Y-8 for good")
        pharmacist.goto(f"{here}/participants")
        pharmacist.get_by_label("Participant", exact=True).fill("L-5")
        pharmacist.get_by_label("Reason").fill("Anaphylaxis")
        press(pharmacist, "Unblind")
        expect(pharmacist.get_by_role("status")).to_contain_text("L-5 is in the arm")
        look_at(pharmacist, "unblinded")
        pharmacist.reload()
        site.goto(f"{here}/upload")
        look_at(site, "upload")
        rows = b"participant,fev1,rash\nL-5,20.01,yes\nL-6,20.02,no\nY-7,20.03,no\n"
        site.get_by_label("File of outcomes").set_input_files(
            {"name": "lab.csv", "mimeType": "text/csv", "buffer": rows}
        )
        press(site, "Preview")
        look_at(site, "preview")
        press(site, "Confirm and record")
        expect(site.locator(".heading .state").first).to_have_text("Finished")

        follow(statistician, "Audit trail")
        look_at(statistician, "audit")
        for once in ("Unblinded", "A look's advice decided", "The board's recommendation"):
            expect(statistician.locator(".events").get_by_text(once, exact=True)).to_have_count(1)
        for gist in ("to enrolment, and that was overruled", "continue as planned, with 4 enrolled"):
            expect(statistician.locator(".events")).to_contain_text(gist)
        follow(statistician, "Check the chain")
        expect(statistician.locator(".verdict")).to_contain_text("The chain is intact.")
        look_at(statistician, "audit-check")
        follow(statistician, "Trials")
        look_at(statistician, "trials")
        statistician.goto(f"{here}/certificate")
        expect(statistician.locator("main")).to_contain_text("That was overruled by the statistician")
        look_at(statistician, "staged-certificate")
        report = verify(downloaded(statistician, "bundle.json"), downloaded(statistician, "key.pem"))
    assert report.failure is None
    assert (report.certificate.result.selected, report.certificate.result.participants) == (
        ["10 mg", "40 mg"],
        8,
    )
