"""Every goal, by the name that a definition gives."""

from psitrial.engine.goals.best_per_endpoint import BestPerEndpoint
from psitrial.engine.goals.choose import Choose
from psitrial.engine.goals.cover import Cover
from psitrial.engine.goals.dose_response import DoseResponseGoal
from psitrial.engine.goals.pareto import Pareto
from psitrial.engine.goals.screen import Screen
from psitrial.engine.goals.shortlist import Shortlist
from psitrial.engine.parts import Algorithm, Goal

GOALS: dict[str, Goal] = {
    goal.name: goal
    for goal in (
        Pareto(),
        Cover(),
        Shortlist(),
        BestPerEndpoint(),
        Screen(),
        Choose(),
        DoseResponseGoal(),
    )
}


def goals_of(algorithm: Algorithm) -> list[str]:
    return [name for name, goal in GOALS.items() if algorithm.serves(name) and not goal.tests_trend]
