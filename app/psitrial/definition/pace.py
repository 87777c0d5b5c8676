"""The planned recruitment and delays: how many will await outcomes, and whether that leaves time to adapt."""

import math
from collections.abc import Iterator

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.phrases import counted, number, percent
from psitrial.definition.secondary import awaited_endpoints
from psitrial.definition.windows import days_of
from psitrial.engine.parts import Design
from psitrial.errors import Message

# The share of the greatest size. docs/vaccine.md has the measurement.
_LATE = 0.5


def planned_delays(definition: TrialDefinition) -> dict[str, float]:
    """In days, by endpoint, for those that give one."""
    return {e.name: e.delay for e in definition.declared_endpoints if e.delay is not None}


def per_day(definition: TrialDefinition) -> float | None:
    """A rate with no delay serves the open report alone."""
    rate = definition.planned_per_week
    return rate / 7 if rate and planned_delays(definition) else None


def awaiting(definition: TrialDefinition) -> int | None:
    """How many enrol while one participant's outcomes are awaited. None if the design does not say."""
    rate = per_day(definition)
    return None if rate is None else math.ceil(round(rate * _days(definition), 6))


def _days(definition: TrialDefinition) -> float:
    return max((e.delay or days_of(e) or 0 for e in awaited_endpoints(definition)), default=0)


def cohorts_to_go_on(definition: TrialDefinition, cohort_size: int) -> int | None:
    """Those that await outcomes, the one that is enrolling, and one to spare, since some end short."""
    waiting = awaiting(definition)
    return math.ceil(waiting / cohort_size) + 2 if waiting else None


def pace_text(definition: TrialDefinition) -> str:
    if not (waiting := awaiting(definition)):
        return ""
    return (
        f"The plan is to enrol {number(definition.planned_per_week or 0, 6)} a week, and outcomes take up to "
        f"{number(_days(definition), 6)} days, so about {counted(waiting, 'participant')} will await theirs "
        "at any time."
    )


def pace_warnings(definition: TrialDefinition, design: Design) -> Iterator[str]:
    """For a trial that plans each cohort from the outcomes so far."""
    if not (waiting := awaiting(definition)) or design.external:
        return
    if not design.algorithm.burn_in:
        yield "This algorithm waits for each round's outcomes, so enrolment will pause after every one."
    elif late := too_late(definition, design):
        yield late
    elif (room := (definition.max_open_cohorts - 1) * design.cohort_size) < waiting:
        yield Message(
            "Enrolment will be paused for about {share} of the time. To keep it going, raise "
            "{max_open_cohorts} to {enough:,}, which is its default.",
            share=percent((waiting - room) / (waiting + design.cohort_size), 2),
            enough=cohorts_to_go_on(definition, design.cohort_size),
        )


def too_late(definition: TrialDefinition, design: Design) -> str:
    """Why adapting cannot pay, if most are allocated before the first look."""
    if not (waiting := awaiting(definition)) or design.external or not design.algorithm.burn_in:
        return ""
    first, cap = len(definition.arms) * (definition.burn_in_per_arm or 0), definition.max_participants
    blind = min(first + waiting, first + (definition.max_open_cohorts - 1) * design.cohort_size)
    if blind < _LATE * cap:
        return ""
    gain, who = (
        ("gain nothing", "All") if blind >= cap else ("save few participants", f"About {blind:,} of the")
    )
    return (
        f"Outcomes come too late: adaptation can {gain}. {who} {cap:,} participants will be allocated "
        "before the first look. Recruit more slowly, use an earlier endpoint, or use planned looks."
    )
