"""Covariates, strata and adjustment in a definition: its checks and its arrays."""

from collections.abc import Iterator, Sequence
from typing import Any

from psitrial import limits
from psitrial.definition.columns import range_objections
from psitrial.definition.covariates import SITE, Baseline, Covariate
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.events import endpoints_by_measure
from psitrial.definition.families.registry import family_of
from psitrial.definition.fields import folded
from psitrial.engine.baseline.covariates import Adjustment, Covariates
from psitrial.errors import Fault, Message, quoted, unknown


def covariates_of(definition: TrialDefinition) -> Covariates | None:
    """None if neither the allocation nor the analysis uses a baseline value."""
    if not (definition.strata or definition.adjusted_for):
        return None
    columns = {covariate.name: column for column, covariate in enumerate(definition.baseline)}
    adjustments = {
        measure: Adjustment(family.fit, [columns[name] for name in endpoint.adjust_for])
        for measure, (endpoint, family) in endpoints_by_measure(definition).items()
        if endpoint.adjust_for and family.fit
    }
    return Covariates(
        [covariate.is_category for covariate in definition.baseline],
        [columns[name] for name in definition.strata],
        definition.randomisation,
        adjustments,
    )


def read_baseline(
    definition: TrialDefinition,
    reported: dict[str, Any],
    path: str,
    faults: list[Fault],
    into: dict[str, Any] | None = None,
) -> Baseline:
    """Values as they were sent, by the definition's own names. What is wrong goes into `faults`."""
    covariates, baseline = {folded(c.name): c for c in definition.baseline}, {} if into is None else into
    for name, sent in reported.items():
        try:
            if not covariates:
                raise ValueError("this trial takes no baseline values; its definition has no `covariates`")
            if (covariate := covariates.get(folded(name))) is None:
                raise ValueError(unknown("covariate", name, definition.baseline_names))
            value = covariate.accepted(sent)
            if baseline.setdefault(covariate.name, value) != value:
                raise ValueError("this participant has two different values here; send one")
        except ValueError as error:
            faults.append(Fault(str(error), f"{path}.{name[: limits.NAME_LENGTH]}"))
    return baseline


def baseline_faults(definition: TrialDefinition, reserved: Sequence[str]) -> Iterator[Fault]:
    """`reserved` are the columns of every outcome file."""
    taken = dict.fromkeys(reserved, "a column of every outcome file")
    taken |= {folded(name): "an endpoint" for name in definition.endpoint_names}
    for index, covariate in enumerate(definition.covariates):
        if (other := taken.get(folded(covariate.name))) is not None:
            message = f"{quoted(covariate.name)} is already {other}; choose another name"
            yield Fault(message, f"covariates[{index}].name")
        taken[folded(covariate.name)] = "a covariate"
        for field, message in _objections(covariate):
            yield Fault(message, f"covariates[{index}].{field}")
    if SITE in definition.baseline_names and taken.get(SITE) == "an endpoint":
        yield Fault("`site` is built in, so no endpoint can have that name; rename it", "endpoints")
    yield from _strata_faults(definition)
    for index, endpoint in enumerate(definition.endpoints):
        where = f"endpoints[{index}].adjust_for"
        if endpoint.adjust_for and family_of(endpoint).fit is None:
            yield Fault(
                "only a normal, lognormal, binary or count endpoint can be adjusted; remove this", where
            )
        yield from _naming_faults(definition, endpoint.adjust_for, where)


def _objections(covariate: Covariate) -> Iterator[tuple[str, str]]:
    levels = [folded(level) for level in covariate.levels or ()]
    if folded(covariate.name) == SITE and (covariate.name != SITE or not covariate.is_category):
        yield (
            "name",
            Message(
                "`site` is built in, as a category; name it 'site' and list its {`levels`}, or leave it out"
            ),
        )
    elif not covariate.is_category:
        if covariate.levels is not None:
            yield "levels", Message("a number has none; remove them, or remove {`type`}")
    elif covariate.levels is None:
        if covariate.name != SITE:
            yield "levels", Message("list a category's levels, or give `type` 'number'", code="no_levels")
    elif len(set(levels)) < len(levels):
        yield "levels", "a level is there twice; levels must differ by more than letter case or spacing"
    elif len(levels) < 2:
        yield "levels", "this covariate could never vary; list at least two levels, or remove it"
    for field in ("log", "range") if covariate.is_category else ():
        if getattr(covariate, field):
            yield field, "applies only to a number; remove it"
    yield from range_objections(covariate.range)


def _strata_faults(definition: TrialDefinition) -> Iterator[Fault]:
    if not definition.strata:
        if definition.randomisation == "minimisation":
            yield Fault(
                Message("minimisation balances the {`strata`}; name some, or remove this"), "randomisation"
            )
        return
    yield from category_faults(definition, definition.strata, "strata", "stratify")


def category_faults(definition: TrialDefinition, names: list[str], where: str, verb: str) -> Iterator[Fault]:
    yield from _naming_faults(definition, names, where)
    numbers = {covariate.name for covariate in definition.covariates if not covariate.is_category}
    for index, name in enumerate(names):
        if name in numbers:
            message = f"{quoted(name)} is a number; {verb} by a category, such as its bands"
            yield Fault(message, f"{where}[{index}]")


def _naming_faults(definition: TrialDefinition, names: list[str], where: str) -> Iterator[Fault]:
    known = list(dict.fromkeys([*(covariate.name for covariate in definition.covariates), SITE]))
    for index, name in enumerate(names):
        if name not in known:
            message = Message(
                "{unknown}, or add it to {`covariates`}", unknown=unknown("covariate", name, known)
            )
            yield Fault(message, f"{where}[{index}]")
        elif name in names[:index]:
            yield Fault(f"{quoted(name)} is there twice; name it once", f"{where}[{index}]")
