"""One sentence on how near a trial is to stopping."""

import numpy as np

from psitrial.certificates.documents.result import Result
from psitrial.definition.phrases import counted
from psitrial.definition.translate import method_words
from psitrial.engine.claims.standing import SETTLED, UNBEATEN
from psitrial.engine.looks import awaits_safety_minimum, review
from psitrial.service.trials.running.enrolment import enrolment_of
from psitrial.service.trials.stored.live import LiveTrial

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


def outlook(trial: LiveTrial, result: Result, places: int) -> str:
    """`places` are the most participants that it can still enrol."""
    design, look = trial.design, trial.look
    if trial.awaits_decision:
        return "The trial waits for a decision on what this look advises."
    if (enrolment := enrolment_of(trial)) == "arms":
        return "No candidate has places left. Add an arm by amendment, or close enrolment to end the trial."
    if enrolment == "enrolment_ended":
        return "Enrolment is over, and the trial stops when the values that are still pending have come."
    left = f"{counted(places, 'more participant')} at most"
    if not look.number:
        return f"The trial cannot stop before its first look, and can enrol {left}."
    if look.deferred and result.participants < design.min_participants:
        least = counted(design.min_participants, "participant")
        return f"The evidence would end the trial, but it goes on until {least} are analysed."
    if look.deferred and awaits_safety_minimum(design, look):
        return "The evidence would end the trial, but a selected arm is still too small for its safety rule."
    if look.deferred and look.number not in look.kept:
        return f"This look's advice was overruled, and the next may give it again; there is room for {left}."
    undecided = [arm for arm, name in enumerate(trial.definition.arm_names) if name in result.undecided]
    if design.rule.observe is not None or not undecided:
        return f"The trial stops when its rule gives a verdict, which gives no warning, or after {left}."

    share, evidence = _evidence(trial, result, undecided)
    distance = next(words for below, words in _DISTANCES if share < below)
    if result.participants < design.min_participants:
        return f"The trial cannot stop before {design.min_participants:,} are analysed; {evidence}."
    return f"{method_words(trial.definition).outlook(design, look, distance, places)}: {evidence}."


def _in_words(share: float) -> str:
    return next(words for below, words in _SHARES if share < below)


def _evidence(trial: LiveTrial, result: Result, undecided: list[int]) -> tuple[float, str]:
    """Of the arm that holds up the goal, as a share of its threshold and in words."""
    enough = 1 if trial.definition.choose_by else trial.design.problem.shortlist_size
    # Under today's closures, as the result is: the look has no strength for an arm that has opened since.
    evidence = review(trial.design, trial.look)[1]
    standing = evidence.standing
    if result.dose_response and not result.dose_response.shown:
        share = evidence.trend_strength
        return share, f"the test for trend has {_in_words(share)} of the evidence that it needs"
    if enough:
        strengths, aim = standing[UNBEATEN], "to be selected"
        needed = min(max(enough - len(result.selected), 1), len(undecided))
    else:
        strengths, aim, needed = standing[SETTLED], "for a status", len(undecided)
    arm = sorted(undecided, key=lambda arm: -strengths[arm])[needed - 1]
    share, name = float(strengths[arm]), trial.definition.arm_names[arm]
    has = f"has {_in_words(share)} of the evidence that it needs {aim}"
    if len(undecided) == 1:
        return share, f"only {name} is undecided, and it {has}"
    which = "the nearest" if needed == 1 else "the last that is needed" if enough else "the furthest behind"
    return share, f"{len(undecided):,} arms are undecided, and {which}, {name}, {has}"
