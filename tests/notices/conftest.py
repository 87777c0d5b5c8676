import pytest

from psitrial.service.notices import delivery
from tests.notices.receivers import receiving
from tests.serving import connected, fresh_settings
from tests.web.conftest import browser  # noqa: F401


@pytest.fixture(scope="module", autouse=True)
def quick_beat():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delivery, "BEAT_SECONDS", 0.03)
        yield


@pytest.fixture(scope="module")
def post(quick_beat, tmp_path_factory):
    """A service with a mail server, that server's mailbox, and a receiver for webhooks."""
    with (
        receiving() as (mailbox, receiver),
        fresh_settings(tmp_path_factory.mktemp("notices")) as settings,
        connected(mailbox.serving(settings)) as api,
    ):
        yield api, mailbox, receiver
