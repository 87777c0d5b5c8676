"""The baseline values that come with a request for an allocation."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple

from pydantic import Field, PlainValidator, TypeAdapter

from psitrial import limits
from psitrial.definition.baseline import read_baseline
from psitrial.definition.covariates import SITE, Baseline, BaselineValue, Covariate
from psitrial.definition.eligibility import (
    Barred,
    as_recorded,
    barred_for,
    excluded_in,
    lacking_levels,
    read_exclusions,
    too_few_arms,
)
from psitrial.definition.fields import Id, Model, Name, folded
from psitrial.definition.phrases import listed
from psitrial.errors import Conflict, Fault, Invalid, Message, quoted
from psitrial.records import identities
from psitrial.records.participant import Participant
from psitrial.records.submissions import Values
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.trials.stored.participants import StoredRegister


class Entrant(Model):
    participant: Id
    baseline: Values = Field({}, description="By covariate. Every stratum is needed; others may come later.")
    exclude_arms: list[Name] = Field(
        [], max_length=limits.BARRING_ARMS, description="The arms that this participant must not be given."
    )


def _id_or_entrant(sent: Any) -> str | Entrant:
    """Not as a union, whose faults would name both of its sides."""
    if isinstance(sent, dict | Entrant):
        return Entrant.model_validate(sent)
    return _ID.validate_python(sent, strict=True)


_ID = TypeAdapter[str](Id)
Named = Annotated[Id | Entrant, PlainValidator(_id_or_entrant, json_schema_input_type=Id | Entrant)]

# Stands for every id that the service makes up.
GENERATED = ""


class Arrival(NamedTuple):
    site: str | None
    baseline: Baseline
    barred: Barred


def arrivals(
    trial: LiveTrial,
    sent: Mapping[str, Named],
    site: str | None,
    known: Mapping[str, Participant],
    *,
    needs_strata: bool = True,
    barred: Sequence[str] | None = None,
) -> dict[str, Arrival]:
    """For each id in `sent` that is new. The values of one that is `known` must be those that it has.

    After a restore, `barred` are the arms that were barred at the time, whatever `eligible` says now.
    """
    definition, invalid, conflicts, found = trial.definition, list[Fault](), list[Fault](), {}
    for index, (name, entrant) in enumerate(sent.items()):
        place, faults = "participants" if name == GENERATED else f"participants[{index}]", list[Fault]()
        path = f"participants[{index}].baseline"
        reported, named = ({}, []) if isinstance(entrant, str) else (entrant.baseline, entrant.exclude_arms)
        baseline = read_baseline(definition, reported, path, faults)
        excluded = _arms(trial, named, f"{place}.exclude_arms", faults)
        if name in known:
            conflicts += _differences(definition.baseline, known[name], baseline, path)
            conflicts += _other_exclusions(known[name], excluded, place)
        elif not faults:
            own_site, baseline = _at_site(trial, baseline, site, path, faults)
            if barred is None:
                lacked = barred_for(definition, own_site, baseline, excluded)
            else:
                lacked = as_recorded(
                    definition, _arms(trial, barred, f"{place}.barred_arms", faults), excluded
                )
            found[name] = Arrival(own_site, baseline, lacked)
            if needs_strata and not faults:
                faults = _lacking(trial, baseline, place if name == GENERATED else path)
            if needs_strata and not faults and barred is None:
                faults = _without_choice(trial, found[name], place)
        invalid += faults
        if len(invalid) > limits.LISTED_FAULTS:
            break
    if invalid or conflicts:
        raise Invalid(invalid) if invalid else Conflict(conflicts)
    return found


def _arms(trial: LiveTrial, sent: Sequence[str], path: str, faults: list[Fault]) -> list[str]:
    try:
        return read_exclusions(trial.definition, trial.design, sent)
    except ValueError as error:
        faults.append(Fault(str(error), path))
        return []


def _at_site(
    trial: LiveTrial, baseline: Baseline, site: str | None, path: str, faults: list[Fault]
) -> tuple[str | None, Baseline]:
    """A site may be the request's, the token's, or among the participant's own values."""
    own = baseline.get(SITE)
    if isinstance(own, str) and site is not None and folded(own) != folded(site):
        faults.append(Fault(f"is not the request's site, {quoted(site)}; give one of them", f"{path}.{SITE}"))
    site = identities.site_for(StoredRegister(trial), own if isinstance(own, str) else site)
    if site is not None and SITE in trial.definition.baseline_names:
        wrong = list[Fault]()
        baseline = baseline | read_baseline(trial.definition, {SITE: site}, "", wrong)
        faults += [Fault(fault.message, SITE) for fault in wrong]
    return site, baseline


def _lacking(trial: LiveTrial, baseline: Baseline, path: str) -> list[Fault]:
    definition, faults = trial.definition, []
    for covariate in definition.baseline:
        name, levels = covariate.name, listed([quoted(level) for level in covariate.levels or ()], word="or")
        if baseline.get(name) is not None:
            continue
        if name == SITE and name in (*definition.strata, *definition.adjusted_for):
            faults.append(Fault(f"this trial needs each participant's site; give {levels or 'it'}", SITE))
        elif name in definition.strata and path == "participants":
            message = f"this trial is stratified by {quoted(name)}, so name each one with their `baseline`"
            faults.append(Fault(message, path))
        elif name in definition.strata:
            faults.append(Fault(f"a stratum is needed for the allocation; give {levels}", f"{path}.{name}"))
    return faults


def _without_choice(trial: LiveTrial, arrival: Arrival, place: str) -> list[Fault]:
    """By the definition alone. Which arms are open is for the issuer to say, to those who may know."""
    faults = [
        Fault(
            message,
            name if name == SITE else place if place == "participants" else f"{place}.baseline.{name}",
        )
        for name, message in lacking_levels(trial.definition, arrival.site, arrival.baseline)
    ]
    if not faults and arrival.barred and (objection := too_few_arms(trial.definition, arrival.barred)):
        faults.append(Fault(objection, f"{place}.exclude_arms" if excluded_in(arrival.barred) else place))
    return faults


def _other_exclusions(participant: Participant, excluded: list[str], place: str) -> list[Fault]:
    """A retry may leave them out. To take a new one in silence would suggest that it had been honoured."""
    if not (new := [quoted(name) for name in excluded if name not in participant.barred]):
        return []
    message = (
        f"{quoted(participant.id)} has an allocation already, which did not exclude {listed(new)}; check "
        "the id. If they must not have that arm, tell the trial's statistician"
    )
    return [Fault(message, f"{place}.exclude_arms")]


def _differences(
    covariates: Sequence[Covariate], participant: Participant, baseline: Baseline, path: str
) -> list[Fault]:
    """Other values under the same id may be another person's."""
    faults = []
    for covariate in covariates:
        name = covariate.name
        had = [values[name] for values in (participant.baseline, participant.stratum) if name in values]
        if name in baseline and not any(covariate.same(baseline[name], value) for value in had):
            standing = f"as {_shown(had[0])}" if had else "as pending"
            message = Message(
                "{id!r} has an allocation already, with this {standing}; check the id, and "
                "{send a new or corrected value with the outcomes}",
                code="allocated_already",
                id=participant.id,
                standing=standing,
            )
            faults.append(Fault(message, f"{path}.{name}"))
    return faults


def _shown(value: BaselineValue) -> str:
    return "missing" if value is None else quoted(value) if isinstance(value, str) else f"{value:.15g}"
