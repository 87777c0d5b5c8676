"""A trial with planned looks in a real browser, on invented participants."""

import io

import pytest
from pypdf import PdfReader

from tests.api.test_staged import counted_out
from tests.builders import example
from tests.web.browsing import check_page, sign_in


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
    assert all(
        words in paper for words in ("Each arm against its boundaries", "at most 10 of 40", "permuted blocks")
    )
