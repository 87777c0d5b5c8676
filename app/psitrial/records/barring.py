"""Barred arms in an upload: those of an external trial's participants, and what a correction does to them."""

from collections.abc import Iterator, Sequence

from psitrial.definition.covariates import SITE
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.eligibility import (
    Barred,
    as_recorded,
    barred_for,
    excluded_in,
    factors_of,
    lacking_levels,
    read_exclusions,
    too_few_arms,
)
from psitrial.definition.phrases import listed
from psitrial.errors import quoted
from psitrial.intake.rows import OutcomeRow
from psitrial.records.changes import Change
from psitrial.records.participant import Participant
from psitrial.records.register import Register


def barred_at_entry(register: Register, row: OutcomeRow, site: str | None) -> Barred:
    """Of an external trial's new participant. Raises ValueError with what would work."""
    definition = register.definition
    excluded = read_exclusions(definition, register.design, row.exclude_arms or ())
    if row.barred_arms is not None:
        barred = as_recorded(
            definition, read_exclusions(definition, register.design, row.barred_arms), excluded
        )
    else:
        for _, message in lacking_levels(definition, site, row.values):
            raise ValueError(message)
        barred = barred_for(definition, site, row.values, excluded)
    return _checked(definition, barred, str(row.arm))


def barred_as_sent(register: Register, row: OutcomeRow, change: Change) -> Barred:
    """Of someone who is enrolled, if the row is right. Raises ValueError with what would work."""
    definition, design, person = register.definition, register.design, change.participant
    excluded = before = excluded_in(person.barred)
    if row.exclude_arms is not None:
        excluded = read_exclusions(definition, design, row.exclude_arms)
    if row.barred_arms is not None:
        barred = read_exclusions(definition, design, row.barred_arms)
        excluded = [name for name in excluded if name in barred or row.exclude_arms]
    else:
        # An arm that is no longer excluded may still be one for which they were not eligible.
        not_eligible = barred_for(definition, person.site, person.baseline)
        barred = [name for name in person.barred if name not in before or name in not_eligible]
    sent = as_recorded(definition, barred, excluded)
    # Only someone who may correct an external trial's arms learns whether theirs is among these.
    if not design.external or register.hides_arms:
        return sent
    return _checked(definition, sent, definition.arm_names[person.arm if change.arm is None else change.arm])


def _checked(definition: TrialDefinition, barred: Barred, arm: str) -> Barred:
    if arm in barred:
        remedy = (
            "check the row" if barred[arm] == "exclude_arms" else "if it was not then, send `barred_arms`"
        )
        raise ValueError(f"their arm {quoted(arm)} is barred for them; {remedy}")
    if barred and (objection := too_few_arms(definition, barred)):
        raise ValueError(objection)
    return barred


def correction_warnings(definition: TrialDefinition, changes: Sequence[Change]) -> Iterator[str]:
    """They never depend on the participant's own arm, since whoever corrects may be blind."""
    factors = {factor.name for factor in factors_of(definition)}
    for change in changes if factors else ():
        person, moved = change.participant, SITE in factors and change.site and change.participant.site
        if not (moved or factors.intersection(change.previous)):
            continue
        now = barred_for(definition, change.site or person.site, person.baseline | change.values)
        before = barred_for(definition, person.site, person.baseline)
        if newly := [quoted(name) for name in now if name not in before and name not in person.barred]:
            yield (
                f"as corrected, {quoted(person.id)} could not have had {listed(newly, word='or')}. Their "
                "allocation stands, and they are analysed as randomised; ask the trial's doctor whether "
                "their treatment may go on"
            )


def is_barred_otherwise(versions: Sequence[TrialDefinition], person: Participant) -> bool:
    """Whether their levels, as now recorded, give their barred arms under no version of the definition."""
    excluded = excluded_in(person.barred)
    return not any(
        next(lacking_levels(version, person.site, person.baseline), None)
        or barred_for(version, person.site, person.baseline, excluded) == person.barred
        for version in reversed(versions)
    )
