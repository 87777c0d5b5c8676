"""The audit check: does the chain hold, and is what is stored what the chain says?"""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel
from sqlalchemy import select

from app import limits
from app.audit.chain import first_break
from app.audit.trail import events
from app.errors import quoted
from app.storage import tables
from app.trials.stored import participants
from app.trials.stored.live import LiveTrial

_UNREADABLE = (ValueError, KeyError, TypeError, IndexError, AttributeError)


class AuditCheck(BaseModel):
    intact: bool
    events: int
    head: str
    problems: list[str]


@dataclass
class _Expected:
    """What should be stored, going by the events alone."""

    definition: Any = None
    mapping: Any = field(default_factory=dict)
    people: dict[str, dict[str, Any]] = field(default_factory=dict)
    closures: list[dict[str, Any]] = field(default_factory=list)
    certificates: list[dict[str, Any]] = field(default_factory=list)
    hashes: list[str] = field(default_factory=list)

    def replaying(self, chain: Iterable[Mapping[str, Any]]) -> Iterator[Mapping[str, Any]]:
        for event in chain:
            yield event
            self._apply(event, event["action"], event["details"])

    def _apply(self, event: Mapping[str, Any], action: str, details: dict[str, Any]) -> None:
        self.hashes.append(event["hash"])
        if action in ("trial.created", "trial.replaced"):
            self.definition, self.closures = details["definition"], []
        elif action == "mapping.changed":
            self.mapping = details["mapping"]
        elif action == "participants.enrolled":
            for entry in details["enrolled"]:
                self.people[entry["participant"]] = entry | {"state": "enrolled", "values": {}}
        elif action in ("outcomes.recorded", "participant.withdrawn"):
            for change in details["changes"]:
                person = self.people[change["participant"]]
                person["values"] |= change["values"]
                person["arm"] = change.get("arm", person["arm"])
                person["state"] = "withdrawn" if action == "participant.withdrawn" else person["state"]
        elif action == "participant.voided":
            self.people[details["participant"]]["state"] = "void"
        elif action in ("arm.closed", "arm.reopened") and details["cause"] != "infeasible":
            self.closures.append(details | {"action": action.removeprefix("arm."), "reason": event["reason"]})
        elif action == "certificate.issued":
            self.certificates.append(details)


def issue_entry(stored: tables.Certificate) -> dict[str, Any]:
    return {
        "version": stored.version,
        "key_id": stored.key_id,
        "document_sha256": hashlib.sha256(stored.document).hexdigest(),
        "payload_sha256": hashlib.sha256(stored.payload).hexdigest(),
    }


def check_audit(trial: LiveTrial) -> AuditCheck:
    row, expected = trial.row, _Expected()
    try:
        fault = first_break(
            expected.replaying(events(trial.session, row.id)), row.audit_length, row.audit_head
        )
    except _UNREADABLE:
        fault = f"event {len(expected.hashes) + 1}, or the one before it, cannot be read"
    if fault is None and len(expected.hashes) > row.audit_length:
        fault = f"event {row.audit_length + 1} was not written by the service"
    problems = [fault] if fault else []
    try:
        problems = problems or list(_discrepancies(trial, expected))
    except _UNREADABLE:
        problems = ["a stored participant, closure or certificate cannot be read"]
    listed = problems[: limits.LISTED_FAULTS]
    return AuditCheck(intact=not problems, events=row.audit_length, head=row.audit_head, problems=listed)


def _discrepancies(trial: LiveTrial, expected: _Expected) -> Iterator[str]:
    if json.loads(trial.row.definition) != expected.definition:
        yield "the stored definition differs from the trail"
    if json.loads(trial.row.mapping) != expected.mapping:
        yield "the stored mapping differs from the trail"
    if [closure.model_dump(exclude={"by", "at"}) for closure in trial.closures()] != expected.closures:
        yield "the stored closures of arms differ from the trail"

    names, everyone = trial.definition.arm_names, participants.after(trial, 0)
    for participant in everyone:
        stored = participants.enrolment_entry(participant, names) | {
            "state": participant.state,
            "values": participant.values,
        }
        audited = expected.people.pop(participant.id, None)
        if audited is None:
            yield f"participant {quoted(participant.id)} is stored, and not in the trail"
        elif differing := [key for key in stored if stored[key] != audited[key]]:
            yield f"participant {quoted(participant.id)} differs from the trail in: {', '.join(differing)}"
    for name in expected.people:
        yield f"participant {quoted(name)} is in the trail, and not stored"
    if not participants.agree_with_look(trial, participants.analysed_among(trial, everyone)):
        yield "the running sums of the latest look are not those of the stored participants"

    table = tables.Certificate
    issued = list(
        trial.session.scalars(select(table).where(table.trial_id == trial.row.id).order_by(table.version))
    )
    if [issue_entry(certificate) for certificate in issued] != expected.certificates:
        yield "the stored certificates differ from the trail"
    for certificate in issued:
        signed = json.loads(certificate.document)["audit"]
        if expected.hashes[signed["events"] - 1 : signed["events"]] != [signed["head"]]:
            yield f"the trail is not the one that certificate {certificate.version} signed"
