"""The audit check: does the chain hold, and is what is stored what the chain says?"""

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
from app.trials import participants
from app.trials.certification import issue_entry
from app.trials.live import LiveTrial

_UNREADABLE = (ValueError, KeyError, TypeError, IndexError, AttributeError)


class AuditCheck(BaseModel):
    intact: bool
    events: int
    head: str
    problems: list[str]


@dataclass
class _Story:
    """What should be stored, going by the events alone."""

    definition: Any = None
    mapping: Any = field(default_factory=dict)
    people: dict[str, dict[str, Any]] = field(default_factory=dict)
    closures: list[dict[str, Any]] = field(default_factory=list)
    certificates: list[dict[str, Any]] = field(default_factory=list)
    hashes: list[str] = field(default_factory=list)

    def following(self, chain: Iterable[Mapping[str, Any]]) -> Iterator[Mapping[str, Any]]:
        for event in chain:
            yield event
            self._hear(event, event["action"], event["details"])

    def _hear(self, event: Mapping[str, Any], action: str, details: dict[str, Any]) -> None:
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


def check_audit(trial: LiveTrial) -> AuditCheck:
    row, story = trial.row, _Story()
    try:
        broken = first_break(story.following(events(trial.session, row.id)), row.audit_length, row.audit_head)
    except _UNREADABLE:
        broken = f"event {len(story.hashes) + 1}, or the one before it, cannot be read"
    if broken is None and len(story.hashes) > row.audit_length:
        broken = f"event {row.audit_length + 1} was not written by the service"
    problems = [broken] if broken else []
    try:
        problems = problems or list(_discrepancies(trial, story))
    except _UNREADABLE:
        problems = ["a stored participant, closure or certificate cannot be read"]
    listed = problems[: limits.LISTED_FAULTS]
    return AuditCheck(intact=not problems, events=row.audit_length, head=row.audit_head, problems=listed)


def _discrepancies(trial: LiveTrial, story: _Story) -> Iterator[str]:
    if json.loads(trial.row.definition) != story.definition:
        yield "the stored definition differs from the trail"
    if json.loads(trial.row.mapping) != story.mapping:
        yield "the stored mapping differs from the trail"
    if [closure.model_dump(exclude={"by", "at"}) for closure in trial.closures()] != story.closures:
        yield "the stored closures of arms differ from the trail"

    names, everyone = trial.definition.arm_names, participants.after(trial, 0)
    for participant in everyone:
        stored = participants.enrolment_entry(participant, names) | {
            "state": participant.state,
            "values": participant.values,
        }
        told = story.people.pop(participant.id, None)
        if told is None:
            yield f"participant {quoted(participant.id)} is stored, and not in the trail"
        elif differing := [key for key in stored if stored[key] != told[key]]:
            yield f"participant {quoted(participant.id)} differs from the trail in: {', '.join(differing)}"
    for name in story.people:
        yield f"participant {quoted(name)} is in the trail, and not stored"
    if not participants.agree_with_look(trial, participants.analysed_among(trial, everyone)):
        yield "the running sums of the latest look are not those of the stored participants"

    table = tables.Certificate
    issued = list(
        trial.session.scalars(select(table).where(table.trial_id == trial.row.id).order_by(table.version))
    )
    if [issue_entry(certificate) for certificate in issued] != story.certificates:
        yield "the stored certificates differ from the trail"
    for certificate in issued:
        signed = json.loads(certificate.document)["audit"]
        if story.hashes[signed["events"] - 1 : signed["events"]] != [signed["head"]]:
            yield f"the trail is not the one that certificate {certificate.version} signed"
