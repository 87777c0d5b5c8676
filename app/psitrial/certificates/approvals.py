"""What a second person signs, and whether a certificate has the signatures that it should."""

from collections.abc import Iterator, Sequence

from psitrial.certificates.documents.account import Approval
from psitrial.certificates.documents.certificate import AmendmentRecord, Certificate
from psitrial.definition.stored import digest

MEANING = "I have read this design, and I approve it for the enrolment of participants."


def hash_to_sign(definition_hash: str, amendments: Sequence[AmendmentRecord]) -> str:
    changes = [record.changes for record in amendments]
    return digest({"definition": definition_hash, "amendments": changes}) if changes else definition_hash


def approval_breaches(certificate: Certificate) -> Iterator[str]:
    approvals = certificate.account.approvals if certificate.account else []
    for each in approvals:
        if each.hash != hash_to_sign(certificate.definition_hash, certificate.amendments[: each.amendments]):
            yield f"the approval by {each.by} is of another design"
    first = (each for each in approvals if not each.amendments and each.at <= certificate.locked_at)
    if certificate.definition.get("approval") and not any(first):
        yield "the definition requires an approval, and it had none when it was locked"


def unapproved(approvals: Sequence[Approval], amendments: int) -> Iterator[str]:
    """A warning, if a trial that needs approval has ended with amendments that no one signed."""
    if approvals and (signed := approvals[-1].amendments) < amendments:
        which = (
            f"amendments {signed + 1} to {amendments}"
            if amendments > signed + 1
            else f"amendment {amendments}"
        )
        yield f"No second person approved {which}."
