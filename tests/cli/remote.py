"""Running a command in this process, against the shared test server."""

import sys
from typing import NamedTuple

import pytest

from psitrial.cli.main import main
from tests.serving import ADMIN_TOKEN


class Run(NamedTuple):
    code: int
    out: str
    err: str


def runner(api, monkeypatch, capsys):
    def run(*arguments, token=ADMIN_TOKEN):
        monkeypatch.setenv("PSITRIAL_URL", str(api.base_url))
        monkeypatch.setenv("PSITRIAL_TOKEN", token)
        monkeypatch.setattr(sys, "argv", ["psitrial", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return Run(stop.value.code, *capsys.readouterr())

    return run


def id_of(path):
    return path.rpartition("/")[2]
