"""The counts by stratum and arm that a draw reads, at a cost that does not grow with the trial.

The trial's row keeps them up to some participant, and those who came later are counted at each draw. So no
way of enrolling has to keep them in step. Where the service allocates, no one's stratum, barred arms or arm
ever change. A voiding, or a late arm's fresh start, changes the `scope`, and all are then counted again.
"""

import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pydantic_core import from_json, to_json
from sqlalchemy import bindparam, func, select

from psitrial.definition.covariates import coded_baselines
from psitrial.definition.eligibility import barred_bits
from psitrial.engine.sampling.margins import counted_in
from psitrial.engine.sampling.strata import Stratum, stratum_of
from psitrial.service.storage.tables import Cohort, Participant
from psitrial.service.trials.stored.live import LiveTrial

# So many are quick to count, and keeping the counts at every draw would write more than all else.
KEPT_EVERY = 32
# A group is a stratum, or under minimisation one factor's level. This is (group, arm, how many).
Count = tuple[Sequence[float], int, int]
# Each group's count in each arm, up to the last that has anyone.
_Groups = dict[str, list[int]]

_COLUMN = Participant.metadata.tables[Participant.__tablename__].c
_ALIKE = _COLUMN.stratum, _COLUMN.barred, _COLUMN.arm
_WITH_VOIDED = (
    select(*_ALIKE, func.count())
    .where(_COLUMN.trial_id == bindparam("trial"), _COLUMN.cohort >= bindparam("cohort"))
    .where(_COLUMN.sequence > bindparam("after"), _COLUMN.sequence <= bindparam("through"))
    .group_by(*_ALIKE)
)
_WITHOUT_VOIDED = _WITH_VOIDED.where(_COLUMN.state != "void")


class _Scope(NamedTuple):
    first_cohort: int
    voided: int | None  # how many the trial has left out; None if they count too


class _Kept(NamedTuple):
    scope: _Scope
    through: int  # the last sequence number that they take in
    groups: _Groups


def counts_for_draw(trial: LiveTrial, cohort: Cohort, strata: Iterable[Stratum]) -> list[Count]:
    """Those that balance the current cohort's next slots, for people of these `strata`. It needs the lock."""
    design, scope, kept = trial.design, _counting(trial, cohort.number), _kept(trial)
    through = cohort.after_sequence if design.rule.within_cohorts else trial.row.last_sequence
    if kept is None or kept.scope != scope:
        kept = _Kept(scope, 0, {})
    groups = _add(kept.groups, _counted(trial, scope, kept.through, through))
    if through - kept.through >= KEPT_EVERY:
        trial.row.counts = to_json(_Kept(scope, through, groups)).decode()
    if not design.rule.within_cohorts:
        # Only a cohort's blocks depend on the other strata.
        theirs = {_key(group) for stratum in set(strata) for group in counted_in(design, stratum)}
        groups = {key: groups[key] for key in theirs & groups.keys()}
    named = zip(map(from_json, groups), groups.values(), strict=True)
    return [(group, arm, n) for group, by_arm in named for arm, n in enumerate(by_arm) if n]


def agree_with_counts(trial: LiveTrial) -> bool:
    """Whether the counts that the next draw would build on are those of the stored participants."""
    if (kept := _kept(trial)) is None or kept.scope != _counting(trial, trial.row.last_cohort):
        return True
    return kept.groups == _add({}, _counted(trial, kept.scope, 0, kept.through))


def _counting(trial: LiveTrial, cohort: int) -> _Scope:
    if trial.design.rule.within_cohorts:
        # The voided still count, so that nothing can move a block's chances once its cohort is open.
        return _Scope(1, None)
    return _Scope(trial.design.schedule.balanced_from(cohort), trial.row.voided)


def _kept(trial: LiveTrial) -> _Kept | None:
    if trial.row.counts is None:
        return None
    scope, through, groups = from_json(trial.row.counts)
    return _Kept(_Scope(*scope), through, groups)


def _key(group: Sequence[float]) -> str:
    return json.dumps(group)


def _add(groups: _Groups, counts: Iterable[Count]) -> _Groups:
    for group, arm, participants in counts:
        by_arm = groups.setdefault(_key(group), [])
        by_arm += [0] * (arm + 1 - len(by_arm))
        by_arm[arm] += participants
    return groups


def _counted(trial: LiveTrial, scope: _Scope, after: int, through: int) -> list[Count]:
    if after == through:
        return []
    query = _WITH_VOIDED if scope.voided is None else _WITHOUT_VOIDED
    bounds = {"trial": trial.row.id, "cohort": scope.first_cohort, "after": after, "through": through}
    rows = trial.session.connection().execute(query, bounds).all()
    # Each is read once, though it has a row for every arm.
    kinds = list(dict.fromkeys((stratum, barred) for stratum, barred, _, _ in rows))
    levels = coded_baselines(trial.definition.factors, [from_json(each or "{}") for each, _ in kinds])
    bits = barred_bits(trial.definition, [from_json(each or "{}") for _, each in kinds])
    strata = map(stratum_of, levels.tolist(), bits.tolist())
    groups = {kind: counted_in(trial.design, stratum) for kind, stratum in zip(kinds, strata, strict=True)}
    return [(group, arm, n) for stratum, barred, arm, n in rows for group in groups[stratum, barred]]
