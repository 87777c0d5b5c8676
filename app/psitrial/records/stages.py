"""The stages of a platform, or the cohorts of an export, as a file gives them (docs/platforms.md).

A late arm is fair only if it began with its stage, so the data are held against what was declared.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.phrases import counted
from psitrial.engine.barring import available
from psitrial.engine.compiled import Floats
from psitrial.engine.parts import Design, Look
from psitrial.engine.tally import Rows
from psitrial.errors import Fault, Invalid, quoted
from psitrial.intake.rows import Intake, OutcomeRow
from psitrial.records.participant import Participant

# A run of participants without an arm is put down to chance, unless it is rarer than this.
_ALARM = 1e-4


def place_in_stages(
    definition: TrialDefinition, design: Design, people: Sequence[Participant], rows: Sequence[OutcomeRow]
) -> None:
    """Give each participant the stage of their row. Raises Invalid if the design cannot have had those."""
    if all(row.stage is None for row in rows):
        raise Invalid(
            "a platform's stages change in size as arms come and go, so the data must give each "
            "participant's; add a column `stage`, or name it in a mapping"
        )
    row_of = {row.participant: row for row in rows}
    if unplaced := [row_of[p.id] for p in people if row_of[p.id].stage is None]:
        raise Invalid([row.fault(f"{quoted(row.participant)} has no stage; give it") for row in unplaced])
    for person in people:
        person.cohort = row_of[person.id].stage or 0
    if found := next(_misplaced(definition, design, people), None):
        raise Invalid(row_of[found[0].id].fault(f"{quoted(found[0].id)} {found[1]}"))


def check_external_cohorts(people: Sequence[Participant], rows: Sequence[OutcomeRow]) -> None:
    """Raises Invalid if an external trial's export has other cohorts than its design gives."""
    row_of = {row.participant: row for row in rows}
    for person in people:
        if (row := row_of[person.id]).stage not in (None, person.cohort):
            message = (
                f"{quoted(person.id)} is in cohort {row.stage:,}, but this design puts number "
                f"{person.sequence:,} in cohort {person.cohort:,}. If the trial was amended, use `verify`"
            )
            raise Invalid(row.fault(message))


def check_arms_are_dated(definition: TrialDefinition, intake: Intake) -> None:
    """Raises Invalid if the data have a late arm whose first stage was not given."""
    remedy = "give its first stage in `first_stages`, or give `amendments`"
    if intake.faults:
        has_stray = any(getattr(fault.message, "code", None) == "unknown_arm" for fault in intake.faults)
        if has_stray and len(definition.arms) < (definition.max_arms or 0):
            raise Invalid([Fault(f"if an unknown arm was added later, {remedy}", "data"), *intake.faults])
        return
    for name in definition.locked.arm_names:
        if (first := min((row.stage or 1 for row in intake.rows if row.arm == name), default=1)) > 1:
            message = (
                f"no one has {quoted(name)} before stage {first:,}. If it was added later, the controls from "
                f"before it are not concurrent; {remedy}"
            )
            raise Invalid(Fault(message, "data"))


def _misplaced(
    definition: TrialDefinition, design: Design, people: Sequence[Participant]
) -> Iterator[tuple[Participant, str]]:
    schedule = design.schedule
    for before, person in pairwise(people):
        if person.cohort < before.cohort:
            after = f"after someone in stage {before.cohort:,}"
            yield person, f"is in stage {person.cohort:,}, {after}; put the rows in order of enrolment"
    for person in people:
        name, stage = quoted(definition.arm_names[person.arm]), person.cohort
        begins = schedule.stages_before(person.arm) + 1
        if stage < begins:
            yield person, f"has {name} in stage {stage:,}, but that arm begins with stage {begins:,}"
        elif not (schedule.cohort_size(design, stage) and schedule.arms_in(design, stage)[person.arm]):
            yield person, f"has {name} in stage {stage:,}, after that arm's last look; leave the row out"
    stages = np.array([person.cohort for person in people])
    for stage, start, size in zip(*np.unique(stages, return_index=True, return_counts=True), strict=True):
        if size > (most := schedule.cohort_size(design, int(stage))):
            yield people[start + most], f"is past the {most:,} that stage {stage:,} plans; check the stages"


def check_first_stages(definition: TrialDefinition, design: Design, rows: Rows) -> None:
    """Raises Invalid if an arm plainly began after its first stage did."""
    for arm, name in enumerate(definition.arm_names):
        if not len(own := np.flatnonzero(rows.arm == arm)):
            continue
        if _log_chances_of_others(design, rows, arm)[: own[0]].sum() < np.log(_ALARM):
            stage = design.schedule.stages_before(arm) + 1
            passed = counted(int(own[0] - rows.cohort.searchsorted(stage)), "participant")
            message = (
                f"from the start of stage {stage:,}, {passed} came before the first to have {quoted(name)}, "
                "so the controls among them are not concurrent. Check its first stage, or if it began "
                "within one, list it in `exclude_arms` for those who came before"
            )
            raise Invalid(Fault(message, "data"))


def last_stage_given(design: Design, rows: Rows, arm: int) -> int | None:
    """The last stage that an arm had to its end, if the data plainly go on without it."""
    own, chances = np.flatnonzero(rows.arm == arm), _log_chances_of_others(design, rows, arm)
    start = int(own[-1]) + 1 if len(own) else 0
    stage = int(rows.cohort[own[-1]]) if len(own) else design.schedule.stages_before(arm)
    if chances[start : rows.end_of(stage)].sum() < np.log(_ALARM):
        return stage - 1
    missed_a_stage = (
        chances[rows.end_of(stage) : rows.end_of(stage + 1)].any() and rows.cohort[-1] > stage + 1
    )
    return stage if missed_a_stage or chances[start:].sum() < np.log(_ALARM) else None


def _log_chances_of_others(design: Design, rows: Rows, arm: int) -> Floats:
    """By participant, that they would not get this arm. Any closure of another would only lower it."""
    stages = range(1, int(rows.cohort.max(initial=1)) + 1)
    can_have = np.array([design.schedule.arms_in(design, stage) for stage in stages])[rows.cohort - 1]
    if rows.barred is not None:
        can_have = can_have & available(rows.barred, design.arms)
    ratios = design.schedule.fixed_ratios(design)
    assert ratios is not None, "a platform declares its ratios"
    weights = can_have * ratios
    shares = weights[:, arm] / np.maximum(weights.sum(axis=1), 1)
    return np.asarray(np.log1p(-np.minimum(shares, 0.999)))


def is_whole(design: Design, before: Look, people: Sequence[Participant]) -> bool:
    """Whether the stage after a look has all its participants. An arm that has closed leaves it smaller."""
    stage = before.cohorts + 1
    arms = [person.arm for person in people if person.cohort == stage]
    in_open_arms = int((~before.closed)[arms].sum())
    size = design.schedule.cohort_size
    return len(arms) >= size(design, stage) or in_open_arms >= size(design, stage, before)
