"""A baseline value: how it is declared, what it accepts, and its number in the engine."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from psitrial import limits
from psitrial.definition.columns import number_within
from psitrial.definition.fields import Name, Number, clean_name, folded
from psitrial.definition.ids import loose
from psitrial.definition.stored import Stored
from psitrial.engine.compiled import Floats
from psitrial.errors import Message, unknown

SITE = "site"
# A number, a level, or None, which is missing for good.
BaselineValue = float | str | None
Baseline = dict[str, BaselineValue]


class Covariate(Stored):
    name: Name
    type: Literal["number", "category"] | None = Field(
        None, description="It may be left out for a category that lists its `levels`."
    )
    levels: list[Name] | None = Field(None, max_length=limits.LEVELS)
    log: bool = Field(False, description="Adjust for the number's logarithm, as for a baseline titre.")
    range: Annotated[list[Number | None], Field(min_length=2, max_length=2)] | None = Field(
        None,
        description="A number's lowest and highest possible values, either of which may be null. A value "
        "outside them is refused.",
    )

    @property
    def is_category(self) -> bool:
        return self.type != "number"

    def accepted(self, value: Any) -> BaselineValue:
        """The value as it is stored. Raises ValueError with what would work."""
        if value is None:
            return None
        return self._level(value) if self.is_category else self._number(value)

    def coded(self, value: BaselineValue) -> float:
        """An accepted value, for the engine. A site has the same code whichever others there are."""
        if value is None:
            return math.nan
        if not isinstance(value, str):
            return math.log(value) if self.log else value
        if self.levels:
            return float(self._places[folded(value)])
        return float(int.from_bytes(hashlib.sha256(loose(value).encode()).digest()[:6]))

    def same(self, first: Any, second: Any) -> bool:
        """Two spellings of a site are one level."""
        return first == second or (self.is_category and self.coded(first) == self.coded(second))

    @cached_property
    def _places(self) -> dict[str, int]:
        return {folded(level): place for place, level in enumerate(self.levels or ())}

    def _number(self, value: Any) -> float:
        number = number_within(self.range, value)
        if self.log and number <= 0:
            raise ValueError("must be above zero, because its logarithm is adjusted for")
        return number

    def _level(self, value: Any) -> str:
        if isinstance(value, list | dict):
            raise ValueError(
                Message("must be the name of a level, or null if it is missing for good", code="not_a_level")
            )
        # An EDC sends the level "2" as a number.
        text = clean_name(value if isinstance(value, str) else str(value).removesuffix(".0"))
        if not self.levels:
            return text
        if folded(text) not in self._places:
            raise ValueError(unknown("level", text, self.levels))
        return self.levels[self._places[folded(text)]]


# Sites need not be declared, since more may open while a trial runs.
ANY_SITE = Covariate(name=SITE, type="category")


def coded_baselines(covariates: Sequence[Covariate], people: Sequence[Mapping[str, BaselineValue]]) -> Floats:
    """[participant, covariate], with NaN where a value is pending or missing."""
    columns = []
    for covariate in covariates:
        values = [person.get(covariate.name) for person in people]
        codes = {value: covariate.coded(value) for value in set(values)}
        columns.append([codes[value] for value in values])
    return np.array(columns, np.float64).reshape(len(covariates), len(people)).T
