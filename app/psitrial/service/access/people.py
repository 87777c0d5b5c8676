"""A person's account as it is stored, and as the rest of the service sees it."""

import json
import re
import secrets
from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from psitrial.clock import timestamp
from psitrial.errors import NotFound
from psitrial.service.access.roles import Account, Actor, Grant
from psitrial.service.storage.tables import Person

Status = Literal["invited", "needs-link", "active", "suspended", "removed"]
_ADDRESS = re.compile(r"[\w.!#$%&'*+/=?^`{|}~-]{1,64}@[a-z\d-]{1,63}(\.[a-z\d-]{1,63}){0,8}", re.ASCII | re.I)


def address_of(typed: str) -> str | None:
    """An email address as it is stored, if this is one."""
    return typed.strip().lower() if _ADDRESS.fullmatch(typed.strip()) else None


def _checked_address(typed: str) -> str:
    if (address := address_of(typed)) is None:
        raise ValueError("must be an email address, such as name@example.org")
    return address


Email = Annotated[str, Field(max_length=254), AfterValidator(_checked_address)]


class PersonInfo(BaseModel):
    id: str
    name: str
    email: str
    status: Status = Field(description="`needs-link`: they cannot sign in, and have no link that works.")
    invited_by: str | None = Field(description="Who was given their latest link, to hand over.")


def info_of(person: Person) -> PersonInfo:
    fields = {name: getattr(person, name) for name in ("id", "name", "email", "invited_by")}
    return PersonInfo(**fields, status=status_of(person))


def status_of(person: Person) -> Status:
    if person.removed_at or person.suspended_at:
        return "removed" if person.removed_at else "suspended"
    if person.password or person.subject:
        return "active"
    return "invited" if (person.link_expires_at or "") > timestamp() else "needs-link"


def new_person(session: Session, name: str, email: str) -> Person:
    person = Person(
        id=secrets.token_hex(8), name=name, email=email, standing="member", roles="{}", created_at=timestamp()
    )
    session.add(person)
    return person


def with_address(session: Session, email: str | None) -> Person | None:
    return session.scalar(select(Person).where(Person.email == (email or "")))


def has_accounts(session: Session) -> bool:
    return session.scalar(select(Person.id).limit(1)) is not None


def with_id(session: Session, person_id: str) -> Person:
    if (person := session.get(Person, person_id)) is None:
        raise NotFound("there is no such person")
    return person


def grants_of(person: Person) -> dict[str, Grant]:
    stored = json.loads(person.roles).items()
    return {trial: Grant(role, sites and tuple(sites)) for trial, (role, sites) in stored}


def keep_grants(person: Person, grants: Mapping[str, Grant]) -> None:
    person.roles = json.dumps(grants, sort_keys=True)


def actor_of(person: Person) -> Actor:
    account = Account(person.email, person.standing, grants_of(person))
    return Actor(person.id, person.name, person.standing, account=account)


def named(person: Person) -> dict[str, str]:
    """For an event's details."""
    return {"name": person.name, "account": person.email}
