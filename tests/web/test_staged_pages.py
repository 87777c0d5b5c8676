"""A trial with planned looks in a real browser, on invented participants."""

import io
import re

import pytest
from pypdf import PdfReader

from psitrial.definition.phrases import number
from tests.api.test_staged import counted_out
from tests.builders import example
from tests.serving import invented
from tests.web.browsing import check_page, sign_in
from tests.web.invented import words


@pytest.mark.slow
def test_the_page_draws_each_arm_against_its_boundaries_and_the_certificate_has_them(api, page):
    trial, outcome = (
        api.create(example("three-dose")),
        counted_out({"Low": 1, "Middle": 5, "High": 6}, {"Middle": 2}),
    )
    api.play(trial, outcome, cohorts=1)
    sign_in(page, f"/ui{trial}", api.role("statistician", trial))
    assert "at least 13 of 40" in page.locator("#boundaries").inner_text()
    assert [plot.get_attribute("aria-label") for plot in page.locator("#statistics svg").all()][1:] == [
        "Middle: response above 20%: shown; toxicity below 40%: not shown.",
        "High: response above 20%: shown; toxicity below 40%: shown.",
    ]
    check_page(page, "staged-trial")

    api.play(trial, outcome)
    page.goto(f"/ui{trial}/certificate")
    assert "−50 points" in page.locator("#contrasts").inner_text()
    check_page(page, "staged-certificate")
    paper = " ".join(
        each.extract_text()
        for each in PdfReader(io.BytesIO(api.get(f"{trial}/certificate.pdf").content)).pages
    )
    for expected in "Each arm against its boundaries", "at most 10 of 40", "wholly random order":
        assert expected in " ".join(paper.split())


def test_nothing_is_dressed_as_proven_or_as_a_guess_that_is_not(api):
    trial, outcome = api.create(example("three-dose")), counted_out({"Low": 0, "Middle": 2, "High": 6})
    api.play(trial, outcome, cohorts=1)
    page = api.get(f"/ui{trial}")
    assert re.findall(r'class="badge (\S+) solid"', page.text) == ["acceptable"]
    assert "△ Not selected" in words(page)
    assert ("High shown to be acceptable" in words(page), "Best guess" in words(page)) == (True, False)
    assert "more participants to enrol in stage 2" in words(page)


def test_the_boundaries_are_one_table_that_keeps_the_endpoints_names_and_folds_late_looks(api):
    trial = api.create(example("dose-ranging") | {"looks": [10, 20, 30, 63]})
    page = api.get(f"/ui{trial}")
    shown, _, folded = page.text.partition('id="boundaries"')[2].partition("<details>")
    assert [re.findall(r">Look (\d)</th>", part) for part in (shown, folded)] == [["1", "2", "3"], ["4"]]
    assert "fev1 below the control's Breaks a requirement, and closes" in words(page)
    assert ("the more the data favour its claim" in words(page), "Counts" in words(page)) == (True, False)


def test_a_site_is_not_told_how_large_the_blocks_are(api):
    trial = api.create(example("dose-ranging-stratified") | {"looks": [2, 3]})
    (warning,) = (said for said in api.ok("GET", trial)["warnings"] if "more strata" in said)
    assert "short of one block, so" in warning
    pages = [words(api.get(f"/ui{trial}", headers=api.role(role, trial))) for role in ("statistician", "edc")]
    assert ["more strata" in page for page in pages] == [True, False]
    assert "`" not in pages[0]


@pytest.mark.slow
def test_the_adjusted_figures_are_on_the_page_and_the_paper(api, page):
    trial = api.create(example("dose-ranging"))
    api.play(
        trial, invented({"Placebo": [0], "10 mg": [0.1], "20 mg": [0.5], "40 mg": [0.8]}, names=["fev1"])
    )
    best = api.ok("GET", f"{trial}/certificate")["result"]["contrasts"][-1]
    interval = f"+{number(best['adjusted_low'])} to +{number(best['adjusted_high'])}"
    sign_in(page, f"/ui{trial}/certificate", api.role("statistician", trial))
    assert interval in page.locator("#contrasts").inner_text()
    check_page(page, "adjusted-certificate")
    paper = PdfReader(io.BytesIO(api.get(f"{trial}/certificate.pdf").content))
    assert interval in " ".join(each.extract_text() for each in paper.pages)
