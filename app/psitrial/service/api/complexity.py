"""How hard a scenario is."""

from fastapi import Response

from psitrial.service.access.roles import Action
from psitrial.service.api import examples
from psitrial.service.api.routing import Called, new_router, reply, rule
from psitrial.simulations.studies.complexity import Complexity, ComplexityRequest, complexity

router = new_router("Simulations")


@router.post("/complexity", response_model=Complexity, openapi_extra=rule(Action.DESIGN, examples.COMPLEXITY))
def compute_complexity(call: Called, request: ComplexityRequest) -> Response:
    """The gaps, H, the characteristic time T*, the best allocation and the lower bound on participants."""
    found = complexity(request)
    # Nothing is stored unless an Idempotency-Key asks for it.
    return call.change_service(lambda session, service: found) if call.retry else reply(found)
