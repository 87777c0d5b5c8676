"""Using the pages in a real browser, and checking that anyone can."""

import os
from contextlib import contextmanager
from pathlib import Path

from axe_playwright_python.sync_playwright import Axe

from tests.web.invented import secret

PHONE, LAPTOP = {"width": 390, "height": 844}, {"width": 1280, "height": 800}
_SMALLEST_TEXT = """() => Math.min(99, ...[...document.querySelectorAll("svg text")]
    .filter(text => text.checkVisibility())
    .map(text => parseFloat(getComputedStyle(text).fontSize)
        * Math.hypot(text.getScreenCTM().a, text.getScreenCTM().b)))"""
_SHARED_IDS = """() => [...document.querySelectorAll(":is(input, select, textarea)[id]")]
    .filter(box => document.getElementById(box.id) != box).map(box => box.id)"""
# A table that is meant to scroll has a tabindex.
_CUT_OFF = """() => [...document.querySelectorAll(".wide:not([tabindex])")]
    .filter(box => box.scrollWidth > box.clientWidth + 1).map(box => box.innerText.slice(0, 80))"""
# Two inputs side by side, whose middles are apart.
_OUT_OF_LINE = """() => [...document.querySelectorAll(".inline")].flatMap(row => {
    const boxes = [...row.querySelectorAll(".field > :is(input, select), button")]
        .filter(box => box.checkVisibility()).map(box => [box, box.getBoundingClientRect()]);
    return boxes.filter(([, a]) => boxes.some(([, b]) =>
        a.top < b.bottom && b.top < a.bottom && Math.abs(a.top + a.bottom - b.top - b.bottom) > 6))
        .map(([box]) => box.outerHTML);
})"""
# Of a group of radio buttons Tab reaches one, and the arrow keys the rest.
_WATCH_THE_FOCUS = """() => {
    const controls = document.querySelectorAll("a[href], button, input, select, textarea, summary");
    window.unreached = new Set([...controls].filter(
        control => control.checkVisibility() && !control.disabled && control.type != "radio"
            && control.getAttribute("tabindex") != "-1"));
    addEventListener("focusin", ({target}) =>
        getComputedStyle(target).outlineStyle == "none" || unreached.delete(target));
    return controls.length;
}"""


@contextmanager
def watched_page(browser, url, **options):
    """A test fails if its pages break their security policy, throw, or ask another host for anything."""
    faults, ours = [], (url, "data:", "blob:", "file:")
    with browser.new_context(base_url=url, viewport=LAPTOP, **options) as context:
        page = context.new_page()
        page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: request.url.startswith(ours) or faults.append(request.url))
        yield page
    assert not faults


def check_page(page, name):
    """It fits a laptop and a phone, with level inputs and legible plots; Tab reaches all; axe-core passes.

    With PSITRIAL_SCREENSHOTS set to a folder, a picture at each width goes there.
    """
    page.wait_for_load_state()
    before = page.viewport_size
    for size in (LAPTOP, PHONE):
        page.set_viewport_size(size)
        if folder := os.environ.get("PSITRIAL_SCREENSHOTS"):
            page.screenshot(
                path=Path(folder) / f"{name}-{size['width']}.png", full_page=True, caret="initial"
            )
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"], f"{name} is too wide"
        assert not page.evaluate(_CUT_OFF), f"a table of {name} is cut off"
        assert page.evaluate(_SMALLEST_TEXT) >= 9, f"a plot of {name} has text too small to read"
        assert not page.evaluate(_OUT_OF_LINE), f"inputs of {name} are not level"
    assert not page.evaluate(_SHARED_IDS), f"a label of {name} leads to another form's input"
    assert not _out_of_the_keyboards_reach(page), name
    # On the phone, where more regions scroll and targets are closer.
    found = Axe().run(page, options={"resultTypes": ["violations"], "preload": False}).response["violations"]
    serious = {
        violation["id"]: [node["html"] for node in violation["nodes"][:3]]
        for violation in found
        if violation["impact"] in ("serious", "critical")
    }
    assert not serious, f"{name}: {serious}"
    page.set_viewport_size(before)


def _out_of_the_keyboards_reach(page):
    """The controls that Tab passes by, or reaches without showing it."""
    for _ in range(page.evaluate(_WATCH_THE_FOCUS) * 2 + 5):
        page.keyboard.press("Tab")
        if not page.evaluate("unreached.size"):
            break
    return page.evaluate("[...unreached].map(control => control.outerHTML)")


def sign_in(page, path, headers):
    page.goto(path)
    use_token(page, headers)


def use_token(page, headers):
    if not page.get_by_label("Token").is_visible():
        page.get_by_text("I have a token").click()
    page.get_by_label("Token").fill(secret(headers))
    press(page, "Use the token")


def press(page, name):
    _click(page.get_by_role("button", name=name))


def follow(page, name):
    _click(page.get_by_role("link", name=name, exact=True).first)


def _click(control):
    control.click()
    # A click returns once the next page has begun to arrive, and reading or counting its parts does not wait.
    control.page.wait_for_load_state()


def downloaded(page, name):
    with page.expect_download() as download:
        page.get_by_role("link", name=name).click()
    return download.value.path().read_bytes()
