"""The examples of visits and of counts, from the workbench to the archive, on the pages alone.

Only the tokens are made through the API, and the backup and its restore by their commands. All participants
are invented. PSITRIAL_SCREENSHOTS=FOLDER saves the pages at both widths, and the two PDFs.
"""

import csv
import io
import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect
from pypdf import PdfReader

import psitrial
from tests.builders import example
from tests.cli.test_restore import listed, restored, run
from tests.serving import ADMIN_TOKEN, bearer, connected
from tests.web.browsing import check_page, downloaded, follow, press, sign_in, watched_page
from tests.web.invented import confirmed, secret, visitor

pytestmark = pytest.mark.slow
REASONS = ["adverse event", "lack of efficacy", "lost to follow-up"]
# Those who leave come before this one, and every LEAVING-th does.
LEAVING, LAST_LEAVER = 9, 180


class Visits:
    name, size, first, second = "visits", 188, "score_w2", "score_w12"

    def __init__(self):
        self.rng, self.means = np.random.default_rng(3), example("visits-active")["means"]

    def baseline(self, n):
        return {"value.4": str(30 + n % 21), "value.5": ["moderate", "severe"][n % 5 < 2]}

    def row(self, n, arm, leaves):
        own = 0.6 * (n % 21 - 10) + 6 * (n % 5 < 2) + self.rng.normal(0, 6)
        means = list(self.means[arm]["score"].items())[: 2 if leaves else 4]
        return {f"score_{visit}": round(mean + own + self.rng.normal(0, 6)) for visit, mean in means}


class Counts:
    name, size, first, second = "exacerbations", 552, "exacerbations", "exacerbations"

    def __init__(self):
        self.rng, self.means = np.random.default_rng(3), example("exacerbations-active")["means"]

    def baseline(self, n):
        return {}

    def row(self, n, arm, leaves):
        rate = self.means[arm]["exacerbations"] * self.rng.gamma(1 / 0.7, 0.7)
        return {"exacerbations": int(self.rng.poisson(rate * (0.4 if leaves else 1)))}


def upload(page, here, rows):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(name for row in rows for name in row)))
    writer.writeheader()
    writer.writerows(rows)
    page.goto(f"{here}/upload")
    file = {"name": "edc.csv", "mimeType": "text/csv", "buffer": text.getvalue().encode()}
    page.get_by_label("File of outcomes").set_input_files(file)
    press(page, "Preview")
    press(page, "Confirm and record")


def sent(client, address, **fields):
    """A form without a browser, which would take minutes over so many participants."""
    reply = client.submit(address, **fields)
    reply = confirmed(client, reply) if 'name="confirmed"' in reply.text else reply
    assert reply.status_code == 303, reply.text
    return reply


def correct(page, here, name, value):
    page.goto(f"{here}/participants/1")
    page.get_by_text(f"Correct {name}").click()
    page.get_by_label(f"The right value of {name}").fill(str(value))
    page.get_by_label(f"Reason for correcting {name}").fill("Misread from the chart")
    press(page, "Record the correction")
    press(page, "Record it")


def change_lock(page, here, verb, reason):
    page.goto(here)
    page.get_by_label(f"Reason to {verb.lower()}").fill(reason)
    press(page, re.compile(f"^{verb} the data"))
    press(page, f"{verb} them")


def words_of(pdf, name):
    if folder := os.environ.get("PSITRIAL_SCREENSHOTS"):
        (Path(folder) / f"{name}.pdf").write_bytes(pdf)
    return " ".join(" ".join(page.extract_text() for page in PdfReader(io.BytesIO(pdf)).pages).split())


