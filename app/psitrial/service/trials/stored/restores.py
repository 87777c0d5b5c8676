"""The restores that a trial has been through. Enrolment is held until the last of them is settled."""

from pydantic import TypeAdapter

from psitrial.certificates.restores import Restore
from psitrial.service.storage.tables import Trial

_RESTORES = TypeAdapter(list[Restore])
HELD = (
    "the database has been restored from a backup, so enrolment is held; a statistician must enter the "
    "allocations that were lost, and resume the trial"
)


def restores_of(row: Trial) -> list[Restore]:
    return _RESTORES.validate_json(row.restores) if row.restores else []


def keep_restores(row: Trial, restores: list[Restore]) -> None:
    row.restores = _RESTORES.dump_json(restores).decode()


def is_held(row: Trial) -> bool:
    return any(restore.resumed_at is None for restore in restores_of(row))
