"""A trial's records as CSV."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from psitrial.definition.columns import Column
from psitrial.definition.covariates import SITE, Covariate
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.eligibility import excluded_in, factors_of
from psitrial.definition.fields import folded
from psitrial.definition.parts.endpoint import Endpoint
from psitrial.definition.population import DEVIATION, is_per_protocol
from psitrial.definition.values import cell_of, columns_of
from psitrial.definition.visits import in_visit_order, primary_headings
from psitrial.intake.meaning.arm_lists import ARM_LISTS, arms_text
from psitrial.records.participant import Participant
from psitrial.service.access.roles import Action, Permit
from psitrial.service.audit.chain import signed
from psitrial.service.trials.reading.roster import Selection, selected
from psitrial.service.trials.reading.trail_reading import read_trail
from psitrial.service.trials.running.allocation import allocation_of
from psitrial.service.trials.stored import participants
from psitrial.service.trials.stored.events import Wanted, entries_of, search
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.trials.stored.service import Service
from psitrial.service.trials.stored.unblinding import breaks_the_blind, note_arms_read
from psitrial.spreadsheet import as_csv


def allocations_csv(trial: LiveTrial) -> str:
    """A cohort that the reader may not know is blank."""
    knows, definition, times = trial.knowledge, trial.definition, times_of_enrolment(trial)
    columns = ["participant", "arm"] if knows.arms else ["participant"]
    if definition.blinded:
        columns.append("code")
    columns += ["cohort", "sequence", "site", "state"]
    strata = [name for name in definition.strata if name != SITE]
    # A pharmacy may dispense from this list.
    mark = ["REHEARSAL"] if definition.rehearsal else []
    people = list(selected(trial, Selection()))
    lists = barred_columns(definition, people)
    header = [*columns, *(f"stratum_{name}" for name in strata), *lists, "enrolled_at"]

    def rows() -> Iterator[list[Any]]:
        for p in people:
            allocation = allocation_of(trial, p)
            cells = [getattr(allocation, column) or None for column in columns]
            reason = [p.withdrawal_reason] if knows.values else []
            yield [*cells, *map(p.stratum.get, strata), *_barred(p, lists), times.get(p.id), *reason, *mark]

    return as_csv([*header, *(["withdrawal_reason"] if knows.values else []), *map(str.lower, mark)], rows())


def barred_columns(definition: TrialDefinition, people: Iterable[Participant]) -> tuple[str, ...]:
    """A trial in which everyone can have every arm has none."""
    return ARM_LISTS if factors_of(definition) or any(p.barred for p in people) else ()


def _barred(participant: Participant, columns: tuple[str, ...]) -> list[str]:
    return [arms_text(excluded_in(participant.barred)), arms_text(participant.barred)] if columns else []


def _allocations(service: Service, permit: Permit) -> str:
    def read(trial: LiveTrial) -> tuple[str, dict[str, int]]:
        shown = selected(trial, Selection()) if breaks_the_blind(trial) else ()
        return allocations_csv(trial), {p.id: p.sequence for p in shown}

    text, shown = service.view(permit, read)
    if shown:
        service.change(permit, lambda trial: note_arms_read(trial, shown))
    return text


def times_of_enrolment(trial: LiveTrial) -> dict[str, str]:
    """When each participant was randomised, by id. Another system's times are known only if it sent them."""
    events = (
        () if trial.is_external else search(trial.session, trial.row.id, Wanted(["participants.enrolled"]))
    )
    drawn = {entry["participant"]: event["at"] for event in events for entry in entries_of(event["details"])}
    return {
        p.id: time
        for p in participants.everyone(trial)
        if "reentered" not in p.timing and (time := p.timing.get("enrolled_at", drawn.get(p.id)))
    }


def outcomes_csv(trial: LiveTrial) -> str:
    """In the layout that an upload takes: a blank is pending, and NA is missing."""
    definition = trial.definition
    columns, arms = value_columns(definition), definition.arm_names
    lists = barred_columns(definition, people := participants.everyone(trial))
    rows = (
        [p.id, arms[p.arm], p.sequence, *_cells(columns, p), *_barred(p, lists), p.cohort, *_status(p)]
        for p in people
    )
    names = [*(column.name for _, column in columns), *lists]
    return as_csv(["participant", "arm", "sequence", *names, "_cohort", *status_columns(definition)], rows)


