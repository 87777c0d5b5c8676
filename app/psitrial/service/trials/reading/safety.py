"""The harms in each arm, on all the data that has arrived. A look sees whole cohorts only, and so lags."""

from pydantic import BaseModel, Field

from psitrial.certificates.data import all_closures
from psitrial.certificates.documents.account import Account, ArmState, Harm, Response
from psitrial.certificates.documents.certificate import ClosureRecord
from psitrial.clock import timestamp
from psitrial.service.trials.running.accounts import account_now
from psitrial.service.trials.stored.live import LiveTrial


class ArmSoFar(BaseModel):
    name: str
    state: ArmState = Field(description="A selected arm enrols no more.")
    enrolled: int
    pending: int = Field(description="Participants with a value to come.")
    closure: ClosureRecord | None = Field(description="Why it is closed, unless a look dropped it.")


class Safety(BaseModel):
    items: list[Harm] = Field(description="For each safety rule, and each other endpoint that counts a harm.")
    responses: list[Response] = Field(description="For each rule that closes an arm for lack of response.")
    arms: list[ArmSoFar]
    cut_off: str


def read_safety(trial: LiveTrial) -> Safety:
    """It is an interim analysis, and the same event, so this needs the lock."""
    if not trial.row.finished:
        trial.audit("analysis.read", {"look": trial.look.number, "view": "safety"})
    return _safety_of(trial, account_now(trial))


def _safety_of(trial: LiveTrial, account: Account) -> Safety:
    look = trial.look
    latest = {c.arm: c for c in all_closures(trial.looks() if look.breaches else [], trial.closures())}
    arms = [
        ArmSoFar(
            name=arm.name,
            state=arm.state,
            enrolled=arm.enrolled,
            pending=arm.pending,
            closure=latest.get(arm.name) if has_closure else None,
        )
        for arm, has_closure in zip(account.arms, look.withdrawn | look.infeasible, strict=True)
    ]
    return Safety(items=account.harms, responses=account.responses, arms=arms, cut_off=timestamp())
