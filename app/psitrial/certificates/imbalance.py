"""Whether the arms that another system gave plainly contradict its randomisation, overall or at a site."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
from scipy.special import bdtr, bdtrc

from psitrial.certificates.conduct import Allocated
from psitrial.certificates.documents.account import Account, Imbalance
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.ids import loose
from psitrial.definition.phrases import counted, listed
from psitrial.engine.barring import available
from psitrial.engine.compiled import Bools, Floats, Ints
from psitrial.engine.parts import Design, Look

# The most often that simple randomisation is taken for something else. Blocks are more even still.
_ALARM = 0.001
_SPELT_OUT = 3


def imbalances_of(
    definition: TrialDefinition, design: Design, look: Look, allocated: Sequence[Allocated]
) -> list[Imbalance]:
    """Each arm's size has a binomial test: in the whole trial, at each site, and in each set of barred arms.

    Bonferroni joins them.
    """
    if not (design.external and allocated):
        return []
    sites, site = _numbered([each.site for each in allocated])
    cohort, arm, count, barred = np.array([each[1:] for each in allocated], np.int64).T
    is_open = _open_arms(design, look, int(cohort.max()))
    count = count * is_open[cohort, arm]
    sets, in_set = np.unique(barred, return_inverse=True)
    shares = np.zeros((len(arm), design.arms))
    for number, bits in enumerate(sets.tolist()):
        own = in_set == number
        can_have = is_open & available(bits, design.arms) if bits else is_open
        shares[own] = _shares(design, can_have, cohort[own], arm[own], count[own])[cohort[own]]

    # Row 0 is the whole trial, and row 1 has those with no site. The sets come last, if any arm is barred.
    sets = sets if barred.any() else sets[:0]
    observed, expected = np.zeros((2, len(sites) + len(sets) + 2, design.arms))
    for row in [np.zeros_like(site), site + 1, *[in_set + len(sites) + 2] * bool(len(sets))]:
        np.add.at(observed, (row, arm), count)
        np.add.at(expected, row, count[:, None] * shares)
    observed, expected = np.delete(observed, 1, axis=0), np.delete(expected, 1, axis=0)
    size = observed.sum(axis=1, keepdims=True).astype(np.int64)
    share = (expected / np.maximum(size, 1)).clip(0, 1)
    chance = np.minimum(bdtr(observed, size, share), bdtrc(observed - 1, size, share))
    # Half of the alarms are for the whole trial, so that many sites do not blunt its test.
    parts = len(sites) + len(sets)
    levels = np.array([1.0, *[1 / parts for _ in range(parts)]]) * _ALARM / (4 * design.arms)
    worst, places = chance.argmin(axis=1), [None, *sites, *[None] * len(sets)]
    lists = [list[str]()] * (1 + len(sites)) + [
        list(compress(definition.arm_names, available(bits, design.arms))) for bits in sets
    ]
    return [
        Imbalance(
            site=places[row],
            available=lists[row],
            arm=definition.arm_names[worst[row]],
            participants=int(observed[row, worst[row]]),
            expected=float(expected[row, worst[row]]),
            among=int(size[row, 0]),
        )
        for row in np.flatnonzero(chance.min(axis=1) < levels).tolist()
    ]


def voids_guarantee(design: Design, account: Account) -> bool:
    return bool(account.imbalances) and design.rulebook.checks_external_counts


def imbalance_text(imbalances: Sequence[Imbalance]) -> str:
    found = [
        f"{_where(each)} {each.arm} has "
        f"{each.participants:,} of {each.among:,} where about {each.expected:,.0f} were expected"
        for each in imbalances[:_SPELT_OUT]
    ]
    if more := len(imbalances[_SPELT_OUT:]):
        found.append(f"it is the same at {counted(more, 'more site')}")
    return (
        f"The arms' sizes contradict the randomisation that was declared: {listed(found, len(found))}. The "
        "arms may then differ in who was enrolled."
    )


def _where(imbalance: Imbalance) -> str:
    if imbalance.available:
        return f"among those who could have {listed(imbalance.available, word='or')},"
    return "overall" if imbalance.site is None else f"at site {imbalance.site}"


def site_numbers(sites: Sequence[str | None]) -> list[int]:
    """Without their names: from 1, in order of appearance, and 0 where there is none."""
    return list(_numbered(sites)[1].tolist())


def _numbered(sites: Sequence[str | None]) -> tuple[list[str], Ints]:
    names: dict[str, str] = {}
    keys = {site: loose(site) for site in dict.fromkeys(sites) if site is not None}
    for site, key in keys.items():
        names.setdefault(key, site)
    numbers = {key: number for number, key in enumerate(names, start=1)}
    return list(names.values()), np.array(
        [0 if site is None else numbers[keys[site]] for site in sites], np.int64
    )


def _open_arms(design: Design, look: Look, cohorts: int) -> Bools:
    """[cohort, arm]. The other system may have stopped giving an arm that has closed, or was added late."""
    last = np.full(design.arms, cohorts)
    for closures in look.breaches, look.retired:
        for arm, closure in closures.items():
            last[arm] = closure.look
    schedule, numbers = design.schedule, np.arange(cohorts + 1)
    is_planned = np.array([schedule.arms_in(design, cohort) for cohort in numbers.tolist()])
    is_undated = design.late & [not schedule.stages_before(arm) for arm in range(design.arms)]
    return np.asarray(is_planned & (numbers[:, None] <= last) & ~(look.withdrawn | is_undated))


def _shares(design: Design, is_open: Bools, cohort: Ints, arm: Ints, count: Ints) -> Floats:
    """[cohort, arm]. With no declared ratios, a site is held to what all sites gave at the same time."""
    weights = np.zeros(is_open.shape)
    if (ratios := design.schedule.fixed_ratios(design)) is not None:
        weights += ratios * is_open
    elif design.rule.within_cohorts:
        np.add.at(weights, (cohort, arm), count)
    else:
        # Such a rule pools all cohorts, so only a closure begins a new period.
        period = is_open.sum(axis=1)
        by_period = np.zeros((design.arms + 1, design.arms))
        np.add.at(by_period, (period[cohort], arm), count)
        weights += by_period[period]
    return np.asarray(weights / np.maximum(weights.sum(axis=1, keepdims=True), 1))
