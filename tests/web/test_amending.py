"""The manual's platform trial, amended from a browser and from the command line."""

import json

import numpy as np
import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from psitrial.certificates.verify import verify
from psitrial.cli.main import cli
from tests.api.test_amendments import staged
from tests.builders import example
from tests.serving import ADMIN_TOKEN
from tests.web.browsing import check_page, follow, press, sign_in
from tests.web.invented import hidden, secret, visitor, words

TITRES = {"Licensed": 1000, "Protein": 1500, "Vector": 1300, "mRNA": 3000, "Patch <b>": 700}


def laboratory():
    """Invented titres, which all rise as the trial goes on."""
    rng, count = np.random.default_rng(0), iter(range(10_000))
    return lambda arm: {
        "igg": TITRES[arm] * rng.lognormal(next(count) / 400, 0.8),
        "fever": int(rng.random() < 0.1),
    }


@pytest.mark.slow
def test_a_platform_is_amended_on_its_page_and_its_certificate_says_so(api, page):
    trial, outcome = api.create(example("platform")), laboratory()
    api.play(trial, outcome, cohorts=4)
    sign_in(page, f"/ui{trial}", api.role("statistician", trial))
    follow(page, "Amend")
    check_page(page, "amend")

    page.get_by_label("New arms").fill("mRNA\nprotein")
    page.get_by_label("Most participants").fill("900")
    page.get_by_label("Close an arm on").select_option("fever")
    page.get_by_label("If its rate is above").fill("30%")
    page.get_by_label("With probability").fill("95")
    page.get_by_label("Reason").fill("Two new vaccines are licensed for study")
    press(page, "Review the amendment")
    expect(page.locator(".fault")).to_contain_text("Duplicate of 'Protein'")
    page.get_by_label("New arms").fill("mRNA\nPatch <b>\n")
    press(page, "Review the amendment")
    expect(page.get_by_text("Added mRNA and Patch <b>")).to_be_visible()
    assert api.pages(f"{trial}/amendments") == []
    check_page(page, "amend-confirm")
    press(page, "Amend it")
    expect(page.locator("#amendments")).to_contain_text("The cap from 600 to 900")
    assert api.ok("GET", trial)["definition"]["safety_rules"] == [
        {"endpoint": "fever", "at_most": 0.3, "probability": 0.95, "min_participants": 1}
    ]
    check_page(page, "amended")

    assert api.play(trial, outcome)["result"]["selected"] == ["mRNA"]
    page.goto(f"/ui{trial}/certificate")
    expect(page.locator("#amendments")).to_contain_text("Two new vaccines are licensed for study")
    check_page(page, "amended-certificate")
    for address in ("/certificate.pdf", "/reports/closed.pdf", "/audit.csv"):
        assert api.get(trial + address).is_success
    for address in ("", "/audit", "/amend"):
        assert api.get(f"/ui{trial}{address}").is_success
    report = verify(api.get(f"{trial}/certificate/bundle").content, api.get("/signing-key").content)
    assert (report.failure, "1 amendment, which the rules allow" in report.recomputed) == (None, True)


@pytest.mark.slow
def test_the_offer_of_larger_stages_leads_to_its_amendment(api, page):
    trial, rng = api.create(staged()), np.random.default_rng(0)
    api.play(trial, lambda arm: {"x": rng.normal(0, 2)}, cohorts=1)
    offered = api.ok("GET", f"{trial}/analysis")["resizing"]["looks"]
    sign_in(page, f"/ui{trial}", api.role("statistician", trial))
    follow(page, "Amend the looks to these")
    page.get_by_label("Reason").fill("The SD is larger than planned")
    press(page, "Review the amendment")
    press(page, "Amend it")
    expect(page.locator("#amendments")).to_contain_text(f"The looks from (6, 12) to (6, {offered[1]})")


def test_a_form_from_before_another_amendment_is_refused_and_comes_back_as_the_trial_stands(api):
    trial = api.create(example("platform"))
    api.allocate(trial)
    with visitor(api, secret(api.role("statistician", trial))) as client:
        number = hidden(client.get(f"/ui{trial}/amend"), "number")
        api.ok("POST", f"{trial}/amendments", json={"reason": "Clearer", "name": "Renamed", "number": 1})
        stale = {"number": number, "name": example("platform")["name"], "max_participants": "900"}
        page = client.submit(f"/ui{trial}/amend", reason="More room", **stale)
    assert (page.status_code, "the trial has had 1 amendment" in words(page)) == (409, True)
    assert ('value="Renamed"' in page.text, hidden(page, "number")) == (True, "2")
    assert len(api.pages(f"{trial}/amendments")) == 1


def test_a_new_safety_rule_without_its_endpoint_is_refused(api):
    trial = api.create(example("platform"))
    api.allocate(trial)
    rule = {"safety_rules[0].endpoint": "", "safety_rules[0].at_most": "30"}
    with visitor(api, secret(api.role("statistician", trial))) as client:
        page = client.submit(f"/ui{trial}/amend", reason="Both", max_participants="900", **rule)
    assert (page.status_code, "Choose the endpoint of this rule" in words(page)) == (422, True)


def test_the_command_takes_options_and_a_file(api, tmp_path):
    trial, file = api.create(example("platform")), tmp_path / "amendment.json"
    api.allocate(trial)
    file.write_text(json.dumps({"reason": "More room", "max_participants": 900}))
    environment = {"PSITRIAL_URL": str(api.base_url), "PSITRIAL_TOKEN": ADMIN_TOKEN}
    arguments = ["amend", trial.rpartition("/")[2], str(file), "--add-arm", "mRNA"]
    for more, opening in (["--dry-run"], "Dry run: nothing was stored."), ([], "Amendment 1 is in force."):
        said = CliRunner().invoke(cli, arguments + more, env=environment).output
        assert said.splitlines() == [opening, "  The cap from 600 to 900.", "  Added mRNA."]
