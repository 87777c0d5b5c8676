"""Trials that several tests look at, and a real browser."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.web.invented import DOSES, played


@pytest.fixture(scope="session")
def finished(api):
    return played(api)


@pytest.fixture(scope="session")
def ongoing(api):
    trial = played(api, DOSES | {"blinded": True}, cohorts=2)
    api.allocate(trial, "awaited-007")
    return trial


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("there is no Chromium on PATH; on Debian, install the package chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])


@pytest.fixture
def page(browser, api):
    """A test fails if its pages break their security policy, throw, or ask another host for anything."""
    faults, ours = [], (str(api.base_url), "data:", "blob:", "file:")
    with browser.new_context(base_url=str(api.base_url)) as context:
        page = context.new_page()
        page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: request.url.startswith(ours) or faults.append(request.url))
        yield page
    assert not faults
