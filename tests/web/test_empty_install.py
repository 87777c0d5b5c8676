"""From an empty install to a finished blinded trial, in Chromium, with no token and no call of the API.

Each role is played by an invited person in a browser of their own. The people and the data are invented.
PSITRIAL_SCREENSHOTS=FOLDER saves the pages that are checked, at both widths.
"""

import re
from contextlib import ExitStack
from typing import get_args

from playwright.sync_api import expect

from psitrial.certificates.verify import verify
from psitrial.service.access.roles import Role
from psitrial.service.launch import prepare
from psitrial.service.trials.stored.service import Service
from psitrial.text import REHEARSAL
from tests.serving import running
from tests.web.browsing import PHONE, check_page, downloaded, follow, press, watched_page
from tests.web.drafting import Bench
from tests.web.people import PASSWORD
from tests.web.test_people_pages import fill, take_up

CRITERIA = ["Has given written consent", "Is aged 18 or over, and has had no other study drug in 30 days"]
SITES = {"edc": "York", "monitor": "Leeds"}


def link_shown(page):
    link = page.locator(".secret").inner_text()
    follow(page, "Done")
    return link


def invite(page, here, role, sites="", who=""):
    page.goto(f"{here}/people")
    form, who = page.locator("#invite"), who or role
    fill(form, {"Email address": f"{who}@example.org", "Full name": f"The {who}", "Only these sites": sites})
    form.get_by_label("Role").select_option(role)
    press(page, "Invite")


def fill_in_allocation(page, here, participant, site=None, age="61"):
    page.goto(f"{here}/allocate")
    fill(
        page.locator("main"), {"Participant's id": participant, "age": age} | ({"Site": site} if site else {})
    )
    for statement in CRITERIA:
        page.get_by_label(statement).check()
    press(page, "Continue")


def allocate(page, *details):
    fill_in_allocation(page, *details)
    press(page, "Allocate")
    expect(page.locator("main")).not_to_contain_text(re.compile("Placebo|High dose"))
    return page.locator(".given dd").last.inner_text()


def design(page):
    """Gives the trial's page."""
    follow(page, "Design a trial")
    press(page, "Screen doses against placebo")
    bench = Bench(page)
    for arm in ("Low dose", "Middle dose"):
        bench.press(f"Remove {arm}")
    bench.go("Endpoints")
    bench.rows("covariates", "a baseline value", [{"Name": "age", "Kind": "A number", "Lowest": 18}])
    bench.go("Size and looks")
    bench.enter({"Arms kept after each interim look": "", "Looks, in participants per arm": "3"})
    bench.go("Conduct")
    bench.enter({"Criteria": "\n".join(CRITERIA)})
    expect(page.get_by_label("Approval", exact=True)).to_have_value("required")
    check_page(page, "workbench-conduct")
    return f"/ui{bench.trial}"


