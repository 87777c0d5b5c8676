"""Find a design, in the workbench."""

import re

import pytest
from playwright.sync_api import expect

from tests.builders import example
from tests.serving import ADMIN_TOKEN
from tests.web.browsing import check_page, press, sign_in
from tests.web.drafting import Bench, begun
from tests.web.invented import visitor, words
from tests.web.test_design import ADAPTIVE, ROUGH
from tests.web.test_going_back import CHOSEN, Draft

pytestmark = pytest.mark.drill


@pytest.fixture
def client(api):
    with visitor(api, ADMIN_TOKEN) as client:
        yield client


def test_a_search_is_shown_and_cited_only_while_it_holds(api, client):
    draft = Draft(api, client)
    search = draft.finished(draft.form("simulate").send({"study.search.budget": "120"}, do="search"))
    found = api.ok("GET", search.removeprefix("/ui"))["report"]["search"]["designs"][0]
    assert CHOSEN not in draft.checked()[1]

    draft.edit("arms", r"arms.*\.name", "5 mg", place=1)
    draft.adopt(search, "B")
    adopted = api.ok("GET", draft.path)["definition"]
    assert (adopted["looks"], adopted["arms"][1]["name"]) == (found["definition"]["looks"], "5 mg")
    shown, text = draft.checked()
    assert (shown, CHOSEN in text) == (["Plateau", "Rising", "Null: no arm works"], True)
    assert "A search for a design of up to 120 participants" in words(draft.form("simulate").page)

    for step, cell, changed, before in (
        ("scenarios", r".*means\.a2\..*", "0.3", "0.5"),
        ("claims", "trial.delta", "0.1", "0.2"),
    ):
        draft.edit(step, cell, changed)
        page = words(client.get(search))
        assert ("no other beats" in page, "Search again" in page) == (False, True)
        assert CHOSEN not in draft.checked()[1]
        draft.edit(step, cell, before)
        assert "no other beats" in words(client.get(search))

    assert "no other beats" in client.get(f"{search}/report.html").text
    compared = draft.compare(search, offer="larger")
    assert api.ok("GET", compared.removeprefix("/ui"))["report"]["search"] is None
    draft.remove(search)
    shown, text = draft.checked()
    assert (len(shown), CHOSEN in text) == (3, False)


def test_a_search_that_cannot_be_made_says_why_beside_its_input(api, client):
    refused = Draft(api, client).form("simulate").send({"study.search.budget": "9"}, do="search")
    assert refused.status_code == 422
    assert re.search("Most participants ?: no design of up to 9", words(refused))

    adaptive = Draft(api, client, ADAPTIVE, [ROUGH]).form("simulate")
    assert "Find a design" not in words(adaptive.page)
    assert "use Find the size instead" in words(adaptive.send(do="search"))


@pytest.mark.slow
def test_a_design_is_found_and_adopted_in_a_browser(api, client, page):
    timed = {"delay": {"response": 20, "toxicity": 10}}
    scenarios = [example(f"three-dose-{name}") | timed for name in ("rising", "flat")]
    trial = begun(client, document={"trial": example("three-dose"), "scenarios": scenarios, "runs": 60})
    sign_in(page, f"/ui{trial}/edit?step=simulate", {"Authorization": f"Bearer {ADMIN_TOKEN}"})
    Bench(page).enter({"Most participants": 120})
    check_page(page, "search-asked")
    page.get_by_role("button", name="Find a design").click()
    expect(page.locator("#search")).to_be_visible(timeout=300_000)
    expect(page.locator("#search svg.plot")).to_have_count(3)
    check_page(page, "search-found")
    looks = re.search(r"Looks ([\d, ]+)", page.locator("#search tbody th").nth(1).inner_text())[1]
    press(page, "Adopt B as the draft")
    expect(page.get_by_label("Looks, in participants per arm")).to_have_value(looks)
