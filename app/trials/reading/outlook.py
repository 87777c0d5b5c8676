"""One sentence on how near a trial is to stopping."""

import numpy as np

from app.certificates.documents import Result
from app.design.phrases import counted
from app.trials.running.enrolment import enrolment_of
from app.trials.stored.live import LiveTrial

# Words, since a percentage would be read as a probability. Each is for a share below its number.
_SHARES = (
    (0.05, "almost none"),
    (0.17, "about a tenth"),
    (0.29, "about a quarter"),
    (0.42, "about a third"),
    (0.58, "about half"),
    (0.71, "about two thirds"),
    (0.85, "about three quarters"),
    (np.inf, "nearly all"),
)
_DISTANCES = ((0.35, "far from"), (0.7, "some way from"), (np.inf, "near to"))


def outlook(trial: LiveTrial, result: Result) -> str:
    design, look = trial.design, trial.look
    if trial.awaits_decision:
        return "The trial waits for a decision on what this look advises."
    if enrolment_of(trial) == "enrolment_ended":
        return "Enrolment is over, and the trial stops when the values that are still pending have come."
    left = f"{counted(design.max_participants - trial.row.enrolled, 'more participant')} at most"
    if not look.number:
        return f"The trial cannot stop before its first look, and can enrol {left}."
    if look.deferred and result.participants < design.min_participants:
        least = counted(design.min_participants, "participant")
        return f"The evidence would end the trial, but it goes on until {least} are analysed."
    if look.deferred:
        return f"This look's advice was overruled, and the next may give it again; there is room for {left}."
    undecided = [arm for arm, name in enumerate(trial.definition.arm_names) if name in result.undecided]
    if design.rule.observe is not None or not undecided:
        return f"The trial stops when its rule gives a verdict, which gives no warning, or after {left}."

    # With a shortlist, so many arms are enough; otherwise every arm needs a status.
    size = design.problem.shortlist_size
    needed = min(max(size - len(result.selected), 1), len(undecided)) if size else len(undecided)
    arm = sorted(undecided, key=lambda arm: -look.strength[arm])[needed - 1]
    share, name = float(look.strength[arm]), trial.definition.arm_names[arm]
    distance, words = (
        next(words for below, words in scale if share < below) for scale in (_DISTANCES, _SHARES)
    )
    still = f"{counted(len(undecided), 'arm')} {'is' if len(undecided) == 1 else 'are'} undecided"
    which = f"the furthest behind, {name}," if needed == len(undecided) > 1 else name
    evidence = f"{still}, and {which} has {words} of the evidence that it needs"
    if result.participants < design.min_participants:
        return f"The trial cannot stop before {design.min_participants:,} are analysed; {evidence}."
    if design.stages:
        looks = counted(len(design.stages.looks) - look.cohorts, "more look")
        return f"The trial stops within {looks}: {evidence}."
    if design.max_participants - trial.row.enrolled <= design.cohort_size:
        return f"The trial is near to stopping at its cap, with room for {left}: {evidence}."
    return f"The trial is {distance} stopping: {evidence}."
