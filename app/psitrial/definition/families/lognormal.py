"""A positive measurement such as a titre, compared by its geometric mean."""

from collections.abc import Iterator

from psitrial.definition.families.base import EndpointFamily, Objections
from psitrial.definition.parts.endpoint import Endpoint
from psitrial.definition.parts.requirements import Constraint
from psitrial.definition.phrases import listed
from psitrial.engine.baseline.fits import ANCOVA
from psitrial.errors import Message

_WIDEST_SD = 5
_RATIO = Message("is a ratio of at least 1 on {a lognormal endpoint}")


class Lognormal(EndpointFamily):
    name = "lognormal"
    title = "Titre (by log)"
    fit = ANCOVA
    log = True
    stated_means = usual_means = (-34.0, 34.0)
    average = "geometric mean"

    def analysed(self, name: str) -> str:
        return f"The log of {name}"

    def cautions(self, endpoints: list[Endpoint]) -> Iterator[str]:
        if wide := [endpoint.name for endpoint in endpoints if (endpoint.sd or 0) > _WIDEST_SD]:
            yield f"The sd of {listed(wide)} is very large for a natural log. Is it on the raw scale?"

    def margin_objection(self, margin: float) -> str | None:
        return Message("{ratio}, such as 1.5 for 1.5-fold", ratio=_RATIO) if margin < 1 else None

    def limit_objections(self, constraint: Constraint) -> Objections:
        if constraint.limit <= 0:
            yield (
                constraint.limit_field,
                Message(
                    "must be above 0 on {a lognormal endpoint}: a geometric mean, or a ratio to the control"
                ),
            )
        if constraint.tolerance is not None and constraint.tolerance < 1:
            yield "tolerance", Message("{ratio}, such as 1.2", ratio=_RATIO)

    def value_objection(self, endpoint: Endpoint, value: float) -> str | None:
        if value > 0 or (value == 0 and endpoint.lower_limit is not None):
            return None
        return (
            "a lognormal endpoint takes values above zero; "
            "for results below an assay's limit, give the endpoint a lower_limit"
        )

    def mean_objection(self, mean: float) -> str | None:
        return "is a geometric mean, so it must be above 0" if mean <= 0 else None

    def drift_objection(self, mean: float, change: float, arm: str) -> str | None:
        return Message("is a ratio above 0 on {a lognormal endpoint}, such as 0.8") if change <= 0 else None
