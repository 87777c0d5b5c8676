"""Sample size re-estimation: the looks that restore the planned power, if the SD is above the planned."""

import math
from itertools import accumulate

import numpy as np
from pydantic import BaseModel, Field

from psitrial import limits
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.phrases import listed, number
from psitrial.engine.parts import Design
from psitrial.engine.tally import Tally
from psitrial.methods.staged.schedule import stages_of


class Resizing(BaseModel):
    """An offer. Nothing changes until someone amends `looks`."""

    looks: list[int]
    endpoint: str = Field(description="The one whose SD is furthest above the planned.")
    planned_sd: float
    observed_sd: float = Field(description="Pooled within arms, at the latest look.")
    words: str


def resizing_of(definition: TrialDefinition, design: Design, tally: Tally, begun: int) -> Resizing | None:
    """For a trial whose `looks` can be amended, once so many stages have `begun`."""
    stages, problem = stages_of(design), design.problem
    freedom = np.maximum(tally.observed - 1, 0).sum(axis=0)
    is_compared = design.dose_response or not problem.comparison.alone
    tested = {*problem.constrained.tolist(), *(problem.compared.tolist() if is_compared else ())}
    for measure, weights in enumerate(problem.weights, start=design.endpoints):
        tested |= set(np.flatnonzero(weights).tolist()) if measure in tested else set()
    sds = [
        (math.sqrt(tally.squares[:, measure].sum() / freedom[measure]), endpoint.sd, endpoint.name)
        for measure, endpoint in enumerate(definition.endpoints)
        if endpoint.sd and measure in tested and freedom[measure]
    ]
    if not sds or begun >= len(stages.looks):
        return None
    observed, planned, name = max(sds, key=lambda sd: sd[0] / sd[1])
    looks = restoring_looks(stages.weights, stages.growth[:begun], observed / planned)
    if not stages.sizes[-1] < looks[-1] <= limits.PARTICIPANTS // int(stages.ratios.sum()):
        return None
    words = (
        f"The SD of {name} is {number(observed)}, where {number(planned)} was planned. Looks at "
        f"{listed([f'{size:,}' for size in looks], len(looks))} an arm would restore the planned power. "
        f"They can be amended until stage {begun + 1} begins."
    )
    return Resizing(looks=looks, endpoint=name, planned_sd=planned, observed_sd=observed, words=words)


def restoring_looks(weights: tuple[int, ...], begun: tuple[int, ...], ratio: float) -> list[int]:
    """Grow the later stages alike, until the last statistic has its planned mean at `ratio` times the SD.

    That mean goes as Σ √(planned size × real size) / SD, since the stages keep their planned weights.
    """
    later = weights[len(begun) :]
    have = sum(math.sqrt(weight * size) for weight, size in zip(weights, begun, strict=False))
    factor = max((ratio * sum(weights) - have) / sum(later), 1) ** 2
    return list(accumulate([*begun, *(math.ceil(weight * factor - 1e-9) for weight in later)]))
