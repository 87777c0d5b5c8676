"""A restore that is killed at any step leaves a held trial, or a service that will not start."""

import json
import os
import signal
import subprocess
import sys
from contextlib import closing
from itertools import count

import pytest
from sqlalchemy import select

from psitrial.errors import PsitrialError, Unavailable
from psitrial.service.launch import prepare
from psitrial.service.storage.backup import put_back
from psitrial.service.storage.database import Database
from psitrial.service.storage.keys import KEY_FILE
from psitrial.service.storage.restore_mark import unmark
from psitrial.service.storage.tables import Token, Trial
from psitrial.service.trials.stored.restores import is_held, restores_of
from tests.api.trials import slots
from tests.builders import document
from tests.cli import killing
from tests.cli.test_restore import run
from tests.serving import SOURCE, connected, environment, fresh_settings, psitrial

pytestmark = [pytest.mark.drill, pytest.mark.database]


@pytest.fixture(scope="module")
def backup(tmp_path_factory):
    folder = tmp_path_factory.mktemp("killed")
    with fresh_settings(folder / "data") as settings, connected(settings) as api:
        trial = api.create(document())
        slots(api, trial, "1")
        api.role("edc", trial)
        assert run(settings, "backup", folder / "backup").exit_code == 0
    return folder / "backup"


@pytest.fixture(scope="module")
def is_killed():
    command, pipe = [sys.executable, "-P", killing.__file__], subprocess.PIPE
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, text=True, env=os.environ | {"PYTHONPATH": str(SOURCE)}
    ) as process:

        def run_until(step, settings, arguments):
            print(json.dumps([arguments, environment(settings), step]), file=process.stdin, flush=True)
            code = int(process.stdout.readline())
            assert code in (0, -signal.SIGKILL)
            return code != 0

        yield run_until


def starts(settings):
    """If the service would, its trial must be held and its token suspended."""
    with closing(Database(settings)) as database:
        try:
            prepare(database, settings)
        except Unavailable as error:
            assert "a restore of this database has not finished" in error.detail
            return False
        with database.read() as session:
            (trial,), (token,) = session.scalars(select(Trial)), session.scalars(select(Token))
            assert (is_held(trial), len(restores_of(trial)), trial.enrolled) == (True, 1, 1)
            assert token.suspended_at is not None
    return True


@pytest.mark.parametrize("in_place", [False, True])
def test_a_restore_is_killed_at_each_step_and_then_run_again(backup, is_killed, tmp_path, in_place):
    arguments = ["restore", "--in-place" if in_place else str(backup)]
    for step in count(1):
        with fresh_settings(tmp_path / str(step)) as settings:
            if in_place:
                put_back(settings, backup)
                with closing(Database(settings)) as database, database.altering() as connection:
                    unmark(connection)
            was_killed = is_killed(step, settings, arguments)
            if not starts(settings):
                assert was_killed
                assert run(settings, *arguments).exit_code == 0
                assert starts(settings)
            assert (settings.data_dir / KEY_FILE).read_bytes() == (backup / KEY_FILE).read_bytes()
        if not was_killed:
            break
    assert step > 6


def test_serve_says_how_to_finish_a_restore(backup, settings):
    put_back(settings, backup)
    refused = psitrial("serve", "--port=0", env=environment(settings))
    assert refused.returncode == 1
    assert "run `psitrial restore FOLDER` again" in refused.stderr


@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_backup_that_was_cut_short_is_refused_and_another_can_follow(backup, settings, tmp_path, kept):
    (file,) = backup.glob("psitrial.d*")
    (tmp_path / file.name).write_bytes(file.read_bytes()[: int(kept * file.stat().st_size)])
    for arguments in (tmp_path, "--in-place"):
        assert isinstance(run(settings, "restore", arguments).exception, PsitrialError)
        assert not starts(settings)
    assert run(settings, "restore", backup).exit_code == 0
    assert starts(settings)
