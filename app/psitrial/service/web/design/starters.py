"""Where a design begins: a kind of trial, with a sound goal and rule and invented means, or an example."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from psitrial.resources import EXAMPLES
from psitrial.service.web.design.form.inputs import Document


class Starter(NamedTuple):
    title: str
    question: str
    why: str
    trial: Document
    scenarios: list[Document]
    runs: int = 1000


def _arms(*names: str, control: str = "") -> list[Document]:
    return [{"name": name, "control": name == control} for name in names]


def _scenario(name: str, arms: list[Document], **means: Sequence[float]) -> Document:
    table = {arm["name"]: {e: levels[a] for e, levels in means.items()} for a, arm in enumerate(arms)}
    return {"name": name, "means": table}


_DOSES = _arms("Low dose", "Middle dose", "High dose")
_RANGE = _arms("Placebo", "Low dose", "Middle dose", "High dose", control="Placebo")
_VACCINES = _arms(*(f"Vaccine {letter}" for letter in "ABCDEFGH"))
_PLATFORM = _arms("Standard care", "Regimen A", "Regimen B", "Regimen C", control="Standard care")

_APPROVED = {"approval": "required"}
KINDS = {
    "dose": Starter(
        "Pick a dose",
        "Which of a few doses should go forward, weighing response against toxicity?",
        "It chooses one dose at two planned looks, by exact tests. That needs far fewer people than ranking "
        "every dose. A safety rule closes a toxic dose and those above it.",
        {
            "name": "Dose selection",
            "arms": _DOSES,
            "dose_order": True,
            "endpoints": [
                {"name": "response", "type": "binary", "better": "higher", "margin": 0.25, "window": 56},
                {"name": "toxicity", "type": "binary", "better": "lower", "window": 28},
            ],
            "constraints": [
                {"endpoint": "response", "at_least": 0.3, "tolerance": 0.1},
                {"endpoint": "toxicity", "at_most": 0.3, "tolerance": 0.1},
            ],
            "safety_rules": [
                {"endpoint": "toxicity", "at_most": 0.3, "probability": 0.95, "min_participants": 6}
            ],
            "goal": "choose",
            "choose_by": {"endpoint": "response", "prefer": "first"},
            "stopping": "staged",
            "looks": [25, 50],
            "delta": 0.2,
        },
        [
            _scenario("Plateau", _DOSES, response=(0.2, 0.4, 0.4), toxicity=(0.1, 0.2, 0.4)),
            _scenario("Rising", _DOSES, response=(0.1, 0.2, 0.45), toxicity=(0.05, 0.1, 0.2)),
        ],
        runs=500,  # it has five scenarios with the offered ones, and a first report should come in seconds
    ),
    "placebo": Starter(
        "Screen doses against placebo",
        "Does any dose work, and which should go forward?",
        "Only the leading dose goes on beside placebo after the first look, which gives more power than "
        "keeping all three. The risk of a false claim is held to the usual one-sided 2.5% over all the "
        "doses.",
        {
            "name": "Dose ranging against placebo",
            "arms": _RANGE,
            "dose_order": True,
            "endpoints": [{"name": "change", "type": "normal", "better": "higher", "sd": 1}],
            "constraints": [{"endpoint": "change", "at_least": 0, "versus": "control"}],
            "goal": "screen",
            "stopping": "staged",
            "looks": [35, 105],
            "keep": [1],
            "delta": 0.025,
            "blinded": True,
        },
        [_scenario("Rising effect", _RANGE, change=(0, 0.2, 0.4, 0.55))],
    ),
    "curve": Starter(
        "Find the dose response",
        "Does the response depend on the dose, and which dose is enough?",
        "MCP-Mod tests all the doses together against several shapes, which has more power than testing each "
        "dose if one of the shapes is near the truth. It then fits a curve, and estimates the least dose "
        "that gives the target effect.",
        {
            "name": "Dose finding",
            "arms": [arm | {"dose": dose} for arm, dose in zip(_RANGE, (0, 10, 20, 40), strict=True)],
            "dose_order": True,
            "endpoints": [{"name": "change", "type": "normal", "better": "higher", "sd": 1}],
            "goal": "dose-response",
            "dose_response": {"endpoint": "change", "target": 0.3},
            "stopping": "staged",
            "looks": [70],
            "delta": 0.025,
            "blinded": True,
        },
        [
            _scenario("Rising effect", _RANGE, change=(0, 0.2, 0.4, 0.55)),
            _scenario("Plateau", _RANGE, change=(0, 0.4, 0.45, 0.5)),
        ],
        runs=500,
    ),
    "many": Starter(
        "Compare many vaccines or regimens",
        "Which few of many arms are, between them, as good as any?",
        "With many arms it pays to adapt: each cohort goes to the arms still in doubt. It keeps enough "
        "unbeaten arms to cover the rest, which is much cheaper than finding them all.",
        {
            "name": "Booster comparison",
            "arms": _VACCINES,
            "endpoints": [
                {
                    "name": "antibody",
                    "type": "lognormal",
                    "better": "higher",
                    "sd": 0.8,
                    "margin": 1.5,
                    "delay": 28,
                },
                {
                    "name": "T cells",
                    "type": "lognormal",
                    "better": "higher",
                    "sd": 1.0,
                    "margin": 1.5,
                    "delay": 28,
                },
            ],
            "goal": "cover",
            "stopping": "concurrent",
            "cohort_size": 40,
            "max_participants": 1200,
            "planned_per_week": 30,
            "delta": 0.1,
        },
        [
            _scenario(
                "Two leaders",
                _VACCINES,
                antibody=(400, 600, 900, 1000, 1300, 1500, 1400, 3200),
                **{"T cells": (30, 45, 35, 60, 50, 40, 160, 75)},
            )
        ],
    ),
    "platform": Starter(
        "Run a platform that adds arms",
        "Which regimens beat standard care, when more will come along?",
        "Each regimen is tested against those on standard care who enrolled at the same time, so a late arm "
        "is judged fairly. The risk of a false claim is counted for every arm that may ever join.",
        {
            "name": "Platform trial",
            "arms": _PLATFORM,
            "endpoints": [{"name": "recovery", "type": "normal", "better": "higher", "sd": 1, "delay": 28}],
            "constraints": [{"endpoint": "recovery", "at_least": 0.2, "tolerance": 0.2, "versus": "control"}],
            "goal": "screen",
            "stopping": "concurrent",
            "max_arms": 8,
            "cohort_size": 40,
            "max_participants": 800,
            "planned_per_week": 15,
        },
        [
            _scenario("A late arm works", _PLATFORM, recovery=(0, 0, 0, 0.5))
            | {"added_arms": {"Regimen C": 120}}
        ],
    ),
    "blank": Starter(
        "Start blank",
        "None of these is my trial.",
        "Two arms and one endpoint, at two planned looks. Everything can be changed.",
        {
            "name": "New trial",
            "arms": _arms("Arm 1", "Arm 2"),
            "endpoints": [{"name": "response", "type": "binary", "better": "higher", "margin": 0.2}],
            "goal": "cover",
            "stopping": "staged",
            "looks": [30, 60],
        },
        [],
    ),
}
# By the definition's file: a title, and its scenarios' files.
WORKED = {
    "three-dose": ("Three doses in oncology", ("three-dose-plateau", "three-dose-rising")),
    "three-dose-keep": ("Three doses, keeping two", ("three-dose-plateau", "three-dose-rising")),
    "dose-ranging-keep": ("Dose ranging, keeping the leader", ("dose-ranging-active",)),
    "dose-ranging": ("Dose ranging", ("dose-ranging-active",)),
    "dose-ranging-stratified": ("The same, stratified", ("dose-ranging-stratified-active",)),
    "dose-response": ("A dose-response curve", ("dose-response-emax", "dose-response-umbrella")),
    "survival": ("Survival and symptoms", ("survival-active",)),
    "four-dose": ("Four doses, adaptively", ("four-dose-plateau", "four-dose-rising")),
    "boosters": ("Ten boosters at six sites", ("boosters-truth",)),
    "cov-boost": ("A thesis's benchmark of 20 arms", ("cov-boost-truth",)),
}


def study_of(name: str) -> Document | None:
    """A kind or a worked example, as it would be imported."""
    if name in KINDS:
        return {
            "trial": KINDS[name].trial | _APPROVED,
            "scenarios": KINDS[name].scenarios,
            "runs": KINDS[name].runs,
        }
    if name not in WORKED:
        return None
    trial, *scenarios = (json.loads((EXAMPLES / f"{f}.json").read_bytes()) for f in (name, *WORKED[name][1]))
    return {"trial": trial | _APPROVED, "scenarios": scenarios}
