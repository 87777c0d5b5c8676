"""What a result says of its strata and its adjustment for baseline values."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from psitrial.certificates.case import Case, FinalCase, Outset
from psitrial.definition.events import endpoints_by_measure
from psitrial.definition.phrases import counted, listed
from psitrial.definition.wording import quantities, randomisation_text
from psitrial.methods.staged.adjusted import fallbacks


def baseline_assumptions(case: Outset) -> Iterator[str]:
    definition = case.definition
    if definition.strata:
        how = randomisation_text(definition)
        yield f"Arms were allocated {how}. No one was enrolled on a guess of their arm."
    measures = quantities(definition)
    for measure, (endpoint, family) in endpoints_by_measure(definition).items():
        if endpoint.visits or not (endpoint.adjust_for and family.fit):
            continue
        if case.design.rule.within_cohorts:
            yield (
                f"Two arms are compared on {endpoint.name} less a prediction from {_all(endpoint.adjust_for)}"
                ", which is fitted to earlier cohorts alone. The prediction need not be right. The SD of "
                "what is left is estimated."
            )
            continue
        model = family.fit.assumes
        if family.fit.exact:
            model = (
                f"{family.analysed(endpoint.name)} is linear in these, in the same way in both arms, and "
                "what is left is Gaussian with one SD, whatever that is."
            )
        how = f"by {family.fit.name} in each stage, adjusted for {_all(endpoint.adjust_for)}"
        yield f"Two arms are compared on {measures[measure].name} {how}. {model}"
    if definition.adjusted_for:
        yield "No baseline value, and no lack of one, depends on the participant's arm."
        yield (
            f"The bundle carries the baseline values that the analysis used, {_all(definition.adjusted_for)}"
            ", and no others. They make a participant easier to identify, so share it as you would the data."
        )


def adjustment_warnings(case: Case) -> Iterator[str]:
    definition, memory = case.definition, case.look.memory
    if "baseline" not in memory:
        return
    names = definition.arm_names
    for measure, found in groupby(fallbacks(case.design, case.look), lambda fallback: fallback.measure):
        places = [f"{names[arm]} against {names[other]} in stage {stage}" for _, stage, other, arm in found]
        yield (
            f"The adjusted fit of {quantities(definition)[measure].name} failed, or had under five values "
            f"for each term, for {listed(places, 4)}. As planned, the unadjusted analysis was used there, "
            "which is a large-sample one."
        )
    for column, covariate in enumerate(definition.baseline):
        if covariate.name not in definition.adjusted_for:
            continue
        name, values = covariate.name, memory["baseline"][:, column]
        known = values[~np.isnan(values)]
        if missing := len(values) - len(known):
            filled = "counts as a level of its own" if covariate.is_category else "takes its stage's mean"
            yield (
                f"The baseline value of {name} is missing for {counted(missing, 'participant')}. As planned, "
                f"it {filled}, which makes the adjusted tests large-sample ones."
            )
        if len(known) > 1 and known.min() == known.max():
            yield f"The baseline value of {name} never varies, so adjusting for it does nothing."


def corrected_strata(case: FinalCase) -> Iterator[str]:
    if case.restratified:
        yield (
            f"The stratum of {counted(case.restratified, 'participant')} was corrected after allocation. "
            "The allocation stands, and any adjustment uses the corrected levels."
        )


def _all(names: list[str]) -> str:
    return listed(names, len(names))
