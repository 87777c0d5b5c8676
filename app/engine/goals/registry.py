"""Every goal, by the name that a definition gives."""

from app.engine.goals.best_per_endpoint import BestPerEndpoint
from app.engine.goals.choose import Choose
from app.engine.goals.cover import Cover
from app.engine.goals.pareto import Pareto
from app.engine.goals.screen import Screen
from app.engine.goals.shortlist import Shortlist
from app.engine.parts import Algorithm, Goal

GOALS: dict[str, Goal] = {
    goal.name: goal
    for goal in (
        Pareto(),
        Cover(),
        Shortlist(),
        BestPerEndpoint(),
        Screen(),
        Choose(),
    )
}


def goals_of(algorithm: Algorithm) -> list[str]:
    return [name for name in GOALS if algorithm.serves(name)]
