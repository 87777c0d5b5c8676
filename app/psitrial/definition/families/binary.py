"""An event that a participant has or has not, compared by its rate."""

from psitrial.definition.columns import YES_OR_NO
from psitrial.definition.families.base import EndpointFamily, Objections
from psitrial.definition.parts.endpoint import Endpoint
from psitrial.definition.parts.requirements import Constraint
from psitrial.engine.baseline.fits import LOGISTIC
from psitrial.engine.compiled import Bools, Floats, Ints
from psitrial.engine.families.binary import BINARY
from psitrial.engine.families.estimates import Contrast
from psitrial.engine.families.risk_ratio import Table
from psitrial.errors import Message, quoted


class Binary(EndpointFamily):
    name = "binary"
    title = "Yes or no"
    fit = LOGISTIC
    statistics = BINARY
    mirror = 1.0
    has_sd = False
    has_events = can_be_harm = True
    stated_means, usual_means = (0.0, 1.0), (0.02, 0.98)
    average = "rate"
    ratio_name = "risk ratio"
    in_percent = True
    expected = "0, 1, yes or no"
    words = YES_OR_NO
    takes_booleans = True
    unlike_gaussian = "A binary endpoint is taken as Gaussian with SD ½, which overstates the need."

    def planning_sd(self, endpoint: Endpoint) -> float:
        return 0.5

    def objections(self, endpoint: Endpoint) -> Objections:
        return self.needless(endpoint)

    def harm_objection(self, endpoint: Endpoint) -> str | None:
        if endpoint.better == "higher":
            return "this would close the best arms; use an endpoint where 1 is the harmful event"
        return None

    def margin_objection(self, margin: float) -> str | None:
        return (
            "is a difference in rates below 1, such as 0.1 for ten percentage points" if margin >= 1 else None
        )

    def limit_objections(self, constraint: Constraint) -> Objections:
        lowest = -1 if constraint.versus else 0
        within = f"strictly between {lowest} and 1"
        if not lowest + 1e-9 < constraint.limit < 1 - 1e-9:
            yield (
                constraint.limit_field,
                Message("must lie {within} on {a binary endpoint}, such as 0.3 for 30%", within=within),
            )
        elif not lowest + 1e-9 < constraint.limit - constraint.side * (constraint.tolerance or 0) < 1 - 1e-9:
            yield "tolerance", f"the limit with its tolerance must lie {within}; use a smaller tolerance"

    def value_objection(self, endpoint: Endpoint, value: float) -> str | None:
        return None if value in (0, 1) else "a binary endpoint takes 0 or 1"

    def log_ratio(self, sign: float, values: Floats, first: Bools, period: Ints) -> Contrast | None:
        return Table.of(values if sign > 0 else 1 - values, first, period).log_ratio()

    def mean_objection(self, mean: float) -> str | None:
        return None if 0 <= mean <= 1 else "is a rate from 0 to 1, such as 0.3 for 30%"

    def drift_objection(self, mean: float, change: float, arm: str) -> str | None:
        return (
            f"takes {quoted(arm)} outside 0 to 1; use less"
            if abs(mean + change - 0.5) > 0.5 + 1e-12
            else None
        )
