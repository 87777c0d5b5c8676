"""One transaction per request, under the trial's lock."""

import secrets
from collections.abc import Callable, Hashable
from contextlib import ExitStack
from typing import Any, TypeVar

from sqlalchemy.orm import Session

from psitrial.errors import Conflict, Invalid
from psitrial.service.access.roles import Action, Permit, no_such_trial
from psitrial.service.settings import Settings
from psitrial.service.storage import tables
from psitrial.service.storage.database import Database
from psitrial.service.trials.stored.attempts import Attempts
from psitrial.service.trials.stored.live import LiveTrial, Postponed

T = TypeVar("T")


class Service:
    def __init__(self, settings: Settings, new_seed: Callable[[], bytes] = secrets.token_bytes) -> None:
        self.settings, self.new_seed = settings, new_seed
        self.database = Database(settings)

    def change(self, permit: Permit, work: Callable[[LiveTrial], T]) -> T:
        """Run `work` under the lock, and commit unless it raises. It may be rolled back and run again."""
        attempts = Attempts()

        def attempt() -> T:
            try:
                return self._change(permit, work, attempts, None)
            except Postponed as postponed:
                key, compute = postponed.key, postponed.compute
            return self._change(permit, work, attempts, {key: compute()})

        return attempts.until_done(attempt)

    def change_service(self, work: Callable[[Session, tables.Service], T]) -> T:
        """The same, for a change that belongs to no trial, such as creating one."""
        attempts = Attempts()

        def attempt() -> T:
            with ExitStack() as lock:
                session, row = lock.enter_context(self.database.write_service())
                with attempts.yielding(lock, session):
                    return work(session, row)

        return attempts.until_done(attempt)

    def view(self, permit: Permit, work: Callable[[LiveTrial], T]) -> T:
        """Run `work` on a consistent snapshot. It must change nothing."""
        with self.database.read(permit.trial_id) as session:
            return work(self.opened(session, permit, {}))

    def _change(
        self,
        permit: Permit,
        work: Callable[[LiveTrial], T],
        attempts: Attempts,
        ready: dict[Hashable, Any] | None,
    ) -> T:
        # An emergency waits only for the change that is under way.
        queue = permit.trial_id, permit.action is Action.UNBLIND
        trial = None
        try:
            with ExitStack() as lock:
                session = lock.enter_context(self.database.write(queue))
                with attempts.yielding(lock, session):
                    return work(trial := self.opened(session, permit, ready, lock=True))
        except (Conflict, Invalid):
            if trial is not None and trial.readings:
                with self.database.write(queue) as session:
                    reopened = self.opened(session, permit, {}, lock=True)
                    for action, details in trial.readings:
                        reopened.audit(action, details)
            raise

    def opened(
        self, session: Session, permit: Permit, ready: dict[Hashable, Any] | None, lock: bool = False
    ) -> LiveTrial:
        row = session.get(tables.Trial, permit.trial_id, with_for_update=lock or None)
        if row is None:
            raise no_such_trial()
        permit.check_stage(row.finished)
        return LiveTrial(session, row, permit.actor, self.settings, ready)
