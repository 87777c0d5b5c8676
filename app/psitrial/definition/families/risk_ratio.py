"""The rate of an event, where a constraint limits its ratio to the control's. No endpoint has this type."""

from collections.abc import Iterator

from psitrial.definition.families.base import EndpointFamily, Objections
from psitrial.definition.parts.requirements import Constraint
from psitrial.definition.phrases import listed
from psitrial.engine.baseline.fits import Fit
from psitrial.engine.baseline.terms import strata_of
from psitrial.engine.compiled import Floats
from psitrial.engine.families.risk_ratio import RISK_RATIO, fit_stratified


class RiskRatio(EndpointFamily):
    name = "risk ratio"
    statistics = RISK_RATIO
    fit = Fit(
        "the stratified score test of Miettinen and Nurminen",
        fit_stratified,
        exact=False,
        assumes="Each combination of levels is a stratum, and the ratio is taken to be the same in each.",
        terms=strata_of,
    )
    is_number = False
    log = True
    has_sd = False
    average = "rate"
    method = (
        "the score test of a risk ratio, guarded by its correction for skewness and continuity",
        "miettinen",
    )

    def limit_objections(self, constraint: Constraint) -> Objections:
        if not constraint.versus:
            yield "versus", "a ratio is to the control's rate; set this to 'control', or remove the scale"
        if constraint.limit <= 0:
            yield constraint.limit_field, "is a risk ratio above 0, such as 0.7; 1 is no difference"
        if constraint.tolerance is not None and constraint.tolerance < 1:
            yield "tolerance", "is a ratio of at least 1 on this scale, such as 1.2"

    def doubts(self, name: str, arms: dict[str, Floats]) -> Iterator[str]:
        if none := [arm for arm, values in arms.items() if not values.any()]:
            yield (
                f"The {name} is 0 in {listed(none)}. The estimate of a ratio then counts half an event "
                "there. Its test and its interval do not."
            )