@pytest.mark.parametrize("kind", [Visits, Counts])
def test_an_example_runs_from_the_workbench_to_its_archive(browser, settings, tmp_path, kind):
    case, ids = kind(), [f"P-{n:03}" for n in range(1, kind.size + 1)]
    leavers = range(LEAVING, LAST_LEAVER, LEAVING)

    def look_at(page, name):
        check_page(page, f"{case.name}-{name}")

    with connected(settings) as api, watched_page(browser, str(api.base_url)) as page:
        sign_in(page, "/ui/design", api.role("statistician"))
        study = {"trial": example(case.name), "scenarios": [example(f"{case.name}-active")]}
        file = {"name": "study.json", "mimeType": "application/json", "buffer": json.dumps(study).encode()}
        page.get_by_label("A definition or a study").set_input_files(file)
        press(page, "Import")
        page.wait_for_url("**/ui/trials/**")
        trial = re.search(r"/trials/\w+", page.url)[0]
        here = f"/ui{trial}"
        page.goto(f"{here}/edit?step=scenarios")
        look_at(page, "scenarios")

        edc = api.role("edc", trial)
        with visitor(api, secret(edc)) as client, watched_page(browser, str(api.base_url)) as site:
            for n, participant in enumerate(ids, start=1):
                fields = {"participant": participant, "site": ["Leeds", "York"][n % 2]} | case.baseline(n)
                slip = sent(client, f"{here}/allocate", **fields).headers["location"]
            assert "Placebo" not in client.get(slip).text
            arms = {row["participant"]: row["arm"] for row in csv.DictReader(io.StringIO(listed(api, trial)))}
            rows = [{"participant": p} | case.row(n, arms[p], n in leavers) for n, p in enumerate(ids, 1)]

            # Some deviate, and one who seemed to did not. Others leave before their values are in.
            sign_in(site, f"{here}/participants/2", edc)
            site.get_by_text("Add a deviation").click()
            site.get_by_label("Kind of deviation").select_option("Major")
            site.get_by_label("What it concerns").select_option("Other medication")
            site.get_by_label("What happened").fill("Took a forbidden drug")
            press(site, "Add the deviation")
            site.get_by_text("Undo deviation 1").click()
            site.get_by_label("Reason for undoing deviation 1").fill("It was allowed after all")
            press(site, "Undo the deviation")
            for n in range(5, 180, 20):
                deviation = {"kind": "major", "category": "treatment", "reason": "Missed doses"}
                sent(client, f"{here}/participants/{n}/deviation", **deviation)
            if kind is Visits:
                upload(site, here, [rows[n - 1] for n in leavers])
            site.goto(f"{here}/participants/{leavers[0]}")
            site.get_by_text("They have left the trial").click()
            site.get_by_label("Why they left").select_option("withdrew consent")
            site.get_by_label("Reason to withdraw").fill("Moved away")
            if kind is Counts:
                site.get_by_label("Days from enrolment to the last contact").fill("146.1")
            press(site, "Withdraw")
            expect(site.locator("main")).to_contain_text("stays pending" if kind is Counts else "score_w12")
            press(site, "for good")
            look_at(site, "withdrawn")
            for n in leavers[1:]:
                leaving = {"category": REASONS[n // LEAVING % 3], "reason": "Told the nurse"}
                days = {"after_days": "146.1"} if kind is Counts else {}
                sent(client, f"{here}/participants/{n}/withdraw", **leaving, **days)

            upload(site, here, rows[:100])
            correct(site, here, case.second, rows[0][case.second] + 1)
            expect(site.locator(".events")).to_contain_text(f"{case.second} from")
            assert f"'{case.second}' of" in api.report(trial, {ids[0]: {case.second: 99}}).json()["detail"]
            upload(site, here, rows[100:])
            expect(site.locator(".heading .state").first).to_have_text("Finished")
            expect(site.locator("main")).not_to_contain_text("Placebo")

            assert run(settings, "backup", tmp_path / "backup").exit_code == 0
            change_lock(page, here, "Lock", "All queries are resolved")
            site.goto(f"{here}/participants/1")
            expect(site.locator("main")).to_contain_text("data are locked")

    # The backup knows nothing of the lock.
    with (
        restored(tmp_path / "backup", tmp_path / "again") as api,
        watched_page(browser, str(api.base_url)) as page,
    ):
        sign_in(page, f"{here}/participants/1", bearer(ADMIN_TOKEN))
        expect(page.locator("main")).to_contain_text("data are locked")
        follow(page, "Final report")
        expect(page.locator("main")).to_contain_text("DRAFT")
        follow(page, "Overview")
        look_at(page, "restored")
        change_lock(page, here, "Lock", "Nothing was lost")
        change_lock(page, here, "Unlock", "The monitor found a wrong value")
        correct(page, here, case.first, rows[0][case.first] + 2)
        change_lock(page, here, "Lock", "The value is corrected")

        follow(page, "Certificate")
        look_at(page, "certificate")
        words_of(downloaded(page, "Download the PDF"), f"{case.name}-certificate")
        follow(page, "Final report")
        look_at(page, "final-report")
        report = words_of(downloaded(page, "Download the PDF"), f"{case.name}-final")
        for told in (f"all {case.size} who were randomised", "found a wrong value", "restored from a backup"):
            assert told in report
        assert "DRAFT" not in report and "No value that a claim rests on is missing" not in report
        archived = psitrial.verify(downloaded(page, "Download the archive"), api.get("/signing-key").content)
        assert (archived.certificate.version, archived.certificate.result.participants) == (2, case.size)
        assert api.ok("GET", f"{trial}/audit/check")["intact"]
