"""What each released format stored, from invented trials, must go on working. Never edit those files."""

from pathlib import Path

import pytest

from app.certificates.verify import verify
from tests.api.trials import CLEAR
from tests.freezing.databases import released_settings
from tests.serving import connected, invented

each_format = pytest.mark.parametrize(
    "folder", sorted((Path(__file__).parent / "released").iterdir()), ids=lambda path: path.name
)


@each_format
def test_an_issued_certificate_still_verifies(folder):
    assert (
        verify((folder / "bundle.json").read_bytes(), (folder / "public-key.pem").read_bytes()).failure
        is None
    )


@each_format
@pytest.mark.database
@pytest.mark.slow
def test_a_stored_database_opens_whole_and_its_running_trials_finish(folder, tmp_path):
    dump = (folder / "sqlite.sql").read_text(encoding="utf-8")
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
