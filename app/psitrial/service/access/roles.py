"""Who may do what. Every door asks here, and gets a permit or an error."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum
from typing import Literal, NamedTuple, Self

from psitrial.definition.fields import folded
from psitrial.errors import Forbidden, NotFound
from psitrial.service.audit.chain import Author

Role = Literal[
    "statistician", "investigator", "edc", "pharmacist", "data-manager", "monitor", "reviewer", "board"
]
ADMIN = "admin"
METRICS = "metrics"  # its token is a setting, so that it works while the database does not
# The others read results, which no site has by itself.
AT_SITES = ("investigator", "edc", "pharmacist", "data-manager", "monitor")
# What a person is, apart from their trials.
Standing = Literal["member", "designer", "administrator"]


class Action(Enum):
    READ_DEFINITION = "read definitions"
    DESIGN = "create trials and simulations"
    READ_SIMULATIONS = "read simulations"
    STEER = "amend or close a trial and its arms"
    APPROVE = "approve a trial's design"
    ALLOCATE = "allocate participants"
    RECORD = "record outcomes, withdraw or void"
    LOCK_DATA = "lock a finished trial's data"
    READ_MAPPING = "read the mapping"
    MAP = "change the mapping"
    READ_ALLOCATIONS = "read allocations"
    READ_ARMS = "read the arms of a blinded trial"
    READ_VALUES = "read a participant's values"
    READ_EXPORT = "export the values"
    UNBLIND = "unblind a participant"
    READ_ANALYSIS = "read an interim analysis or its data"
    READ_CERTIFICATE = "read the certificate"
    READ_AUDIT = "read the audit trail"
    RECOMMEND = "record a safety board's recommendation"
    MANAGE_PEOPLE = "manage a trial's people"
    ADMINISTER = "manage accounts and tokens"
    MONITOR = "read the service's metrics"


_SITE_WORK = {
    Action.READ_DEFINITION,
    Action.ALLOCATE,
    Action.RECORD,
    Action.READ_ALLOCATIONS,
    Action.READ_VALUES,
}
_CHECKING_DATA = _SITE_WORK - {Action.ALLOCATE, Action.RECORD} | {Action.READ_MAPPING, Action.READ_EXPORT}
ALLOWED: dict[str, set[Action]] = {
    ADMIN: set(Action),
    METRICS: {Action.MONITOR},
    "statistician": set(Action) - {Action.ADMINISTER, Action.MONITOR, Action.RECOMMEND},
    "investigator": _SITE_WORK | {Action.UNBLIND, Action.APPROVE},
    "edc": _SITE_WORK,
    "pharmacist": {Action.READ_DEFINITION, Action.READ_ALLOCATIONS, Action.READ_ARMS, Action.UNBLIND},
    "data-manager": _CHECKING_DATA | {Action.RECORD, Action.MAP, Action.LOCK_DATA},
    "monitor": _CHECKING_DATA,
    "reviewer": {Action.READ_DEFINITION, Action.READ_CERTIFICATE, Action.READ_AUDIT},
    "board": {action for action in Action if action.name.startswith("READ_")} | {Action.RECOMMEND},
}
# These change the trial for every site, so they are not for someone who is limited to some.
_FOR_EVERY_SITE = {Action.APPROVE, Action.MAP, Action.LOCK_DATA}
_DESIGNING = {Action.DESIGN, Action.READ_SIMULATIONS}
# An administrator's account is blind, until it is given a role like anyone else's.
_ADMINISTERING = {Action.READ_DEFINITION, Action.MANAGE_PEOPLE, Action.ADMINISTER}


def is_unblinded(role: str | None) -> bool:
    """Whether it may list the arms of a blinded trial, or read interim results."""
    return role is not None and bool(ALLOWED[role] & {Action.READ_ARMS, Action.READ_ANALYSIS})


def no_such_trial() -> NotFound:
    """The same answer whether a trial is absent or someone else's."""
    return NotFound("there is no such trial, or you have no access to it")


class Grant(NamedTuple):
    """A person's role on one trial."""

    role: str
    sites: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Account:
    email: str
    standing: str
    grants: Mapping[str, Grant]  # by trial

    def trials_for(self, action: Action) -> frozenset[str] | None:
        if self.standing == "administrator" and action in _ADMINISTERING:
            return None
        return frozenset(trial for trial, grant in self.grants.items() if action in ALLOWED[grant.role])

    def beside(self, role: str) -> set[Action]:
        """What they may do with this role on a trial."""
        return ALLOWED.get(role, set()) | (_ADMINISTERING if self.standing == "administrator" else set())

    @property
    def outside_trials(self) -> set[Action]:
        designing = {each for each in _DESIGNING if self.standing != "member" or self.trials_for(each)}
        return {Action.READ_DEFINITION} | designing | self.beside(self.standing)


@dataclass(frozen=True)
class Actor:
    """A token, or a person. A person's role and sites are those on the trial that their permit is for."""

    id: str
    name: str
    role: str
    trials: frozenset[str] | None = frozenset()  # None: every trial
    sites: tuple[str, ...] | None = None  # None: every site
    account: Account | None = None
    is_on_a_trial: bool = False

    @property
    def author(self) -> Author:
        if self.account is None:
            return Author(name=self.name, role=self.role, token=self.id)
        return Author(name=self.name, role=self.role, token=None, account=self.account.email)

    @property
    def is_board(self) -> bool:
        return self.role == "board"

    @property
    def actions(self) -> set[Action]:
        if self.account is None:
            allowed = ALLOWED[self.role]
        else:
            allowed = self.account.beside(self.role) if self.is_on_a_trial else self.account.outside_trials
        return allowed - _FOR_EVERY_SITE if self.sites else allowed

    def reaches(self, site: str | None) -> bool:
        """Whether a participant of this site is theirs to see and to change."""
        return self.sites is None or (site is not None and folded(site) in map(folded, self.sites))

    def may(self, action: Action) -> bool:
        return action in self.actions

    def on(self, trial_id: str) -> Self:
        """As they are on this trial, or outside any if the id is empty."""
        if self.account is None:
            return self
        role, sites = self.account.grants.get(trial_id, Grant(self.account.standing))
        return replace(self, role=role, sites=sites, is_on_a_trial=bool(trial_id))

    def permit(self, action: Action, trial_id: str = "") -> "Permit":
        actor, account = self.on(trial_id), self.account
        reach = self.trials if account is None else account.trials_for(Action.READ_DEFINITION)
        if trial_id and reach is not None and trial_id not in reach:
            raise no_such_trial()
        if not actor.may(action):
            limited = " while it is limited to some sites" if action in ALLOWED.get(actor.role, ()) else ""
            raise Forbidden(f"the role {actor.role!r} may not {action.value}{limited}")
        # So a list has only the trials on which the person may do this.
        actor = actor if account is None else replace(actor, trials=account.trials_for(action))
        return Permit(actor, action, trial_id)


@dataclass(frozen=True)
class Permit:
    """Proof that the role and the reach were checked. Made by `Actor.permit`."""

    actor: Actor
    action: Action
    trial_id: str

    def check_stage(self, finished: bool) -> None:
        # The trail holds every outcome with its arm, which is as good as an interim analysis.
        if self.action is Action.READ_AUDIT and not finished and not self.actor.may(Action.READ_ANALYSIS):
            raise Forbidden(
                f"the role {self.actor.role!r} may read the audit trail once the trial has finished"
            )
