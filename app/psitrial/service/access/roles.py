"""Who may do what. Every door asks here, and gets a permit or an error."""

from dataclasses import dataclass
from enum import Enum
from typing import Literal

from psitrial.definition.fields import folded
from psitrial.errors import Forbidden, NotFound
from psitrial.service.audit.chain import Author

Role = Literal["statistician", "edc", "pharmacist", "reviewer", "board"]
ADMIN = "admin"
MONITOR = "monitor"  # its token is a setting, so that it works while the database does not
# The others read results, which no site has by itself.
AT_SITES = ("edc", "pharmacist")


class Action(Enum):
    READ_DEFINITION = "read definitions"
    DESIGN = "create trials and simulations"
    READ_SIMULATIONS = "read simulations"
    STEER = "amend or close a trial and its arms"
    ALLOCATE = "allocate participants"
    RECORD = "record outcomes, withdraw or void"
    LOCK_DATA = "lock a finished trial's data"
    READ_ALLOCATIONS = "read allocations"
    READ_ARMS = "read the arms of a blinded trial"
    READ_VALUES = "read a participant's values"
    UNBLIND = "unblind a participant"
    READ_ANALYSIS = "read an interim analysis or its data"
    READ_CERTIFICATE = "read the certificate"
    READ_AUDIT = "read the audit trail"
    RECOMMEND = "record a safety board's recommendation"
    ADMINISTER = "manage tokens"
    MONITOR = "read the service's metrics"


ALLOWED: dict[str, set[Action]] = {
    ADMIN: set(Action),
    MONITOR: {Action.MONITOR},
    "statistician": set(Action) - {Action.ADMINISTER, Action.MONITOR, Action.RECOMMEND},
    "edc": {
        Action.READ_DEFINITION,
        Action.ALLOCATE,
        Action.RECORD,
        Action.READ_ALLOCATIONS,
        Action.READ_VALUES,
    },
    "pharmacist": {Action.READ_DEFINITION, Action.READ_ALLOCATIONS, Action.READ_ARMS, Action.UNBLIND},
    "reviewer": {Action.READ_DEFINITION, Action.READ_CERTIFICATE, Action.READ_AUDIT},
    "board": {action for action in Action if action.name.startswith("READ_")} | {Action.RECOMMEND},
}


def no_such_trial() -> NotFound:
    """The same answer whether a trial is absent or another token's."""
    return NotFound("there is no such trial, or this token does not reach it")


@dataclass(frozen=True)
class Actor:
    token_id: str
    name: str
    role: str
    trials: frozenset[str] = frozenset()
    sites: tuple[str, ...] | None = None  # None: every site

    @property
    def author(self) -> Author:
        return Author(name=self.name, role=self.role, token=self.token_id)

    @property
    def is_admin(self) -> bool:
        return self.role == ADMIN

    @property
    def is_board(self) -> bool:
        return self.role == "board"

    def reaches(self, site: str | None) -> bool:
        """Whether a participant of this site is this token's to see and to change."""
        return self.sites is None or (site is not None and folded(site) in map(folded, self.sites))

    def may(self, action: Action) -> bool:
        return action in ALLOWED[self.role]

    def permit(self, action: Action, trial_id: str = "") -> "Permit":
        if trial_id and not self.is_admin and trial_id not in self.trials:
            raise no_such_trial()
        if not self.may(action):
            raise Forbidden(f"the role {self.role!r} may not {action.value}")
        return Permit(self, action, trial_id)


@dataclass(frozen=True)
class Permit:
    """Proof that the role and the token's reach were checked. Made by `Actor.permit`."""

    actor: Actor
    action: Action
    trial_id: str

    def check_stage(self, finished: bool) -> None:
        # The trail holds every outcome with its arm, which is as good as an interim analysis.
        if self.action is Action.READ_AUDIT and not finished and not self.actor.may(Action.READ_ANALYSIS):
            raise Forbidden(
                f"the role {self.actor.role!r} may read the audit trail once the trial has finished"
            )
