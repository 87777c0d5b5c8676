"""What may change in a definition after its lock, and why the rest may not (docs/amendments.md)."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pydantic import Field, model_validator

from psitrial import limits
from psitrial.definition.checks import checked
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.eligibility import barring_objection, eligible_text
from psitrial.definition.fields import Headcount, Name
from psitrial.definition.parts.arm import Arm, Eligible
from psitrial.definition.parts.requirements import SafetyRule
from psitrial.definition.phrases import counted, listed, percent
from psitrial.definition.stored import Stored
from psitrial.definition.translate import method_of, translate
from psitrial.engine.parts import Design
from psitrial.errors import Fault, Invalid, unknown
from psitrial.methods.staged.interface.checks import full_size, new_looks_objection, unselected_size

# No claim depends on these.
_ALWAYS = ("name", "safety_rules", "max_open_cohorts", "criteria")


class Changes(Stored):
    """Give any of them."""

    name: Name | None = None
    max_participants: Headcount | None = Field(
        None, description="A higher maximum sample size, under `mixture` or `concurrent`, or with `max_arms`."
    )
    add_arms: list[Arm] | None = Field(
        None,
        min_length=1,
        max_length=limits.ARMS,
        description="Arms to add, up to a total of `max_arms`.",
    )
    eligible: dict[Name, Eligible] | None = Field(
        None,
        max_length=limits.BARRING_ARMS,
        description="By arm, its whole new `eligible`, from the next allocation on. `{}` is everyone.",
    )
    looks: list[Headcount] | None = Field(
        None,
        min_length=1,
        max_length=limits.LOOKS,
        description="Under `staged`, the whole list of looks. Only a stage that has not begun can be "
        "enlarged.",
    )
    safety_rules: list[SafetyRule] | None = Field(
        None,
        max_length=limits.CONSTRAINTS,
        description="The whole list of safety rules, which replaces the old list.",
    )
    max_open_cohorts: Headcount | None = None
    criteria: list[Name] | None = Field(
        None,
        max_length=limits.CRITERIA,
        description="The whole list of criteria, which replaces the old list.",
    )

    @model_validator(mode="before")
    @classmethod
    def _nothing_locked(cls, given: Any) -> Any:
        locked = TrialDefinition.model_fields.keys() - cls.model_fields.keys()
        if isinstance(given, dict) and (named := sorted(locked & given.keys())):
            raise ValueError(
                f"{listed(named)} cannot be amended, since the guarantee rests on what was locked; "
                f"amend {listed(list(Changes.model_fields), 10)}, or create a new trial"
            )
        return given


def amended(definition: TrialDefinition, changes: Changes, after_look: int, cohorts: int) -> TrialDefinition:
    """With no check, so that what was admitted once is always read."""
    update = {field: getattr(changes, field) for field in Changes.model_fields if field in changes.plain()}
    ratio = _candidates_ratio(definition)
    arms = [
        arm.model_copy(update={"ratio": ratio}) if ratio > 1 else arm for arm in update.pop("add_arms", [])
    ]
    eligible = update.pop("eligible", {})
    kept = [
        arm.model_copy(update={"eligible": eligible[arm.name]}) if arm.name in eligible else arm
        for arm in definition.arms
    ]
    new = definition.model_copy(update=update | {"arms": [*kept, *arms]})
    if changes.looks or definition.keep:
        # A selection needs more room once enrolment may run on past it. Those places are never taken back.
        before = definition.model_copy(update={"max_open_cohorts": new.max_open_cohorts})
        for_follow_up = max(full_size(before) - full_size(definition), 0)
        cap = definition.max_participants + for_follow_up + full_size(new) - full_size(before)
        new = new.model_copy(update={"max_participants": min(cap, unselected_size(new)) if new.keep else cap})
    return new.amending(definition, [arm.name for arm in arms], after_look, cohorts)


def _candidates_ratio(definition: TrialDefinition) -> int:
    """A trial that may add arms has one for them all."""
    return next(arm.ratio for arm in definition.arms if not arm.control)


def amendable(design: Design) -> list[str]:
    """The fields that an amendment of this trial may have."""
    if design.rule.guarantee == "calibrated":
        return ["name"]
    barring = () if barring_objection(design) else ("eligible",)
    fields = [
        field for field in Changes.model_fields if field in (*design.rule.amendable, *barring, *_ALWAYS)
    ]
    return [field for field in fields if field != "add_arms" or design.most_arms > design.arms]


def guarantee_faults(definition: TrialDefinition, changes: Changes, cohorts: int) -> Iterator[Fault]:
    """How the changes would void the guarantee, once so many cohorts have begun. `verify` asks this too."""
    design = translate(definition)
    if refused := [field for field in changes.plain() if field not in amendable(design)]:
        yield from (Fault(_why_not(definition, design, field), field) for field in refused)
        return
    if changes.max_participants and changes.max_participants < definition.max_participants:
        message = (
            f"is {definition.max_participants:,}, and can only be raised; to end sooner, close enrolment"
        )
        yield Fault(message, "max_participants")
    if len(changes.add_arms or ()) > (room := design.most_arms - design.arms):
        yield Fault(f"`max_arms` leaves room for {counted(room, 'more arm')} only", "add_arms")
    for index, arm in enumerate(changes.add_arms or ()):
        if arm.control:
            yield Fault("an added arm is a candidate; remove this", f"add_arms[{index}].control")
        if arm.ratio not in (1, _candidates_ratio(definition)):
            yield Fault(
                "an added arm has the other candidates' ratio; remove this", f"add_arms[{index}].ratio"
            )
    if stray := next((name for name in changes.eligible or () if name not in definition.arm_names), None):
        yield Fault(unknown("arm", stray, definition.arm_names), "eligible")
    if changes.looks and (objection := new_looks_objection(definition, changes.looks, cohorts)):
        yield Fault(objection, "looks")


def _why_not(definition: TrialDefinition, design: Design, field: str) -> str:
    if field in _ALWAYS:
        return "is part of the design that was calibrated, whose error rate would no longer be known"
    if field == "eligible" and (objection := barring_objection(design)):
        return objection
    if field == "add_arms" and definition.max_arms:
        return f"the trial has all the {definition.max_arms:,} arms that `max_arms` allowed for"
    if field == "add_arms":
        return "needs a trial that was locked with `max_arms`"
    return method_of(definition).why_not_amendable(definition, field)


def check_changes(definition: TrialDefinition, changes: Changes, cohorts: int) -> None:
    """Raises Invalid. A fault that the definition had before does not count."""
    faults = list(guarantee_faults(definition, changes, cohorts))
    if not faults:
        old, new = _faults_of(definition), amended(definition, changes, 0, cohorts)
        faults = [_placed(fault, definition.arm_names) for fault in _faults_of(new) if fault not in old]
        if changes.add_arms and not faults and (objection := method_of(new).joining_objection(new)):
            faults = [Fault(objection, "add_arms")]
    if faults:
        raise Invalid(faults)


def _faults_of(definition: TrialDefinition) -> list[Fault]:
    try:
        checked(definition)
    except Invalid as error:
        return list(error.faults)
    return []


def _placed(fault: Fault, arms: list[str]) -> Fault:
    if (old := re.fullmatch(r"arms\[(\d+)]\.eligible", fault.field or "")) and int(old[1]) < len(arms):
        return replace(fault, field=f"eligible.{arms[int(old[1])]}")
    field = re.sub(r"^arms\[(\d+)]", lambda arm: f"add_arms[{int(arm[1]) - len(arms)}]", fault.field or "")
    return replace(fault, field=field or None)


def what_changes(definition: TrialDefinition, changes: Changes) -> Changes:
    """Without the fields that are as they were."""
    now = {field: getattr(definition, field, None) for field in Changes.model_fields}
    given = {field: getattr(changes, field) for field in Changes.model_fields}
    rules = {arm.name: arm.eligible for arm in definition.arms}
    given["eligible"] = {
        arm: new for arm, new in (changes.eligible or {}).items() if new != rules.get(arm)
    } or None
    was, asked = Changes.model_construct(**now).plain(), Changes.model_construct(**given).plain()
    return Changes.model_construct(**{f: value for f, value in given.items() if asked.get(f) != was.get(f)})


def replaced_by(definition: TrialDefinition, changes: Changes) -> dict[str, Any]:
    """The stored form of what the changes replace."""
    rules = {arm.name: arm.eligible for arm in definition.arms if arm.name in (changes.eligible or ())}
    stored = definition.plain() | {"eligible": rules}
    return {field: stored[field] for field in changes.plain() if field in stored}


def changes_in_words(changes: dict[str, Any], previous: dict[str, Any]) -> list[str]:
    """From their stored forms: a phrase for each field."""
    return [words for field, value in changes.items() for words in _in_words(field, value, previous)]


def _in_words(field: str, value: Any, previous: dict[str, Any]) -> Iterator[str]:
    if field == "add_arms":
        names = [
            f"{arm['name']} (for {eligible_text(arm['eligible'])})" if "eligible" in arm else arm["name"]
            for arm in value
        ]
        yield f"Added {listed(names, len(names))}"
    elif field == "eligible":
        for arm, new in value.items():
            yield f"{arm} is now for {eligible_text(new)}; it was for {eligible_text(previous[field][arm])}"
    else:
        yield f"{_WORDS[field][0]} from {_WORDS[field][1](previous.get(field))} to {_WORDS[field][1](value)}"


def _rules_text(rules: list[dict[str, Any]]) -> str:
    texts = [
        f"{rule.endpoint} {rule.beyond} {percent(rule.limit, 6)} with probability {rule.probability:g}"
        + (f", from {rule.min_participants:,} participants" if rule.min_participants > 1 else "")
        for rule in map(SafetyRule.restored, rules)
    ]
    return f"({'; '.join(texts)})" if texts else "none"


_WORDS: dict[str, tuple[str, Any]] = {
    "criteria": ("The criteria", lambda criteria: f"({'; '.join(criteria)})" if criteria else "none"),
    "name": ("The name", "“{}”".format),
    "max_participants": ("The cap", "{:,}".format),
    "looks": ("The looks", lambda looks: f"({', '.join(map(str, looks))})"),
    "safety_rules": ("The safety rules", _rules_text),
    "max_open_cohorts": ("The cohorts that may await outcomes", "{:,}".format),
}
