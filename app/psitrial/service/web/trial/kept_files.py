"""A file that goes back to the browser sealed in a form, so that the next step need not ask for it again."""

import json
import zlib
from typing import Any, NamedTuple

from psitrial import limits
from psitrial.errors import Conflict, Invalid, TooLarge
from psitrial.intake.files import media_type_of
from psitrial.service.web.frame.sessions import Seal
from psitrial.service.web.frame.visit import Visit


class SentFile(NamedTuple):
    name: str
    content_type: str
    body: bytes


def sent_file(visit: Visit, wanted: str = "a file of outcomes") -> SentFile:
    """The file that was chosen, or else the one that was kept."""
    if "file" in visit.files:
        name, body = visit.files["file"]
        return SentFile(name, media_type_of(name, visit.fields.get("charset")), body)
    if "kept" not in visit.fields:
        raise Invalid(f"choose {wanted}")
    content = _seal(visit).open(visit.fields["kept"])
    if content is None:
        raise Conflict("this page has expired; upload the file again")
    return unpacked(content)[0]


def packed(file: SentFile, options: dict[str, Any]) -> bytes:
    return zlib.compress(json.dumps([file.name, file.content_type, options]).encode() + b"\n" + file.body, 1)


def unpacked(content: bytes) -> tuple[SentFile, dict[str, Any]]:
    label, _, body = zlib.decompress(content).partition(b"\n")
    name, content_type, options = json.loads(label)
    return SentFile(name, content_type, body), options


def kept(visit: Visit, file: SentFile) -> str:
    sealed = _seal(visit).close(packed(file, {}))
    if len(sealed) > limits.BODY_BYTES * 0.9:
        raise TooLarge(
            "this file is too large for the page; use an export of fewer participants, or the command"
        )
    return sealed


def _seal(visit: Visit) -> Seal:
    return Seal(visit.service.settings, f"file for {visit.permit.trial_id} by {visit.actor.id}")
