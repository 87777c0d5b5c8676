"""The pauses of a trial's enrolment. Each is of the whole trial or of one site."""

from pydantic import TypeAdapter

from psitrial.certificates.documents.account import Pause
from psitrial.definition.ids import loose
from psitrial.service.storage.tables import Trial

PAUSED, RESUMED = "enrolment.paused", "enrolment.resumed"
_PAUSES = TypeAdapter(list[Pause])


def pauses_of(row: Trial) -> list[Pause]:
    return _PAUSES.validate_json(row.pauses) if row.pauses else []


def keep_pauses(row: Trial, pauses: list[Pause]) -> None:
    row.pauses = _PAUSES.dump_json(pauses).decode()


def in_force(row: Trial) -> dict[str | None, Pause]:
    """By `place`."""
    return {place(pause.site): pause for pause in pauses_of(row) if pause.resumed_at is None}


def place(site: str | None) -> str | None:
    """The same for each spelling of a site, as its stratum is. None is the whole trial."""
    return None if site is None else loose(site)


def is_paused(row: Trial, site: str | None = None) -> bool:
    return not in_force(row).keys().isdisjoint({None, place(site)})
