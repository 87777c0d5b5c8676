"""A design and its scenarios under other names for their arms, endpoints and covariates."""

from collections.abc import Mapping, Sequence
from typing import Any

from psitrial.definition.covariates import SITE
from psitrial.definition.definition import TrialDefinition
from psitrial.simulations.scenarios.scenario import Scenario

NAMED = ("arms", "endpoints", "covariates")
# Where names stand. `*` is each item of a list, `<table>` each key, and `=table` the value itself.
_IN_DEFINITION = (
    *(f"{table} * name ={table}" for table in NAMED),
    "arms * eligible <covariates>",
    "endpoints * adjust_for * =covariates",
    *(f"{field} * =covariates" for field in ("strata", "subgroups")),
    *(
        f"{at} endpoint =endpoints"
        for at in ("constraints *", "safety_rules *", "choose_by", "dose_response")
    ),
    *(f"{at} weights <endpoints>" for at in ("constraints *", "choose_by")),
)
_IN_SCENARIO = (
    "means <arms> <endpoints>",
    *(f"{at} <endpoints> <arms>" for at in ("shares", "sd", "dispersion", "exposure", "missing")),
    *(f"{at} <endpoints>" for at in ("delay", "event_delay", "baseline * correlation", "baseline * effects")),
    *(f"{at} <arms>" for at in ("added_arms", "deviations", "dropout share")),
    "drift change <endpoints> <arms>",
    "visits <endpoints> dropout <arms>",
    "exclude_arms <arms> effects <endpoints>",
    "baseline <covariates>",
    "recruiter favours * =arms",
    *(f"data * {rest}" for rest in ("arm =arms", "values <endpoints>", "baseline <covariates>")),
)


class Renaming:
    def __init__(self, old: TrialDefinition, names: Mapping[str, Mapping[str, str]]) -> None:
        """`names` has each new name by the old one, by table."""
        self.names = {table: {a: b for a, b in names.get(table, {}).items() if a != b} for table in NAMED}
        for endpoint in old.declared_endpoints:
            if new := self.names["endpoints"].get(endpoint.name):
                visits = endpoint.visits or ()
                self.names["endpoints"] |= {endpoint.heading_at(visit): f"{new}_{visit}" for visit in visits}

    @classmethod
    def between(cls, old: TrialDefinition, new: TrialDefinition) -> "Renaming":
        """By their places, unless a name has moved."""
        names, before, after = {}, _names(old), _names(new)
        for table in NAMED:
            pairs = [(a, b) for a, b in zip(before[table], after[table], strict=False) if a != b]
            fixed = {*before[table]} & {*after[table]} | ({SITE} if table == "covariates" else set())
            if len(before[table]) == len(after[table]) and not any(fixed & {*pair} for pair in pairs):
                names[table] = dict(pairs)
        return cls(old, names)

    def __bool__(self) -> bool:
        return any(self.names.values())

    def definition(self, definition: TrialDefinition) -> TrialDefinition:
        if not self:
            return definition
        document = self._renamed(definition.plain(), _IN_DEFINITION)
        return TrialDefinition.restored(document).under(definition.rules_version)

    def scenario(self, scenario: Scenario) -> Scenario:
        if not self:
            return scenario
        return Scenario.model_validate(self.in_scenario(scenario.model_dump(exclude_defaults=True)))

    def in_scenario(self, document: dict[str, Any]) -> Any:
        return self._renamed(document, _IN_SCENARIO)

    def _renamed(self, document: Any, paths: Sequence[str]) -> Any:
        for path in paths:
            document = self._along(document, path.split())
        return document

    def _along(self, value: Any, path: Sequence[str]) -> Any:
        if not path:
            return value
        step, *rest = path
        if step.startswith("="):
            return self.names[step[1:]].get(value, value)
        if isinstance(value, list) and step == "*":
            return [self._along(item, rest) for item in value]
        if not isinstance(value, dict):
            return value
        names = self.names[step[1:-1]] if step.startswith("<") else {}
        return {
            names.get(key, key): self._along(item, rest) if step[0] in "<*" or step == key else item
            for key, item in value.items()
        }


def _names(definition: TrialDefinition) -> dict[str, list[str]]:
    return {
        "arms": definition.arm_names,
        "endpoints": [endpoint.name for endpoint in definition.declared_endpoints],
        "covariates": [covariate.name for covariate in definition.covariates],
    }
