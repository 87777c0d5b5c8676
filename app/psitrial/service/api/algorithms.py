"""Which algorithms a trial can use."""

from fastapi import Response

from psitrial.definition.catalogue import AlgorithmInfo, catalogue
from psitrial.service.access.roles import Action
from psitrial.service.api.pages import Page
from psitrial.service.api.routing import new_router, reply, rule

router = new_router("Algorithms")


@router.get("/algorithms", response_model=Page[AlgorithmInfo], openapi_extra=rule(Action.READ_DEFINITION))
def list_algorithms() -> Response:
    """Each algorithm with its source, and the goals, constraints and stopping rules that it supports."""
    return reply(Page[AlgorithmInfo](items=catalogue(), next=None))
