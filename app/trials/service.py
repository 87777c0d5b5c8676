"""One transaction per request, under the trial's lock."""

import secrets
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from sqlalchemy.orm import Session

from app.access.roles import Permit, no_such_trial
from app.settings import Settings
from app.storage.database import Database
from app.storage.prepared import Lookup
from app.storage.rehearsal import NeedsLock, Rehearsal
from app.storage.trial_row import TrialRow
from app.trials.live import LiveTrial, Postponed

T = TypeVar("T")


class Service:
    def __init__(self, settings: Settings, new_seed: Callable[[], bytes] = secrets.token_bytes) -> None:
        self.settings, self.new_seed = settings, new_seed
        self.database = Database(settings)

    def change(self, permit: Permit, work: Callable[[LiveTrial], T], foreseen: Sequence[Lookup] = ()) -> T:
        """Run `work` under the lock, and commit unless it raises. It may be rolled back and run again.

        If `foreseen` is all that it usually reads, it is first tried as a rehearsal.
        """
        if foreseen:
            with suppress(NeedsLock):
                return self._rehearse(permit, work, foreseen)
        try:
            return self._change(permit, work, None)
        except Postponed as postponed:
            key, compute = postponed.key, postponed.compute
        return self._change(permit, work, {key: compute()})

    def view(self, permit: Permit, work: Callable[[LiveTrial], T]) -> T:
        """Run `work` on a consistent snapshot. It must change nothing."""
        with self.database.read() as session:
            return work(self._opened(session, permit, {}))

    def _change(self, permit: Permit, work: Callable[[LiveTrial], T], ready: dict[Hashable, Any] | None) -> T:
        with self.database.write() as session:
            trial = self._opened(session, permit, ready, lock=True)
            done = work(trial)
            trial.row.save()
            return done

    def _rehearse(self, permit: Permit, work: Callable[[LiveTrial], T], foreseen: Sequence[Lookup]) -> T:
        with self.database.rehearse([TrialRow.lookup(permit.trial_id), *foreseen]) as rehearsal:
            trial = self._opened(rehearsal, permit, {})
            done = work(trial)
            trial.row.save()
            rehearsal.commit(trial.row.id, trial.revision)
            return done

    def _opened(
        self, link: Session | Rehearsal, permit: Permit, ready: dict[Hashable, Any] | None, lock: bool = False
    ) -> LiveTrial:
        row = TrialRow.read(link, permit.trial_id, lock=lock)
        if row is None:
            raise no_such_trial()
        permit.check_stage(row.finished)
        return LiveTrial(row, permit.actor, self.settings, ready)
