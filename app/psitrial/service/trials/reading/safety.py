"""The harms in each arm, on all the data that has arrived. A look sees whole cohorts only, and so lags."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from psitrial.certificates.documents import ClosureRecord
from psitrial.clock import timestamp
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.families.registry import family_of
from psitrial.definition.windows import windows_of
from psitrial.engine.parts import Look, SafetyLimit
from psitrial.engine.safety import events_to_close, watch
from psitrial.engine.windows import by_time_followed
from psitrial.service.trials.running.certification import all_closures
from psitrial.service.trials.stored.backlog import backlog_of
from psitrial.service.trials.stored.following import followed_of
from psitrial.service.trials.stored.live import LiveTrial

ArmState = Literal["open", "selected", "closed"]


class Harm(BaseModel):
    arm: str
    endpoint: str
    events: int
    n: int = Field(description="Participants with a value.")
    under_observation: int = Field(description="Participants whose value is still to come.")
    effective_n: float | None = Field(
        description="With a window: `n`, with unfinished follow-up counted by its share of the window."
    )
    at_most: float | None = Field(description="The safety rule's limit, or else a constraint's.")
    probability: float | None = Field(description="That the rate is above `at_most`, under a uniform prior.")
    closes_above: float | None = Field(description="The probability at which a safety rule closes the arm.")
    events_to_close: int | None = Field(
        description="So many more values, each an event, would close the arm. Null if no safety rule can."
    )
    closed: bool


class ArmSoFar(BaseModel):
    name: str
    state: ArmState = Field(description="A selected arm enrols no more.")
    enrolled: int
    pending: int = Field(description="Participants with a value to come.")
    closure: ClosureRecord | None = Field(description="Why it is closed, unless a look dropped it.")


class Safety(BaseModel):
    items: list[Harm] = Field(description="For each safety rule, and each other endpoint that counts a harm.")
    arms: list[ArmSoFar]
    cut_off: str


def read_safety(trial: LiveTrial) -> Safety:
    """It is an interim analysis, and the same event, so this needs the lock."""
    if not trial.row.finished:
        trial.audit("analysis.read", {"look": trial.look.number, "view": "safety"})
    return safety_of(trial)


def safety_of(trial: LiveTrial) -> Safety:
    definition, design, look, rows = trial.definition, trial.design, trial.look, backlog_of(trial).rows
    arrived, items = look.tally.adding(design, rows.arm, rows.values), []
    states = arm_states(look)
    windows, reported = windows_of(definition), arrived.observed.copy()
    if windows:
        followed = followed_of(trial)
        arrived = by_time_followed(arrived, windows, followed)
        for window in windows:
            has_value = ~np.isnan(followed.recorded[:, window.endpoint])
            reported[:, window.endpoint] = np.bincount(followed.arm[has_value], minlength=design.arms)
    for limit, is_rule in _limits(definition, design.safety):
        found, has_window = watch(limit, arrived), any(w.endpoint == limit.endpoint for w in windows)
        awaited = rows.pending[:, limit.endpoint] & np.isnan(rows.values[:, limit.endpoint])
        observing = np.bincount(rows.arm[awaited], minlength=design.arms)
        for arm, name in enumerate(definition.arm_names):
            events, n, has_limit = round(found.events[arm]), float(found.n[arm]), limit.at_most < 1
            can_close = is_rule and look.at_stake[arm] and not trial.row.finished
            items.append(
                Harm(
                    arm=name,
                    endpoint=definition.endpoint_names[limit.endpoint],
                    events=events,
                    n=int(reported[arm, limit.endpoint]),
                    effective_n=n if has_window else None,
                    under_observation=int(observing[arm]),
                    at_most=limit.at_most if has_limit else None,
                    probability=float(found.probability[arm]) if has_limit else None,
                    closes_above=limit.probability if is_rule and arm != design.problem.control else None,
                    events_to_close=events_to_close(limit, events, n, design.max_participants)
                    if can_close
                    else None,
                    closed=states[arm] == "closed",
                )
            )
    pending = np.bincount(rows.arm[rows.pending.any(axis=1)], minlength=design.arms)
    latest = {c.arm: c for c in all_closures(trial, trial.looks() if look.breaches else [])}
    arms = [
        ArmSoFar(
            name=name,
            state=states[arm],
            enrolled=int(arrived.enrolled[arm]),
            pending=int(pending[arm]),
            closure=latest.get(name) if look.withdrawn[arm] or look.infeasible[arm] else None,
        )
        for arm, name in enumerate(definition.arm_names)
    ]
    return Safety(items=items, arms=arms, cut_off=timestamp())


def arm_states(look: Look) -> list[ArmState]:
    pairs = zip(look.closed.tolist(), look.at_stake.tolist(), strict=True)
    return ["open" if not closed else "selected" if at_stake else "closed" for closed, at_stake in pairs]


def _limits(
    definition: TrialDefinition, rules: tuple[SafetyLimit, ...]
) -> Iterator[tuple[SafetyLimit, bool]]:
    """Each with whether it is a safety rule. A harm that has no limit at all is given one of 1."""
    yield from ((rule, True) for rule in rules)
    for index, endpoint in enumerate(definition.endpoints):
        own = [c for c in definition.constraints if c.endpoint == endpoint.name and c.at_most is not None]
        family = family_of(endpoint)
        own = own if family.has_events else []
        is_harm = own or (endpoint.better != "neither" and not family.harm_objection(endpoint))
        if is_harm and all(rule.endpoint != index for rule in rules):
            at_most = min((c.limit for c in own if not c.versus), default=1.0)
            yield SafetyLimit(index, endpoint.better == "lower", at_most, 1.0, 1), False
