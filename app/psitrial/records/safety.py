"""The safety rules, on all the data that has arrived."""

import numpy as np

from psitrial.certificates.documents.certificate import ClosureRecord
from psitrial.certificates.statements import alarm_text
from psitrial.clock import timestamp
from psitrial.engine.compiled import Bools
from psitrial.engine.parts import Look
from psitrial.engine.safety import Alarm, alarms, doses_above, lowest_harmful, watched_arms
from psitrial.engine.tally import Rows, Tally
from psitrial.records.following import as_watched
from psitrial.records.register import Register


def safety_closures(register: Register, look: Look, arrived: Tally, watched: Bools) -> list[ClosureRecord]:
    """Of the `watched` arms that trip a rule, and of any higher doses."""
    definition, design, names = register.definition, register.design, register.definition.arm_names
    tripped = alarms(design, as_watched(register, arrived), watched)
    reasons = {alarm.arm: alarm_text(definition, alarm) for alarm in tripped}
    for arm in doses_above(design, look, tripped):
        lowest = lowest_harmful(design, tripped) or 0
        reasons[arm] = f"it is a higher dose than {names[lowest]}, which had {reasons[lowest]}"
    return [
        ClosureRecord(
            arm=names[arm],
            action="closed",
            cause="safety-rule",
            after_look=look.number,
            reason=reason,
            by="a safety rule",
            at=timestamp(),
        )
        for arm, reason in reasons.items()
    ]


def closures_on_all_data(register: Register, start: Look, rows: Rows) -> list[ClosureRecord]:
    """As if every value had arrived at once, before any look."""
    design = register.design
    reported = np.isin(np.arange(design.arms), rows.arm[~np.isnan(rows.values).all(axis=1)])
    arrived = start.tally.adding(design, rows.arm, rows.values)
    return safety_closures(register, start, arrived, reported & watched_arms(design, start))


def open_alarms(register: Register, look: Look, later: Rows | None) -> list[Alarm]:
    """The rules that are tripped by arms that could still be selected. `later` enrolled after the look."""
    design = register.design
    arrived = look.tally if later is None else look.tally.adding(design, later.arm, later.values)
    return alarms(design, as_watched(register, arrived), look.at_stake)
