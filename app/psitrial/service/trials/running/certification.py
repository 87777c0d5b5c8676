"""Issuing a certificate, and reading the ones that were issued."""

import json
from collections.abc import Sequence

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from psitrial.certificates import signing
from psitrial.certificates.account import account_of, flow_of
from psitrial.certificates.amendments import versions_of
from psitrial.certificates.assumptions import assumptions
from psitrial.certificates.case import FinalCase
from psitrial.certificates.data import all_closures, barred_places, block_numbers
from psitrial.certificates.documents.certificate import FORMAT, AuditHead, Bundle, Certificate, Data
from psitrial.certificates.imbalance import site_numbers
from psitrial.certificates.results import result_of
from psitrial.certificates.statements import meaning
from psitrial.certificates.warnings import final_warnings
from psitrial.clock import timestamp
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.eligibility import factors_of
from psitrial.definition.stored import digest
from psitrial.engine.problem import NOBODY
from psitrial.engine.sampling.cohort_strata import has_blocks
from psitrial.errors import Conflict, NotFound
from psitrial.records.barring import is_barred_otherwise
from psitrial.records.participant import Participant, blocks_of, engine_rows
from psitrial.service.audit.trail import SYSTEM, seal_now
from psitrial.service.jobs.attached import records_at_lock
from psitrial.service.settings import Settings
from psitrial.service.storage import tables
from psitrial.service.storage.keys import signing_key
from psitrial.service.trials.running.accounts import case_of, final_conduct
from psitrial.service.trials.stored import participants
from psitrial.service.trials.stored.backlog import backlog_of
from psitrial.service.trials.stored.integrity import check_audit, issue_entry
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.software import SOFTWARE


def issue_certificate(trial: LiveTrial, reason: str | None, at_hand: Sequence[Participant] = ()) -> None:
    row, definition, design, look = trial.row, trial.definition, trial.design, trial.look
    trial.lock_definition()
    assert row.locked_at is not None and row.rules_version is not None
    seal_now(trial.session, row)
    everyone, names = participants.everyone(trial, at_hand), definition.arm_names
    if not check_audit(trial, everyone).intact:
        # Its findings can name a participant's arm, and the caller may be blinded.
        raise Conflict(
            "this would end the trial, but what is stored differs from the audit trail, so nothing was "
            "recorded or signed; ask the statistician to run the audit check"
        )
    analysed = participants.analysed_among(trial, everyone)
    counted = [participant.counted(definition) for participant in analysed]
    data = Data.model_construct(
        arms=[names[participant.arm] for participant in analysed],
        cohorts=[participant.cohort for participant in analysed],
        sites=site_numbers([participant.site for participant in analysed]) if design.external else [],
        blocks=block_numbers(blocks_of(definition, analysed)) if has_blocks(design) else [],
        barred=barred_places([participant.barred for participant in analysed]),
        values={name: [values.get(name) for values in counted] for name in definition.endpoint_names},
        imputed=_imputed_places(definition, analysed),
        excluded=[place for place, participant in enumerate(analysed) if participant.is_excluded(definition)],
        baseline={
            name: [participant.baseline.get(name) for participant in analysed]
            for name in definition.adjusted_for
        },
    )
    looks, key, previous = trial.looks(), signing_key(trial.settings), latest_version(trial)
    later = [participant for participant in everyone if participant.sequence > row.analysed_sequence]
    conduct = final_conduct(trial, backlog_of(trial, newcomers=later))
    account = account_of(definition, design, look, conduct)
    rows = engine_rows(definition, [p for p in everyone if not p.is_void])
    result = result_of(definition, design, look, account, rows.between(0, len(analysed)))
    numbered = sum("in_enrolment_order" in participant.timing for participant in everyone)
    so_far = case_of(trial, result, account, conduct)
    case = FinalCase(
        **vars(so_far),
        everyone=rows,
        restratified=sum(p.is_restratified(definition) for p in everyone if p.stratum and not p.is_void),
        in_enrolment_order=numbered,
        amendments=len(trial.amendments),
        barred_otherwise=_barred_otherwise(trial, analysed),
    )
    ended = _ending_reason(trial)
    certificate = Certificate(
        format=FORMAT,
        trial=row.id,
        version=previous + 1,
        supersedes=previous or None,
        reason=reason if previous else ended,
        ending_reason=ended,
        issued_at=timestamp(),
        locked_at=row.locked_at,
        result=result,
        meaning=meaning(definition, design, result),
        assumptions=assumptions(case),
        warnings=final_warnings(case),
        account=account,
        flow=flow_of(definition, design, look, account, data),
        looks=looks,
        whole_cohorts=look.cohorts,
        closures=all_closures(looks, conduct.closures),
        decisions=list(conduct.decisions),
        amendments=trial.amendments,
        definition=json.loads(row.definition),
        definition_hash=digest(json.loads(row.definition)),
        rules_version=row.rules_version,
        studies=records_at_lock(trial.session, row.id, row.locked_at, definition),
        software=SOFTWARE,
        rehearsal=definition.rehearsal,
        audit=AuditHead(events=row.audit_length, head=row.audit_head),
        key_id=signing.key_id(key.public_key()),
    )
    payload = Bundle.model_construct(certificate=certificate, data=data).model_dump_json().encode()
    stored = tables.Certificate(
        trial_id=row.id,
        version=certificate.version,
        document=certificate.model_dump_json().encode(),
        payload=payload,
        signature=signing.sign(key, payload, signing.certificate_type(definition.rehearsal)),
        key_id=certificate.key_id,
        public_key=signing.public_pem(key.public_key()),
    )
    trial.session.add(stored)
    trial.audit("certificate.issued", issue_entry(stored), certificate.reason, by=SYSTEM)


