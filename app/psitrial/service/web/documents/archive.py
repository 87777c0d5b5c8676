"""A finished trial's archive: all that a sponsor must keep, as it stood at one moment."""

import json
from collections.abc import Callable
from functools import partial

from fastapi import Response

from psitrial.certificates import archive
from psitrial.errors import Conflict
from psitrial.reports.final.document import as_pdf, as_word
from psitrial.service.access.roles import Action, Permit
from psitrial.service.api.ending import TAG
from psitrial.service.api.routing import Called, new_router, rule
from psitrial.service.audit.trail import events
from psitrial.service.storage.keys import signing_key
from psitrial.service.trials.reading import exports
from psitrial.service.trials.reading.analysis import served_certificate
from psitrial.service.trials.reading.dictionary import deviations_csv, dictionary_csv
from psitrial.service.trials.running.certification import bundle_of, latest_version, stored_certificate
from psitrial.service.trials.stored import participants
from psitrial.service.trials.stored.data_lock import confirmed_lock
from psitrial.service.trials.stored.integrity import check_audit
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.trials.stored.service import Service
from psitrial.service.trials.stored.unblinding import note_arms_read
from psitrial.service.web.documents import certificates
from psitrial.service.web.documents.final_report import shown_of
from psitrial.service.web.documents.protocol import pages as protocol
from psitrial.service.web.frame.routing import Pages
from psitrial.service.web.frame.visit import Visit, download
from psitrial.service.web.trial.base import TRIAL
from psitrial.text import REHEARSAL

pages = Pages()
router = new_router(TAG)
# A document is drawn later, when the database has been let go.
Content = str | Callable[[], bytes]


class ZipResponse(Response):
    media_type = "application/zip"


def _note_export(trial: LiveTrial) -> None:
    if not trial.row.finished:
        raise Conflict("the trial has not finished, so it has no archive yet")
    trial.audit("data.exported", {"export": "archive"})
    note_arms_read(trial, {p.id: p.sequence for p in participants.everyone(trial)}, "the archive")


def _gathered(trial: LiveTrial) -> tuple[archive.Manifest, dict[str, Content]]:
    row, definition = trial.row, trial.definition
    if not check_audit(trial).intact:
        raise Conflict(
            "what is stored differs from the audit trail, so nothing was signed; run the audit check"
        )
    shown, trail = shown_of(trial), list(events(trial.session, row.id))
    earlier = range(1, latest_version(trial))
    files: dict[str, Content] = {
        "definition.json": json.dumps(json.loads(row.definition), indent=2, ensure_ascii=False),
        "amendments.json": json.dumps([each.model_dump() for each in trial.amendments], indent=2),
        "protocol.docx": partial(protocol.as_word, *protocol.gathered(trial)),
        "data/dictionary.csv": dictionary_csv(definition, participants.everyone(trial)),
        "data/allocations.csv": exports.allocations_csv(trial),
        "data/outcomes.csv": exports.outcomes_csv(trial),
        "data/deviations.csv": deviations_csv(trial),
        "audit/trail.jsonl": "".join(f"{json.dumps(dict(event), ensure_ascii=False)}\n" for event in trail),
        "audit/audit.csv": exports.events_csv(trail),
        "reports/final.pdf": partial(as_pdf, shown),
        "reports/final.docx": partial(as_word, shown),
        "reports/final.json": shown.report.model_dump_json(indent=2),
        "reports/looks.csv": exports.looks_csv(trial),
        "certificate/certificate.pdf": partial(certificates.as_pdf, definition, served_certificate(trial)),
        archive.BUNDLE: bundle_of(trial).model_dump_json(),
        archive.CERTIFICATE_KEY: stored_certificate(trial).public_key,
        **{f"certificate/superseded/bundle-{n}.json": bundle_of(trial, n).model_dump_json() for n in earlier},
    }
    if definition.rehearsal:
        files["REHEARSAL.txt"] = f"{REHEARSAL}\n"
    assert shown.report.filing is not None
    made_at = shown.report.filing.cut_off
    return archive.Manifest(trial=row.id, made_at=made_at, data_locked_at=confirmed_lock(row)), files


def _archive(service: Service, permit: Permit) -> Response:
    service.change(permit, _note_export)
    manifest, contents = service.view(permit, _gathered)
    files = {name: each.encode() if isinstance(each, str) else each() for name, each in contents.items()}
    name = f"{'' if manifest.data_locked_at else 'draft-'}archive-{permit.trial_id}.zip"
    return download(
        archive.packed(manifest, files, signing_key(service.settings)), ZipResponse.media_type, name
    )


@pages.get(f"{TRIAL}/archive.zip", Action.READ_ANALYSIS)
def download_archive(visit: Visit) -> Response:
    return _archive(visit.service, visit.permit)


@router.get(f"{TRIAL}/archive.zip", response_class=ZipResponse, openapi_extra=rule(Action.READ_ANALYSIS))
def read_archive(call: Called) -> Response:
    """The definition, protocol, data, audit trail, reports and bundle, under a signed list of hashes.

    `psitrial verify` checks it. The export is an audited event. 409 until the trial has finished.
    """
    return _archive(call.service, call.permit)
