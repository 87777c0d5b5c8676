"""Copying a trial, and deleting a draft."""

from fastapi import Response

from psitrial.service.access.roles import Action
from psitrial.service.api.routing import Called, new_router, rule
from psitrial.service.trials.running import drafts
from psitrial.service.trials.running.drafts import DeletedTrial
from psitrial.service.trials.running.lifecycle import TrialView

router = new_router("Trials")


@router.post(
    "/trials/{trial_id}/copy", status_code=201, response_model=TrialView, openapi_extra=rule(Action.DESIGN)
)
def copy_trial(call: Called, rehearsal: bool = False) -> Response:
    """A new draft with this trial's definition and scenarios, and without its studies or participants.

    A `rehearsal` is for training. Its pages and documents say so, and its certificate fails `verify`.
    """
    return call.change_service(
        lambda session, _: drafts.copy_trial(call.service, session, call.permit, rehearsal=rehearsal), 201
    )


@router.delete("/trials/{trial_id}", response_model=DeletedTrial, openapi_extra=rule(Action.DESIGN))
def delete_trial(call: Called) -> Response:
    """Delete a draft, with its scenarios and studies. 409 once it has locked."""
    return call.change_service(lambda session, _: drafts.delete_draft(call.service, session, call.permit))
