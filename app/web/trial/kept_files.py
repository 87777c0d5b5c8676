"""A file that goes back to the browser sealed in a form, so that the next step need not ask for it again."""

import json
import zlib

from app import limits
from app.errors import Conflict, Invalid, TooLarge
from app.web.frame.sessions import Seal
from app.web.frame.visit import Visit


def sent_file(visit: Visit) -> tuple[str, bytes]:
    """The name and the content of the file that was chosen, or else of the one that was kept."""
    if "file" in visit.files:
        return visit.files["file"]
    if "kept" not in visit.fields:
        raise Invalid("choose a file of outcomes")
    packed = _seal(visit).open(visit.fields["kept"])
    if packed is None:
        raise Conflict("this page has expired; upload the file again")
    name, _, body = zlib.decompress(packed).partition(b"\n")
    return json.loads(name), body


def kept(visit: Visit, name: str, body: bytes) -> str:
    sealed = _seal(visit).close(zlib.compress(json.dumps(name).encode() + b"\n" + body, 1))
    if len(sealed) > limits.BODY_BYTES * 0.9:
        raise TooLarge(
            "this file is too large for the page; use an export of fewer participants, or the command"
        )
    return sealed


def _seal(visit: Visit) -> Seal:
    return Seal(visit.service.settings, f"file for {visit.permit.trial_id} by {visit.actor.token_id}")
