"""The fields of the design form. Their names are those of the JSON that they fill."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from app import limits
from app.engine.goals.registry import GOALS
from app.engine.sampling.registry import ALGORITHMS
from app.engine.stopping.registry import rule_names


class Field(NamedTuple):
    name: str
    label: str
    kind: Literal["text", "number", "tick", "choice", "endpoint", "json"] = "number"
    choices: Mapping[str, str] = {}
    hint: str = ""


class Table(NamedTuple):
    noun: str
    most: int
    fields: tuple[Field, ...]


def _choice(name: str, label: str, *values: str, blank: str = "", hint: str = "") -> Field:
    choices = ({"": blank} if blank else {}) | {value: value.replace("_", " ") for value in values}
    return Field(name, label, "choice", choices, hint)


_NAME = Field("name", "Name", "text")
OTHER = "other"  # a JSON object, for whatever has no field of its own

SETTINGS = (
    Field("name", "Name of the trial", "text"),
    Field("max_participants", "Most participants"),
    Field("delta", "δ", hint="The chance of any false status. Default: 0.05."),
    _choice("goal", "Goal", *GOALS, hint="With margins, cover needs far fewer participants than pareto."),
    _choice("algorithm", "Algorithm", *ALGORITHMS, hint="How participants are shared among the arms."),
    _choice("stopping", "Stopping rule", *rule_names(), blank="the algorithm's default"),
    Field("cohort_size", "Cohort size", hint="A look follows each cohort."),
    Field("burn_in_per_arm", "Burn-in per arm", hint="The first cohort. Default: 2."),
)
RARE_SETTINGS = (
    Field("shortlist_size", "Shortlist size", hint="For the goal shortlist."),
    Field("control_share", "Control's share", hint="Of each cohort, from 0 to 1."),
    Field("equal_share", "Share spread equally", hint="Over the open arms, from 0 to 1."),
    Field("max_open_cohorts", "Cohorts open at once", hint="Default: 1."),
    _choice("allocation", "Allocation", "adaptive", "external"),
    Field("blinded", "Blinded", "tick"),
    Field(
        OTHER,
        "Other fields, as JSON",
        "json",
        hint="Such as correlation, calibration, or constraints with weights.",
    ),
)
STUDY = (
    Field("runs", "Runs", hint="For each design and scenario."),
    Field("seed", "Seed"),
    Field(
        "probability",
        "Find the size for this power",
        hint="Optional: the chance of meeting the goal, such as 0.8.",
    ),
    Field("equal_allocation", "Compare with equal allocation", "tick"),
    Field("calibrate", "Calibrate a threshold", "tick"),
)
TABLES = {
    "arms": Table(
        "an arm",
        limits.ARMS,
        (
            _NAME,
            Field("control", "Control", "tick"),
            Field("max_participants", "Most participants", hint="optional"),
            Field("features", "Features", "json", hint="for GEGE only, as [1, 0.5]"),
        ),
    ),
    "endpoints": Table(
        "an endpoint",
        limits.ENDPOINTS,
        (
            _NAME,
            _choice("type", "Type", "normal", "lognormal", "binary"),
            _choice("better", "Better", "higher", "lower", "neither"),
            Field("sd", "SD", hint="not for binary"),
            Field("margin", "Margin", hint="too small to matter"),
            Field("cover_margin", "Cover margin", hint="optional"),
            Field("lower_limit", "Assay's limit", hint="optional"),
        ),
    ),
    "constraints": Table(
        "a constraint",
        limits.CONSTRAINTS,
        (
            Field("endpoint", "Endpoint", "endpoint"),
            Field("at_least", "At least"),
            Field("at_most", "or at most"),
            Field("tolerance", "Tolerance", hint="optional"),
            _choice("versus", "Against", "control", blank="a fixed limit"),
        ),
    ),
    "safety_rules": Table(
        "a safety rule",
        limits.CONSTRAINTS,
        (
            Field("endpoint", "Endpoint", "endpoint"),
            Field("at_most", "Highest tolerable rate"),
            Field("probability", "Close once this sure", hint="such as 0.95"),
            Field("min_participants", "Fewest participants", hint="optional"),
        ),
    ),
    "scenarios": Table(
        "a scenario",
        limits.SCENARIOS,
        (
            Field("name", "Scenario", "text"),
            Field(OTHER, "Departures, as JSON", "json", hint='Optional, such as {"degrees_of_freedom": 4}.'),
        ),
    ),
    "compare": Table(
        "a design",
        limits.COMPARED_DESIGNS,
        (
            _NAME,
            _choice("algorithm", "Algorithm", *ALGORITHMS, blank="the same"),
            _choice("stopping", "Stopping rule", *rule_names(), blank="the same"),
            _choice("goal", "Goal", *GOALS, blank="the same"),
            Field("cohort_size", "Cohort size"),
            Field("max_participants", "Most participants"),
            Field(OTHER, "Other fields", "json", hint="as JSON"),
        ),
    ),
}
TRIAL_TABLES = ("arms", "endpoints", "constraints", "safety_rules")
