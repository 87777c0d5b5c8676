"""An endpoint with visits on the pages. All participants are invented."""

import pytest

from psitrial.definition.checks import parse_definition
from psitrial.service.web.design.form.filling import Reading, add_row, fill_trial
from psitrial.service.web.design.form.sheet import Sheet
from tests.api.trials import slots
from tests.builders import example
from tests.serving import ADMIN_TOKEN
from tests.visits.invented import design, played
from tests.visits.test_files import FILES
from tests.web.browsing import check_page, press, sign_in
from tests.web.drafting import begun
from tests.web.invented import pdf_words, visitor, words


@pytest.mark.parametrize("correlation", [0.6, [[1, 0.7, 0.3], [0.7, 1, 0.5], [0.3, 0.5, 1]]])
def test_the_workbench_gives_back_what_it_was_given(correlation):
    sheet, definition = Sheet(), parse_definition(design("PA", score={"primary_visit": "w4"}))
    scenario = {
        "name": "invented",
        "means": {"P": {"score": 40}, "A": {"score": 36, "score_w2": 38, "score_w8": 35}},
        "visits": {"score": {"correlation": correlation, "dropout": {"P": 0.2, "A": 0.1}, "odds_ratio": 2}},
        "sd": {"score": 9, "score_w2": {"A": 5}},
        "delay": {"score": 4, "score_w8": 12},
    }
    fill_trial(sheet, definition)
    add_row(sheet, "scenarios", scenario)
    reading = Reading(sheet)
    assert parse_definition(reading.trial).plain() == definition.plain()
    assert (reading.faults, reading.scenarios) == ({}, [scenario])


@pytest.mark.slow
def test_the_protocol_states_the_model_and_its_fallback_and_the_certificate_has_the_means(api):
    trial, _ = played(api)
    with visitor(api, ADMIN_TOKEN) as client:
        protocol = words(client.get(f"/ui{trial}/protocol"))
    assert "(MMRM) of w2, w4 and w8" in protocol and "the earliest visit is left out" in protocol
    assert "Means by visit" in pdf_words(api.get(f"{trial}/certificate.pdf"))


def test_a_site_enters_and_corrects_visits_and_a_file_is_mapped(api, page):
    trial = api.create(design())
    slots(api, trial, "1", "2")
    sign_in(page, f"/ui{trial}/participants/1", api.role("statistician", trial))
    page.get_by_label("score_w8", exact=True).fill("26")
    press(page, "Record")
    page.get_by_text("Correct score_w8").click()
    page.get_by_label("The right value of score_w8").fill("25")
    page.get_by_label("Reason for correcting score_w8").fill("mistyped")
    press(page, "Record the correction")
    press(page, "Record it")
    assert "score_w8 from 26 to 25" in page.inner_text("main")
    check_page(page, "visits-participant")
    page.goto(f"/ui{trial}/upload")
    file = {"name": "a.csv", "mimeType": "text/csv", "buffer": FILES["adam"].encode()}
    page.get_by_label("File of outcomes").set_input_files(file)
    press(page, "Propose a mapping")
    check_page(page, "visits-mapping")
    press(page, "Save")
    source = api.ok("GET", f"{trial}/mapping")["endpoints"]["score"]
    assert (source["column"], source["visits"]["w4"]["where"]["AVISIT"]) == ("AVAL", "Week 4")


def test_the_certificate_draws_the_means_and_the_workbench_has_the_visits(api, page):
    trial, _ = played(api)
    with visitor(api, ADMIN_TOKEN) as client:
        study = {"trial": example("visits"), "scenarios": [example("visits-active")]}
        draft = begun(client, document=study)
    sign_in(page, f"/ui{trial}/certificate", api.role("statistician", trial, draft))
    assert "score at w2, w4, w8" in page.locator("#visits svg").get_attribute("aria-label")
    check_page(page, "visits-certificate")
    page.goto(f"/ui{draft}/edit?step=endpoints")
    assert page.get_by_label("Visits", exact=True).input_value() == "w2, w4, w8, w12"
    check_page(page, "visits-endpoints")
    page.goto(f"/ui{draft}/edit?step=scenarios")
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert page.get_by_label("score at w4").last.input_value() == "34.5"
    check_page(page, "visits-scenarios")


@pytest.mark.slow
def test_the_final_report_has_every_visit(api):
    trial, _ = played(api)
    report = pdf_words(api.get(f"{trial}/reports/final.pdf"))
    assert "Means by visit" in report
