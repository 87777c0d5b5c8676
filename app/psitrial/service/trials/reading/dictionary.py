"""The archive's data dictionary, and its table of protocol deviations."""

from collections.abc import Iterable, Iterator

from psitrial.definition.columns import Column
from psitrial.definition.covariates import SITE, Covariate
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.families.registry import family_of
from psitrial.definition.parts.endpoint import Endpoint
from psitrial.definition.population import withdrawal_reasons
from psitrial.definition.secondary import secondary_names
from psitrial.definition.visits import names_by_visit, repeated
from psitrial.records.participant import Participant
from psitrial.service.trials.reading.exports import barred_columns, status_columns, value_columns
from psitrial.service.trials.stored import participants
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.spreadsheet import as_csv

_DEVIATIONS = {
    "number": "Its place among the participant's deviations.",
    "kind": "major or minor.",
    "category": "What it concerns.",
    "reason": "What happened.",
    "after_outcome": "True if it was recorded or undone when an outcome was known.",
    "undone": "Why it was undone. Blank if it stands.",
}
_ARM_LISTS = {
    "exclude_arms": "The arms that their site excluded before the draw, between semicolons.",
    "barred_arms": "All the arms that they could not have had, whether excluded or not eligible.",
}
_PARTICIPANT = "The participant's id, which is text."
_SEQUENCE = "Their place in the order of randomisation."
_COHORT = "The stage or cohort in which they were randomised."
_STATE = "enrolled, withdrawn, or void if they were randomised in error. The void are in no analysis."


def deviations_csv(trial: LiveTrial) -> str:
    rows = (
        [participant.id, *map(dict(deviation).get, _DEVIATIONS)]
        for participant in participants.everyone(trial)
        for deviation in participant.deviations
    )
    return as_csv(["participant", *_DEVIATIONS], rows)


def dictionary_csv(definition: TrialDefinition, people: Iterable[Participant] = ()) -> str:
    lists = [(name, _ARM_LISTS[name]) for name in barred_columns(definition, people)]
    arm = f"The arm as randomised: {'; '.join(definition.arm_names)}."
    reason = f"Why they withdrew: {'; '.join(withdrawal_reasons(definition))}. Blank if none was given."
    statuses = _STATE, reason, "Their worst protocol deviation: major, minor or none."
    strata = [name for name in definition.strata if name != SITE]
    files = {
        "allocations.csv": [
            *[("participant", _PARTICIPANT), ("arm", arm)],
            *(
                [("code", "The code that the site was given in place of the arm.")]
                if definition.blinded
                else []
            ),
            *[("cohort", _COHORT), ("sequence", _SEQUENCE), ("site", "Their site."), ("state", _STATE)],
            *((f"stratum_{name}", f"The level of {name} by which they were randomised.") for name in strata),
            *lists,
            ("enrolled_at", "The time of randomisation, in UTC. Blank if it is not known."),
            ("withdrawal_reason", reason),
        ],
        "outcomes.csv": [
            *[("participant", _PARTICIPANT), ("arm", arm), ("sequence", _SEQUENCE)],
            *((c.name, " ".join(_meaning(definition, each, c))) for each, c in value_columns(definition)),
            *lists,
            ("_cohort", _COHORT),
            *zip(status_columns(definition), statuses, strict=True),
        ],
        "deviations.csv": [("participant", _PARTICIPANT), *_DEVIATIONS.items()],
    }
    rows = ([file, *column] for file, columns in files.items() for column in columns)
    return as_csv(["file", "column", "meaning"], rows)


def _visits(definition: TrialDefinition) -> dict[str, str]:
    return {
        name: f"The {endpoint.type} endpoint {endpoint.name} at {visit}"
        f"{', its primary visit' if visit == endpoint.primary else ''}, as it was reported."
        for endpoint in repeated(definition)
        for visit, name in names_by_visit(endpoint).items()
    }


def _meaning(definition: TrialDefinition, measured: Endpoint | Covariate, column: Column) -> Iterator[str]:
    if isinstance(measured, Covariate):
        yield f"A baseline {'category' if measured.is_category else 'number'}."
    elif visit := _visits(definition).get(measured.name):
        yield visit
    else:
        role = "secondary" if measured.name in secondary_names(definition) else "primary"
        part = f"Of {measured.name}: {column.noun}. " if column.key else ""
        yield f"{part}A {role} endpoint of type {measured.type}, as it was reported."
        yield from (f"It is {fact}." for fact in family_of(measured).facts() if not column.levels)
        if column.words and not column.levels:
            yield "1 is yes, and 0 is no."
    if column.levels:
        yield f"Its levels: {'; '.join(column.levels)}."
    if column.time_unit:
        yield f"In {column.time_unit}."
    yield from (f"{sign}{at:g} is past the assay's limit." for sign, at in column.assay_limits.items() if at)
    yield "NA is missing, and a blank never came."
