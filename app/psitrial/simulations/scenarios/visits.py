"""What a scenario says of an endpoint's visits, and what it is taken to mean where it says nothing."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from psitrial import limits
from psitrial.definition.checks import correlation_faults
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.fields import Model, Name, Number
from psitrial.definition.parts.endpoint import Endpoint
from psitrial.definition.visits import names_by_visit, primary_headings, repeated, up_to_primary
from psitrial.engine.compiled import Floats
from psitrial.errors import Fault, Message, unknown

Leaving = Annotated[float, Field(ge=0, le=0.99)]
_Matrix = Annotated[
    list[Annotated[list[Number], Field(max_length=limits.VISITS)]], Field(max_length=limits.VISITS)
]


class OverVisits(Model):
    correlation: Annotated[float, Field(ge=0, le=0.99)] | _Matrix = Field(
        0.5, description="Between any two visits, or their whole matrix."
    )
    dropout: Leaving | dict[Name, Leaving] = Field(
        0.0, description="The share who have left before the primary visit, in the whole trial or by arm."
    )
    odds_ratio: float = Field(
        1,
        ge=0.01,
        le=100,
        description="Of leaving before the next visit, for each SD by which the last value seen was worse.",
    )

    def matrix(self, visits: int) -> Floats:
        if isinstance(self.correlation, list):
            return np.array(self.correlation, np.float64)
        return np.where(np.eye(visits), 1.0, self.correlation)


def under_headings(means: Any) -> Any:
    """`{"score": {"w2": 30}}` is `{"score_w2": 30}`."""
    if not isinstance(means, dict):
        return means
    flat: dict[str, Any] = {}
    for name, mean in means.items():
        flat |= (
            {f"{name}_{visit}": each for visit, each in mean.items()}
            if isinstance(mean, dict)
            else {name: mean}
        )
    return flat


def own_names(trial: TrialDefinition, by_name: Mapping[str, Any]) -> dict[str, Any]:
    """A primary visit may go by its heading, and a row's visits may be in one object."""
    names, with_visits = primary_headings(trial), {endpoint.name for endpoint in repeated(trial)}
    found = {name: value for name, value in by_name.items() if name not in with_visits}
    found |= under_headings({name: by_name[name] for name in by_name if name in with_visits})
    return {names.get(name, name): value for name, value in found.items()}


def at_every_visit(trial: TrialDefinition, by_name: Mapping[str, Any]) -> dict[str, Any]:
    """What is said of an endpoint holds for each of its visits, unless the visit has its own."""
    names = primary_headings(trial)
    found = {
        names.get(heading, heading): by_name[endpoint.name]
        for endpoint in repeated(trial)
        for heading in map(endpoint.heading_at, endpoint.visits or ())
        if endpoint.name in by_name
    }
    found |= {name: value for name, value in by_name.items() if name not in names}
    return found | {names[name]: value for name, value in by_name.items() if name in names}


def evenly_spaced(trial: TrialDefinition, delay: Mapping[str, float]) -> dict[str, float]:
    """An endpoint's delay is that of its primary visit, and by default its visits come at even intervals."""
    given = own_names(trial, delay)
    spaced = {
        name: given[endpoint.name] * place / len(up_to_primary(endpoint))
        for endpoint in repeated(trial)
        for place, name in enumerate(names_by_visit(endpoint).values(), start=1)
        if endpoint.name in given
    }
    return spaced | given


def with_ties(
    trial: TrialDefinition, ties: Mapping[str, float], visits: Mapping[str, OverVisits]
) -> dict[str, float]:
    """By default a covariate is tied to a visit only through the primary one, as it always can be."""
    given = own_names(trial, ties)
    implied = {
        name: given[endpoint.name] * tie
        for endpoint in repeated(trial)
        for name, tie in _with_primary(endpoint, visits).items()
        if endpoint.name in given
    }
    return implied | given


def whole_correlation(
    trial: TrialDefinition, between: Sequence[Sequence[float]] | None, visits: Mapping[str, OverVisits]
) -> Floats:
    """Of the endpoints and their visits. Another endpoint is related to a visit through the primary one."""
    names, declared = trial.endpoint_names, len(trial.declared_endpoints)
    through = np.eye(len(names), declared)
    for endpoint in repeated(trial):
        for name, tie in _with_primary(endpoint, visits).items():
            through[names.index(name), names.index(endpoint.name)] = tie
    whole = through @ np.array(between or np.eye(declared), np.float64) @ through.T
    for endpoint in repeated(trial):
        columns = list(map(names.index, names_by_visit(endpoint).values()))
        whole[np.ix_(columns, columns)] = visits.get(endpoint.name, OverVisits()).matrix(len(columns))
    return np.asarray(whole)


def _with_primary(endpoint: Endpoint, visits: Mapping[str, OverVisits]) -> dict[str, float]:
    names = list(names_by_visit(endpoint).values())
    row = visits.get(endpoint.name, OverVisits()).matrix(len(names))[names.index(endpoint.name)]
    return dict(zip(names, row.tolist(), strict=True))


def over_visits_faults(
    visits: Mapping[str, OverVisits], trial: TrialDefinition, arms: Sequence[str]
) -> Iterator[Fault]:
    sizes = {endpoint.name: len(endpoint.visits or ()) for endpoint in repeated(trial)}
    for name, given in visits.items():
        if name not in sizes:
            none = Message("no endpoint has {`visits`}; remove this")
            yield Fault(unknown("endpoint", name, list(sizes)) if sizes else none, "visits")
            continue
        if isinstance(given.correlation, list):
            yield from correlation_faults(
                given.correlation, sizes[name], f"visits.{name}.correlation", "visits"
            )
        by_arm = given.dropout if isinstance(given.dropout, dict) else {}
        if stray := next((arm for arm in by_arm if arm not in arms), None):
            yield Fault(unknown("arm", stray, arms), f"visits.{name}.dropout")


def unknown_value(name: str, trial: TrialDefinition) -> str:
    """Of a name that is neither an endpoint's nor a visit's."""
    for endpoint in repeated(trial):
        if name.startswith(start := endpoint.heading_at("")):
            return unknown("visit", name.removeprefix(start), endpoint.visits or ())
    return unknown("endpoint", name, trial.endpoint_names)
