"""An upload in two steps, where the second does what the first showed or nothing."""

from dataclasses import replace

from app.design.stored import digest
from app.errors import Conflict
from app.trials.running.outcomes import UploadOptions, UploadReply, record_file
from app.trials.stored.live import LiveTrial


def preview_file(
    trial: LiveTrial, body: bytes, content_type: str, options: UploadOptions
) -> tuple[UploadReply, str]:
    """What the file would do, and the fingerprint that `confirm_file` wants."""
    reply = record_file(trial, body, content_type, replace(options, dry_run=True))
    return reply, _fingerprint(trial, reply)


def confirm_file(
    trial: LiveTrial, body: bytes, content_type: str, options: UploadOptions, previewed: str
) -> UploadReply:
    reply = record_file(trial, body, content_type, options)
    # A second press of the button changes nothing, and is no fault.
    if (reply.recorded or reply.enrolled) and _fingerprint(trial, reply) != previewed:
        raise Conflict("the trial has changed since the preview, so nothing was recorded; preview it again")
    return reply


def _fingerprint(trial: LiveTrial, reply: UploadReply) -> str:
    counts = reply.model_dump(include={"recorded", "unchanged", "corrected", "enrolled"})
    return digest([trial.row.id, trial.row.definition, trial.row.mapping, counts])
