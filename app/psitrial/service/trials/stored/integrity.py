"""The audit check: does the chain hold, and is what is stored what the chain says?"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sqlalchemy import select

from psitrial.definition.ids import likeness
from psitrial.errors import quoted
from psitrial.records.participant import Participant
from psitrial.service.audit.check import AuditCheck, check_chain
from psitrial.service.storage import tables
from psitrial.service.trials.stored import participants
from psitrial.service.trials.stored.backlog import SLOT
from psitrial.service.trials.stored.counts import agree_with_counts
from psitrial.service.trials.stored.events import DEVIATIONS
from psitrial.service.trials.stored.live import LiveTrial


@dataclass
class _Expected:
    """What should be stored, going by the events alone."""

    definition: Any = None
    mapping: Any = field(default_factory=dict)
    # As `audit_entry` gives them, and with their state once they have left.
    people: dict[str, dict[str, Any]] = field(default_factory=dict)
    closures: list[dict[str, Any]] = field(default_factory=list)
    amendments: list[dict[str, Any]] = field(default_factory=list)
    certificates: list[dict[str, Any]] = field(default_factory=list)
    hashes: list[str] = field(default_factory=list)

    def apply(self, event: Mapping[str, Any]) -> None:
        action, details = event["action"], event["details"]
        self.hashes.append(event["hash"])
        if action in ("trial.created", "trial.replaced"):
            self.definition, self.closures = details["definition"], []
        elif action == "trial.amended":
            self.amendments.append(details | {"reason": event["reason"], "by": event["by"]["name"]})
        elif action == "mapping.changed":
            self.mapping = details["mapping"]
        elif action == "participants.enrolled":
            self.people |= {entry["participant"]: entry for entry in details["enrolled"]}
        elif action in ("outcomes.recorded", "participant.withdrawn", *DEVIATIONS):
            for change in details["changes"]:
                person = self.people[change["participant"]]
                for part in ("values", "timing", "adherence"):
                    if news := change.get(part):
                        person[part] = person[part] | news if part in person else news
                for taken_back in change.get("previous", {}).keys() - change["values"].keys():
                    del person["values"][taken_back]
                if person.get("values") == {}:
                    del person["values"]
                person |= {part: change[part] for part in ("arm", "site", "barred") if part in change}
                if person.get("barred") == {}:
                    del person["barred"]
                if action == "participant.withdrawn":
                    person["state"] = "withdrawn"
        elif action == "participant.voided":
            self.people[details["participant"]]["state"] = "void"
        elif action in ("arm.closed", "arm.reopened", "arm.added") and details["cause"] != "infeasible":
            told = {key: details[key] for key in details if key != "stage"}
            self.closures.append(told | {"action": action.removeprefix("arm."), "reason": event["reason"]})
        elif action == "certificate.issued":
            self.certificates.append(details)


def issue_entry(stored: tables.Certificate) -> dict[str, Any]:
    return {
        "version": stored.version,
        "key_id": stored.key_id,
        "document_sha256": hashlib.sha256(stored.document).hexdigest(),
        "payload_sha256": hashlib.sha256(stored.payload).hexdigest(),
    }


def check_audit(trial: LiveTrial, everyone: list[Participant] | None = None) -> AuditCheck:
    """`everyone` spares reading the participants again, if the caller has just read them."""
    expected = _Expected()
    return check_chain(
        trial.session, trial.row, expected.apply, lambda: _discrepancies(trial, expected, everyone)
    )


def _discrepancies(
    trial: LiveTrial, expected: _Expected, everyone: list[Participant] | None
) -> Iterator[str]:
    if json.loads(trial.row.definition) != expected.definition:
        yield "the stored definition differs from the trail"
    if [amendment.model_dump(exclude={"at"}) for amendment in trial.amendments] != expected.amendments:
        yield "the stored amendments differ from the trail"
    if json.loads(trial.row.mapping) != expected.mapping:
        yield "the stored mapping differs from the trail"
    if [closure.model_dump(exclude={"by", "at"}) for closure in trial.closures()] != expected.closures:
        yield "the stored closures of arms differ from the trail"

    names, everyone = trial.definition.arm_names, everyone or participants.everyone(trial)
    covariates = set(trial.definition.baseline_names)
    for participant in everyone:
        # The trail has both kinds of value together, so one could otherwise hide an edit of the other.
        if not (covariates.isdisjoint(participant.values) and covariates.issuperset(participant.baseline)):
            yield f"participant {quoted(participant.id)} has a value in the wrong column"
        if participant.likeness != likeness(participant.id):
            yield f"participant {quoted(participant.id)} is filed under the likeness of another id"
        stored = participants.audit_entry(participant, names, participant.recorded)
        if participant.state != "enrolled":
            stored["state"] = participant.state
        audited = expected.people.pop(participant.id, None)
        if audited is None:
            yield f"participant {quoted(participant.id)} is stored, and not in the trail"
        elif stored != audited:
            differing = [key for key in stored | audited if stored.get(key, ...) != audited.get(key, ...)]
            yield f"participant {quoted(participant.id)} differs from the trail in: {', '.join(differing)}"
    for name in expected.people:
        yield f"participant {quoted(name)} is in the trail, and not stored"
    if not participants.agree_with_look(trial, participants.analysed_among(trial, everyone)):
        yield "the running sums of the latest look are not those of the stored participants"
    if not agree_with_counts(trial):
        yield "the counts that balance the strata are not those of the stored participants"
    yield from _off_their_slots(trial, everyone)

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


def _off_their_slots(trial: LiveTrial, everyone: list[Participant]) -> Iterator[str]:
    """A slot that was edited, issued and put back has its seal again, and shows only here."""
    table = tables.Cohort
    drawn = {
        after + place: arm
        for after, slots in trial.session.execute(
            select(table.after_sequence, table.slots)
            .where(table.trial_id == trial.row.id)
            .order_by(table.number)
        )
        for place, arm in enumerate(np.frombuffer(slots, SLOT).tolist(), start=1)
    }
    for participant in everyone if drawn else ():
        if drawn.get(participant.sequence, participant.arm) != participant.arm:
            yield f"participant {quoted(participant.id)} is not in the arm of the slot in cohorts.slots"