def value_columns(definition: TrialDefinition) -> list[tuple[Endpoint | Covariate, Column]]:
    measured: list[Endpoint | Covariate] = [*in_visit_order(definition), *definition.baseline]
    headings = {name: heading for heading, name in primary_headings(definition).items()}
    return [
        (each, replace(column, name=headings.get(column.name, column.name)))
        for each in measured
        for column in columns_of(each)
    ]


def _cells(columns: list[tuple[Endpoint | Covariate, Column]], participant: Participant) -> list[Any]:
    recorded = participant.recorded
    found = (cell_of(column, recorded.get(each.name, "")) for each, column in columns)
    return ["NA" if cell is None else cell for cell in found]


def status_columns(definition: TrialDefinition) -> list[str]:
    """The deviation has no underscore where an upload reads it."""
    is_taken = any(folded(column.name) == DEVIATION for _, column in value_columns(definition))
    is_read = is_per_protocol(definition) and not is_taken
    return ["_state", "_withdrawal_reason", DEVIATION if is_read else f"_{DEVIATION}"]


def _status(participant: Participant) -> list[str | None]:
    return [participant.state, participant.withdrawal_reason, participant.worst_deviation]


def _outcomes(trial: LiveTrial) -> str:
    trial.audit("data.exported", {"export": "outcomes"})
    note_arms_read(trial, {p.id: p.sequence for p in participants.everyone(trial)}, "the export of outcomes")
    return outcomes_csv(trial)


def _values(trial: LiveTrial) -> str:
    """The same at the reader's sites, with nothing that tells of an arm."""
    trial.audit("data.exported", {"export": "values"})
    columns = value_columns(trial.definition)
    rows = (
        [p.id, p.sequence, *_cells(columns, p), p.site, *_status(p)] for p in selected(trial, Selection())
    )
    names = [column.name for _, column in columns]
    return as_csv(["participant", "sequence", *names, "_site", *status_columns(trial.definition)], rows)


def looks_csv(trial: LiveTrial) -> str:
    rows = (
        [look.number, look.participants, *arm]
        for look in trial.looks()
        for arm in zip(trial.definition.arm_names, look.statuses, look.strengths, strict=False)
    )
    return as_csv(["look", "participants", "arm", "status", "strength"], rows)


def _looks(trial: LiveTrial) -> str:
    trial.audit("data.exported", {"export": "looks"})
    return looks_csv(trial)


def events_csv(events: Iterable[dict[str, Any]]) -> str:
    def rows() -> Iterator[list[Any]]:
        for event in events:
            who = [event["number"], event["at"], signed(event["by"]), event["by"]["role"], event["action"]]
            details = event["details"]
            # A row for each participant, since a spreadsheet's cell is too small for an upload.
            for part in details.get("changes") or details.get("enrolled") or [details]:
                yield [
                    *who,
                    event["reason"],
                    json.dumps(part, ensure_ascii=False),
                    event["previous_hash"],
                    event["hash"],
                ]

    return as_csv(
        ["number", "at", "by", "role", "action", "reason", "details", "previous_hash", "hash"], rows()
    )


class Export(NamedTuple):
    file: str
    action: Action
    read: Callable[[Service, Permit], str]


ALLOCATIONS = Export("allocations.csv", Action.READ_ALLOCATIONS, _allocations)
OUTCOMES = Export(
    "outcomes.csv", Action.READ_ANALYSIS, lambda service, permit: service.change(permit, _outcomes)
)
VALUES = Export("values.csv", Action.READ_EXPORT, lambda service, permit: service.change(permit, _values))
LOOKS = Export("looks.csv", Action.READ_ANALYSIS, lambda service, permit: service.change(permit, _looks))
AUDIT = Export(
    "audit.csv", Action.READ_AUDIT, lambda service, permit: read_trail(service, permit, events_csv)
)
EXPORTS = (ALLOCATIONS, OUTCOMES, VALUES, LOOKS, AUDIT)
