"""What a link and a proposed mapping need to know of a trial."""

from psitrial.intake.columns import MappedColumns, mapped_columns
from psitrial.intake.proposal.propose import StartingPoint
from psitrial.service.trials.running.lifecycle import mapping_of, shown_mapping
from psitrial.service.trials.stored import participants
from psitrial.service.trials.stored.live import LiveTrial

# Enough participants to tell which of a file's columns has their ids.
KNOWN = 1_000


def starting_point(trial: LiveTrial) -> StartingPoint:
    known = {participant.id for participant in participants.after(trial, 0, KNOWN)}
    return StartingPoint(trial.definition, shown_mapping(trial), known)


def columns_of(trial: LiveTrial) -> MappedColumns:
    return mapped_columns(trial.definition, mapping_of(trial), with_arms=not trial.hides_arms)
