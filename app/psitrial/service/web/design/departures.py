"""What a scenario assumes beyond its means, in sentences."""

from collections.abc import Iterator, Mapping

from psitrial.definition.phrases import counted, listed, number
from psitrial.service.web.design.form.steps import INPUTS
from psitrial.simulations.scenarios.influence import Influence
from psitrial.simulations.scenarios.scenario import Scenario
from psitrial.simulations.scenarios.visits import OverVisits

_MOST = 40


def departures(scenario: Scenario) -> list[str]:
    """Most go by the form's labels. None has its full stop."""
    given, lines = scenario.model_dump(mode="json", exclude_defaults=True), []
    for one in INPUTS["scenarios"]:
        head, _, rest = one.path.partition(".")
        value = given.get(head)
        value = value.get(rest) if rest and isinstance(value, dict) else value
        if value is not None and head not in _APART and isinstance(one.label, str):
            said = _NO.get(one.path, "no") if value is False else _worded(value)
            said = f"{counted(len(value), 'participant')}, resampled" if head == "data" else said
            lines.append(f"{one.label}: {said}")
    if scenario.correlation:
        lines.append(
            f"The true correlation of the endpoints, pair by pair, is {_pairs(scenario.correlation)}"
        )
    lines += [line for name, own in scenario.visits.items() for line in _visits(name, own)]
    lines += [line for name, own in scenario.baseline.items() for line in _baseline(name, own)]
    return lines + [line for arm, own in given.get("exclude_arms", {}).items() for line in _barred(arm, own)]


_APART = ("name", "means", "baseline", "visits", "correlation", "exclude_arms")
_NO = {
    "early_end.wait": "not awaited",
    "apply_lower_limit": "already allowed for",
    "dropout.with_day": "given only if asked for",
}


def _worded(value: object, word: str = "for") -> str:
    """Such as "0.1 for igg and 0.2 for tox in High dose"."""
    if isinstance(value, Mapping):
        return listed(list(_entries(value, word)), _MOST)
    if isinstance(value, list):
        return listed([_worded(part) for part in value], _MOST)
    return number(value, 6) if isinstance(value, int | float) else str(value)


def _entries(by_name: Mapping[str, object], word: str) -> Iterator[str]:
    for name, value in by_name.items():
        if isinstance(value, Mapping):
            yield from (f"{_worded(part)} {word} {name} in {arm}" for arm, part in value.items())
        else:
            yield f"{_worded(value)} {word} {name}"


def _pairs(matrix: list[list[float]]) -> str:
    return _worded([each for n, row in enumerate(matrix) for each in row[:n]])


def _visits(name: str, own: OverVisits) -> Iterator[str]:
    if isinstance(own.correlation, list):
        yield f"The correlation of the visits of {name}, pair by pair, is {_pairs(own.correlation)}"
    else:
        yield f"Any two visits of {name} have a correlation of {_worded(own.correlation)}"
    if own.dropout:
        yield f"The share who leave before the primary visit of {name} is {_worded(own.dropout, 'in')}"
    if own.odds_ratio != 1:
        yield f"Their odds of leaving are {_worded(own.odds_ratio)} times as high for each SD it is worse"


def _baseline(name: str, own: Influence) -> Iterator[str]:
    if own.correlation:
        yield f"The correlation of {name} is {_worded(own.correlation, 'with')}"
    if own.shares:
        yield f"The shares of {name} are {_worded(own.shares)}"
    for endpoint, effects in own.effects.items():
        yield f"The effect of {name} on {endpoint} is {_worded(effects)}"


def _barred(arm: str, own: Mapping[str, object]) -> Iterator[str]:
    yield f"The share who cannot have {arm} is {_worded(own.get('share', 0))}"
    if effects := own.get("effects"):
        yield f"The effect of being one of them is {_worded(effects, 'on')}"
