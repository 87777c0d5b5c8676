"""A whole study: every design on every scenario."""

import platform
from concurrent.futures import Executor
from importlib.metadata import version

from app import __version__
from app.design.definition import TrialDefinition
from app.design.translate import translate
from app.simulations.bench import Bench, Progress, Recorder
from app.simulations.report import Comparison, DesignSummary, Report
from app.simulations.request import SimulationRequest, workload
from app.simulations.scenario import with_assumptions


def simulate(
    request: SimulationRequest,
    executor: Executor | None = None,
    progress: Progress | None = None,
    *,
    recorder: Recorder | None = None,
) -> Report:
    """Run a checked request. The numbers depend on the request alone, whatever the executor."""
    bench = Bench(request.runs, request.seed, executor, progress, sum(runs for _, runs in workload(request)))
    scenarios = [with_assumptions(scenario, request.trial) for scenario in request.scenarios]
    first, *others = (
        Comparison(
            design=_summary(design),
            scenarios=[bench.trial(design, scenario, "report", recorder) for scenario in scenarios],
        )
        for design in request.designs
    )
    return Report(
        design=first.design,
        runs=request.runs,
        seed=request.seed,
        versions={"psitrial": __version__, "python": platform.python_version()}
        | {package: version(package) for package in ("numpy", "scipy", "numba")},
        scenarios=first.scenarios,
        comparisons=others,
    )


def _summary(definition: TrialDefinition) -> DesignSummary:
    return DesignSummary(
        name=definition.name,
        fingerprint=definition.fingerprint(),
        algorithm=definition.algorithm,
        stopping=str(definition.stopping),
        guarantee=translate(definition).rule.guarantee,
        delta=definition.delta,
        max_participants=definition.max_participants,
    )
