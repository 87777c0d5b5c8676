"""When PSIPS stops on COV-BOOST by the thesis's printed rule, and by the same without its inflation factor.

The sampler does not depend on the stop, so one course serves both, on the same participants.
"""

from dataclasses import replace

import numpy as np

from benchmarks.papers_common import cov_boost
from psitrial.definition.translate import translate
from psitrial.engine.course import Course
from psitrial.engine.draws import generator
from psitrial.engine.parts import Design, Interim, Memory, Verdict
from psitrial.engine.tally import Tally
from psitrial.engine.truth import Truth
from psitrial.methods.anytime.stopping.posterior import Calibration, experiments_calibration, observe_draws
from psitrial.simulations.scenarios.population import Population, population_of
from psitrial.simulations.scenarios.recruits import Recruits
from psitrial.simulations.studies.request import parse_request

COHORT, RUNS = 10, 100


def uninflated(design: Design, tally: Tally, chosen: int) -> Calibration:
    return experiments_calibration(design, tally, chosen)._replace(inflation=1.0)


RULES = {"printed rule": experiments_calibration, "c = 1": uninflated}


def one_course(design: Design, population: Population, seed: bytes) -> dict[str, tuple[int, bool]]:
    """By rule: the participants at its stop, and whether it was right."""
    truth, stops = Truth(design, population.true_means(0)), dict[str, tuple[int, bool]]()

    def observe(design: Design, interim: Interim, memory: Memory) -> tuple[Verdict | None, Memory]:
        verdict = None
        for name, calibrate in RULES.items():
            if name not in stops and (found := observe_draws(calibrate, design, interim, {})[0]):
                stops[name] = (
                    interim.tally.participants,
                    truth.answers_goal(found.accepted, interim.contender),
                )
                verdict = found
        return verdict if len(stops) == len(RULES) else None, memory

    course = Course(replace(design, rule=replace(design.rule, observe=observe)), seed)
    for _ in course.at_once(Recruits(population, generator(seed, "outcomes", 0)).outcomes):
        pass
    return stops


def main() -> None:
    trial, scenario = cov_boost(algorithm="psips", stopping="published-heuristic", cohort_size=COHORT)
    request = parse_request({"trial": trial, "scenarios": [scenario]})
    design, population = translate(request.trial), population_of(request.trial, request.scenarios[0])
    courses = [one_course(design, population, f"1 {COHORT} {run}".encode()) for run in range(RUNS)]
    for name in RULES:
        sizes, right = np.array([stops[name] for stops in courses]).T
        print(
            f"COV-BOOST psips, {name}, cohorts of {COHORT}: {sizes.mean():,.0f} ± "
            f"{sizes.std(ddof=1) / RUNS**0.5:,.0f} participants, {right.sum()} of {RUNS} runs right"
        )
