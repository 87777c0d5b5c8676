"""What a result assumes of those who left or have no value, and where the data put that in doubt."""

from collections.abc import Iterator

from psitrial.certificates.case import Case, Outset
from psitrial.definition.families.registry import family_of
from psitrial.definition.phrases import counted, listed, number
from psitrial.definition.scales import scale_of
from psitrial.definition.secondary import awaited_endpoints, secondary_names
from psitrial.definition.windows import as_failure, if_missing

_PATTERN_ALARM = 0.05
_UNEXPLAINED_ALARM = 0.02


def window_assumptions(case: Outset) -> Iterator[str]:
    definition, imputes = case.definition, if_missing(case.definition)
    for endpoint in awaited_endpoints(definition):
        name = endpoint.name
        if name in imputes:
            unless = ", unless they withdrew within its window" if endpoint.window else ""
            yield (
                f"Someone with no value of {name} counts as {as_failure(definition, endpoint)}{unless}. "
                "Claims are about the rate that is so counted."
            )
        if endpoint.one_visit:
            yield f"Both outcomes of {name} are learnt at one visit, so someone with no value is left out."
        if endpoint.window is None:
            continue
        left = f"Someone who left within {number(endpoint.window, 6)} days"
        if endpoint.early_leavers == "failure":
            yield f"{left} counts as {as_failure(definition, endpoint)}, in true rates too."
        else:
            yield f"{left} counts as missing for {name}. Leaving that soon does not depend on it."


def secondary_assumptions(case: Outset) -> Iterator[str]:
    if names := secondary_names(case.definition):
        yield f"No claim reads {listed(names)}. Secondary endpoints are described, with no guarantee."


def values_not_in(case: Case) -> Iterator[str]:
    """How many of those analysed have an imputed value, or a secondary one to come."""
    arms = case.account.arms
    for endpoint in case.definition.endpoints:
        name = endpoint.name
        if imputed := [f"{arm.imputed[name]:,} in {arm.name}" for arm in arms if name in arm.imputed]:
            yield (
                f"Those with no value of {name} count as {as_failure(case.definition, endpoint)}: "
                f"{listed(imputed)}. Arms that differ in that number differ in their estimates too."
            )
    if late := [name for name in case.definition.endpoint_names if any(name in arm.late for arm in arms)]:
        yield (
            f"Values of {listed(late)} are still to come from participants who are analysed. No claim reads "
            "them. The estimates are of those that have come, which may not be typical."
        )


def window_warnings(case: Case) -> Iterator[str]:
    for endpoint in awaited_endpoints(case.definition):
        name = endpoint.name
        if endpoint.window is None or endpoint.early_leavers != "missing":
            continue
        early = [p for p in case.leavers if p.analysed and p.days is not None and p.days < endpoint.window]
        with_event = [p for p in early if p.recorded.get(name) == 1]
        if lost := [p.arm for p in with_event if p.counted.get(name) is None]:
            arms = listed([case.definition.arms[arm].name for arm in sorted(set(lost))])
            yield (
                f"The analysis leaves out {counted(len(lost), 'recorded event')} of {name}, in {arms}, of "
                "people who left within its window. That is unbiased only if it is not why they left."
            )
        if len(lost) < len(with_event) < len(early):
            yield (
                f"{counted(len(with_event) - len(lost), 'participant')} left because of {name}, and that is "
                "counted. Others left within its window and are missing, so its rate may be overstated."
            )


def missing_without_leaving(case: Case) -> Iterator[str]:
    """A window's rule needs to know who left. A missing value does not say, unless it is imputed."""
    if case.design.rulebook.imputes_failures:
        return
    tally = case.look.tally
    for index, endpoint in enumerate(case.definition.endpoints):
        explained = sum(p.analysed and p.counted.get(endpoint.name) is None for p in case.leavers)
        others = tally.participants - round(tally.observed[:, index].sum()) - explained
        if endpoint.window is not None and others > _UNEXPLAINED_ALARM * tally.participants:
            yield (
                f"{endpoint.name} is missing for {counted(others, 'participant')} who did not withdraw. "
                "Unless everyone who left within its window is withdrawn, its rate may be overstated."
            )


def events_before_leaving(case: Case) -> Iterator[str]:
    """Where a missing value is left out, those who left keep an early event, and lose its absence."""
    gone, tally = [leaver for leaver in case.leavers if leaver.analysed], case.look.tally
    for index, endpoint in enumerate(case.definition.endpoints):
        if index in case.design.secondary or endpoint.name in if_missing(case.definition):
            continue
        values = [leaver.recorded.get(endpoint.name) for leaver in gone]
        if endpoint.window is not None or not family_of(endpoint).has_events or None not in values:
            continue
        n, total = round(tally.observed[:, index].sum()), round(tally.total[:, index].sum())
        events = total if scale_of(endpoint).level(1) == 1 else n - total
        theirs, reported = values.count(1), len(values) - values.count(None)
        if theirs and _chance_of_as_many(theirs, reported, events, n) < _PATTERN_ALARM:
            yield (
                f"Of {counted(len(gone), 'participant')} who withdrew, {theirs:,} have {endpoint.name} "
                f"recorded, {reported - theirs:,} its absence, and the rest no value. If events are reported "
                "sooner than their absence, its rate is overstated and a status may be false."
            )


def _chance_of_as_many(drawn_events: int, drawn: int, events: int, n: int) -> float:
    from scipy.stats import hypergeom

    return float(hypergeom.sf(drawn_events - 1, n, events, drawn))
