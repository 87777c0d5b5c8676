"""Every router of the API, in the order of the documentation."""

from psitrial.service.api import (
    algorithms,
    amendments,
    board,
    complexity,
    drafts,
    ending,
    evidence,
    mappings,
    notices,
    operations,
    participants,
    people,
    restores,
    simulations,
    trials,
)

ROUTERS = (
    trials.router,
    amendments.router,
    drafts.router,
    mappings.router,
    participants.router,
    board.router,
    ending.router,
    evidence.router,
    algorithms.router,
    simulations.router,
    complexity.router,
    restores.router,
    people.router,
    notices.router,
    operations.router,
)
