"""A locked definition, taken through its amendments. A live trial and `verify` share it."""

from collections.abc import Iterator, Sequence

from pydantic import TypeAdapter

from psitrial.certificates.documents.certificate import AmendmentRecord, Bundle
from psitrial.definition.amendments import Changes, amended, guarantee_faults
from psitrial.definition.definition import TrialDefinition

RECORDS = TypeAdapter(list[AmendmentRecord])


def as_amended(definition: TrialDefinition, records: Sequence[AmendmentRecord]) -> TrialDefinition:
    for record in records:
        definition = amended(definition, Changes.restored(record.changes), record.after_look, record.cohorts)
    return definition


def versions_of(locked: TrialDefinition, records: Sequence[AmendmentRecord]) -> list[TrialDefinition]:
    """As locked, and after each amendment."""
    return [as_amended(locked, records[:count]) for count in range(len(records) + 1)]


def breaches(definition: TrialDefinition, bundle: Bundle) -> Iterator[str]:
    """Where amendments of the locked `definition` were not allowed, or the data ran ahead of them."""
    certificate, data = bundle.certificate, bundle.data
    for record in certificate.amendments:
        changes, said = Changes.restored(record.changes), f"amendment {record.number}"
        if record.cohorts < record.after_look:
            yield f"{said} is dated after a look whose cohort had not begun"
        for fault in guarantee_faults(definition, changes, record.cohorts):
            yield f"{said} voids the guarantee: {fault}"
        # Another system's participants are reported when it likes, so their cohorts date nothing.
        if definition.allocation != "external":
            before = [
                arm for arm, cohort in zip(data.arms, data.cohorts, strict=False) if cohort <= record.cohorts
            ]
            if len(before) > definition.max_participants:
                yield f"there were more participants than max_participants before {said}"
            for name in {arm.name for arm in changes.add_arms or ()}.intersection(before):
                yield f"{name} has participants from before {said} added it"
        definition = amended(definition, changes, record.after_look, record.cohorts)
    opened: dict[str, int | None] = {}
    for closure in certificate.closures:
        if closure.action == "added" or closure.arm in definition.added:
            opened.setdefault(closure.arm, closure.after_look if closure.action == "added" else None)
    if opened != definition.added:
        yield "the arms were not opened as the amendments added them"
