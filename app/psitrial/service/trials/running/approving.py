"""A second person's approval of a design: who may give it, and what it records."""

from typing import Literal

from psitrial.certificates.approvals import MEANING
from psitrial.certificates.documents.account import Approval
from psitrial.clock import timestamp
from psitrial.errors import Conflict
from psitrial.service.trials.stored.approvals import approvals_of, current_hash, keep_approvals
from psitrial.service.trials.stored.events import Wanted, search
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.trials.stored.sheets import PENDING_EDITS, has_pending_edits

APPROVED = "design.approved"
_WRITING = Wanted(["trial.created", "trial.replaced", "trial.amended", APPROVED])


def objection(trial: LiveTrial) -> str | None:
    """To a signature now, by the one who has opened the trial."""
    if not trial.awaits_approval:
        return "this design awaits no approval"
    if has_pending_edits(trial.session, trial.row):
        return PENDING_EDITS
    if trial.actor.account is None:
        return "an approval needs a person's own account, and not a token"
    if trial.actor.account.email in _authors(trial):
        return "you have written some of what is to be signed, so someone else must approve it"
    return None


def check_signable(trial: LiveTrial, shown_hash: str) -> None:
    if why := objection(trial):
        raise Conflict(why)
    if shown_hash != current_hash(trial.row):
        raise Conflict("the design has changed since you read it; read it again as it now stands")


def approve(trial: LiveTrial, shown_hash: str, proof: Literal["password", "provider"]) -> None:
    """The caller has had them prove again who they are."""
    check_signable(trial, shown_hash)
    author = trial.actor.author
    approval = Approval(
        hash=shown_hash,
        amendments=len(trial.amendments),
        by=author.name,
        account=str(author.account),
        role=author.role,
        at=timestamp(),
        meaning=MEANING,
        proof=proof,
    )
    keep_approvals(trial.row, [*approvals_of(trial.row), approval])
    trial.audit(APPROVED, approval.model_dump(include={"hash", "amendments", "meaning", "proof"}))


def void_approval(trial: LiveTrial) -> None:
    """After an edit of a draft. Undoing the edit does not bring it back."""
    for approval in approvals_of(trial.row):
        trial.audit("approval.voided", {"hash": approval.hash, "signed_by": approval.by})
    trial.row.approvals = None


def _authors(trial: LiveTrial) -> set[str | None]:
    """The accounts that have written anything since the design was last signed."""
    authors: set[str | None] = set()
    for event in search(trial.session, trial.row.id, _WRITING):
        authors = set() if event["action"] == APPROVED else authors | {event["by"].get("account")}
    return authors
