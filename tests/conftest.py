"""A real server on a real database: SQLite, or the PostgreSQL that PSITRIAL_TEST_DATABASE_URL names."""

import os
from pathlib import Path

import pytest
from argon2 import PasswordHasher, profiles

from psitrial.service.access import passwords
from psitrial.service.notices import sending
from tests.serving import RECEIVERS, connected, fresh_settings

ROOT = Path(__file__).parent.parent
SHARED_DATA = Path(os.environ.get("PSITRIAL_SHARED_DATA", ROOT.parent / "shared" / "data"))
# A real hash takes a fifth of a second. No setting weakens it, and one test checks it.
REAL_HASHER, passwords.HASHER = passwords.HASHER, PasswordHasher.from_parameters(profiles.CHEAPEST)


def _send_to_our_own(url, *notice, send=sending.send_webhook):
    """Some tests walk every route with its example, and that of a webhook names another host."""
    assert any(url.startswith(f"{own}/") for own in RECEIVERS)
    send(url, *notice)


sending.send_webhook = _send_to_our_own


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"settings", "api"} & set(item.fixturenames):
            item.add_marker(pytest.mark.database)
        if "browser" in item.fixturenames:
            item.add_marker(pytest.mark.drill)


@pytest.fixture
def settings(tmp_path):
    """An empty database of this test's own."""
    with fresh_settings(tmp_path / "data") as settings:
        yield settings


@pytest.fixture(scope="session")
def api(tmp_path_factory):
    """The admin's client of a server that tests share; each makes its own trials. See tests/serving.py."""
    with fresh_settings(tmp_path_factory.mktemp("server")) as settings, connected(settings) as client:
        yield client


@pytest.fixture(scope="module")
def own_api(tmp_path_factory):
    """For a module whose trials no other can open, because it adds something to a registry for a while."""
    with fresh_settings(tmp_path_factory.mktemp("server")) as settings, connected(settings) as client:
        yield client


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the public data is not here; set PSITRIAL_SHARED_DATA")
    return SHARED_DATA
