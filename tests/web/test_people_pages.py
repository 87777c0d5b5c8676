"""Every page of accounts and roles, used in Chromium at both widths. The people are invented."""

from playwright.sync_api import expect

from psitrial.service.access import links
from psitrial.service.trials.running.restoring import hold_everything
from tests.serving import connected
from tests.web.browsing import check_page, downloaded, follow, press, watched_page
from tests.web.invented import DOSES
from tests.web.people import PASSWORD


def fill(place, fields):
    for label, text in fields.items():
        place.get_by_label(label, exact=True).fill(text)


def take_up(page, link):
    page.goto(link)
    fill(page, {"New password": PASSWORD, "The same again": PASSWORD})
    press(page, "Set the password")


def sign_in(page, email):
    press(page, "Sign out")
    fill(page, {"Email address": email, "Password": PASSWORD})
    press(page, "Sign in")


def test_people_are_invited_use_their_roles_and_are_removed(browser, settings):
    with connected(settings) as api, watched_page(browser, str(api.base_url)) as page:
        with api.service.database.write_service() as (session, service):
            first = links.address("", links.make_first(session, service))
        trial = api.create(DOSES | {"blinded": True})
        api.ok("POST", f"{trial}/next-allocation", json={"participants": ["007"], "site": "Leeds"})
        page.goto(first)
        check_page(page, "first-administrator")
        fill(page, {"Your full name": "Ada Administrator", "Your email address": "ada@example.org"})
        press(page, "Continue")
        check_page(page, "welcome")
        take_up(page, first)

        page.goto(f"/ui{trial}/people")
        invited = {}
        for role, sites in {"investigator": "Leeds", "data-manager": "", "monitor": "Leeds\nYork"}.items():
            form, email = page.locator("#invite"), f"the.invented.{role}@clinical-research.example.org"
            fill(form, {"Email address": email, "Full name": f"Invented {role}", "Only these sites": sites})
            form.get_by_label("Role").select_option(role)
            press(page, "Invite")
            invited[role] = page.locator(".secret").inner_text()
            if role == "monitor":
                check_page(page, "link")
            follow(page, "Done")
        page.get_by_text("Change Invented monitor").click()
        check_page(page, "team")
        page.locator("details[open]").get_by_label("Only these sites").fill("Leeds")
        press(page, "Save the role")
        expect(page.get_by_text("Monitor at Leeds", exact=True)).to_be_visible()

        fill(page.locator("#invite"), {"Email address": "ada@example.org", "Reason": "I designed it"})
        page.locator("#invite").get_by_label("Role").select_option("statistician")
        press(page, "Invite")
        check_page(page, "recheck")
        page.get_by_label("Your password").fill(PASSWORD)
        press(page, "Change my role")
        follow(page, "Make or revoke a token")
        page.get_by_label("Who or what").fill("The sites' EDC")
        page.get_by_label("Role").select_option("edc")
        press(page, "Make the token")
        assert api.get(
            trial, headers={"Authorization": f"Bearer {page.locator('.secret').inner_text()}"}
        ).is_success

        take_up(page, invited["investigator"])
        follow(page, DOSES["name"])
        check_page(page, "investigator")
        follow(page, "Unblind in an emergency")
        fill(page, {"Participant": "007", "Reason": "Anaphylaxis"})
        press(page, "Unblind")
        expect(page.get_by_text("Participant 007 is in the arm")).to_be_visible()
        follow(page, "Invented investigator")
        check_page(page, "account")

        take_up(page, invited["data-manager"])
        follow(page, DOSES["name"])
        check_page(page, "data-manager")
        file = {"name": "lab.csv", "mimeType": "text/csv", "buffer": b"subject,IgG,tox\n007,812.5,0\n"}
        page.get_by_label("File of outcomes").set_input_files(file)
        press(page, "Propose a mapping")
        press(page, "Save")
        press(page, "Preview")
        press(page, "Confirm and record")

        take_up(page, invited["monitor"])
        follow(page, DOSES["name"])
        check_page(page, "monitor")
        assert b"007,1,812.5,0.0,Leeds" in downloaded(page, "Export the values")
        page.goto(f"/ui{trial}/participants/1")
        assert (page.get_by_text("812.5").count() > 0, page.locator("main form").count()) == (True, 0)

        sign_in(page, "ada@example.org")
        follow(page, "People")
        follow(page, "Invented monitor")
        press(page, "Remove")
        press(page, "Remove them")
        link = links.address("", hold_everything(api.service.database).link_key)
        page.reload()
        check_page(page, "sign-in")
        page.goto(link)
        fill(page, {"Your full name": "Ada Administrator", "Your email address": "ada@example.org"})
        press(page, "Continue")
        take_up(page, link)
        follow(page, "People")
        check_page(page, "people")
        follow(page, "Invented investigator")
        check_page(page, "person")
        press(page, "Confirm the account")
        follow(page, "Tokens")
        check_page(page, "tokens")
        press(page, "Confirm")
        press(page, "Revoke")
        press(page, "Revoke it")
        follow(page, "Record of access")
        check_page(page, "record-of-access")
        expect(page.get_by_text("Token revoked")).to_be_visible()
        assert [each["status"] for each in api.pages("/people")] == [
            "active",
            "suspended",
            "active",
            "removed",
        ]
