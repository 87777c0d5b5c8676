"""Runs commands that are killed at a given step. Each is a fork, so that the imports are paid for once.

A line of input is JSON: the arguments, the environment and the step. The answer is the exit code. A step is a
transaction's start or commit, a write within it, or an act on a file or a program. They count from the first
commit, before which the command has changed nothing.
"""

import json
import os
import signal
import sys
from itertools import count

import alembic.command  # noqa: F401
from sqlalchemy import Engine, event

import psitrial.service.storage.backup
import psitrial.service.trials.running.restoring  # noqa: F401
from psitrial.cli.main import cli

ACTS = {"sqlite3.connect", "subprocess.Popen", "tempfile.mkstemp", "os.link", "os.remove", "os.rename"}


def die_at(last):
    steps, commits = count(1), []

    def step():
        if commits and next(steps) == last:
            os.killpg(0, signal.SIGKILL)

    sys.addaudithook(lambda name, _: name in ACTS and step())
    event.listen(Engine, "begin", lambda _: step())
    event.listen(Engine, "commit", lambda _: (step(), commits.append(1)))

    @event.listens_for(Engine, "after_cursor_execute")
    def wrote(connection, cursor, statement, *_):
        if statement.split()[0] in ("UPDATE", "DROP"):
            step()


if __name__ == "__main__":
    for line in sys.stdin:
        arguments, environment, last = json.loads(line)
        if (child := os.fork()) == 0:
            os.setpgid(0, 0)
            os.environ.update(environment)
            sys.stdout = sys.stderr
            die_at(last)
            cli(arguments, standalone_mode=False)
            os._exit(0)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
