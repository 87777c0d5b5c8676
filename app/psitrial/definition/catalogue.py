"""The registry of algorithms, as users read it."""

from pydantic import BaseModel, Field

from psitrial.engine.goals.registry import goals_of
from psitrial.engine.parts import Guarantee
from psitrial.methods.anytime.sampling.registry import ALGORITHMS
from psitrial.methods.registry import latest_rules


class StoppingRule(BaseModel):
    name: str = Field(description="A definition's `stopping`.")
    guarantee: Guarantee = Field(description="Only `proven` leads to the conclusion `certified`.")
    source: str
    assumptions: list[str] = Field(description="Beyond those that every certificate states.")


class AlgorithmInfo(BaseModel):
    name: str = Field(description="A definition's `algorithm`.")
    source: str
    summary: str = Field(description="When to choose it.")
    goals: list[str]
    constraints: bool = Field(description="Whether a definition may have any.")
    needs_features: bool = Field(description="Whether every arm must have `features`.")
    own_rounds: bool = Field(description="If so: no burn-in, reserved shares or external allocation.")
    stopping: list[StoppingRule] = Field(description="The first is the default.")


def catalogue() -> list[AlgorithmInfo]:
    return [
        AlgorithmInfo(
            name=algorithm.name,
            source=algorithm.source,
            summary=algorithm.summary,
            goals=goals_of(algorithm),
            constraints=algorithm.constraints,
            needs_features=algorithm.features,
            own_rounds=not algorithm.burn_in,
            stopping=[
                StoppingRule(
                    name=name,
                    guarantee=rule.guarantee,
                    source=rule.source,
                    assumptions=list(rule.assumptions),
                )
                for name, rule in latest_rules().rules_for(algorithm).items()
            ],
        )
        for algorithm in ALGORITHMS.values()
    ]
