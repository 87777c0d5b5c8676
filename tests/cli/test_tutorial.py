"""docs/tutorial.md, followed as it is written."""

import re
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.cli.remote import runner
from tests.conftest import ROOT

PAGE = (ROOT / "docs" / "tutorial.md").read_text("utf-8")
BLOCKS = re.findall(r"```(\w+)\n(.*?)```", PAGE, re.DOTALL)


def test_the_definition_that_it_shows_is_the_example():
    assert ("json", (ROOT / "examples" / "three-dose.json").read_text("utf-8")) in BLOCKS


@pytest.mark.slow
def test_its_commands_print_what_it_shows(api, monkeypatch, capsys, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    run, trial, printed = runner(api, monkeypatch, capsys), "TRIAL", ""
    for kind, block in BLOCKS:
        for line in block.splitlines():
            if kind == "text":
                assert " ".join(line.split()) in " ".join(printed.split())
            elif kind == "sh":
                assert not set(line) & set("$%\\|{`"), "the shells of Windows read these differently"
                typed = line.replace("TRIAL", trial).replace("http://127.0.0.1:8000", str(api.base_url))
                program, *arguments = shlex.split(typed)
                if program == "python":
                    subprocess.run([sys.executable, *arguments], check=True)
                    continue
                code, printed, errors = run(*arguments, *["--workers=1"] * (arguments[0] == "simulate"))
                assert (program, code) == ("psitrial", 0), errors
                if arguments[0] == "create":
                    trial = printed.strip()
    assert "The certificate holds" in printed
