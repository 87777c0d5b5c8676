"""How far participants have been followed: for how long, and which of their values have not come."""

from collections.abc import Iterable

import numpy as np

from psitrial.certificates.conduct import Awaited, Deviator, Leaver
from psitrial.certificates.data import engine_values
from psitrial.certificates.harms import with_excluded
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.families.registry import family_of
from psitrial.definition.population import is_per_protocol
from psitrial.definition.scales import scale_of
from psitrial.definition.windows import if_missing, windows_of
from psitrial.engine.parts import Design
from psitrial.engine.tally import Tally
from psitrial.engine.windows import Followed, Imputed, Window, as_reported, by_time_followed
from psitrial.records.participant import Participant
from psitrial.records.register import Register


def followed_of(register: Register) -> Followed:
    """It reads everyone: a look's sums leave out the events of those who left."""
    people, names = (
        [p for p in register.everyone() if not p.is_void],
        register.definition.endpoint_names,
    )
    pending = np.array([[name not in p.values for name in names] for p in people], np.bool_)
    return Followed(
        np.array([p.arm for p in people], np.int64),
        engine_values(register.definition, [[p.values.get(name) for p in people] for name in names]),
        pending.reshape(-1, len(names)),
        np.array(
            [max([p.days_followed() or 0.0, *_event_free_days(register.definition, p)]) for p in people],
            np.float64,
        ),
        np.array(["left_after" in p.timing for p in people], np.bool_),
    )


def _event_free_days(definition: TrialDefinition, participant: Participant) -> list[float]:
    """As reported so far, which is all there is to go by if their time of enrolment was not sent."""
    noted = participant.timing.get("event_free", {})
    return [noted[e.name] * family_of(e).days_in_unit for e in definition.endpoints if e.name in noted]


def imputed_of(register: Register) -> list[Imputed]:
    definition = register.definition
    if not if_missing(definition):
        return []
    places = {name: index for index, name in enumerate(definition.endpoint_names)}
    scales = {endpoint.name: scale_of(endpoint) for endpoint in definition.endpoints}
    return [
        Imputed(p.arm, p.cohort, places[name], scales[name].level(value), register.has_analysed(p))
        for p in register.with_missing_values()
        if not p.is_void
        for name, value in p.imputed(definition).items()
    ]


def deviators_of(register: Register) -> list[Deviator]:
    """In a per-protocol trial: those with a major deviation, or with one that was undone late."""
    definition = register.definition
    if not is_per_protocol(definition):
        return []
    people = [
        p
        for p in register.with_deviations()
        if not p.is_void and (p.has_major_deviation or p.was_judged_late)
    ]
    columns = [[p.values.get(name) for p in people] for name in definition.endpoint_names]
    return [
        Deviator(p.arm, p.cohort, p.has_major_deviation, register.has_analysed(p), p.was_judged_late, values)
        for p, values in zip(people, engine_values(definition, columns), strict=True)
    ]


def leavers_of(register: Register, people: Iterable[Participant]) -> list[Leaver]:
    """Those of these who were withdrawn or voided."""
    definition = register.definition
    return [
        Leaver(
            p.arm,
            p.cohort,
            p.is_void,
            register.has_analysed(p) and not p.is_excluded(definition),
            p.values,
            p.counted(definition),
            p.timing.get("left_after"),
        )
        for p in people
        if p.state != "enrolled"
    ]


def late_values(register: Register) -> list[Awaited]:
    """The secondary values that are still to come from those whom a look has analysed."""
    if not register.design.secondary:
        return []
    return [
        Awaited(p.arm, names, analysed_in=None if p.is_excluded(register.definition) else p.cohort)
        for p in register.everyone()
        if register.has_analysed(p) and (names := p.pending(register.definition))
    ]


def watched_windows(definition: TrialDefinition, design: Design) -> tuple[Window, ...]:
    """Those in which a safety rule counts by the time followed."""
    watched = {rule.endpoint for rule in design.safety}
    return tuple(window for window in windows_of(definition) if window.endpoint in watched)


def as_watched(register: Register, arrived: Tally) -> Tally:
    """All the data that has arrived, as safety rules count it."""
    windows = watched_windows(register.definition, register.design)
    if len(windows) < len({rule.endpoint for rule in register.design.safety}):
        arrived = as_reported(arrived, imputed_of(register))
        arrived = with_excluded(register.design, arrived, deviators_of(register))
    return by_time_followed(arrived, windows, followed_of(register)) if windows else arrived
