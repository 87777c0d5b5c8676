"""What δ promises, worded once for the workbench, the protocol, the pages and the certificate."""

from psitrial.certificates.documents.result import Result
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.parts.stopping import Calibration
from psitrial.definition.phrases import listed, percent
from psitrial.engine.parts import Design, Guarantee
from psitrial.methods.staged.multiplicity import is_familywise

WITHIN_TOLERANCE = "A selected arm may truly lie just past a limit, within its tolerance."
_SPENT_ON_SELECTION = (
    "All of δ is spent on the selection, so nothing is claimed of an arm that is dropped or left unselected. "
    "Each other test and bound holds at its own level, and they are not promised to hold all together."
)


def what_delta_covers(design: Design) -> str:
    """Of a goal that does not promise every status."""
    if not design.goal.tests_trend:
        return _SPENT_ON_SELECTION
    trend = (
        "The fitted curves, the target dose and their intervals are descriptive, and δ does not cover them."
    )
    gated = f"Doses are screened only once a dose response is shown. {_SPENT_ON_SELECTION} "
    return gated * bool(len(design.problem.constrained)) + trend


def of_design(definition: TrialDefinition, design: Design) -> str:
    if not is_familywise(definition.multiplicity):
        return _per_arm(design.rule.guarantee, definition.delta)
    error = "any false claim" if design.goal.simultaneous else design.goal.error
    return _error_rate(design.rule.guarantee, definition.delta, definition.calibration, error)


def of_result(result: Result) -> str:
    """Some rules prove the arms' statuses, but not their selection."""
    if not is_familywise(result.multiplicity) and result.guarantee != "none":
        return _per_arm(result.guarantee, result.delta)
    error = (
        "a falsely shown dose response or any false status" if result.dose_response else "any false status"
    )
    error += ", at this look or an earlier one,"
    kinds = dict.fromkeys((result.guarantee, result.status_guarantee))
    return " ".join(_error_rate(kind, result.delta, result.calibration, error) for kind in kinds)


def _per_arm(guarantee: Guarantee, delta: float) -> str:
    each = _error_rate(guarantee, delta, None, "selecting a given arm wrongly")
    return f"{each} There is no familywise guarantee: the chance of any wrong selection may be higher."


def _error_rate(guarantee: Guarantee, delta: float, calibration: Calibration | None, error: str) -> str:
    chance, risk = f"If the assumptions hold, the chance of {error} is", percent(delta, 12)
    if guarantee == "proven":
        return f"{chance} at most {risk}."
    if guarantee == "large-sample":
        return (
            f"This rests on large-sample tests, as most published trials do. {chance} about {risk} or less."
        )
    if guarantee == "calibrated" and calibration:
        return (
            f"This rule has no proof. In study {calibration.study} its rate of false claims was at most "
            f"{percent(calibration.false_claim_bound)} (an upper 95% bound) in each of these scenarios: "
            f"{listed(calibration.scenarios, 12)}. Elsewhere it may be higher."
        )
    return "The selection has no guarantee: it may be wrong, and no error rate is claimed for it."
