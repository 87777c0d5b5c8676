"""Failed sign-ins are slowed and audited.

Nothing is counted against an account alone, which would let a stranger lock its owner out. The count is of
one address as typed, whether or not it has an account, from one place.
"""

import ipaddress
import math
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from sqlalchemy import delete
from sqlalchemy.orm import Session

from psitrial.clock import timestamp
from psitrial.definition.phrases import counted
from psitrial.errors import Unauthenticated
from psitrial.service.access.hashing import hashed
from psitrial.service.audit.chain import Author
from psitrial.service.audit.trail import record_event
from psitrial.service.storage.database import Database
from psitrial.service.storage.tables import Failure

FREE_ATTEMPTS = 5
LONGEST_WAIT_SECONDS = 60
# From one place. After so many, only one in so many is an event, so that a stranger cannot fill the trail.
AUDITED = 100
_FORGOTTEN_AFTER = timedelta(hours=1)
_STRANGER = Author(name="someone", role="not signed in", token=None)


class Slowed(Unauthenticated):
    status, title = 429, "Too many attempts"


class Caller(NamedTuple):
    source: str  # the network address
    # A browser in which this person has signed in before. It has a count of its own, whoever is beside it.
    browser: str = ""

    @property
    def network(self) -> str:
        """One household may have a whole /64."""
        try:
            address = ipaddress.IPv6Address(self.source)
        except ValueError:
            return self.source
        return str(address.ipv4_mapped or ipaddress.IPv6Network((int(address), 64), strict=False))


def begin_attempt(database: Database, caller: Caller, email: str) -> None:
    """It is counted before the password is checked, so that attempts in parallel gain nothing."""
    key = _key(caller, email)
    # A flood that is refused takes no lock.
    with database.read() as session:
        _refuse_if_early(session.get(Failure, key))
    with database.write_service() as (session, _):
        _refuse_if_early(session.get(Failure, key))
        _count(session, key)


def forgive(session: Session, caller: Caller, email: str) -> None:
    session.execute(delete(Failure).where(Failure.key == _key(caller, email)))


def refusal(
    database: Database, caller: Caller, way: str, why: str, account: str | None = None
) -> Unauthenticated:
    """Audit a failure. An address with no account is not recorded, since it may be a mistyped password."""
    with database.write_service() as (session, service):
        count = _count(session, hashed(caller.network))
        if count <= AUDITED or count % AUDITED == 0:
            details = {"account": account, "with": way, "from": caller.source, "failures_from_there": count}
            record_event(session, service, _STRANGER, "sign_in.failed", details, why)
    return Unauthenticated(why)


def _key(caller: Caller, email: str) -> str:
    return hashed(f"{caller.browser or caller.network} {email}")


def _refuse_if_early(row: Failure | None) -> None:
    if row is None or row.count < FREE_ATTEMPTS:
        return
    wait = min(2 ** (row.count - FREE_ATTEMPTS + 1), LONGEST_WAIT_SECONDS)
    passed = (datetime.now(UTC) - datetime.fromisoformat(row.at)).total_seconds()
    # A clock that went back makes no one wait longer.
    if -wait < passed < wait:
        seconds = counted(math.ceil(wait - max(passed, 0)), "second")
        raise Slowed(f"there have been too many wrong attempts from here; try again in {seconds}")


def _count(session: Session, key: str) -> int:
    session.execute(delete(Failure).where(Failure.at < timestamp(datetime.now(UTC) - _FORGOTTEN_AFTER)))
    row = session.get(Failure, key) or Failure(key=key, count=0)
    row.count, row.at = row.count + 1, timestamp()
    session.add(row)
    return row.count
