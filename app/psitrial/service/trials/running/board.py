"""The safety board's part in a trial: its recommendations, and the record of what it has seen."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from psitrial.definition.fields import Model, Reason
from psitrial.service.access.roles import Action, Permit
from psitrial.service.audit.chain import Author
from psitrial.service.audit.trail import seal_now
from psitrial.service.trials.stored.events import Wanted, search
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.trials.stored.service import Service

Course = Literal["continue", "modify", "pause", "stop"]
_RECOMMENDED, _VIEWED = "board.recommended", "trial.viewed"


class RecommendationRequest(Model):
    recommendation: Course
    reason: Reason


class Recommendation(BaseModel):
    recommendation: Course
    reason: str
    by: str
    at: str
    look: int = Field(description="The latest look at that time.")
    participants: int = Field(description="Enrolled at that time.")


def recommend(trial: LiveTrial, request: RecommendationRequest) -> Recommendation:
    """It is advice, and changes nothing in the trial. The audit trail is where it is kept."""
    details = {
        "recommendation": request.recommendation,
        "look": trial.look.number,
        "participants": trial.row.enrolled,
    }
    trial.audit(_RECOMMENDED, details, request.reason)
    seal_now(trial.session, trial.row)
    return recommendations(trial)[-1]


def recommendations(trial: LiveTrial) -> list[Recommendation]:
    """Oldest first."""
    return [_recommendation(event) for event in search(trial.session, trial.row.id, Wanted([_RECOMMENDED]))]


def _recommendation(event: dict[str, Any]) -> Recommendation:
    return Recommendation(**event["details"], reason=event["reason"], by=event["by"]["name"], at=event["at"])


def note_view(service: Service, permit: Permit, address: str) -> None:
    """Each door calls this before it shows anything, so that no view of the board's can go unrecorded."""
    if not (permit.actor.is_board and permit.trial_id) or permit.action is Action.RECOMMEND:
        return
    details = {"view": address.partition(permit.trial_id)[2].removeprefix("/") or "overview"}

    def note(trial: LiveTrial) -> None:
        # Paging through the trail would never end if each page made it longer.
        if permit.action is Action.READ_AUDIT:
            last = next(search(trial.session, trial.row.id, Wanted(), trial.row.audit_length - 1))
            if (last["action"], last["details"], Author(**last["by"])) == (
                _VIEWED,
                details,
                trial.actor.author,
            ):
                return
        trial.audit(_VIEWED, details)

    service.change(permit, note)
