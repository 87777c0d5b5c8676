"""A person's decision on what a held look advises."""

from typing import Annotated, Literal

from pydantic import Field

from psitrial.definition.fields import Model, Reason
from psitrial.engine.advice import advice_of
from psitrial.errors import Conflict, Fault
from psitrial.service.trials.running.advice import record_decision
from psitrial.service.trials.running.conduct import TrialState
from psitrial.service.trials.running.progress import catch_up
from psitrial.service.trials.stored.live import LiveTrial, state_of


class DecisionRequest(Model):
    decision: Literal["follow", "overrule"]
    reason: Reason
    look: Annotated[int, Field(ge=1)] | None = Field(
        None, description="409 unless this is the look that waits."
    )


def decide(trial: LiveTrial, request: DecisionRequest) -> TrialState:
    if not trial.awaits_decision:
        raise Conflict("no look is waiting for a decision")
    look = trial.look
    if request.look not in (None, look.number):
        raise Conflict(
            Fault(f"it is look {look.number} that waits for a decision; read its advice first", "look")
        )
    record_decision(trial, look, advice_of(trial.design, look), request.decision, request.reason)
    catch_up(trial)
    return TrialState(state=state_of(trial.row))
