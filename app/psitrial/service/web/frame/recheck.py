"""A step for which someone who is signed in proves again who they are, as for a signature."""

from collections.abc import Mapping
from typing import Literal

from fastapi import Response

from psitrial.errors import Forbidden, Invalid, Unauthenticated
from psitrial.service.access import people, signing_in
from psitrial.service.access.provider import Identity
from psitrial.service.web.frame.confirming import Question, Unconfirmed
from psitrial.service.web.frame.departing import depart, kept_form, resend
from psitrial.service.web.frame.sessions import Seal
from psitrial.service.web.frame.visit import Visit

_PROOF_SECONDS = 300


class _Unproven(Unconfirmed):
    def __init__(self, question: Question, by_provider: bool, fault: str = "") -> None:
        super().__init__(question)
        self.by_provider, self.fault = by_provider, fault

    def page(self, visit: Visit) -> Response:
        provider = self.by_provider and visit.service.settings.oidc_name
        return self._asked(visit, "recheck.html", provider=provider, fault=self.fault)


class _Departing(Unconfirmed):
    def page(self, visit: Visit) -> Response:
        return depart(
            visit, {"recheck": _claim(visit, self.question), "person": visit.actor.id}, kept_form(visit)
        )


def recheck(visit: Visit, question: Question) -> Literal["password", "provider"]:
    """As `confirm`, and the answer must come with their password, or a fresh sign-in at the provider.

    It writes to the service's trail, so call it before the change, and never inside it. Put in the question
    whatever is being signed, and check within the change that this still stands.
    """
    if visit.actor.account is None:
        raise Forbidden("this step needs a person's own account, and not a token")
    with visit.service.database.read() as session:
        by_provider = people.with_id(session, visit.actor.id).subject is not None
    if not question.is_answered(visit):
        raise _Unproven(question, by_provider)
    if by_provider:
        if _proofs(visit).unpack(visit.fields.get("rechecked", ""), _PROOF_SECONDS) != _claim(
            visit, question
        ):
            raise _Departing(question)
        return "provider"
    if not (password := visit.secrets.get("password")):
        raise _Unproven(question, by_provider)
    try:
        signing_in.recheck_password(
            visit.service.database, visit.caller(visit.sign_in), visit.actor, password
        )
    except Invalid as error:
        raise _Unproven(question, by_provider, error.faults[0].message) from None
    return "password"


def back_from_provider(visit: Visit, identity: Identity, purpose: Mapping[str, str]) -> Response:
    try:
        signing_in.recheck_provider(visit.service.database, visit.caller(), identity, purpose["person"])
    except Unauthenticated as error:
        raise Forbidden(f"{error.detail}, so nothing was done") from None
    if page := resend(visit, purpose["kept"], {"rechecked": _proofs(visit).pack(purpose["recheck"])}):
        return page
    raise Forbidden("this form has expired; fill it in again")


def _claim(visit: Visit, question: Question) -> str:
    """A proof is good only for this question, at this address, in this sign-in."""
    return _proofs(visit).mark(f"{visit.sign_in} {visit.request.url.path} {question.answer}")


def _proofs(visit: Visit) -> Seal:
    return Seal(visit.service.settings, "recheck")