def test_invited_people_run_a_blinded_trial_from_an_empty_install(browser, settings, capsys):
    service = Service(settings, new_seed=lambda: b"test seed")
    prepare(service.database, settings, "http://localhost")
    first_link = re.search(r"/ui/welcome\S+", capsys.readouterr().out)[0]
    with running(service) as url, ExitStack() as stack:
        asked = []

        def new_browser():
            page = stack.enter_context(watched_page(browser, url))
            page.on("request", lambda request: asked.append(request.url.removeprefix(url)))
            return page

        administrator, cast = new_browser(), {role: new_browser() for role in get_args(Role)}
        statistician, doctor, nurse = (cast[role] for role in ("statistician", "investigator", "edc"))
        nurse.set_viewport_size(PHONE)
        administrator.goto(first_link)
        fill(administrator, {"Your full name": "The administrator", "Your email address": "it@example.org"})
        press(administrator, "Continue")
        take_up(administrator, first_link)
        follow(administrator, "People")
        fill(administrator, {"Full name": "The statistician", "Email address": "statistician@example.org"})
        press(administrator, "Invite")
        take_up(statistician, link := link_shown(administrator))
        doctor.goto(link)
        expect(doctor.get_by_role("alert")).to_contain_text("has been used")

        here = design(statistician)
        for role, page in cast.items():
            if page is not statistician:
                invite(statistician, here, role, SITES.get(role, ""))
                take_up(page, link_shown(statistician))

        # No one is allocated until a second person has signed.
        fill_in_allocation(nurse, here, "Y-1")
        expect(nurse.get_by_role("alert")).to_contain_text("until a second person has approved")
        statistician.goto(here)
        expect(statistician.get_by_role("link", name="Read and approve it")).to_have_count(0)
        doctor.goto(here)
        check_page(doctor, "awaits-approval")
        follow(doctor, "Read and approve it")
        check_page(doctor, "approval")
        press(doctor, "Approve the design")
        check_page(doctor, "signature")
        doctor.get_by_label("Your password").fill(PASSWORD)
        press(doctor, "Sign it")
        expect(doctor.locator("#approval")).to_contain_text("The investigator")

        fill_in_allocation(nurse, here, "Y-1", None, "-999")
        expect(nurse.locator(".fault")).to_contain_text("outside its range")
        check_page(nurse, "criteria")
        codes = [allocate(nurse, here, "Y-1"), allocate(doctor, here, "L-1", "Leeds")]
        cast["pharmacist"].goto(f"{here}/participants")
        press(cast["pharmacist"], "Show the arms")
        expect(cast["pharmacist"].get_by_role("cell", name=codes[0])).to_contain_text(
            re.compile("Placebo|High")
        )

        # The board has York paused. Leeds, values and unblinding go on.
        cast["board"].goto(here)
        cast["board"].get_by_label("The board recommends").select_option("pause")
        cast["board"].get_by_label("Reason for the recommendation").fill("A reaction at York")
        press(cast["board"], "Record it")
        statistician.goto(here)
        statistician.get_by_label("Where to pause").select_option("York")
        statistician.get_by_label("Reason to pause").fill("The board is reviewing a reaction")
        press(statistician, "Pause enrolment")
        check_page(statistician, "paused-overview")
        fill_in_allocation(nurse, here, "Y-2")
        expect(nurse.get_by_role("alert")).to_contain_text("Enrolment is paused")
        expect(nurse.locator("main")).not_to_contain_text("reaction")
        check_page(nurse, "paused-site")
        allocate(doctor, here, "L-2", "Leeds")
        doctor.goto(here)
        follow(doctor, "Unblind in an emergency")
        fill(doctor, {"Participant": "Y-1", "Reason": "Anaphylaxis"})
        press(doctor, "Unblind")
        expect(doctor.get_by_text("Participant Y-1 is in the arm")).to_be_visible()
        follow(statistician, "Resume it")
        check_page(statistician, "pauses")
        statistician.get_by_label("Reason to resume").fill("It was unrelated")
        press(statistician, "Resume enrolment")
        press(statistician, "Resume it")
        allocate(nurse, here, "Y-2")

        # The nurse leaves, comes back, and is given a mistyped site before the right one.
        follow(administrator, "People")
        follow(administrator, "The edc")
        press(administrator, "Remove")
        press(administrator, "Remove them")
        nurse.reload()
        expect(nurse.get_by_role("button", name="Sign in")).to_be_visible()
        follow(administrator, "The edc")
        check_page(administrator, "removed-person")
        press(administrator, "Invite them again")
        take_up(nurse, link_shown(administrator))
        expect(nurse.locator("main")).to_contain_text("You have no role on any trial")
        invite(statistician, here, "edc", "Yrok")
        expect(statistician.locator(".alert")).to_contain_text("a new site, and not York")
        press(statistician, "Go back")
        statistician.locator("#invite").get_by_label("Only these sites").fill("York")
        press(statistician, "Invite")
        for participant in ("Y-3", "Y-4"):
            allocate(nurse, here, participant)

        manager, monitor, reviewer = (cast[role] for role in ("data-manager", "monitor", "reviewer"))
        rows = b"participant,change\nY-1,0.3\nL-1,1.1\nL-2,-0.2\nY-2,0.8\nY-3,0.5\nY-4,1.4\n"
        manager.goto(f"{here}/upload")
        manager.get_by_label("File of outcomes").set_input_files(
            {"name": "lab.csv", "mimeType": "text/csv", "buffer": rows}
        )
        press(manager, "Preview")
        press(manager, "Confirm and record")
        expect(manager.locator(".heading .state").first).to_have_text("Finished")
        monitor.goto(here)
        assert re.findall(r"[LY]-\d", downloaded(monitor, "Export the values").decode()) == ["L-1", "L-2"]
        manager.goto(here)
        manager.get_by_label("Reason to lock").fill("Monitored")
        press(manager, "Lock the data")
        press(manager, "Lock them")

        reviewer.goto(f"{here}/certificate")
        expect(reviewer.locator("#pauses")).to_contain_text("It was unrelated")
        check_page(reviewer, "approved-certificate")
        report = verify(downloaded(reviewer, "bundle.json"), downloaded(reviewer, "key.pem"))
        reviewer.goto(f"{here}/audit/check")
        expect(reviewer.locator(".verdict")).to_contain_text("The chain is intact.")
        reviewer.goto(f"{here}/audit?kind=conduct")
        for event in ("Design approved", "Enrolment paused", "Enrolment resumed"):
            expect(reviewer.locator(".events").get_by_text(event, exact=True)).to_have_count(1)

        statistician.goto(f"{here}/edit")
        press(statistician, "Copy as a rehearsal")
        expect(statistician.get_by_text(REHEARSAL)).to_be_visible()
        check_page(statistician, "rehearsal")
        follow(statistician, "Trials")
        check_page(statistician, "trials-with-a-rehearsal")

    # The certificate's page links to the public key.
    assert [address for address in asked if not address.startswith(("/ui", "data:", "/signing-key"))] == []
    assert report.failure is None
    account = report.certificate.account
    assert [arm.analysed for arm in account.arms] == [3, 3]
    assert ([each.by for each in account.approvals], [each.site for each in account.pauses]) == (
        ["The investigator"],
        ["York"],
    )
