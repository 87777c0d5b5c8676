"""Planned looks on a file that gives its stages. Arms open and close as the file shows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

from psitrial.certificates.data import engine_closures
from psitrial.certificates.documents.certificate import ClosureRecord
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.phrases import listed
from psitrial.engine.advice import kept_in_fact
from psitrial.engine.looks import Ending, acted_on, advance, with_closures
from psitrial.engine.parts import Design, Look
from psitrial.engine.tally import Rows
from psitrial.records.backlog import Backlog
from psitrial.records.register import Register
from psitrial.records.safety import closures_on_all_data
from psitrial.records.stages import is_whole, last_stage_given


def last_look_in_stages(
    register: Register, backlog: Backlog, ended: bool
) -> tuple[Look, list[ClosureRecord], list[str]]:
    """With its closures, and a warning for each that only the data show."""
    definition, rows, warnings, departures = register.definition, backlog.rows, [], list[str]()
    # The stages are as psitrial would have planned them: a closed arm has no places in the next.
    design = replace(register.design, external=False)
    records, stages = _openings_and_alarms(register, backlog), backlog.everyone[-1].cohort
    ending: Ending = "await-outcomes" if ended and backlog.first_gap is None else "open"

    def looks_on(whole: int) -> list[Look]:
        closures, start = engine_closures(definition, records), Look.start(design)
        departures.clear()
        decide = partial(keeping_as_in_the_data, register, rows, departures)
        taken = advance(design, start, rows, whole, seed=b"", closures=closures, ending=ending, decide=decide)
        return [start, *taken]

    def open_after(looks: Sequence[Look], stage: int) -> Look | None:
        look = next((look for look in looks if look.cohorts == stage and not look.finished), None)
        return look and with_closures(look, engine_closures(definition, records), look.number)

    looks = looks_on(stages)
    for last, arm in _left_early(design, backlog):
        # An arm that closes within a stage leaves it short, which shows even where the run does not.
        before = open_after(looks, last - 1)
        stage = last - bool(before and not is_whole(design, before, backlog.everyone))
        if (look := open_after(looks, stage)) and not look.closed[arm]:
            name, why = definition.arm_names[arm], f"the data do not have it to the end of stage {stage + 1}"
            records = _in_order([*records, _by_a_person(name, "closed", stage, why)])
            warnings.append(f"No look closed {name}, but {why}. It is taken to have been closed by hand.")
            looks = looks_on(stages)
    if (look := open_after(looks, stages - 1)) and not is_whole(design, look, backlog.everyone):
        looks = looks_on(stages - 1)

    warnings += departures
    if (look := looks[-1]).finished:
        return look, records, warnings
    look = with_closures(look, engine_closures(definition, records))
    if look.tally.participants == len(rows.arm) and design.schedule.is_idle(design, look, look.cohorts + 1):
        warnings.append(
            "Every arm has finished, but the platform has room for more. If it has ended, say so."
        )
    return look, records, warnings


def keeping_as_in_the_data(register: Register, rows: Rows, departures: list[str], held: Look) -> Look:
    """Adds to the `departures` if the look would select other arms than the data go on with."""
    design = register.design
    kept = kept_in_fact(design, held, rows)
    if kept and kept != acted_on(design, held).kept.get(held.number, kept):
        names = listed([register.definition.arm_names[arm] for arm in kept], len(kept))
        departures.append(f"Look {held.number} would keep other arms, but the data go on with {names}.")
    return held.keeping(kept)


def given_assumptions(definition: TrialDefinition, design: Design) -> Iterator[str]:
    """Of a file that gives each participant's stage or cohort."""
    if not design.schedule.shrinks:
        yield "Each participant's cohort is as the data give it. No person closed an arm."
        return
    yield "Each participant's stage is as the data give it. No stage's end depended on its own outcomes."
    if definition.joined:
        yield "An added arm was open from the start of its first stage, to all who could have it."


def _openings_and_alarms(register: Register, backlog: Backlog) -> list[ClosureRecord]:
    """An arm that trips a safety rule closes as soon as it has opened."""
    definition, added = register.definition, register.definition.added
    openings = [
        _by_a_person(name, "added", look, f"it begins with stage {definition.joined[name] + 1}")
        for name, look in added.items()
    ]
    all_open = with_closures(Look.start(register.design), engine_closures(definition, openings))
    alarms = [
        closure.model_copy(update={"after_look": added.get(closure.arm, 0)})
        for closure in closures_on_all_data(register, all_open, backlog.rows)
    ]
    return _in_order([*openings, *alarms])


def _left_early(design: Design, backlog: Backlog) -> list[tuple[int, int]]:
    """Each arm that the data go on without, after the last stage that it had whole. The earliest is first."""
    found = ((last_stage_given(design, backlog.rows, arm), arm) for arm in range(design.arms))
    return sorted((stage, arm) for stage, arm in found if stage is not None)


def _in_order(records: list[ClosureRecord]) -> list[ClosureRecord]:
    return sorted(records, key=lambda record: record.after_look)


def _by_a_person(arm: str, action: Literal["added", "closed"], look: int, reason: str) -> ClosureRecord:
    return ClosureRecord(
        arm=arm, action=action, cause="person", after_look=look, reason=reason, by="the trial's team", at=None
    )
