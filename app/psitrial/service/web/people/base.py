"""Roles and accounts in the clinic's words, and the inputs that their forms share."""

from collections.abc import Callable
from typing import Any, TypeVar

from fastapi import Response
from sqlalchemy import select
from sqlalchemy.orm import Session

from psitrial.errors import Fault, Invalid
from psitrial.service.access import links
from psitrial.service.api.routing import public_url
from psitrial.service.notices.invitations import mail_link
from psitrial.service.storage.tables import SERVICE, Service, Trial
from psitrial.service.web.frame.visit import Visit

T = TypeVar("T")
# Each role's name, and what it does.
ROLES = {
    "investigator": (
        "Investigator",
        "Randomises, enters values, and can unblind one participant in an emergency. "
        "One who has every site can approve the design.",
    ),
    "edc": ("Site staff or EDC", "Randomises and enters values."),
    "data-manager": (
        "Data manager",
        "Uploads, corrects and exports values without arms, and locks the data.",
    ),
    "monitor": ("Monitor", "Reads and exports values without arms, and changes nothing."),
    "reviewer": (
        "Reviewer",
        "Reads the design, and the result and the audit trail once the trial has finished.",
    ),
    "pharmacist": ("Pharmacist (unblinded)", "Reads the arms in order to dispense, and no values."),
    "board": ("Safety board (unblinded)", "Reads everything, and records recommendations."),
    "statistician": ("Statistician (unblinded)", "Designs and steers the trial, and manages its people."),
}
WORDS: dict[str, Any] = {
    "roles": {role: name for role, (name, _) in ROLES.items()},
    "duties": list(ROLES.values()),
    "standings": {
        "member": "Only their roles on trials",
        "designer": "May also design new trials",
        "administrator": "Administrator",
    },
    "statuses": {
        "invited": "Invited",
        "needs-link": "Needs a new link",
        "active": "Active",
        "suspended": "Suspended by a restore",
        "removed": "Removed",
    },
}


def trial_names(session: Session) -> dict[str, str]:
    """By id, newest first."""
    return {
        row.id: row.name
        for row in session.execute(select(Trial.id, Trial.name).order_by(Trial.created_at.desc()))
    }


def sites_typed(visit: Visit) -> list[str] | None:
    return [line for line in visit.fields.get("sites", "").splitlines() if line.strip()] or None


def beside_inputs(work: Callable[[], T]) -> T:
    """A fault in one item of a list is shown beside the list's one input."""
    try:
        return work()
    except Invalid as error:
        placed = [
            Fault(fault.message, fault.field and fault.field.partition("[")[0]) for fault in error.faults
        ]
        raise Invalid(placed or error.detail) from None


def once_with_secret(
    visit: Visit, work: Callable[[Session, Service], tuple[str, str | None]]
) -> tuple[str, str | None]:
    """`work` gives a name and perhaps a secret. Only the name is stored, so a reload gets an empty secret."""
    made: list[str | None] = [""]

    def keep(session: Session) -> tuple[str, bool]:
        name, made[0] = work(session, session.get_one(Service, SERVICE))
        return name, made[0] is not None

    name, has_secret = visit.once_in_service(tuple[str, bool], keep)
    return name, made[0] if has_secret else None


def once_with_link(
    visit: Visit, work: Callable[[Session, Service], tuple[str, str | None]]
) -> tuple[str, str | None]:
    """The same for the key of a link, which is also mailed."""

    def mailing(session: Session, service: Service) -> tuple[str, str | None]:
        name, key = work(session, service)
        if key:
            mail_link(session, visit.service.settings, key)
        return name, key

    return once_with_secret(visit, mailing)


def link_page(visit: Visit, name: str, key: str, back: str) -> Response:
    link = key and links.address(public_url(visit.request), key)
    shown = {"name": name, "secret": link, "back": back, "is_mailed": bool(visit.service.settings.smtp_host)}
    return visit.page("people/handover.html", 200, kind="link", days=links.LIFETIME.days, **shown)
