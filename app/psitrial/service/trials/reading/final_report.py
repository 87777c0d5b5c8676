"""Gathering a stored trial for its final report."""

from psitrial.certificates.restores import restore_text
from psitrial.clock import timestamp
from psitrial.errors import Conflict
from psitrial.records.final.documents import Filing, FinalReport
from psitrial.records.final.finished import Finished
from psitrial.records.final.report import final_report
from psitrial.service.trials.reading.exports import times_of_enrolment
from psitrial.service.trials.running.accounts import account_now
from psitrial.service.trials.running.certification import certificate_of
from psitrial.service.trials.stored import participants
from psitrial.service.trials.stored.data_lock import confirmed_lock
from psitrial.service.trials.stored.events import Wanted, search
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.trials.stored.restores import restores_of


def final_report_of(trial: LiveTrial) -> FinalReport:
    row = trial.row
    if not row.finished:
        raise Conflict("the trial has not finished, so it has no final report yet")
    certificate, times = certificate_of(trial), times_of_enrolment(trial).values()
    unblindings = search(trial.session, row.id, Wanted(["participant.unblinded"]))
    filing = Filing(
        trial=row.id,
        cut_off=timestamp(),
        data_locked_at=confirmed_lock(row),
        certificate_version=certificate.version,
        certified_at=certificate.issued_at,
        key_id=certificate.key_id,
        definition_hash=certificate.definition_hash,
        ending_reason=certificate.ending_reason or row.ending_reason,
        first_enrolled_at=min(times, default=None),
        last_enrolled_at=max(times, default=None),
        unblinded=len({event["details"]["participant"] for event in unblindings}),
        amendments=trial.amendments,
    )
    finished = Finished(
        trial.definition,
        trial.design,
        trial.look,
        certificate.result,
        account_now(trial),
        certificate.assumptions,
        # A restore may have followed the certificate.
        list(dict.fromkeys([*certificate.warnings, *map(restore_text, restores_of(row))])),
        [participant for participant in participants.everyone(trial) if not participant.is_void],
    )
    return final_report(finished, filing)
