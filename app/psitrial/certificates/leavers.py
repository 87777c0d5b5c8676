"""What a result assumes of those who left, and where the data put that in doubt."""

from collections.abc import Iterator

from psitrial.certificates.case import Case, Outset
from psitrial.definition.families.registry import family_of
from psitrial.definition.phrases import counted, listed, number
from psitrial.definition.scales import scale_of

_PATTERN_ALARM = 0.05
_UNEXPLAINED_ALARM = 0.02


def window_assumptions(case: Outset) -> Iterator[str]:
    for endpoint in case.definition.endpoints:
        if endpoint.window is None:
            continue
        left = f"Someone who left within {number(endpoint.window, 6)} days"
        if endpoint.early_leavers == "failure":
            as_if = "not having had" if endpoint.better == "higher" else "having had"
            yield f"{left} counts as {as_if} {endpoint.name}, in true rates too."
        else:
            yield f"{left} counts as missing for {endpoint.name}. Leaving that soon does not depend on it."


def window_warnings(case: Case) -> Iterator[str]:
    for endpoint in case.definition.endpoints:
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
    """A window's rule needs to know who left. A missing value does not say."""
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
    """Without a window, those who left keep an event that came early, and lose its absence."""
    gone, tally = [leaver for leaver in case.leavers if leaver.analysed], case.look.tally
    for index, endpoint in enumerate(case.definition.endpoints):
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
