"""The signatures on a trial's design. The audit trail also keeps those that an edit has voided."""

import json

from pydantic import TypeAdapter

from psitrial.certificates.amendments import RECORDS
from psitrial.certificates.approvals import hash_to_sign
from psitrial.certificates.documents.account import Approval
from psitrial.definition.stored import digest
from psitrial.service.storage.tables import Trial

UNAPPROVED = "no one can be enrolled until a second person has approved the design, on the trial's page"
_APPROVALS = TypeAdapter(list[Approval])


def approvals_of(row: Trial) -> list[Approval]:
    return _APPROVALS.validate_json(row.approvals) if row.approvals else []


def keep_approvals(row: Trial, approvals: list[Approval]) -> None:
    row.approvals = _APPROVALS.dump_json(approvals).decode()


def current_hash(row: Trial) -> str:
    return hash_to_sign(digest(json.loads(row.definition)), RECORDS.validate_json(row.amendments or "[]"))


def is_approved(row: Trial) -> bool:
    return any(latest.hash == current_hash(row) for latest in approvals_of(row)[-1:])
