"""Which algorithms a trial can use."""

from fastapi import Response

from psitrial.access.roles import Action
from psitrial.api.pages import Page
from psitrial.api.routing import new_router, reply, rule
from psitrial.design.catalogue import AlgorithmInfo, catalogue

router = new_router("Algorithms")


@router.get("/algorithms", response_model=Page[AlgorithmInfo], openapi_extra=rule(Action.READ_DEFINITION))
def list_algorithms() -> Response:
    """Each algorithm with its source, and the goals, constraints and stopping rules that it supports."""
    return reply(Page[AlgorithmInfo](items=catalogue(), next=None))
