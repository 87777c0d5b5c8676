"""Uploading a file of outcomes: its preview, and then exactly what that showed."""

from collections import Counter
from itertools import groupby
from typing import Any

from fastapi import Response
from pydantic import BaseModel

from psitrial import limits
from psitrial.definition.fields import Reason
from psitrial.definition.phrases import pending_text
from psitrial.definition.values import Value, value_text
from psitrial.errors import Conflict, TooLarge
from psitrial.reports.blocks import Part, Section, Table
from psitrial.reports.presenting import moment
from psitrial.service.access.roles import Action
from psitrial.service.trials.running.outcomes import UploadOptions, UploadReply, record_file
from psitrial.service.trials.running.previews import ARM, ENROLLED_AT, ValueChange
from psitrial.service.web.frame.routing import Pages
from psitrial.service.web.frame.sessions import Seal
from psitrial.service.web.frame.visit import Visit
from psitrial.service.web.trial.base import TRIAL, trial_page
from psitrial.service.web.trial.finishing import MAY_FINISH
from psitrial.service.web.trial.kept_files import SentFile, packed, sent_file, unpacked

pages = Pages()
FORM = Section("Upload outcomes", [Part("trial/upload_form.html")], "upload", half=True)


class _Upload(BaseModel):
    reason: Reason | None = None
    in_enrolment_order: bool = False
    new_ids: bool = False
    absent_is_missing: bool = False
    censored_is_final: bool = False


@pages.get(f"{TRIAL}/upload", Action.RECORD)
def upload_page(visit: Visit) -> Response:
    return trial_page(visit, "trial/sections.html", title="Upload", sections=[FORM])


@pages.post(f"{TRIAL}/upload", Action.RECORD, form=upload_page)
def preview_upload(visit: Visit) -> Response:
    """The file goes back sealed inside the form, so that what is confirmed is what was previewed."""
    asked = visit.sent(
        _Upload, absent_is_missing="absent" in visit.fields, censored_is_final="censored" in visit.fields
    ).model_dump()
    return _preview(visit, sent_file(visit), asked)


def _preview(visit: Visit, file: SentFile, asked: dict[str, Any], is_stale: bool = False) -> Response:
    options = UploadOptions(**asked, dry_run=True)
    reply = visit.change(lambda trial: record_file(trial, file.body, file.content_type, options))
    sealed = "" if reply.refused else _seal(visit).close(packed(file, asked | {"preview": reply.preview}))
    if len(sealed) > limits.BODY_BYTES - 10_000:
        raise TooLarge("this file is too large to preview; upload it in parts, or post it to the API")
    visit.is_back = bool(reply.refused)
    shown = {"reply": reply, "name": file.name, "sealed": sealed, "is_stale": is_stale, **_tables(reply)}
    return trial_page(visit, "trial/upload.html", Conflict.status if is_stale else 200, **shown)


@pages.post(f"{TRIAL}/upload/confirm", Action.RECORD)
def confirm_upload(visit: Visit) -> Response:
    previewed = visit.fields.get("previewed", "")
    if (content := _seal(visit).open(previewed)) is None:
        raise Conflict("this preview has expired; upload the file again")
    file, options = unpacked(content)
    # No two previews are sealed alike, so each is taken once, from whichever page it is sent.
    visit.fields = {"once": previewed}
    try:
        reply = visit.once(
            UploadReply, lambda t: record_file(t, file.body, file.content_type, UploadOptions(**options))
        )
    except Conflict:
        return _preview(visit, file, options | {"preview": None}, is_stale=True)
    return trial_page(
        visit, "trial/upload.html", reply=reply, name=file.name, repeated=visit.repeated, **_tables(reply)
    )


def _tables(reply: UploadReply) -> dict[str, Any]:
    corrections = [change for change in reply.changes if change.is_correction]
    new = reply.changes[len(corrections) :]
    return {
        "moves": Counter((c.previous, c.value) for c in corrections if c.endpoint == ARM).most_common(),
        # A table for each kind, so that a thousand of one cannot bury another.
        "corrections": {
            what: Table(
                ["Participant", "Now", "Becomes"],
                [[c.participant, _shown(what, c.previous), _becomes(c)] for c in group],
                shown=10,
            )
            for what, group in groupby(corrections, lambda change: change.endpoint)
        },
        "may_finish": MAY_FINISH,
        "absent": Table(
            ["Participant", "Has no row for"],
            [[absence.participant, ", ".join(absence.endpoints)] for absence in reply.absent],
            worded=(0, 1),
            shown=10,
        ),
        "new_values": Table(
            ["Participant", "Endpoint", "Read as"],
            [[change.participant, change.endpoint, _becomes(change)] for change in new],
            worded=(0, 1),
            shown=10,
        ),
    }


def _becomes(change: ValueChange) -> str:
    so_far = None if change.value is None else value_text(change.value)
    return pending_text(so_far) if change.pending else _shown(change.endpoint, change.value)


def _shown(what: str, value: Value) -> str:
    return moment(value) if what == ENROLLED_AT and isinstance(value, str) else value_text(value)


def _seal(visit: Visit) -> Seal:
    return Seal(visit.service.settings, f"upload to {visit.permit.trial_id} by {visit.actor.id}")
