"""Which arms a simulated participant cannot have: by the design's `eligible`, or by their own exclusion."""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from typing import Annotated

import numpy as np
from pydantic import Field

from psitrial.definition.covariates import SITE
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.eligibility import allows, barring_objection, factors_of
from psitrial.definition.fields import Model, Name, Number
from psitrial.definition.translate import translate
from psitrial.engine.barring import available, bits_of
from psitrial.engine.compiled import Floats, Ints
from psitrial.errors import Fault, Message, quoted, unknown
from psitrial.simulations.scenarios.influence import Influence, influence_faults, spelt_out

# Stands for every site that no arm's `eligible` names.
OTHER_SITES = "Other sites"
_OTHERS, _EXCLUDED = "others", "excluded"
# With fewer than this share left, nearly everyone would be turned away.
LEAST_SHARE = 0.01


class Exclusion(Model):
    """Those for whom a site sends this arm in `exclude_arms`."""

    share: Annotated[float, Field(gt=0, le=0.99)] = Field(description="Of all participants.")
    effects: dict[Name, Number] = Field(
        {},
        description="By endpoint, how their mean or rate differs from the others', in every arm. A ratio for "
        "lognormal.",
    )

    def as_category(self) -> Influence:
        effects = {endpoint: {_EXCLUDED: effect} for endpoint, effect in self.effects.items()}
        shares = {_OTHERS: 1 - self.share, _EXCLUDED: self.share}
        return Influence.model_validate({"shares": shares, "effects": effects})


def with_sites(baseline: Mapping[str, Influence], trial: TrialDefinition) -> dict[str, Influence]:
    """Where no one lists the sites, they are those that `eligible` names and one more, in equal shares."""
    site, given = (
        next((f for f in factors_of(trial) if f.name == SITE), None),
        baseline.get(SITE, Influence()),
    )
    if site is None or site.levels or given.shares is not None:
        return dict(baseline)
    named = {site.coded(level): level for arm in trial.arms for level in arm.eligible.get(SITE, ())}
    sites = [*named.values(), OTHER_SITES]
    return {**baseline, SITE: given.model_copy(update={"shares": dict.fromkeys(sites, 1 / len(sites))})}


def with_exclusions(
    baseline: Mapping[str, Influence], given: Mapping[str, Exclusion]
) -> dict[str, Influence]:
    """Each exclusion is a category that the trial does not record."""
    return {**baseline, **{_trait(arm): exclusion.as_category() for arm, exclusion in given.items()}}


def _trait(arm: str) -> str:
    return f"\0{arm}"  # no covariate can have this name


class Bars:
    """From the traits of `with_exclusions`, spelt out."""

    def __init__(self, trial: TrialDefinition, traits: Mapping[str, Influence]) -> None:
        arms, places = list(enumerate(trial.arms)), list(traits)
        # By trait: the arms that each of its levels bars.
        bits = {
            factor.name: [
                bits_of(number for number, arm in arms if not allows(arm, factor, level))
                for level in traits[factor.name].level_shares()
            ]
            for factor in factors_of(trial)
        }
        bits |= {_trait(arm.name): [0, bits_of([n])] for n, arm in arms if _trait(arm.name) in traits}
        self._bits = {places.index(name): np.array(each, np.int64) for name, each in bits.items()}
        # By trait: [level, arm], the share of all participants who have the level and can have the arm.
        self.shares: dict[int, Floats] = {
            place: np.array(list(traits[places[place]].level_shares().values()))[:, None]
            * available(each, len(arms))
            for place, each in self._bits.items()
        }

    def of(self, traits: Floats) -> Ints:
        each = (bits.take(traits[:, place].astype(np.int64)) for place, bits in self._bits.items())
        return reduce(np.bitwise_or, each)


def barring_faults(
    baseline: Mapping[str, Influence],
    given: Mapping[str, Exclusion],
    trial: TrialDefinition,
    means: Mapping[str, Mapping[str, float]],
) -> Iterator[Fault]:
    """For a scenario whose means and baseline values are sound."""
    if given and (objection := barring_objection(translate(trial))):
        yield Fault(objection, "exclude_arms")
        return
    if stray := next((arm for arm in given if arm not in means), None):
        yield Fault(unknown("arm", stray, list(means)), "exclude_arms")
        return
    if not (given or factors_of(trial)):
        return
    traits = spelt_out(with_exclusions(baseline, given), trial)
    categories = {name: each for name, each in traits.items() if each.is_category}
    if fault := next(influence_faults(categories, trial, means, None), None):
        yield Fault(fault.message, "exclude_arms")
        return
    eligible = np.prod([each.sum(axis=0) for each in Bars(trial, traits).shares.values()], axis=0)
    for arm in np.flatnonzero(np.broadcast_to(eligible, len(trial.arms)) < LEAST_SHARE - 1e-9).tolist():
        message = (
            f"hardly anyone could have {quoted(trial.arms[arm].name)}; give a share to its eligible levels"
        )
        yield Fault(message, "baseline")


def resampling_faults(designs: Sequence[TrialDefinition]) -> Iterator[Fault]:
    if any(map(factors_of, designs)):
        yield Fault(Message("an arm's {`eligible`} cannot be simulated by resampling; give means"), "data")
