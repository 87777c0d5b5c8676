"""Definitions, mappings and the conduct of a trial."""

from fastapi import Request, Response

from psitrial.definition.boundaries import Boundaries, boundaries_of
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.fields import Name, Reason
from psitrial.intake.mapping import OutcomeMapping
from psitrial.service.access.roles import Action
from psitrial.service.api import examples
from psitrial.service.api.pages import Limit, Page, page
from psitrial.service.api.routing import Called, new_router, reply, rule
from psitrial.service.trials.reading.analysis import Analysis, analysis_of
from psitrial.service.trials.running import conduct, lifecycle, pausing
from psitrial.service.trials.running.conduct import ArmRequest, ArmState, CloseRequest, TrialState
from psitrial.service.trials.running.lifecycle import TrialSummary, TrialView
from psitrial.service.trials.running.pausing import PauseRequest, Pauses

router = new_router("Trials")
TRIAL = "/trials/{trial_id}"


@router.post(
    "/trials", status_code=201, response_model=TrialView, openapi_extra=rule(Action.DESIGN, examples.TRIAL)
)
def create_trial(call: Called, definition: TrialDefinition) -> Response:
    """Store a definition. Read its `warnings`: they say what it can and cannot prove."""
    return call.change_service(
        lambda session, _: lifecycle.create_trial(call.service, session, call.actor, definition), 201
    )


@router.get("/trials", response_model=Page[TrialSummary], openapi_extra=rule(Action.READ_DEFINITION))
def list_trials(
    call: Called,
    request: Request,
    after: Name | None = None,
    limit: Limit = 100,
) -> Response:
    """The trials that this token reaches, newest first."""
    with call.service.database.read() as session:
        trials = lifecycle.list_trials(session, call.actor, limit + 1, after)
    return reply(page(request, trials, limit, lambda trial: trial.id))


@router.get(TRIAL, response_model=TrialView, openapi_extra=rule(Action.READ_DEFINITION))
def read_trial(call: Called) -> Response:
    """The definition and the state."""
    return call.view(lifecycle.describe)


@router.put(TRIAL, response_model=TrialView, openapi_extra=rule(Action.STEER, examples.TRIAL))
def replace_trial(call: Called, definition: TrialDefinition) -> Response:
    """Replace the definition. The first participant locks it."""
    return call.change(lambda trial: lifecycle.replace_definition(trial, definition))


@router.get(f"{TRIAL}/boundaries", response_model=Boundaries, openapi_extra=rule(Action.READ_DEFINITION))
def read_boundaries(call: Called) -> Response:
    """Under `staged`: what each planned look needs, to show each claim. It tells nothing of the data."""
    return call.view(lambda trial: boundaries_of(trial.definition, trial.design))


@router.get(f"{TRIAL}/mapping", response_model=OutcomeMapping, openapi_extra=rule(Action.READ_MAPPING))
def read_mapping(call: Called) -> Response:
    """Where in an uploaded file each thing is."""
    return call.view(lifecycle.shown_mapping)


@router.put(
    f"{TRIAL}/mapping", response_model=OutcomeMapping, openapi_extra=rule(Action.MAP, examples.MAPPING)
)
def replace_mapping(call: Called, mapping: OutcomeMapping, reason: Reason | None = None) -> Response:
    """Replace the mapping. It can change at any time, and the change is audited."""
    return call.change(lambda trial: lifecycle.set_mapping(trial, mapping, reason))


@router.get(f"{TRIAL}/analysis", response_model=Analysis, openapi_extra=rule(Action.READ_ANALYSIS))
def read_analysis(call: Called) -> Response:
    """The latest look as a result, and who is holding up the next. Reading it is an audited event."""
    return call.change(analysis_of)


@router.post(
    f"{TRIAL}/arms/close", response_model=ArmState, openapi_extra=rule(Action.STEER, examples.CLOSE_ARM)
)
def close_arm(call: Called, request: ArmRequest) -> Response:
    """Close an arm. Unissued slots are redrawn, and issued ones stand. It can end the trial."""
    return call.change(lambda trial: conduct.set_arm(trial, request, "closed"))


@router.post(
    f"{TRIAL}/arms/reopen", response_model=ArmState, openapi_extra=rule(Action.STEER, examples.REOPEN_ARM)
)
def reopen_arm(call: Called, request: ArmRequest) -> Response:
    """Reopen an arm. An infeasible one closes again at the next look if its claim still holds."""
    return call.change(lambda trial: conduct.set_arm(trial, request, "reopened"))


@router.post(f"{TRIAL}/pause", response_model=Pauses, openapi_extra=rule(Action.STEER, examples.PAUSE))
def pause_enrolment(call: Called, request: PauseRequest) -> Response:
    """Pause enrolment, in the whole trial or at a site. Outcomes, looks and unblinding go on."""
    return call.change(lambda trial: pausing.pause(trial, request))


@router.post(f"{TRIAL}/resume", response_model=Pauses, openapi_extra=rule(Action.STEER, examples.RESUME))
def resume_enrolment(call: Called, request: PauseRequest) -> Response:
    """End a pause. The hold after a restore is another matter, which `restore/resume` ends."""
    return call.change(lambda trial: pausing.resume(trial, request))


@router.post(f"{TRIAL}/close", response_model=TrialState, openapi_extra=rule(Action.STEER, examples.CLOSE))
def close_trial(call: Called, request: CloseRequest) -> Response:
    """End enrolment for good. The last look follows when no outcome is pending, or now if `wait` is false."""
    return call.change(lambda trial: conduct.close_trial(trial, request))
