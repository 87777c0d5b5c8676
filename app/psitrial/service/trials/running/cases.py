"""Gathering what a result's assumptions and warnings are drawn from."""

from psitrial.certificates.case import Case, Leaver
from psitrial.certificates.documents import ClosureRecord, Result
from psitrial.engine.safety import alarms
from psitrial.engine.tally import Rows
from psitrial.service.storage.tables import Participant as Stored
from psitrial.service.trials.stored import participants
from psitrial.service.trials.stored.following import as_watched
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.trials.stored.restores import restores_of


def case_of(trial: LiveTrial, result: Result, closures: list[ClosureRecord], backlog: Rows) -> Case:
    design, look = trial.design, trial.look
    leavers = [
        Leaver(
            p.arm,
            p.is_void,
            p.sequence <= trial.row.analysed_sequence and not p.is_void,
            p.values,
            p.counted(trial.definition),
            p.timing.get("left_after"),
        )
        for p in participants.where(trial, [Stored.state != "enrolled"])
    ]
    tripped = alarms(
        design, as_watched(trial, look.tally.adding(design, backlog.arm, backlog.values)), look.at_stake
    )
    return Case(
        trial.definition, design, look, result, closures, tripped, leavers, restores=restores_of(trial.row)
    )
