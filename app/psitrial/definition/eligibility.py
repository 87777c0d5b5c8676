"""Arms that not everyone can have: an arm's `eligible`, and a participant's `exclude_arms`."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from psitrial import limits
from psitrial.definition.covariates import ANY_SITE, SITE, Covariate
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.fields import folded
from psitrial.definition.ids import loose
from psitrial.definition.parts.arm import Arm
from psitrial.definition.phrases import listed
from psitrial.engine.barring import bits_of
from psitrial.engine.compiled import Ints
from psitrial.engine.families.estimated import estimated_of
from psitrial.engine.parts import Design
from psitrial.engine.standardising import limited_on_one_arm
from psitrial.errors import Fault, Message, quoted, unknown

# One participant's barred arms by name, each with what barred it.
Barred = dict[str, Literal["eligible", "exclude_arms"]]
_LEVELS_NAMED = 30


def factors_of(definition: TrialDefinition) -> list[Covariate]:
    """Those that some arm's `eligible` names."""
    covariates = _covariates(definition)
    return [covariates[name] for name in dict.fromkeys(n for arm in definition.arms for n in arm.eligible)]


def allows(arm: Arm, factor: Covariate, level: str) -> bool:
    if (levels := arm.eligible.get(factor.name)) is None:
        return True
    return level in levels or _key(factor, level) in (_key(factor, each) for each in levels)


def _key(factor: Covariate, level: str) -> str:
    """The same for two spellings of one level."""
    return folded(level) if factor.levels else loose(level)


def barred_for(
    definition: TrialDefinition, site: str | None, baseline: Mapping[str, Any], excluded: Collection[str] = ()
) -> Barred:
    """In the order of the arms. An arm is barred if a level that it depends on is not known."""
    levels, factors, barred = {SITE: site, **baseline}, factors_of(definition), Barred()
    for arm in definition.arms if factors or excluded else ():
        needed = [(factor, levels.get(factor.name)) for factor in factors if factor.name in arm.eligible]
        if arm.name in excluded:
            barred[arm.name] = "exclude_arms"
        elif not all(level is not None and allows(arm, factor, level) for factor, level in needed):
            barred[arm.name] = "eligible"
    return barred


def as_recorded(definition: TrialDefinition, barred: Collection[str], excluded: Collection[str]) -> Barred:
    """From a record of the arms that were barred at the time, whatever `eligible` says now."""
    names = (name for name in definition.arm_names if name in barred or name in excluded)
    return {name: "exclude_arms" if name in excluded else "eligible" for name in names}


def eligible_text(eligible: Mapping[str, Sequence[str]]) -> str:
    """Who can have an arm, to follow "for"."""
    parts = [f"whose {name} is {listed(levels, _LEVELS_NAMED, 'or')}" for name, levels in eligible.items()]
    return f"those {', and '.join(parts)}" if parts else "everyone"


def eligible_texts(definition: TrialDefinition) -> list[str]:
    return [
        f"{arm.name} is only for {eligible_text(arm.eligible)}." for arm in definition.arms if arm.eligible
    ]


def excluded_in(barred: Barred) -> list[str]:
    return [name for name, cause in barred.items() if cause == "exclude_arms"]


def barred_bits(definition: TrialDefinition, people: Sequence[Iterable[str]]) -> Ints:
    """For the engine, from each participant's barred arms."""
    numbers = {name: number for number, name in enumerate(definition.arm_names)}
    return np.array([bits_of(numbers[name] for name in names) if names else 0 for names in people], np.int64)


def read_exclusions(definition: TrialDefinition, design: Design, sent: Sequence[str]) -> list[str]:
    """The arms' own names, in their order. Raises ValueError with what would work."""
    if not sent:
        return []
    if objection := barring_objection(design):
        raise ValueError(objection)
    named = set(map(folded, sent))
    known = set(map(folded, definition.arm_names))
    if stray := next((name for name in sent if folded(name) not in known), None):
        raise ValueError(unknown("arm", stray, definition.arm_names))
    return [name for name in definition.arm_names if folded(name) in named]


