"""A secondary value can come after the look that analysed its participant."""

from psitrial.certificates.data import engine_closures
from psitrial.certificates.decisions import engine_decisions
from psitrial.engine.advice import by_record
from psitrial.engine.looks import advance
from psitrial.engine.parts import Look
from psitrial.records.participant import engine_rows
from psitrial.service.trials.running.advice import decisions
from psitrial.service.trials.stored import participants
from psitrial.service.trials.stored.live import LiveTrial


def take_in_late_values(trial: LiveTrial) -> None:
    """Bring the latest look's sums up to date. No claim reads these values, so nothing else of it moves."""
    definition, design, look = trial.definition, trial.design, trial.look
    analysed = participants.analysed_among(trial, participants.after(trial, 0, trial.row.analysed_sequence))
    closures = engine_closures(definition, trial.closures())
    decided = engine_decisions(definition, decisions(trial))
    looks = advance(
        design,
        Look.start(design),
        engine_rows(definition, analysed),
        look.cohorts,
        seed=trial.row.seed,
        closures=closures,
        ending="now",
        decide=by_record(design, closures, decided, lambda held, advice: None),
    )
    same = next(
        each for each in looks if (each.cohorts, each.tally.participants) == (look.cohorts, len(analysed))
    )
    trial.keep_look(look._replace(tally=same.tally, memory=same.memory))
