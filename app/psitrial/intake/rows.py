"""What every source of outcomes is turned into."""

from dataclasses import dataclass, field
from typing import Literal

from psitrial.definition.families.base import Value
from psitrial.definition.population import DeviationKind
from psitrial.errors import Fault


@dataclass(slots=True)
class OutcomeRow:
    """One participant's values, already accepted, by endpoint or covariate. An absent one is pending."""

    participant: str
    values: dict[str, Value]
    arm: str | None = None
    sequence: int | None = None
    # The values that a correction expects to replace.
    previous: dict[str, Value] | None = None
    # Where the participant first appears: a row of a file, or a path into a document.
    row: int | None = None
    path: str | None = None
    # Endpoints whose value the source has taken back, with none in its place.
    removed: tuple[str, ...] = ()
    enrolled_at: str | None = None  # as `design.times.moment_of` gives it
    # Those that it may have taken back, each with the line that leaves this in doubt.
    perhaps_removed: tuple[tuple[str, int], ...] = ()
    # Endpoints and covariates that the file carries, with no row for this participant.
    absent: tuple[str, ...] = ()
    # Columns whose number is a usual code for missing, each with its row and its heading in the file.
    like_codes: tuple[tuple[str, int, str], ...] = ()
    final: tuple[str, ...] = ()  # endpoints whose follow-up is said to have ended
    taken_back: tuple[str, ...] = ()  # endpoints that are to be pending again
    site: str | None = None
    deviation: DeviationKind | Literal["none"] | None = None  # the worst that they have had

    # In an external trial, where they are sent: the arms that were excluded, and all that were barred.
    exclude_arms: tuple[str, ...] | None = None
    barred_arms: tuple[str, ...] | None = None
    # In a file that is being analysed. An export has each cohort, and says who was withdrawn or voided.
    stage: int | None = None
    state: str | None = None

    def fault(self, message: str) -> Fault:
        return Fault(message, field=self.path, row=self.row, participant=self.participant)


@dataclass
class Intake:
    """One row per participant, in order of first appearance, and all that was wrong on the way."""

    rows: list[OutcomeRow] = field(default_factory=list)
    ignored_columns: list[str] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    # What was passed over without being wrong, such as an endpoint that has no column.
    warnings: list[str] = field(default_factory=list)
    # A file does not, since an export may well have its own codes for the sites.
    corrects_sites: bool = True
