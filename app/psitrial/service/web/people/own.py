"""A person's own account."""

from fastapi import Response

from psitrial.errors import Conflict
from psitrial.service.access import accounts, passwords, people, signing_in
from psitrial.service.access.accounts import AccountInfo, account_of
from psitrial.service.access.roles import Action
from psitrial.service.access.signing_in import SignedIn
from psitrial.service.web.frame.routing import Pages
from psitrial.service.web.frame.visit import Visit
from psitrial.service.web.people.base import WORDS, trial_names
from psitrial.service.web.people.welcome import chosen_password

pages = Pages()


def _own(visit: Visit) -> AccountInfo:
    if visit.actor.account is None:
        raise Conflict("you are signed in with a token, which has no account")
    with visit.service.database.read() as session:
        return account_of(people.with_id(session, visit.actor.id))


@pages.get("/account", Action.READ_DEFINITION)
def account_page(visit: Visit) -> Response:
    person = _own(visit)
    with visit.service.database.read() as session:
        trials = trial_names(session)
    shown = {"person": person, "trials": trials, "has_mail": bool(visit.service.settings.smtp_host)}
    return visit.page("people/own.html", 200, **WORDS, **shown, shortest=passwords.SHORTEST)


@pages.post("/account/notices", Action.READ_DEFINITION, form=account_page)
def choose_notices(visit: Visit) -> Response:
    _own(visit)
    is_muted = "randomisations" not in visit.fields
    visit.service.change_service(
        lambda session, service: accounts.mute_randomisations(session, service, visit.actor, is_muted)
    )
    return visit.done("/ui/account", f"You get {'no' if is_muted else 'a'} mail at each randomisation.")


@pages.post("/account/password", Action.READ_DEFINITION, form=account_page)
def change_password(visit: Visit) -> Response:
    if _own(visit).signs_in_with != "password":
        raise Conflict("you sign in through your institution, which keeps your password")
    who, old = SignedIn(visit.actor, visit.sign_in), visit.secrets.get("password", "")
    signing_in.change_password(
        visit.service.database, visit.caller(visit.sign_in), who, old, chosen_password(visit)
    )
    return visit.done("/ui/account", "Your password is changed, and your other sign-ins have ended.")
