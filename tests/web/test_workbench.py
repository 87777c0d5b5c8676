"""Designing a trial in Chromium, from the inputs alone."""

import json
import re

import pytest
from playwright.sync_api import expect

from psitrial.definition.checks import parse_definition
from psitrial.resources import EXAMPLES
from tests.serving import until
from tests.web.browsing import check_page, downloaded, follow, press, sign_in
from tests.web.drafting import Bench

pytestmark = pytest.mark.slow
ARM = "Name of the arm"
COV_BOOST = json.loads((EXAMPLES / "cov-boost.json").read_bytes())


def started(api, page, kind):
    sign_in(page, "/ui/design", api.role("statistician"))
    press(page, kind)
    expect(page.locator("#step h2")).to_have_text("Arms")
    return Bench(page)


def three_dose(bench):
    bench.enter({"Name of the trial": "Three doses in oncology (invented)"})
    bench.rows("arms", "an arm", [{ARM: name} for name in ("Low", "Middle", "High")])
    bench.go("Endpoints")
    bench.rows("endpoints", "an endpoint", [{}, {"Name": "toxicity", "Which is better": "Lower"}])
    for place, days in enumerate((56, 28)):
        row = bench.page.locator("#endpoints .row").nth(place)
        row.get_by_text("Follow-up, visits and limits").click()
        bench.enter({"Days of follow-up": days}, row)
    bench.go("What must be shown")
    bench.enter({"Find the acceptable arms": True, "Risk of a false claim, δ": "0.2"})
    edge = {"Limit": "30%", "Tolerance": "0.1"}
    requirements = [{"Endpoint": "response"} | edge, {"Endpoint": "toxicity", "Must be": "At most"} | edge]
    bench.rows("constraints", "a requirement", requirements)
    bench.go("Size and looks")
    bench.enter({"Looks, in participants per arm": "20, 40"})


def dose_ranging(bench):
    bench.enter({"Name of the trial": "Dose ranging against placebo (invented)"})
    doses = [{ARM: f"{dose} mg"} for dose in (10, 20, 40)]
    bench.rows("arms", "an arm", [{ARM: "Placebo", "Control": True}, *doses])
    bench.go("Endpoints")
    fev1 = {"Name": "fev1", "Kind": "Measurement", "Standard deviation": "0.87"}
    bench.rows("endpoints", "an endpoint", [fev1])
    bench.go("What must be shown")
    bench.enter({"Find the acceptable arms": True, "Risk of a false claim, δ": "2.5%"})
    superior = {"Endpoint": "fev1", "Limit": "0", "Measured against": "The control"}
    bench.rows("constraints", "a requirement", [superior])
    bench.go("Size and looks")
    bench.enter({"Looks, in participants per arm": "32 63"})


def cov_boost(bench):
    bench.enter({"Name of the trial": "COV-BOOST rerun"})
    bench.rows("arms", "an arm", [{ARM: arm["name"]} for arm in COV_BOOST["arms"]])
    bench.go("Size and looks")
    bench.enter(
        {"Adaptive, proof against drift": True, "Most participants": "2,883"},
        bench.page.locator(".part:not(details)"),
    )
    bench.enter({"Cohort size": "50", "Burn-in per arm": "3"})
    bench.go("Endpoints")
    titres = [
        {"Name": e["name"], "Kind": "Titre (by log)", "Standard deviation": e["sd"]}
        for e in COV_BOOST["endpoints"]
    ]
    bench.rows("endpoints", "an endpoint", titres)
    bench.go("What must be shown")
    bench.enter({"Keep a few arms that cover the rest": True, "Risk of a false claim, δ": "0.1"})
    for endpoint in COV_BOOST["endpoints"]:
        bench.enter({"Margin": "1.5"}, endpoint["name"])
    bench.rows("constraints", "a requirement", [{"Endpoint": "igg", "Limit": "3827.6"}])
    bench.go("Conduct")
    bench.enter({"Blinded": True})


