"""What may be a slip when someone is given a role. The page asks about each before it acts."""

from collections.abc import Iterator
from difflib import get_close_matches

from psitrial.definition.fields import folded
from psitrial.definition.phrases import listed
from psitrial.service.access import people
from psitrial.service.access.reach import UNBLINDED
from psitrial.service.access.roles import is_unblinded
from psitrial.service.access.teams import NewRole
from psitrial.service.trials.running.pausing import known_sites
from psitrial.service.trials.stored.events import Wanted, search
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.web.people.base import WORDS


def doubts(trial: LiveTrial, request: NewRole, *, is_invitation: bool) -> list[str]:
    found = [*_mistyped_sites(trial, request), *_knows_too_much(trial, request)]
    return [*found, *_replaces_a_role(trial, request)] if is_invitation else found


def _mistyped_sites(trial: LiveTrial, request: NewRole) -> Iterator[str]:
    """A doctor at a site that does not exist could unblind no one."""
    known = {folded(site): site for site in known_sites(trial)}
    for site in (each for each in request.sites or () if folded(each) not in known):
        # Numbered sites all look alike.
        others = [name for name in known if _digits(name) == _digits(site)]
        if alike := get_close_matches(folded(site), others, 1, 0.75):
            yield f"“{site}” would be a new site, and not {known[alike[0]]}."
        elif "," in site or ";" in site:
            yield f"“{site}” would be the name of one site. To give several, put each on its own line."


def _digits(name: str) -> list[int]:
    return [int(digit) for digit in name if digit.isdecimal() and int(digit)]


def _knows_too_much(trial: LiveTrial, request: NewRole) -> Iterator[str]:
    """The trail remembers, even if they have since been taken off the trial or removed."""
    person = people.with_address(trial.session, request.email)
    is_running = trial.row.locked_at and not trial.row.finished
    if is_unblinded(request.role) or not (person and person.joined_at and is_running):
        return
    events = search(trial.session, trial.row.id, Wanted([UNBLINDED, "trial.created"]))
    if any(
        request.email == e["details" if e["action"] == UNBLINDED else "by"].get("account") for e in events
    ):
        yield (
            f"{person.name} has had an unblinded role on this trial, and may know arms or results. A blinded "
            "role does not undo that."
        )


def _replaces_a_role(trial: LiveTrial, request: NewRole) -> Iterator[str]:
    person = people.with_address(trial.session, request.email)
    had = people.grants_of(person).get(trial.row.id) if person else None
    if had and (had.role, set(had.sites or ())) != (request.role, set(request.sites or ())):
        where = f" at {listed(had.sites)}" if had.sites else ""
        yield f"They are on this trial already, as {WORDS['roles'][had.role]}{where}. This replaces that."
