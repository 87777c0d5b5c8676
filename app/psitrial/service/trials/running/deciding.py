"""A person's decision on what a held look advises."""

from typing import Annotated, Literal

from pydantic import Field

from psitrial import limits
from psitrial.definition.fields import Model, Name, Reason
from psitrial.engine.advice import advice_of
from psitrial.errors import Conflict, Fault
from psitrial.service.trials.running.advice import record_decision
from psitrial.service.trials.running.conduct import TrialState, arm_named
from psitrial.service.trials.running.keeping import arms_to_keep
from psitrial.service.trials.running.progress import catch_up
from psitrial.service.trials.stored.live import LiveTrial, state_of


class DecisionRequest(Model):
    decision: Literal["follow", "overrule"]
    reason: Reason
    look: Annotated[int, Field(ge=1)] | None = Field(
        None, description="409 unless this is the look that waits."
    )
    keep: list[Name] | None = Field(
        None,
        min_length=1,
        max_length=limits.ARMS,
        description="To overrule a look that selects: the candidates that go on. The others close.",
    )


def decide(trial: LiveTrial, request: DecisionRequest) -> TrialState:
    if not trial.awaits_decision:
        raise Conflict("no look is waiting for a decision")
    look = trial.look
    if request.look not in (None, look.number):
        raise Conflict(
            Fault(f"it is look {look.number} that waits for a decision; read its advice first", "look")
        )
    named = None if request.keep is None else [arm_named(trial, name, "keep") for name in request.keep]
    keep = arms_to_keep(trial, named, follow=request.decision == "follow")
    record_decision(trial, look, advice_of(trial.design, look), request.decision, request.reason, keep=keep)
    catch_up(trial)
    return TrialState(state=state_of(trial.row))
