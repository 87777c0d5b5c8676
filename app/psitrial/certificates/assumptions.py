"""What a certificate rests on. To add a line, put its function in `ASSUMPTIONS` or `ARISEN`."""

from collections.abc import Callable, Iterable, Iterator

from psitrial.certificates.barring import arisen_barring, planned_barring
from psitrial.certificates.baseline import baseline_assumptions
from psitrial.certificates.case import FinalCase, Outset
from psitrial.certificates.leavers import secondary_assumptions, window_assumptions
from psitrial.certificates.population import population_assumptions
from psitrial.definition.families.registry import family_of
from psitrial.definition.phrases import counted, number
from psitrial.definition.translate import method_of, method_words


def _independence(case: Outset) -> Iterator[str]:
    yield "Participants are independent of each other."


def _no_drift(case: Outset) -> Iterator[str]:
    if not case.design.rule.within_cohorts:
        yield "An arm's mean does not drift with time or with the mix of sites."


def _external_allocation(case: Outset) -> Iterator[str]:
    if case.definition.allocation == "external":
        yield "Another system allocated the arms. It did so at random: only the arms' sizes are checked."
        yield "Each participant's sequence is their true place in the order of randomisation."


def _declared_order(case: FinalCase) -> Iterator[str]:
    if case.in_enrolment_order:
        yield (
            f"For {counted(case.in_enrolment_order, 'participant')} the order is their place in an upload, "
            "which was declared to be in the order of enrolment (in_enrolment_order)."
        )


def _missing_values(case: Outset) -> Iterator[str]:
    yield "Whether a value is missing, or a participant is voided, does not depend on the value."
    if len(case.design.problem.weights) > len(case.design.problem.events):
        yield "For a constraint over several endpoints, whether one is missing depends on none of them."


def _early_end(case: FinalCase) -> Iterable[str]:
    readers = case.account.interim_readers or ()
    unanalysed = sum(arm.after_last_look for arm in case.account.arms)
    return method_words(case.definition).assumptions_of_the_end(case.design, case.look, readers, unanalysed)


def _trend(case: Outset) -> Iterator[str]:
    if case.definition.dose_response:
        yield "The test for trend assumes of all the arms together what is assumed here of any two."


def _assay_limits(case: Outset) -> Iterator[str]:
    for endpoint, widening in zip(case.definition.endpoints, case.design.problem.widening, strict=False):
        if endpoint.lower_limit is not None:
            limit = number(endpoint.lower_limit, 6)
            yield f"Values of {endpoint.name} below {limit} count as half of it, in true means too."
        if widening and method_of(case.definition).uses_declared_sd:
            yield f"To allow for that, the analysis adds {number(widening)} to the SD of {endpoint.name}."
        if endpoint.upper_limit is not None:
            limit = number(endpoint.upper_limit, 6)
            yield f"Values of {endpoint.name} above {limit} count as {limit}, in true means too."


# Those of the design, which its protocol states too.
ASSUMPTIONS: list[Callable[[Outset], Iterable[str]]] = [
    _independence,
    _no_drift,
    _external_allocation,
    _missing_values,
    population_assumptions,
    window_assumptions,
    secondary_assumptions,
    lambda case: method_words(case.definition).assumptions(case.definition, case.design),
    baseline_assumptions,
    planned_barring,
    _trend,
    _assay_limits,
    lambda case: [line for e in case.definition.endpoints for line in family_of(e).assumptions(e.name)],
    lambda case: case.design.rule.assumptions,
]
# Those that come of how the trial went.
ARISEN: list[Callable[[FinalCase], Iterable[str]]] = [arisen_barring, _declared_order, _early_end]


def planned_assumptions(case: Outset) -> list[str]:
    return [line for lines in ASSUMPTIONS for line in lines(case)]


def assumptions(case: FinalCase) -> list[str]:
    return [*planned_assumptions(case), *(line for lines in ARISEN for line in lines(case))]
