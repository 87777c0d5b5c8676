"""The pages of notices: the administrator's, with the webhooks, and each trial's."""

from typing import Any

from fastapi import Response
from sqlalchemy.orm import Session

from psitrial.definition.phrases import counted
from psitrial.errors import Fault, Invalid
from psitrial.service.access.roles import Action
from psitrial.service.notices import undelivered, webhooks
from psitrial.service.notices.kinds import title_of
from psitrial.service.notices.webhooks import NewWebhook
from psitrial.service.storage.tables import Service
from psitrial.service.web.frame.confirming import Question, confirm
from psitrial.service.web.frame.routing import Pages
from psitrial.service.web.frame.visit import Visit
from psitrial.service.web.people.base import WORDS, beside_inputs, once_with_secret, sites_typed, trial_names
from psitrial.service.web.trial.base import TRIAL, trial_page

pages = Pages()
_ALL, _OF_TRIAL = "/notices", f"{TRIAL}/people/notices"


def _here(visit: Visit) -> str:
    return "/ui" + (_OF_TRIAL.format(trial_id=visit.permit.trial_id) if visit.permit.trial_id else _ALL)


def _shown(visit: Visit) -> dict[str, Any]:
    with visit.service.database.read() as session:
        return WORDS | {
            "failed": undelivered.undelivered(session, visit.permit),
            "webhooks": webhooks.list_webhooks(session, visit.permit.trial_id),
            "trials": trial_names(session),
            "title_of": title_of,
            "notices": _here(visit),
            "mail_from": visit.service.settings.smtp_host and visit.service.settings.mail_from,
        }


@pages.get(_ALL, Action.ADMINISTER)
def notices_page(visit: Visit) -> Response:
    return visit.page("people/notices.html", **_shown(visit), chosen=visit.asked("trial"))


@pages.get(_OF_TRIAL, Action.MANAGE_PEOPLE)
def trial_notices_page(visit: Visit) -> Response:
    return trial_page(visit, "people/trial_notices.html", **_shown(visit))


@pages.post(f"{_ALL}/resend", Action.ADMINISTER)
@pages.post(f"{_OF_TRIAL}/resend", Action.MANAGE_PEOPLE)
def resend(visit: Visit) -> Response:
    done = visit.service.change_service(lambda session, _: undelivered.resend(session, visit.permit))
    said = f"Sending {counted(done.notices, 'notice')} again. Any that fails will come back to this page."
    return visit.done(_here(visit), said)


@pages.post(f"{_ALL}/discard", Action.ADMINISTER, form=notices_page)
@pages.post(f"{_OF_TRIAL}/discard", Action.MANAGE_PEOPLE, form=trial_notices_page)
def discard(visit: Visit) -> Response:
    def work(session: Session, _: Service) -> str:
        notices = counted(undelivered.discard(session, visit.permit).notices, "notice")
        warning = "They will never be sent. Tell their recipients in another way what they need to know."
        confirm(visit, Question(f"Discard {notices}?", "Discard", "", (), [warning]))
        return notices

    return visit.done(_here(visit), f"Discarded {visit.service.change_service(work)}.")


@pages.post(f"{_ALL}/webhooks", Action.ADMINISTER, form=notices_page)
def add_webhook(visit: Visit) -> Response:
    def work(session: Session, service: Service) -> tuple[str, str | None]:
        request = visit.sent(NewWebhook, sites=sites_typed(visit))
        if (trial_id := visit.fields.get("trial", "")) not in trial_names(session):
            raise Invalid(Fault("choose a trial", "trial"))
        return request.name, webhooks.add(session, service, visit.actor, trial_id, request).secret

    name, secret = beside_inputs(lambda: once_with_secret(visit, work))
    return visit.page(
        "people/handover.html", kind="signing secret", name=name, secret=secret, back=_here(visit)
    )


@pages.post(f"{_ALL}/webhooks/{{webhook_id}}/remove", Action.ADMINISTER, form=notices_page)
def remove_webhook(visit: Visit) -> Response:
    def work(session: Session, service: Service) -> str:
        name = webhooks.remove(session, service, visit.actor, visit.request.path_params["webhook_id"]).name
        warning = "It gets no more notices, not even those that are waiting for it."
        confirm(visit, Question(f"Remove the webhook of {name}?", "Remove it", "", (), [warning]))
        return name

    return visit.done(_here(visit), f"The webhook of {visit.service.change_service(work)} is removed.")


@pages.post(f"{_ALL}/webhooks/{{webhook_id}}/confirm", Action.ADMINISTER)
def confirm_webhook(visit: Visit) -> Response:
    webhook_id = visit.request.path_params["webhook_id"]
    webhook = visit.service.change_service(
        lambda session, service: webhooks.confirm(session, service, visit.actor, webhook_id)
    )
    return visit.done(_here(visit), f"The webhook of {webhook.name} is confirmed.")
