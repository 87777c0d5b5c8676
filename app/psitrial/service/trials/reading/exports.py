"""A trial's records as CSV."""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from psitrial.definition.covariates import SITE, Covariate
from psitrial.definition.definition import Endpoint, TrialDefinition
from psitrial.definition.values import cell_of, columns_of
from psitrial.definition.windows import days_of
from psitrial.records.participant import Participant
from psitrial.service.access.roles import Action, Permit
from psitrial.service.trials.reading.roster import Selection, read_allocations, selected
from psitrial.service.trials.reading.trail_reading import read_trail
from psitrial.service.trials.stored import participants
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.trials.stored.service import Service
from psitrial.service.trials.stored.unblinding import note_arms_read
from psitrial.spreadsheet import as_csv


def _allocations(service: Service, permit: Permit) -> str:
    """A cohort that the reader may not know is blank."""
    knows, definition = service.view(permit, lambda trial: (trial.knowledge, trial.definition))
    columns = ["participant", "arm"] if knows.arms else ["participant"]
    if definition.blinded:
        columns.append("code")
    columns += ["cohort", "sequence", "site", "state"]
    strata = [name for name in definition.strata if name != SITE]
    allocations = read_allocations(service, permit, Selection())
    header = [*columns, *(f"stratum_{name}" for name in strata)]
    rows = [
        [*(getattr(row, column) or None for column in columns), *map((row.stratum or {}).get, strata)]
        for row in allocations
    ]
    if any(map(days_of, definition.endpoints)):
        # Without it, a list that is entered after a restore would start everyone's follow-up anew.
        times = service.view(permit, _times_of_enrolment)
        header.append("enrolled_at")
        rows = [[*row, times[each.sequence]] for row, each in zip(rows, allocations, strict=True)]
    return as_csv(header, rows)


def _times_of_enrolment(trial: LiveTrial) -> dict[int, str | None]:
    return {p.sequence: p.timing.get("enrolled_at") for p in participants.everyone(trial)}


def _outcomes(trial: LiveTrial) -> str:
    """In the layout that an upload takes: a blank is pending, and NA is missing."""
    trial.audit("data.exported", {"export": "outcomes"})
    definition, people = trial.definition, participants.everyone(trial)
    note_arms_read(trial, {p.id: p.sequence for p in people}, "the export of outcomes")
    arms, (names, cells) = definition.arm_names, _measured(definition)
    rows = ([p.id, arms[p.arm], p.sequence, *cells(p), p.cohort, p.state] for p in people)
    return as_csv(["participant", "arm", "sequence", *names, "_cohort", "_state"], rows)


def _values(trial: LiveTrial) -> str:
    """The same at the reader's sites, with nothing that tells of an arm."""
    trial.audit("data.exported", {"export": "values"})
    names, cells = _measured(trial.definition)
    rows = ([p.id, p.sequence, *cells(p), p.site, p.state] for p in selected(trial, Selection()))
    return as_csv(["participant", "sequence", *names, "_site", "_state"], rows)


def _measured(definition: TrialDefinition) -> tuple[list[str], Callable[[Participant], list[Any]]]:
    """The headings of the endpoints and the covariates, and a participant's cells under them."""
    measured: list[Endpoint | Covariate] = [*definition.endpoints, *definition.baseline]
    columns = [(each.name, column) for each in measured for column in columns_of(each)]

    def cells(participant: Participant) -> list[Any]:
        recorded = participant.recorded
        found = (cell_of(column, recorded.get(name, "")) for name, column in columns)
        return ["NA" if cell is None else cell for cell in found]

    return [column.name for _, column in columns], cells


def _looks(trial: LiveTrial) -> str:
    trial.audit("data.exported", {"export": "looks"})
    rows = (
        [look.number, look.participants, *arm]
        for look in trial.looks()
        for arm in zip(trial.definition.arm_names, look.statuses, look.strengths, strict=False)
    )
    return as_csv(["look", "participants", "arm", "status", "strength"], rows)


def _events(events: Iterable[dict[str, Any]]) -> str:
    def rows() -> Iterator[list[Any]]:
        for event in events:
            who = [event["number"], event["at"], event["by"]["name"], event["by"]["role"], event["action"]]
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
AUDIT = Export("audit.csv", Action.READ_AUDIT, lambda service, permit: read_trail(service, permit, _events))
EXPORTS = (ALLOCATIONS, OUTCOMES, VALUES, LOOKS, AUDIT)