def _barred_otherwise(trial: LiveTrial, people: Sequence[Participant]) -> int:
    versions = versions_of(trial.definition.locked, trial.amendments)
    if not any(map(factors_of, versions)):
        return 0
    return sum(is_barred_otherwise(versions, person) for person in people)


def _imputed_places(definition: TrialDefinition, analysed: Sequence[Participant]) -> dict[str, list[int]]:
    places: dict[str, list[int]] = {}
    for place, participant in enumerate(analysed):
        for name in participant.imputed(definition):
            places.setdefault(name, []).append(place)
    return places


def _ending_reason(trial: LiveTrial) -> str | None:
    """None if a look met the goal, or if the trial reached its size."""
    design, look, control = trial.design, trial.look, trial.design.problem.control
    if trial.row.ending_reason or look.met or trial.row.enrolled >= design.max_participants:
        return trial.row.ending_reason
    if control != NOBODY and look.withdrawn[control] and design.problem.versus.any():
        name = trial.definition.arms[control].name
        why = next(closure.reason for closure in reversed(trial.closures()) if closure.arm == name)
        return f"the control was closed: {why}"
    return None if look.contender.any() else "every candidate arm was closed"


def latest_version(trial: LiveTrial) -> int:
    table = tables.Certificate
    return trial.session.scalar(select(func.max(table.version)).where(table.trial_id == trial.row.id)) or 0


def stored_certificate(trial: LiveTrial, number: int | None = None) -> tables.Certificate:
    if not trial.row.finished:
        raise Conflict("the trial has not finished, so it has no certificate yet")
    stored = trial.session.get(tables.Certificate, (trial.row.id, number or latest_version(trial)))
    if stored is None:
        raise NotFound(f"there is no such version; use 1 to {latest_version(trial)}")
    return stored


def certificate_of(trial: LiveTrial, number: int | None = None) -> Certificate:
    return Certificate.model_validate_json(stored_certificate(trial, number).document)


def bundle_of(trial: LiveTrial, number: int | None = None) -> signing.Envelope:
    stored = stored_certificate(trial, number)
    kind = signing.certificate_type(trial.definition.rehearsal)
    return signing.envelope(stored.payload, stored.signature, stored.key_id, kind)


def public_key(settings: Settings) -> str:
    return signing.public_pem(signing_key(settings).public_key())


def past_public_key(session: Session, key_id: str) -> str:
    table = tables.Certificate
    pem = session.scalar(select(table.public_key).where(table.key_id == key_id).limit(1))
    if pem is None:
        raise NotFound("no certificate was signed with that key; use a certificate's key_id")
    return pem
