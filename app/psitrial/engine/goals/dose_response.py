"""Goal `dose-response`: to show that the response depends on the dose, and only then to screen the doses.

The test for trend is a gatekeeper, so it and the screen may each use all of δ (docs/dose-response.md).
"""

from collections.abc import Callable

import numpy as np

from psitrial.engine.claims.evidence import Evidence
from psitrial.engine.compiled import Bools, Ints
from psitrial.engine.geometry.relations import Relations
from psitrial.engine.goals.screen import Screen
from psitrial.engine.goals.shortlist import too_long_a_list
from psitrial.engine.parts import Design, Words
from psitrial.engine.statuses import Status
from psitrial.errors import Message


class DoseResponseGoal(Screen):
    name = "dose-response"
    title = "A dose response, and the dose that gives a target effect"
    since = 3
    tests_trend = True
    error = "falsely showing a dose response, or selecting a dose wrongly,"
    needs = ("dose_response",)
    takes = (*Screen.takes, "dose")
    easier = "A test for trend asks nothing of any one arm, so it may need far fewer."

    def wanted(self, candidates: int) -> str:
        return Message("the {`endpoint`} whose dose response is tested")

    def objection(self, design: Design) -> tuple[str, str] | None:
        return too_long_a_list(design)

    def decide(self, evidence: Evidence, last: bool) -> tuple[Ints, bool]:
        is_shown = evidence.trend_strength > 1
        # With no constraint, there is nothing more to learn once the trend is shown.
        status, _ = super().decide(evidence, last or (is_shown and not len(evidence.problem.constrained)))
        return status, is_shown and Status.UNDECIDED not in status.tolist()

    def has_false_grounds(self, truth: Relations, status: Ints, evidence: Callable[[], Evidence]) -> bool:
        return truth.is_flat and evidence().trend_strength > 1

    def is_answered(self, truth: Relations, selected: Bools, candidate: Bools) -> bool:
        """The goal does not promise that any dose is selected."""
        return bool(np.all(truth.clearly_acceptable[selected]))

    def is_missed(self, truth: Relations, met: bool) -> bool:
        return not (met or truth.is_flat)

    def promise(self, words: Words) -> str:
        if not words.feasible:
            return "the response depends on the dose. No one dose is shown to be better than the control"
        return "the response depends on the dose, and every selected dose meets every constraint"

    def why(self, evidence: Evidence, arm: int, status: Status, words: Words) -> str:
        if not len(evidence.problem.constrained):
            return "The test is of the trend over the doses. Nothing is claimed about this one."
        if evidence.trend_strength <= 1:
            return "No dose response was shown, so it was not tested. Nothing is claimed about it."
        return super().why(evidence, arm, status, words)

    def still_open(self, evidence: Evidence, arm: int, doubts: list[str], words: Words) -> str:
        trend = ["whether the response depends on the dose"] * (evidence.trend_strength <= 1)
        return super().still_open(evidence, arm, trend + doubts, words)
