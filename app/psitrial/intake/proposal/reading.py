"""What a mapping reads from a file, to be looked over before the mapping is saved."""

from typing import Any

from pydantic import BaseModel, Field

from psitrial import limits
from psitrial.definition.covariates import SITE
from psitrial.definition.fields import Warnings
from psitrial.definition.values import Value
from psitrial.errors import Fault, Invalid, quoted, some_of
from psitrial.intake.files import read_file
from psitrial.intake.mapping import OutcomeMapping
from psitrial.intake.plausibility import doubts_about
from psitrial.intake.proposal.questions import Interview, Question
from psitrial.intake.proposal.sample import Sample
from psitrial.intake.rows import Intake
from psitrial.intake.visits import nested

SHOWN_ROWS = 20


class ReadRow(BaseModel):
    participant: str
    arm: str | None
    values: dict[str, Value] = Field(description="An absent endpoint is pending; null is missing.")


class Counts(BaseModel):
    values: int
    missing: int
    pending: int


class ProposedMapping(OutcomeMapping):
    unanswered: list[str] = Field([], description="The open questions. With any, it cannot be saved.")


class Proposal(BaseModel):
    mapping: ProposedMapping = Field(description="Not stored. To save it, PUT it as the trial's mapping.")
    questions: list[Question] = Field(description="While any is open, nothing is read. More may follow them.")
    guesses: list[str] = Field(description="What was taken from a name or a usual code, and must be checked.")
    columns: list[str] = Field(description="All that the file has.")
    participants: int
    counts: dict[str, Counts] = Field(description="Of participants, by endpoint and by each covariate read.")
    rows: list[ReadRow] = Field(
        description=f"The first {SHOWN_ROWS} participants, as the mapping reads them."
    )
    warnings: Warnings
    refused: int = Field(description="The faults that the file has under this mapping.")
    errors: list[Fault] = Field(description=f"The first {limits.LISTED_FAULTS} of them.")


def asking(settled: dict[str, Any], columns: list[str], interview: Interview) -> Proposal:
    unanswered = [question.key for question in interview.questions]
    mapping = ProposedMapping.model_validate(settled | {"unanswered": unanswered})
    unread = {"participants": 0, "counts": {}, "rows": [], "warnings": [], "refused": 0, "errors": []}
    asked = {"questions": interview.questions, "guesses": interview.guesses}
    return Proposal.model_validate({"mapping": mapping, "columns": columns, **asked, **unread})


def reading_of(sample: Sample, mapping: OutcomeMapping, guesses: list[str]) -> Proposal:
    definition = sample.definition
    try:
        intake = read_file(sample.body, sample.content_type, definition, mapping)
    except Invalid as error:
        intake = Intake(faults=error.faults or [Fault(error.detail)])
    doubts, rows = doubts_about(definition, intake.rows, lambda _: {}), intake.rows
    faults = [*intake.faults, *doubts.faults]
    counts = {}
    covariates = [name for name in definition.baseline_names if any(name in row.values for row in rows)]
    for name in (*definition.endpoint_names, *covariates):
        given = [row.values[name] for row in rows if name in row.values]
        missing = given.count(None)
        counts[name] = Counts(values=len(given) - missing, missing=missing, pending=len(rows) - len(given))
    if rows and definition.allocation == "external" and not any(row.arm for row in rows):
        intake.warnings.append(
            f"no arm is read, so this file cannot enrol {quoted(rows[0].participant)} or anyone"
        )
    # The site comes with an allocation.
    unread = [name for name in definition.baseline_names if name not in covariates]
    if rows and (unread := [name for name in unread if name != SITE or definition.allocation == "external"]):
        intake.warnings.append(f"no baseline value of {some_of(unread)} is read from this file")
    return Proposal(
        mapping=ProposedMapping.model_validate(nested(mapping, definition).model_dump(exclude_defaults=True)),
        questions=[],
        guesses=guesses,
        columns=list(sample.columns),
        participants=len(rows),
        counts=counts,
        rows=[ReadRow(participant=r.participant, arm=r.arm, values=r.values) for r in rows[:SHOWN_ROWS]],
        warnings=[*intake.warnings, *doubts.warnings],
        refused=len(faults),
        errors=faults[: limits.LISTED_FAULTS],
    )
