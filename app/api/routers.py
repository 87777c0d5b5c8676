"""Every router of the API, in the order of the documentation."""

from app.api import algorithms, complexity, evidence, operations, participants, trials

ROUTERS = (
    trials.router,
    participants.router,
    evidence.router,
    algorithms.router,
    complexity.router,
    operations.router,
)
