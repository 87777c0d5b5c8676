"""The forms that change a running trial."""

import json
import zlib

from fastapi import Response
from pydantic import BaseModel

from app import limits
from app.access.roles import Action
from app.design.fields import Reason
from app.errors import Conflict, Invalid, TooLarge, UnsupportedType
from app.intake.files import media_type_of
from app.trials.running import conduct
from app.trials.running.allocation import Allocation
from app.trials.running.conduct import ArmRequest, CloseRequest, ParticipantRequest
from app.trials.running.outcomes import UploadOptions
from app.trials.running.previews import confirm_file, preview_file
from app.web.frame.routing import Pages
from app.web.frame.sessions import Seal
from app.web.frame.visit import Visit
from app.web.trial.base import TRIAL, heading
from app.web.trial.kept_files import sent_file

pages = Pages()


class _Upload(BaseModel):
    reason: Reason | None = None
    in_enrolment_order: bool = False


@pages.post(f"{TRIAL}/upload", Action.RECORD)
def preview_upload(visit: Visit) -> Response:
    """The file goes back sealed inside the form, so that what is confirmed is what was previewed."""
    head = visit.view(heading)
    try:
        (name, body), options = sent_file(visit), visit.sent(_Upload).model_dump()
        media_type = media_type_of(name)
        reply, fingerprint = visit.view(lambda t: preview_file(t, body, media_type, UploadOptions(**options)))
        label = json.dumps([name, options, fingerprint]).encode()
        sealed = "" if reply.refused else _seal(visit).close(zlib.compress(label + b"\n" + body, 1))
        if len(sealed) > limits.BODY_BYTES - 10_000:
            raise TooLarge("this file is too large to preview; upload it in parts, or post it to the API")
    except (Invalid, UnsupportedType, TooLarge) as error:
        return visit.page("trial/upload.html", error.status, **head, error=error, reply=None)
    return visit.page("trial/upload.html", **head, error=None, reply=reply, name=name, sealed=sealed)


@pages.post(f"{TRIAL}/upload/confirm", Action.RECORD)
def confirm_upload(visit: Visit) -> Response:
    packed = _seal(visit).open(visit.fields.get("previewed", ""))
    if packed is None:
        raise Conflict("this preview has expired; upload the file again")
    label, _, body = zlib.decompress(packed).partition(b"\n")
    name, options, fingerprint = json.loads(label)
    reply = visit.change(
        lambda trial: confirm_file(trial, body, media_type_of(name), UploadOptions(**options), fingerprint)
    )
    return visit.page("trial/upload.html", **visit.view(heading), error=None, reply=reply, name=name)


def _seal(visit: Visit) -> Seal:
    return Seal(visit.service.settings, f"upload to {visit.permit.trial_id} by {visit.actor.token_id}")


@pages.post(f"{TRIAL}/arms/close", Action.STEER)
def close_arm(visit: Visit) -> Response:
    visit.once(conduct.ArmState, lambda trial: conduct.set_arm(trial, visit.sent(ArmRequest), "closed"))
    return visit.done(visit.trial_page, "The arm is closed.")


@pages.post(f"{TRIAL}/arms/reopen", Action.STEER)
def reopen_arm(visit: Visit) -> Response:
    visit.once(conduct.ArmState, lambda trial: conduct.set_arm(trial, visit.sent(ArmRequest), "reopened"))
    return visit.done(visit.trial_page, "The arm is open again.")


@pages.post(f"{TRIAL}/close", Action.STEER)
def end_enrolment(visit: Visit) -> Response:
    request = visit.sent(CloseRequest, wait="now" not in visit.fields)
    visit.once(conduct.TrialState, lambda trial: conduct.close_trial(trial, request))
    return visit.done(visit.trial_page, "Enrolment has ended.")


@pages.post(f"{TRIAL}/participants/unblind", Action.UNBLIND)
def unblind(visit: Visit) -> Response:
    request = visit.sent(ParticipantRequest)
    allocation = visit.once(Allocation, lambda trial: conduct.unblind(trial, request))
    return visit.page("trial/unblinded.html", **visit.view(heading), allocation=allocation)
