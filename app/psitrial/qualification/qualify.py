"""Running every check, and writing the report."""

import math
import platform
import re
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from pydantic import SecretStr

from psitrial.clock import timestamp
from psitrial.definition.phrases import counted
from psitrial.library.functions import simulate
from psitrial.methods.registry import RULEBOOKS
from psitrial.qualification import access, agreement, allocating, records
from psitrial.qualification.checks import Check, Outcome, expect, outcome_of
from psitrial.qualification.invented import versus_control
from psitrial.qualification.scratch import Scratch, scratch_service
from psitrial.reports.blocks import Bullets, Entry, Facts, Section, Table, Text, pdf_of
from psitrial.reports.presenting import moment, sentence
from psitrial.service.launch import check_settings
from psitrial.service.settings import Settings
from psitrial.simulations.report import ScenarioReport
from psitrial.software import SOFTWARE

_RUNS, _ADAPTIVE_RUNS = 4_000, 400
_NOT_CHECKED = (
    "Your own design's power and error rate, which its simulations give.",
    "The live database and its signing key. Nothing here opened them; each trial has its own audit check.",
    "Your proxy, identity provider, mail server, webhooks and Dask cluster. None was contacted.",
    "Backup and restore of your own database, which you should rehearse on your own servers.",
    "The manual's other promises, such as most pages, file formats other than CSV, amendments, notices and "
    "the other adaptive rules. The project's tests cover those, and can be run from a clone.",
)


@dataclass(frozen=True)
class Qualification:
    at: str
    settings: Settings
    database: str  # the scratch one
    outcomes: list[Outcome]

    @property
    def failures(self) -> int:
        return sum(not outcome.passed for outcome in self.outcomes)

    @property
    def verdict(self) -> str:
        checks = counted(len(self.outcomes), "check")
        return (
            f"FAILED: {self.failures} of {checks} did not pass." if self.failures else f"Passed all {checks}."
        )


def qualify(settings: Settings, database_url: str | None, tell: Callable[[Outcome], None]) -> Qualification:
    """`settings` are reported and checked, and not used."""
    at, outcomes = timestamp(), []
    with tempfile.TemporaryDirectory() as folder, scratch_service(Path(folder), database_url) as scratch:
        for check in checks_of(settings, scratch):
            outcomes.append(outcome_of(check))
            tell(outcomes[-1])
        return Qualification(at, settings, scratch.database, outcomes)


def checks_of(settings: Settings, scratch: Scratch) -> Iterator[Check]:
    yield Check(
        "A weak admin token, or a provider or mail server that is half set, is refused",
        "docs/operations.md#installing-and-starting",
        "The settings of this report are checked as at a start.",
        partial(_settings, settings),
    )
    yield Check(
        "A certificate is wrong no more often than it says",
        "docs/staged.md#the-tests",
        f"{_RUNS:,} simulated trials of three arms that are no better than the control, with two looks.",
        _with_planned_looks,
    )
    yield Check(
        "An adaptive trial keeps its error rate under a time trend",
        "docs/concurrent.md#the-guarantee",
        f"{_ADAPTIVE_RUNS:,} simulated trials of three arms that are no better than the control, while all "
        "improve by two standard deviations.",
        _adaptive,
    )
    yield from agreement.CHECKS
    for subject in (allocating, access, records):
        yield from subject.checks(scratch)


def _settings(settings: Settings) -> str:
    check_settings(settings)
    return "the service accepts them"


def _with_planned_looks() -> str:
    return _error_rate(versus_control("ABC", [20, 40]), _RUNS)


def _adaptive() -> str:
    design = versus_control("ABC", [], stopping="concurrent", max_participants=200, cohort_size=40)
    del design["looks"]
    return _error_rate(design, _ADAPTIVE_RUNS, drift={"change": {"x": 2}})


def _error_rate(design: dict[str, Any], runs: int, **world: Any) -> str:
    def tried(benefit: float, runs: int) -> ScenarioReport:
        means = {arm["name"]: {"x": benefit * (arm["name"] == "A")} for arm in design["arms"]}
        return simulate(
            design, {"name": "effect" if benefit else "no effect", "means": means} | world, runs=runs, seed=0
        ).scenarios[0]

    wrong, delta = tried(0, runs).wrong_rate or 0, design["delta"]
    most = delta + 3 * math.sqrt(delta * (1 - delta) / runs)
    found = f"{wrong:.2%} were wrong; the stated {delta:.1%} with three standard errors allows {most:.2%}"
    expect(wrong <= most, found)
    # A test that can pass no arm is never wrong.
    expect(
        tried(3, 10).arms[1].selected_rate == 1, "an arm that is far better than the control was not selected"
    )
    return found


def report_pdf(done: Qualification) -> bytes:
    rows = [
        [
            Entry(outcome.check.promise, outcome.check.page),
            Entry(outcome.check.method),
            Entry("Passed" if outcome.passed else "FAILED", sentence(outcome.found), not outcome.passed),
        ]
        for outcome in done.outcomes
    ]
    installation = [
        ("Run at", moment(done.at)),
        ("Computer", f"{platform.node()}, {platform.platform()}"),
        ("Software", ", ".join(f"{name} {version}" for name, version in SOFTWARE.items())),
        ("Python", f"{platform.python_implementation()} {platform.python_version()}"),
        ("Rules", f"Version {max(RULEBOOKS)}"),
        ("Scratch database", done.database),
    ]
    differences = (
        "R's values were worked out beforehand, by scripts that are installed beside them in "
        "psitrial/qualification/reference. A difference is relative for a figure above 1, and absolute "
        "otherwise. The scratch trials' participants are invented."
    )
    packages = sorted({f"{each.name} {each.version}" for each in distributions()}, key=str.casefold)
    title = "Qualification of a psitrial installation"
    content = [
        Section(
            "",
            [
                Text(title, "title"),
                Text(done.verdict, "alert" if done.failures else "strong"),
                Facts(installation),
            ],
        ),
        Section(
            "Promises and their checks",
            [Table(["Promise", "Check", "Result"], rows, worded=(0, 1, 2)), Text(differences, "note")],
        ),
        Section("What this report does not check", [Bullets(_NOT_CHECKED)]),
        Section("Settings", [Table(["Variable", "Value"], list(_shown(done.settings)), worded=(0, 1))]),
        Section("Installed packages", [Text(", ".join(packages), "note")]),
        Section("Review", [Facts([(name, " ") for name in ("Reviewed by", "Date", "Signature")])]),
    ]
    return pdf_of(title, f"{title}, {moment(done.at)}", content, mark="")


def _shown(settings: Settings) -> Iterator[list[str]]:
    for name, value in settings:
        text = (
            "Set, and not shown"
            if isinstance(value, SecretStr)
            else "Not set"
            if value is None
            else str(value)
        )
        yield [
            f"PSITRIAL_{name.upper()}",
            re.sub(r"(?<=://)[^/]*@", "", text),
        ]  # an address may hold a password
