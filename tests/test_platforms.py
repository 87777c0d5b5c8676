"""What Windows and macOS do otherwise than Linux, brought about here."""

import mimetypes
import os
import runpy
import sys
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import text

from psitrial.resources import EXAMPLES
from psitrial.service.storage.database import Database
from psitrial.simulations.runs.workers import open_executor
from tests.serving import SOURCE, connected, fresh_settings, psitrial

TASKS = Path(__file__).parent.parent / "tasks.py"


def test_piped_output_is_utf_8_whatever_the_code_page(tmp_path):
    narrow = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0", "PYTHONPATH": str(SOURCE)}
    trial = tmp_path / "trial.json"
    trial.write_text((EXAMPLES / "three-dose.json").read_text("utf-8").replace("Low", "5 μg"), "utf-8")
    assert "5 μg" in psitrial("boundaries", trial, env=os.environ | narrow).stdout


def test_scripts_are_served_as_scripts_whatever_the_registry_says(settings):
    mimetypes.add_type("text/plain", ".js")
    with connected(settings) as api:
        assert api.get("/ui/static/design.js").headers["content-type"].startswith("text/javascript")


def test_more_cores_than_windows_can_wait_on_are_no_error(monkeypatch):
    with open_executor(1):
        pass  # so that multiprocessing is loaded for the system that we really have
    monkeypatch.setattr(sys, "platform", "win32")
    with open_executor(64) as executor:
        assert executor._max_workers == 61


def test_sqlite_asks_the_drive_itself_to_flush(tmp_path):
    with (
        fresh_settings(tmp_path, server_url="") as settings,
        closing(Database(settings)) as database,
        database.engine.connect() as connection,
    ):
        assert connection.scalar(text("PRAGMA fullfsync")) == 1


def test_an_old_python_is_told_so_before_anything_is_installed(monkeypatch):
    main = runpy.run_path(str(TASKS))["main"]
    monkeypatch.setattr(sys, "version_info", (3, 9, 18))
    with pytest.raises(SystemExit, match=r"needs Python 3\.11 or later"):
        main("demo")
