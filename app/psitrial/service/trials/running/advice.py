"""A live trial's held look: what it advises, and the decisions, which the audit trail keeps."""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel, Field

from psitrial.certificates.account import account_of
from psitrial.certificates.conduct import Conduct
from psitrial.certificates.decisions import advice_text, engine_decisions
from psitrial.certificates.documents.certificate import DecisionRecord
from psitrial.certificates.results import result_of
from psitrial.engine.advice import NOTHING, Advice, advice_of, by_record, decided
from psitrial.engine.looks import Closure, Decide, acted_on, going_on
from psitrial.engine.parts import Look
from psitrial.engine.tally import Rows
from psitrial.service.audit.chain import Author
from psitrial.service.audit.trail import SYSTEM, seal_now
from psitrial.service.trials.running.keeping import may_be_kept, standing_selection
from psitrial.service.trials.stored.events import Wanted, search
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.trials.stored.participants import allocated_externally

_DECIDED = "advice.decided"


class AdvisedSelection(BaseModel):
    """At a look after which only some candidates go on. To keep others, overrule it and name them."""

    keep: list[str] = Field(description="The candidates that would go on enrolling.")
    at_most: int
    candidates: dict[str, float] = Field(
        description="Those that a decision may name, each with its chance of being shown acceptable."
    )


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
    selection: AdvisedSelection | None = None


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
        selection=_advised_selection(trial, acted),
    )


def _advised_selection(trial: LiveTrial, acted: Look) -> AdvisedSelection | None:
    if (most := trial.design.schedule.keeps(acted.cohorts)) is None:
        return None
    names, candidates = trial.definition.arm_names, may_be_kept(trial.look, trial.design.problem.control)
    # If none were kept, each would be dropped with its chance. One that is acceptable already has none.
    dropped = going_on(trial.design, trial.look.keeping(())).retired
    chances = {arm: dropped[arm].chance for arm in candidates}
    return AdvisedSelection(
        keep=[names[arm] for arm in candidates if not (acted.met or acted.closed[arm])],
        at_most=most,
        candidates={names[arm]: 1.0 if chance is None else chance for arm, chance in chances.items()},
    )


def decisions(trial: LiveTrial) -> list[DecisionRecord]:
    """In order."""
    if not (trial.design.advised or trial.design.schedule.selects):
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
    keep: Sequence[int] | None = None,
) -> None:
    names = trial.definition.arm_names
    close = [names[arm] for arm in advice.close]
    details = {"look": held.number, "after_closures": held.closures, "stop": advice.stop, "close": close}
    if keep is not None:
        details["keep"] = [names[arm] for arm in keep]
    trial.audit(_DECIDED, details | {"decision": decision}, reason, by)
    seal_now(trial.session, trial.row)  # so that `decisions` finds it


def deciding(trial: LiveTrial, closures: Sequence[Closure], backlog: Rows) -> Decide:
    """By the recorded decisions. Where there is nothing for a person to decide, psitrial records its own."""
    design, latest = trial.design, trial.look.number

    def otherwise(held: Look, advice: Advice) -> bool | None:
        if advice == NOTHING:
            follow, why = True, "an arm was closed meanwhile"
        elif held.number < latest:
            follow, why = False, "it came of corrected data, when the trial had gone past that look"
        elif trial.row.finished or trial.ending != "open":
            follow, why = True, "enrolment had ended"
        else:
            return None
        keep = held.kept.get(held.number)
        record_decision(trial, held, advice, "follow" if follow else "overrule", why, SYSTEM, keep)
        return follow

    def decide(look: Look) -> Look:
        made = engine_decisions(trial.definition, decisions(trial))
        if (kept := standing_selection(trial, look, backlog)) is None:
            return by_record(design, closures, made, otherwise if design.advised else _no_decision)(look)
        named, found = look.keeping(kept), by_record(design, closures, made, _no_decision)(look)
        is_recorded = not found.held
        if not (is_recorded or design.advised):
            found = acted_on(design, look)
        if not found.held and found.kept.get(look.number, kept) == kept:
            return found

        # The arms that went on stay. A person is asked only about what else the look now advises.
        advice = advice_of(design, named)
        follow = not (design.advised and (advice.stop or set(advice.close) & set(kept)))
        was_decided = any(decision.look == look.number for decision in made)
        if design.advised and not (is_recorded or (follow and was_decided)):
            return by_record(design, closures, made, otherwise)(named)
        why, ranked = (
            "when these data came, the trial had gone on with that selection",
            advice_of(design, look),
        )
        record_decision(trial, look, ranked, "follow" if follow else "overrule", why, SYSTEM, kept)
        return decided(design, named, follow)

    return decide


def _no_decision(held: Look, advice: Advice) -> None:
    return None
