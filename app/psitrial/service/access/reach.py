"""What tokens and people's roles share: the sites that they may name, and the trace that a change leaves."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Annotated, Any

from pydantic import Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from psitrial.definition.covariates import SITE
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.fields import Name, folded
from psitrial.definition.phrases import listed
from psitrial.errors import Fault, unknown
from psitrial.service.access.roles import AT_SITES
from psitrial.service.audit.chain import Author
from psitrial.service.audit.trail import record_event
from psitrial.service.storage.tables import Service, Trial

Sites = Annotated[
    list[Name] | None,
    Field(
        min_length=1,
        max_length=1_000,
        description="It reaches only the participants of these. Default: all.",
    ),
]
# In a trial's trail: someone was given a way to its arms or its interim results.
UNBLINDED = "access.unblinded"
IN_TRIALS = (UNBLINDED, "role.given", "role.removed", "link.made", "webhook.added", "webhook.removed")


def site_faults(role: str, sites: Sequence[str] | None, trials: Iterable[Trial]) -> list[Fault]:
    """A site need be in only one of the trials. One that lists no sites takes any."""
    if not sites:
        return []
    if role not in AT_SITES:
        return [Fault(f"only the roles {listed(AT_SITES)} can be limited to sites", "sites")]
    lists = [listed_sites(trial) for trial in trials]
    if not (lists and all(lists)):
        return []
    known = {folded(level): level for levels in lists for level in levels}
    return [
        Fault(unknown("site", site, list(known.values())), f"sites[{index}]")
        for index, site in enumerate(sites)
        if folded(site) not in known
    ]


def listed_sites(trial: Trial) -> Sequence[str]:
    covariates = TrialDefinition.restored(json.loads(trial.definition)).covariates
    return next((each.levels for each in covariates if each.name == SITE), None) or ()


def trace(
    session: Session,
    service: Service,
    by: Author,
    action: str,
    details: Mapping[str, Any],
    in_trials: Mapping[str, str],
    reason: str | None = None,
) -> None:
    """Record a change of access in the service's trail, and in each trial's under the action given for it.

    Only an administrator reads the first. A trial's reviewer reads the second.
    """
    record_event(session, service, by, action, {"trials": sorted(in_trials), **details}, reason)
    for trial in _locked(session, in_trials):
        own = {name: value for name, value in details.items() if name != "trials"}
        record_event(session, trial, by, in_trials[trial.id], own, reason)


def _locked(session: Session, trial_ids: Collection[str]) -> Sequence[Trial]:
    """Those that are not deleted drafts. The service's lock is always taken before a trial's."""
    query = select(Trial).where(Trial.id.in_(list(trial_ids))).order_by(Trial.id).with_for_update()
    return session.scalars(query.execution_options(populate_existing=True)).all() if trial_ids else []
