"""What became of everyone who was randomised, by arm."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import get_args

from psitrial.definition.population import DeviationCategory, in_population, withdrawal_reasons
from psitrial.records.final.documents import FinalAnalysis, FinalFlow
from psitrial.records.final.finished import Finished

_NO_REASON = "no reason given"


def flow_of(trial: Finished, as_randomised: FinalAnalysis) -> list[FinalFlow]:
    return [_arm_flow(trial, arm, as_randomised) for arm in range(trial.design.arms)]


def _arm_flow(trial: Finished, arm: int, as_randomised: FinalAnalysis) -> FinalFlow:
    definition, account = in_population(trial.definition, "as-randomised"), trial.account.arms[arm]
    people = [p for p in trial.enrolled if p.arm == arm]
    stayed = [p for p in people if p.state != "withdrawn"]
    reasons = (p.withdrawal_reason or _NO_REASON for p in people if p.state == "withdrawn")
    majors = [
        next(each["category"] for each in p.standing_deviations if each["kind"] == "major")
        for p in people
        if p.has_major_deviation
    ]
    imputed = Counter(name for p in trial.people if p.arm == arm for name in p.imputed(definition))
    primary = [trial.measures[m].name for m in trial.primary if m < trial.design.endpoints]
    return FinalFlow(
        name=account.name,
        randomised=account.allocated,
        voided=account.voided,
        as_randomised=len(people),
        withdrawn=_counted(reasons, [*withdrawal_reasons(definition), _NO_REASON]),
        stayed=len(stayed),
        pending=sum(bool(p.pending(definition)) for p in stayed),
        major_deviations=_counted(majors, get_args(DeviationCategory)),
        judged_late=sum(p.was_judged_late for p in people),
        minor_deviations=sum(p.worst_deviation == "minor" for p in people),
        per_protocol=len(people) - len(majors),
        overrun=account.after_last_look + account.after_closure,
        excluded=account.excluded,
        concluded_on=account.analysed,
        with_value={name: as_randomised.arms[arm].estimates[name].n - imputed[name] for name in primary},
        imputed={name: imputed[name] for name in primary},
    )


def _counted(found: Iterable[str], order: Sequence[str]) -> dict[str, int]:
    """With every one of them, so that the arms have the same rows."""
    counts = Counter(found)
    return {name: counts[name] for name in order}