def lacking_levels(
    definition: TrialDefinition, site: str | None, baseline: Mapping[str, Any]
) -> Iterator[tuple[str, str]]:
    """Each factor that a new participant has no level of, with what to give."""
    for factor in factors_of(definition):
        if {SITE: site, **baseline}.get(factor.name) is None:
            levels = listed([quoted(level) for level in factor.levels or ()], word="or") or "it"
            yield factor.name, f"which arms can be given depends on {quoted(factor.name)}; give {levels}"


def too_few_arms(definition: TrialDefinition, barred: Barred) -> str | None:
    """It reads only the definition, so that it tells no one of a closure."""
    if len(left := [name for name in definition.arm_names if name not in barred]) > 1:
        return None
    arms = f"only {quoted(left[0])}" if left else "no arm"
    return f"this participant could have {arms}, and needs at least two arms to be randomised"


def barring_objection(design: Design) -> str | None:
    """Why no arm of this trial can be barred, and what would work."""
    if not design.rulebook.bars_arms:
        return f"under rules version {design.rulebook.version} anyone can have any arm; create a new trial"
    if not design.rule.allows_barred_arms:
        return Message(
            "{rule} compares whole arms, so everyone must be able to have each; barring an arm needs "
            "stopping {'staged'}, or {'concurrent'} with an algorithm such as 'weakest-link'",
            rule=quoted(design.rule.name),
        )
    if design.dose_response:
        return Message(
            "{'dose-response'} fits one curve to all the doses, so everyone must be able to have each; "
            "barring an arm needs a goal such as {'screen'}"
        )
    if design.schedule.selects:
        return Message(
            "{`keep`} ranks the arms, so everyone must be able to have each; barring an arm needs a design "
            "without it, in which {`futility`} can drop arms"
        )
    if design.randomisation == "minimisation":
        return Message(
            "minimisation would favour an arm that others could not have; barring an arm needs "
            "{`randomisation`} 'blocks' or 'simple'"
        )
    if design.smallest_cap < design.max_participants:
        return (
            "an arm that fills would change the odds within a cohort; barring an arm needs arms with no cap"
        )
    if limited_on_one_arm(design.problem)[[*estimated_of(design.problem.families), *design.visits]].any():
        return Message(
            "a limit on one arm is standardised to those who could have had it, which is not done for a "
            "count, a time to an event or an endpoint with visits; barring an arm needs that {constraint} "
            "to be versus the control, or on a binary endpoint or a single measurement"
        )
    if design.most_arms > limits.BARRING_ARMS:
        return f"arms can be barred only in a trial of up to {limits.BARRING_ARMS} arms"
    return None


def eligible_faults(definition: TrialDefinition) -> Iterator[Fault]:
    covariates = _covariates(definition)
    for index, arm in enumerate(definition.arms):
        for name, levels in arm.eligible.items():
            if objection := _level_objection(covariates, name, levels):
                yield Fault(objection, f"arms[{index}].eligible")


def barring_faults(definition: TrialDefinition, design: Design) -> Iterator[Fault]:
    first = next((index for index, arm in enumerate(definition.arms) if arm.eligible), None)
    if first is not None and (objection := barring_objection(design)):
        yield Fault(objection, f"arms[{first}].eligible")


def _level_objection(covariates: dict[str, Covariate], name: str, levels: list[str]) -> str | None:
    if (covariate := covariates.get(name)) is None:
        stray = unknown("covariate", name, list(covariates))
        return Message("{unknown}, or add it to {`covariates`}", unknown=stray)
    if not covariate.is_category:
        return f"{quoted(name)} is a number; use a category, such as its bands"
    try:
        for level in levels:
            covariate.accepted(level)
    except ValueError as error:
        return str(error)
    return None


def _covariates(definition: TrialDefinition) -> dict[str, Covariate]:
    return {SITE: ANY_SITE} | {covariate.name: covariate for covariate in definition.covariates}
