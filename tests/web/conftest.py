"""Trials that several tests look at, and a real browser."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.web.browsing import watched_page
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
    with watched_page(browser, str(api.base_url)) as page:
        yield page
