"""One transaction per request, under the trial's lock."""

import secrets
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from sqlalchemy.orm import Session

from app.access.roles import Permit, no_such_trial
from app.settings import Settings
from app.storage.database import Database
from app.storage.trial_row import TrialRow
from app.trials.live import LiveTrial, Postponed

T = TypeVar("T")


class Service:
    def __init__(self, settings: Settings, new_seed: Callable[[], bytes] = secrets.token_bytes) -> None:
        self.settings, self.new_seed = settings, new_seed
        self.database = Database(settings)

    def change(self, permit: Permit, work: Callable[[LiveTrial], T]) -> T:
        """Run `work` under the lock, and commit unless it raises. It may be rolled back and run once more."""
        try:
            return self._change(permit, work, None)
        except Postponed as postponed:
            key, compute = postponed.key, postponed.compute
        return self._change(permit, work, {key: compute()})

    def view(self, permit: Permit, work: Callable[[LiveTrial], T]) -> T:
        """Run `work` on a consistent snapshot. It must change nothing."""
        with self.database.read() as session:
            row = self._found(session, permit, lock=False)
            return work(LiveTrial(session, row, permit.actor, self.settings, {}))

    def _change(self, permit: Permit, work: Callable[[LiveTrial], T], ready: dict[Hashable, Any] | None) -> T:
        with self.database.write() as session:
            row = self._found(session, permit, lock=True)
            done = work(LiveTrial(session, row, permit.actor, self.settings, ready))
            row.save()
            return done

    @staticmethod
    def _found(session: Session, permit: Permit, *, lock: bool) -> TrialRow:
        row = TrialRow.read(session.connection(), permit.trial_id, lock=lock)
        if row is None:
            raise no_such_trial()
        permit.check_stage(row.finished)
        return row
