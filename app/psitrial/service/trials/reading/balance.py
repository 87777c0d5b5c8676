"""How many each arm has in each stratum."""

from collections import defaultdict
from collections.abc import Sequence

from pydantic import BaseModel, Field

from psitrial.definition.covariates import Covariate
from psitrial.definition.definition import TrialDefinition
from psitrial.records.participant import Participant
from psitrial.service.trials.stored import participants
from psitrial.service.trials.stored.live import LiveTrial


class Group(BaseModel):
    levels: dict[str, str | None] = Field(description="Null where an external trial has sent none.")
    participants: int
    arms: dict[str, int]


class Balance(BaseModel):
    """By the levels with which participants were allocated. The voided do not count."""

    strata: list[str]
    items: list[Group] = Field(description="Each combination of levels that has a participant.")
    by_level: list[Group] = Field(description="Each level of each factor by itself.")
    overall: Group
    corrected: int = Field(description="Participants who are now recorded in another stratum.")


def read_balance(trial: LiveTrial) -> Balance:
    """It tells which arms have closed and which may come next, so it is audited as an interim analysis is."""
    if not trial.row.finished:
        trial.audit("analysis.read", {"look": trial.look.number, "view": "balance"})
    return balance_of(trial)


def balance_of(trial: LiveTrial) -> Balance:
    definition = trial.definition
    people = [participant for participant in participants.everyone(trial) if not participant.is_void]
    factors = definition.factors
    return Balance(
        strata=definition.strata,
        items=_groups(definition, people, factors) if factors else [],
        by_level=[group for factor in factors for group in _groups(definition, people, [factor])],
        overall=_group(definition, people, []),
        corrected=sum(participant.is_restratified(definition) for participant in people),
    )


def _groups(definition: TrialDefinition, people: list[Participant], factors: list[Covariate]) -> list[Group]:
    members: dict[tuple[float | None, ...], list[Participant]] = defaultdict(list)
    for participant in people:
        levels = ((factor, _level(participant, factor)) for factor in factors)
        members[tuple(None if level is None else factor.coded(level) for factor, level in levels)].append(
            participant
        )

    def place(group: Group) -> list[tuple[bool, float, str]]:
        levels = zip(factors, group.levels.values(), strict=True)
        return [
            (level is None, f.coded(level) if level and f.levels else 0, level or "") for f, level in levels
        ]

    return sorted((_group(definition, alike, factors) for alike in members.values()), key=place)


def _group(definition: TrialDefinition, people: Sequence[Participant], factors: list[Covariate]) -> Group:
    names = definition.arm_names
    arms = dict.fromkeys(names, 0)
    for participant in people:
        arms[names[participant.arm]] += 1
    levels = {factor.name: _level(people[0], factor) for factor in factors}
    return Group(levels=levels, participants=len(people), arms=arms)


def _level(participant: Participant, factor: Covariate) -> str | None:
    """Where another system allocated, the recorded level is all that is known."""
    level = (participant.stratum or participant.baseline).get(factor.name)
    return level if isinstance(level, str) else None
