"""Simulations, which run as jobs in the background."""

import gzip
import io
from functools import partial

from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from psitrial.definition.fields import Name
from psitrial.service.access.roles import Action
from psitrial.service.api import examples
from psitrial.service.api.evidence import CsvResponse
from psitrial.service.api.pages import Limit, Page, page
from psitrial.service.api.routing import Called, new_router, reply, rule
from psitrial.service.jobs import jobs
from psitrial.service.jobs.jobs import Job, JobSummary
from psitrial.simulations.studies.request import SimulationRequest, checked_request

router = new_router("Simulations")
SIMULATION = "/simulations/{simulation_id}"


@router.post(
    "/simulations",
    status_code=202,
    response_model=JobSummary,
    openapi_extra=rule(Action.DESIGN, examples.SIMULATION),
)
def start_simulation(call: Called, request: SimulationRequest) -> Response:
    """Queue a study of a design's operating characteristics, with sizing, a search or calibration."""
    checked = checked_request(request)
    return call.change_service(lambda session, _: jobs.submit(session, call.actor, checked), 202)


@router.post(
    "/trials/{trial_id}/simulations",
    status_code=202,
    response_model=JobSummary,
    openapi_extra=rule(Action.DESIGN, examples.SIMULATION),
)
def start_trial_simulation(call: Called, request: SimulationRequest) -> Response:
    """The same, attached to a trial: its statisticians see it, and its protocol and certificate cite it."""
    checked = checked_request(request)
    response = call.change(lambda trial: jobs.submit(trial.session, call.actor, checked, trial.row.id))
    response.status_code = 202
    return response


@router.get("/simulations", response_model=Page[JobSummary], openapi_extra=rule(Action.READ_SIMULATIONS))
def list_simulations(
    call: Called,
    request: Request,
    after: Name | None = None,
    limit: Limit = 100,
) -> Response:
    """This token's simulations and those of its trials, newest first."""
    with call.service.database.read() as session:
        found = jobs.list_jobs(session, call.actor, limit + 1, after)
    return reply(page(request, found, limit, lambda job: job.id))


@router.get(
    "/trials/{trial_id}/simulations",
    response_model=Page[JobSummary],
    openapi_extra=rule(Action.READ_SIMULATIONS),
)
def list_trial_simulations(
    call: Called, request: Request, after: Name | None = None, limit: Limit = 100
) -> Response:
    """Those attached to this trial, whoever started them, newest first."""
    return call.view(
        lambda trial: page(
            request,
            jobs.list_jobs(trial.session, call.actor, limit + 1, after, trial.row.id),
            limit,
            lambda job: job.id,
        )
    )


@router.get(SIMULATION, response_model=Job, openapi_extra=rule(Action.READ_SIMULATIONS))
def read_simulation(call: Called, simulation_id: str) -> Response:
    """Its progress and, once `state` is `finished`, its `report`."""
    with call.service.database.read() as session:
        return reply(jobs.read(session, call.actor, simulation_id))


@router.post(f"{SIMULATION}/cancel", response_model=JobSummary, openapi_extra=rule(Action.DESIGN))
def cancel_simulation(call: Called, simulation_id: str) -> Response:
    """Stop a simulation that is queued or running. One that has ended stays as it is."""
    return call.change_service(lambda session, _: jobs.cancel(session, call.actor, simulation_id))


@router.delete(SIMULATION, response_model=JobSummary, openapi_extra=rule(Action.DESIGN))
def remove_simulation(call: Called, simulation_id: str) -> Response:
    """Remove one that has ended, and its figures from the protocol. 409 if a certificate will cite it."""
    return call.change_service(lambda session, _: jobs.remove(session, call.actor, simulation_id))


@router.get(f"{SIMULATION}/runs.csv", response_class=CsvResponse, openapi_extra=rule(Action.READ_SIMULATIONS))
def export_runs(call: Called, simulation_id: str) -> Response:
    """One row for each run. 409 until the simulation has finished."""
    with call.service.database.read() as session:
        file = gzip.GzipFile(fileobj=io.BytesIO(jobs.gzipped_runs(session, call.actor, simulation_id)))
    return StreamingResponse(
        iter(partial(file.read, 1 << 18), b""),
        media_type=CsvResponse.media_type,
        headers={"Content-Disposition": 'attachment; filename="runs.csv"'},
    )
