"""A stratified trial's pages, and mapping its baseline values without writing JSON."""

import pytest

from tests.api.test_strata import given, people, report, send, stratified
from tests.serving import ADMIN_TOKEN, bearer
from tests.web.browsing import check_page, press, sign_in
from tests.web.invented import visitor, words


@pytest.mark.slow
def test_the_balance_is_on_the_page_of_those_who_may_read_results(api, page):
    trial = api.create(stratified("PABC", strata=["site", "severity"], blinded=True))
    slots = given(api, trial, people(30), "Leeds") + given(api, trial, people(24, 30), "St James's")
    send(api, trial, {"0": {"severity": "severe"}}, reason="misread").raise_for_status()
    report(api, trial, slots, effect=0.5)
    sign_in(page, f"/ui{trial}", bearer(ADMIN_TOKEN))
    section = page.locator("#balance").inner_text()
    assert "stratified by site and severity" in section and "St James's, severe" in section
    assert "1 participant has since been corrected" in section
    check_page(page, "strata-balance")
    assert api.get(f"{trial}/reports/closed.pdf").is_success
    with visitor(api, api.role("edc", trial)["Authorization"].split()[1]) as edc:
        assert "Balance by stratum" not in words(edc.get(f"/ui{trial}"))


@pytest.mark.slow
def test_a_statistician_maps_baseline_columns(api, page):
    trial = api.create(stratified(allocation="external"))
    sign_in(page, f"/ui{trial}", bearer(ADMIN_TOKEN))
    export = b"participant,arm,y,AGE_YRS,SEV\n1,P,0.5,61,1\n2,A,0.7,?,2\n"
    page.get_by_label("File of outcomes").set_input_files(
        {"name": "a.csv", "mimeType": "text/csv", "buffer": export}
    )
    press(page, "Propose a mapping")
    page.get_by_role("radio", name="AGE_YRS").check()
    press(page, "Continue")
    age, severity = (page.get_by_role("group", name=name, exact=True) for name in ("age", "severity"))
    age.get_by_label("Column", exact=True).select_option("AGE_YRS")
    severity.get_by_label("Column", exact=True).select_option("SEV")
    press(page, "Show the values")
    age.get_by_label("“?” means").fill("missing")
    severity.get_by_label("“1” means").fill("Mild")
    severity.get_by_label("“2” means").fill("severe")
    press(page, "Show the values")
    page.get_by_role("cell", name="severe").wait_for()
    check_page(page, "strata-mapping")
    press(page, "Save the mapping")
    page.get_by_text("The mapping is saved").wait_for()
    assert api.ok("GET", f"{trial}/mapping")["baseline"] == {
        "age": {"column": "AGE_YRS", "missing": ["?"]},
        "severity": {"column": "SEV", "labels": {"1": "mild", "2": "severe"}},
    }
