"""The first release also left a bundle and a database outside the layout of `freezing/freeze.py`."""

from pathlib import Path

import pytest

from psitrial.certificates.verify import verify
from tests.api.trials import CLEAR
from tests.freezing.databases import released_settings
from tests.serving import connected, invented

FIRST = Path(__file__).parent / "released" / "format-1"


def test_an_issued_certificate_still_verifies():
    assert (
        verify((FIRST / "bundle.json").read_bytes(), (FIRST / "public-key.pem").read_bytes()).failure is None
    )


@pytest.mark.database
@pytest.mark.slow
def test_a_stored_database_opens_whole_and_its_running_trials_finish(tmp_path):
    dump = (FIRST / "sqlite.sql").read_text(encoding="utf-8")
    with released_settings(dump, tmp_path) as settings, connected(settings) as api:
        trials = api.pages("/trials")
        assert sorted(trial["state"] for trial in trials) == ["enrolling"] * 3 + ["finished"]
        for trial in trials:
            path, outcome = f"/trials/{trial['id']}", invented(CLEAR)
            if trial["state"] == "enrolling":
                (slot,) = api.allocate(path, "pending", headers={"Idempotency-Key": "kept"})["allocations"]
                api.report(path, {"pending": outcome(slot["arm"])}).raise_for_status()
            assert api.play(path, outcome)["result"]["selected"] in (["A"], ["A", "B"])
            key = api.get("/signing-key", params={"key_id": api.ok("GET", f"{path}/certificate")["key_id"]})
            assert verify(api.get(f"{path}/certificate/bundle").content, key.content).failure is None
            assert api.ok("GET", f"{path}/audit/check")["problems"] == []
