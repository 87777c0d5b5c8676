"""Pausing enrolment, in the whole trial or at one site, and resuming it. Nothing else stops meanwhile."""

from pydantic import BaseModel, Field
from sqlalchemy import select

from psitrial import limits
from psitrial.certificates.documents.account import Pause
from psitrial.clock import timestamp
from psitrial.definition.fields import Model, Name, Reason
from psitrial.definition.phrases import listed
from psitrial.errors import Conflict, Fault, Invalid, quoted, unknown
from psitrial.service.access import teams, tokens
from psitrial.service.access.reach import listed_sites
from psitrial.service.storage.tables import Participant
from psitrial.service.trials.running.enrolment import Enrolment, enrolment_of
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.trials.stored.notifying import notify
from psitrial.service.trials.stored.pauses import PAUSED, RESUMED, in_force, keep_pauses, pauses_of, place
from psitrial.service.trials.stored.restores import is_held


class PauseRequest(Model):
    reason: Reason = Field(description="Only those who may read an interim analysis see it before the end.")
    site: Name | None = Field(None, description="Default: the whole trial.")


class Paused(BaseModel):
    """A pause that is in force. Its reason may tell of a result, so it is not here."""

    site: str | None = Field(description="Null for the whole trial.")
    since: str


class Pauses(BaseModel):
    enrolment: Enrolment = Field(description="At the sites that have no pause of their own.")
    paused: list[Paused] = Field(description="Those that are now in force.")


def pause(trial: LiveTrial, request: PauseRequest) -> Pauses:
    row = trial.row
    if trial.is_external:
        raise Conflict("another system allocates for this trial, so pause enrolment there")
    if row.finished or trial.ending != "open":
        raise Conflict("enrolment has ended for good, so there is nothing to pause")
    site, earlier = request.site and _known(trial, request.site), pauses_of(row)
    if found := in_force(row).get(place(site)):
        raise Conflict(f"enrolment{at_site(site)} is paused already, since {found.at[:10]}")
    if len(earlier) >= limits.PAUSES:
        raise Conflict(f"a trial may have {limits.PAUSES:,} pauses")
    new = Pause(
        site=site, at=timestamp(), by=trial.actor.name, reason=request.reason, participants=row.enrolled
    )
    keep_pauses(row, [*earlier, new])
    trial.audit(PAUSED, {"site": site}, request.reason)
    notify(trial, "enrolment.paused", site)
    return Pauses(enrolment=enrolment_of(trial), paused=paused_for(trial))


def resume(trial: LiveTrial, request: PauseRequest) -> Pauses:
    """Ends one pause. A site's own pause outlasts that of the whole trial."""
    row = trial.row
    if row.finished or trial.ending != "open":
        raise Conflict("enrolment has ended for good, so it cannot be resumed")
    if (found := in_force(row).get(place(request.site))) is None:
        raise Conflict(_nothing_to_resume(trial, request.site))
    ended = {"resumed_at": timestamp(), "resumed_by": trial.actor.name, "resumed_reason": request.reason}
    keep_pauses(row, [each.model_copy(update=ended) if each == found else each for each in pauses_of(row)])
    trial.audit(RESUMED, {"site": found.site}, request.reason)
    notify(trial, "enrolment.resumed", found.site)
    return Pauses(enrolment=enrolment_of(trial), paused=paused_for(trial))


def paused_for(trial: LiveTrial) -> list[Paused]:
    """Those that bear on the reader."""
    if trial.row.finished or trial.ending != "open":
        return []
    own = trial.actor.sites and {None, *map(place, trial.actor.sites)}
    found = in_force(trial.row).items()
    return [Paused(site=each.site, since=each.at) for where, each in found if not own or where in own]


def known_sites(trial: LiveTrial) -> list[str]:
    """Those that the definition lists. If it lists none, those of a participant, a person or a token."""
    session, row = trial.session, trial.row
    if declared := listed_sites(row):
        return list(declared)
    used = session.scalars(select(Participant.site).where(Participant.trial_id == row.id).distinct())
    given = [each.sites for each in teams.members(session, row.id)]
    given += [each.sites for each in tokens.reaching(session, row.id)]
    spellings = sorted({*filter(None, used), *(site for sites in given for site in sites or ())})
    return sorted({place(site): site for site in reversed(spellings)}.values(), key=str.casefold)


def at_site(site: str | None) -> str:
    return f" at {site}" if site else ""


def _known(trial: LiveTrial, typed: str) -> str:
    """To pause a misspelt site would leave the real one enrolling."""
    known = known_sites(trial)
    if site := next((each for each in known if place(each) == place(typed)), None):
        return site
    no_sites = "this trial has no sites yet; leave this out to pause the whole trial"
    raise Invalid(Fault(unknown("site", typed, known) if known else no_sites, "site"))


def _nothing_to_resume(trial: LiveTrial, site: str | None) -> str:
    others = [quoted(each.site) if each.site else "the whole trial" for each in in_force(trial.row).values()]
    lines = [f"{quoted(site)} has no pause of its own" if site else "the trial as a whole is not paused"]
    if others:
        lines.append(f"what is paused is {listed(others)}")
    if is_held(trial.row):
        lines.append("its hold after a restore is ended on the Recover page, or by `psitrial resume`")
    return "; ".join(lines)
