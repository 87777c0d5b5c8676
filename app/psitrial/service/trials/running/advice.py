"""A live trial's held look: what it advises, and the decisions, which the audit trail keeps."""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel, Field

from psitrial.certificates.account import account_of
from psitrial.certificates.conduct import Conduct
from psitrial.certificates.decisions import advice_text, engine_decisions
from psitrial.certificates.documents import DecisionRecord
from psitrial.certificates.results import result_of
from psitrial.engine.advice import NOTHING, Advice, advice_of, by_record
from psitrial.engine.looks import Closure, Decide, acted_on
from psitrial.engine.parts import Look
from psitrial.service.audit.chain import Author
from psitrial.service.audit.trail import SYSTEM, seal_now
from psitrial.service.trials.stored.events import Wanted, search
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.trials.stored.participants import allocated_externally

_DECIDED = "advice.decided"


class PendingAdvice(BaseModel):
    """Enrolment and later looks wait for a decision on it."""

    look: int
    stop: bool
    close: list[str]
    words: str
    if_followed: str = Field(description="The result's summary then.")
    reasons: dict[str, str] = Field(
        description="For each arm of `close`: what the result would then say of it."
    )


def pending_advice(trial: LiveTrial) -> PendingAdvice | None:
    if not trial.awaits_decision:
        return None
    design, look = trial.design, trial.look
    advice = advice_of(design, look)
    close = [trial.definition.arm_names[arm] for arm in advice.close]
    acted = acted_on(design, look)
    conduct = Conduct(
        closures=trial.closures(), decisions=decisions(trial), allocated=allocated_externally(trial)
    )
    followed = result_of(
        trial.definition, design, acted, account_of(trial.definition, design, acted, conduct)
    )
    return PendingAdvice(
        look=look.number,
        stop=advice.stop,
        close=close,
        words=f"Look {look.number:,} advises {advice_text(advice.stop, close)}.",
        if_followed=followed.summary,
        reasons={arm.name: arm.explanation for arm in followed.arms if arm.name in close},
    )


def decisions(trial: LiveTrial) -> list[DecisionRecord]:
    """In order."""
    if not trial.design.advised:
        return []
    return [
        DecisionRecord(**event["details"], reason=event["reason"], by=event["by"]["name"], at=event["at"])
        for event in search(trial.session, trial.row.id, Wanted([_DECIDED]))
    ]


def record_decision(
    trial: LiveTrial,
    held: Look,
    advice: Advice,
    decision: Literal["follow", "overrule"],
    reason: str,
    by: Author | None = None,
) -> None:
    close = [trial.definition.arm_names[arm] for arm in advice.close]
    details = {"look": held.number, "after_closures": held.closures, "stop": advice.stop, "close": close}
    trial.audit(_DECIDED, details | {"decision": decision}, reason, by)
    seal_now(trial.session, trial.row)  # so that `decisions` finds it


def deciding(trial: LiveTrial, closures: Sequence[Closure]) -> Decide:
    """By the recorded decisions. Where there is nothing for a person to decide, psitrial records its own."""
    latest = trial.look.number

    def otherwise(held: Look, advice: Advice) -> bool | None:
        if advice == NOTHING:
            follow, why = True, "an arm was closed meanwhile"
        elif held.number < latest:
            follow, why = False, "it came of corrected data, when the trial had gone past that look"
        elif trial.row.finished or trial.ending != "open":
            follow, why = True, "enrolment had ended"
        else:
            return None
        record_decision(trial, held, advice, "follow" if follow else "overrule", why, SYSTEM)
        return follow

    def decide(look: Look) -> Look:
        return by_record(
            trial.design, closures, engine_decisions(trial.definition, decisions(trial)), otherwise
        )(look)

    return decide
