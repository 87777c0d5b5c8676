"""`psitrial qualify` passes on a sound installation, and each of its checks can fail."""

import re
from base64 import b64decode
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from pydantic import SecretStr
from pypdf import PdfReader
from typer.testing import CliRunner

from psitrial.certificates import signing, verify
from psitrial.cli.main import cli
from psitrial.errors import Conflict
from psitrial.qualification import agreement, qualify, scratch
from psitrial.qualification.checks import outcome_of
from psitrial.qualification.reference import values_from_r
from psitrial.service.access import blind, tokens
from psitrial.service.access.roles import Actor
from psitrial.service.storage.database import database_url
from psitrial.service.storage.replies import Retry
from psitrial.service.trials.running import allocation, lifecycle, outcomes, progress
from psitrial.service.trials.stored import integrity, live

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
    assert re.search(rf"Passed all 33 checks.* Run at 20\d\d-.* numpy {np.__version__}", report)
    assert "PSITRIAL_IDLE_MINUTES 17" in report and "hush" not in report and "FAILED" not in report
    assert not (tmp_path / "real").exists()


def test_it_fails_and_says_so_in_its_report_if_any_check_does(tmp_path, monkeypatch):
    monkeypatch.setattr(
        qualify, "checks_of", lambda *given, every=qualify.checks_of: islice(every(*given), 2)
    )
    done, report = run(tmp_path, ADMIN_TOKEN="ab")
    assert re.findall(r"(?m)^FAILED (\w+ \w+)", done.output) == ["A weak"]
    assert done.exit_code == 1 and "FAILED: 1 of 2 checks did not pass" in report


def in_runs(trial, batch, real=allocation.assign_arms):
    real(trial, batch)
    for participant in batch:
        participant.arm = participant.sequence // 20 % 3


def at_level(delta, real=qualify.simulate):
    return qualify, "simulate", lambda design, *given, **more: real(design | {"delta": delta}, *given, **more)


def as_a_stranger(trial, request, unbarred, real=allocation._allocate):
    return real(trial, allocation.AllocationRequest(participants=[f"id {trial.row.enrolled}"]), unbarred)


def not_revoking(session, *_):
    return tokens.list_tokens(session)[0]


def unaudited(trial, action, *details, real=live.LiveTrial.audit):
    return None if action == "participant.unblinded" else real(trial, action, *details)


def always_correcting(*given, real=outcomes.reconcile, **options):
    return real(*given, **options | {"may_correct": True})


def keeping_going(trial, intake, options, real=outcomes._record):
    return real(trial, intake, options.model_copy(update={"keep_going": True}))


def nothing(*_):
    return None


# By the beginning of a promise: what the check then says, and the faults that are put into the service.
BROKEN = {
    "A weak": ("too easy to guess",),  # as are the settings that these checks are given
    "A certificate is wrong": ("were wrong", at_level(0.05)),
    "An adaptive": ("were wrong", at_level(0.9)),
    "Arms are given": ("blocks gave", (allocation, "assign_arms", in_runs)),
    "Permuted blocks": ("widest gap", (allocation, "assign_arms", in_runs)),
    "A participant is": ("twice", (allocation, "_allocate", as_a_stranger)),
    "A request": ("another answer", (Retry, "stored", nothing), (Retry, "keep", nothing)),
    "No one is given": ("could have Low got", (allocation, "assign_arms", nothing)),
    "Enrolment waits": ("during a pause", (allocation, "_not_paused", lambda trial, coming: coming)),
    "A safety rule": ("later participants got", (progress, "safety_closures", lambda *_: [])),
    "A blinded": ("shown an arm", (live, "knowledge_of", lambda *_: blind.Knowledge(*[True] * 6))),
    "An emergency": ("does not have it", (live.LiveTrial, "audit", unaudited)),
    "A site": ("theirs", (Actor, "reaches", lambda *_: True)),
    "A revoked": ("still worked", (tokens, "revoke_token", not_revoking)),
    "A person": ("could open", (Actor, "may", lambda *_: True)),
    "A file": ("a word for a number", (outcomes, "_record", keeping_going)),
    "A correction": ("without a reason", (outcomes, "reconcile", always_correcting)),
    "The first participant": (
        "with 200",
        (lifecycle, "replace_definition", lambda t, _: lifecycle.describe(t)),
    ),
    "A trial ends": ("signature", (signing, "sign", lambda *_: bytes(64))),
    "A certificate that": ("it verified", (verify, "signed_payload", lambda e, *_: b64decode(e.payload))),
    "Locked data": ("with 200", (live, "refuse_if_locked", nothing), (outcomes, "refuse_if_locked", nothing)),
    "The audit": ("not found", (integrity, "_discrepancies", lambda *_: [])),
    "A restore": ("a new id", (allocation, "is_held", nothing)),
}


@pytest.fixture(scope="module")
def checks(tmp_path_factory):
    """But for the comparisons with R."""
    with scratch.scratch_service(tmp_path_factory.mktemp("scratch"), None) as service:
        weak = service.service.settings.model_copy(update={"admin_token": SecretStr("ab")})
        yield [check for check in qualify.checks_of(weak, service) if check not in agreement.CHECKS]


@pytest.mark.parametrize("promise", BROKEN)
def test_each_check_notices_that_its_promise_is_broken(checks, promise, monkeypatch):
    assert len(checks) == len(BROKEN)
    (check,) = (check for check in checks if check.promise.startswith(promise))
    said, *faults = BROKEN[promise]
    for fault in faults:
        monkeypatch.setattr(*fault)
    outcome = outcome_of(check)
    assert not outcome.passed and said in outcome.found


def test_a_rule_that_can_select_no_arm_fails_the_check_of_its_error_rate(checks, monkeypatch):
    def hopeless(design, *given, real=qualify.simulate, **options):
        return real(design | {"constraints": [design["constraints"][0] | {"at_least": 9}]}, *given, **options)

    monkeypatch.setattr(qualify, "simulate", hopeless)
    assert "was not selected" in outcome_of(checks[1]).found


def test_each_promise_names_a_place_in_the_manual(checks):
    for check in (*checks, *agreement.CHECKS):
        page, _, anchor = check.page.partition("#")
        headings = re.findall(r"(?m)^#+ (.*)", (Path(__file__).parents[2] / page).read_text(encoding="utf-8"))
        assert anchor in ["", *(re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings)]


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
