"""`psitrial qualify` passes on a sound installation, and each of its checks can fail."""

import re

import numpy as np
import pytest
from pypdf import PdfReader
from typer.testing import CliRunner

from psitrial.cli.main import cli
from psitrial.errors import Conflict
from psitrial.qualification import agreement, qualify, scratch
from psitrial.qualification.checks import outcome_of
from psitrial.qualification.reference import values_from_r
from psitrial.service.access import blind
from psitrial.service.storage.database import database_url
from psitrial.service.trials.running import allocation, outcomes
from psitrial.service.trials.stored import live

pytestmark = pytest.mark.drill
ANSWERS = {"z", "needed", "p", "error", "differences", "rank_sum", "errors", "statistics"}


def run(tmp_path, *options, **env):
    env = {f"PSITRIAL_{name}": value for name, value in (env | {"DATA_DIR": str(tmp_path / "real")}).items()}
    done = CliRunner().invoke(cli, ["qualify", "--out", str(tmp_path / "report.pdf"), *options], env=env)
    assert (tmp_path / "report.pdf").exists(), done.exception
    pages = PdfReader(tmp_path / "report.pdf").pages
    return done, " ".join(" ".join(page.extract_text() for page in pages).split())


def test_a_sound_installation_passes_and_its_report_holds_no_secret(settings, tmp_path):
    options = (
        ["--scratch-database", settings.database_url.get_secret_value()] if settings.database_url else []
    )
    done, report = run(tmp_path, *options, METRICS_TOKEN="hush-hush", IDLE_MINUTES="17")
    assert done.exit_code == 0, done.output
    assert re.search(rf"Passed all 21 checks.* Run at 20\d\d-.* numpy {np.__version__}", report)
    assert "PSITRIAL_IDLE_MINUTES 17" in report and "hush" not in report and "FAILED" not in report
    assert not (tmp_path / "real").exists()


def test_it_fails_and_says_so_in_its_report_if_any_check_does(tmp_path, monkeypatch):
    def by_arm(trial, batch, *more, real=allocation.assign_arms):
        real(trial, batch, *more)
        for participant in () if trial.definition.blinded else batch:
            participant.arm = participant.sequence // 20 % 3

    everything = blind.Knowledge(*[True] * 6)
    monkeypatch.setattr(live, "knowledge_of", lambda *_: everything)
    for module in (live, outcomes):
        monkeypatch.setattr(module, "refuse_if_locked", lambda row: None)
    monkeypatch.setattr(allocation, "assign_arms", by_arm)
    monkeypatch.setattr(qualify, "DELTA", 0.001)
    done, report = run(tmp_path, ADMIN_TOKEN="ab")
    failed = re.findall(r"(?m)^FAILED (\w+ \w+)", done.output)
    assert failed == ["A weak", "A certificate", "Arms are", "Permuted blocks", "A blinded", "Locked data"]
    assert done.exit_code == 1 and "FAILED: 6 of 21 checks did not pass" in report


def moved(found, is_answer=False):
    """R's answers, each 1% larger."""
    if isinstance(found, dict):
        return {name: moved(part, name in ANSWERS) for name, part in found.items()}
    if isinstance(found, list):
        return [moved(part, is_answer) for part in found]
    return 1.01 * found if is_answer and isinstance(found, int | float) else found


@pytest.mark.parametrize("check", agreement.CHECKS, ids=lambda check: check.method)
def test_each_comparison_with_r_notices_a_difference_of_one_in_a_hundred(check, monkeypatch):
    monkeypatch.setattr(agreement, "values_from_r", lambda name: moved(values_from_r(name)))
    outcome = outcome_of(check)
    assert not outcome.passed and "differ by at most" in outcome.found


def test_a_database_that_is_in_use_is_no_scratch_database(api, tmp_path):
    url = database_url(api.service.settings).render_as_string(hide_password=False)
    with pytest.raises(Conflict, match="has tables already"), scratch.scratch_service(tmp_path, url):
        pass