@pytest.mark.parametrize("build", [three_dose, dose_ranging, cov_boost])
def test_an_example_is_built_from_the_inputs_alone(api, page, build):
    bench = started(api, page, "Start blank")
    build(bench)
    bench.go("Conduct")
    bench.enter({"Approval": "None is needed"})
    example = json.loads((EXAMPLES / f"{build.__name__.replace('_', '-')}.json").read_bytes())
    assert api.ok("GET", bench.trial)["definition"] == parse_definition(example).plain()


def test_typing_goes_on_while_a_change_is_saved_and_a_block_is_pasted_into_a_grid(api, page):
    bench, held = started(api, page, "Pick a dose"), []
    page.route("**/edit", lambda route: held.append(route), times=1)
    first, second = (page.get_by_label(ARM).nth(n) for n in range(2))
    first.fill("5 <b>mg</b>")
    second.fill("Half typ")
    # The page says so before it sends, and Playwright hands over a request only while it is being called.
    until(lambda: page.locator("#saved").inner_text() == "Saving…" and held)
    held[0].continue_()
    expect(page.locator("#words")).to_contain_text("5 <b>mg</b>, Middle dose")
    expect(second).to_be_focused()
    page.keyboard.type("ed")
    bench.go("Scenarios")

    corner = page.get_by_label("response in Half typed").first
    corner.evaluate(
        """(box, text) => {
            const clipboardData = new DataTransfer();
            clipboardData.setData("text", text);
            box.dispatchEvent(new ClipboardEvent("paste", {clipboardData, bubbles: true, cancelable: true}));
        }""",
        "0.5\t0.25\r\n55%\t0,45\r\n",
    )
    bench.saved()
    assert api.get(f"/ui{bench.trial}/study.json").json()["scenarios"][0]["means"] == {
        "5 <b>mg</b>": {"response": 0.2, "toxicity": 0.1},
        "Half typed": {"response": 0.5, "toxicity": 0.25},
        "High dose": {"response": 0.55, "toxicity": 0.45},
    }


def test_a_design_is_simulated_compared_and_adopted_on_pages_that_anyone_can_use(api, page, tmp_path):
    sign_in(page, "/ui/design", api.role("statistician"))
    check_page(page, "design-start")
    press(page, "Pick a dose")
    bench = Bench(page)
    for step in (
        "Arms",
        "Endpoints",
        "What must be shown",
        "Size and looks",
        "Conduct",
        "Scenarios",
        "Simulate",
    ):
        bench.go(step)
        check_page(page, f"design-{step.split()[0].lower()}")

    bench.enter({"Runs": "300000"})
    press(page, "Simulate the design")
    cancel = page.get_by_role("button", name="Cancel")
    cancel.focus()
    expect(page.locator("#progress")).to_contain_text(re.compile(r"runs, about .* left"), timeout=120_000)
    expect(cancel).to_be_focused()
    check_page(page, "design-progress")
    cancel.click()
    follow(page, "Back to the design")

    bench.enter({"Runs": "40"})
    press(page, "Simulate the design")
    expect(page.locator("#findings")).to_contain_text("The design gives a right answer in", timeout=60_000)
    press(page, "Three other sizes")
    expect(page.locator("#power svg")).to_be_visible(timeout=60_000)
    expect(page.locator("#designs h3")).to_contain_text(["As designed", "Looks: 15, 30", "Looks: 35, 70"])
    page.get_by_text("In detail: Plateau").click()
    check_page(page, "design-report")
    saved = tmp_path / "report.html"
    saved.write_bytes(downloaded(page, "Save the report"))

    press(page, "Adopt C as the draft")
    expect(page.get_by_label("Looks, in participants per arm")).to_have_value("35, 70")
    follow(page, "Protocol")
    expect(page.locator("article")).to_contain_text("Each arm under “Plateau”")
    check_page(page, "design-protocol")

    page.goto(saved.as_uri())
    expect(page.locator("svg.plot")).to_be_visible()
    expect(page.locator(".card").first).to_have_css("border-radius", "8px")
    assert page.locator("[href]:not(use), [src], form").count() == 0
