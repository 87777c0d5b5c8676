"""What every simulated trial has, whenever its values arrive."""

from collections.abc import Callable

from psitrial.engine.course import Course
from psitrial.engine.parts import Design, Look
from psitrial.simulations.runs.recruiter import Recruiting
from psitrial.simulations.scenarios.recruits import Recruits

# Shown the looks as they are taken. There may be too many to keep.
Onlooker = Callable[[list[Look]], None]


class SimulatedTrial(Course):
    def __init__(self, design: Design, recruits: Recruits, seed: bytes, see: Onlooker) -> None:
        population = recruits.population
        barring = recruits.barred if population.bars else None
        super().__init__(design, seed, recruits.baseline, population.joining, barring)
        self.recruits, self.population, self.see = recruits, population, see
        self.recruiting = Recruiting(design, recruits)
