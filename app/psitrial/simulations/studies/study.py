"""A whole study: the searches that were asked for, then every design on every scenario."""

import platform
from concurrent.futures import Executor

from psitrial import __version__
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.fingerprint import fingerprint
from psitrial.definition.translate import algorithm_of, translate
from psitrial.simulations.report import Comparison, DesignSummary, Report, ScenarioReport
from psitrial.simulations.runs.bench import Bench, Progress, Recorder
from psitrial.simulations.scenarios.scenario import Scenario, with_assumptions
from psitrial.simulations.studies.calibration import calibrate, calibrated
from psitrial.simulations.studies.complexity import lower_bound
from psitrial.simulations.studies.finding import Finding
from psitrial.simulations.studies.guessability import guessability
from psitrial.simulations.studies.request import SimulationRequest, workload
from psitrial.simulations.studies.sizing import find_size, sized
from psitrial.software import SOFTWARE


def simulate(
    request: SimulationRequest,
    executor: Executor | None = None,
    progress: Progress | None = None,
    *,
    recorder: Recorder | None = None,
    study: str = "local",
) -> Report:
    """Run a checked request. The numbers depend on the request alone, whatever the executor.

    `study` is the name that a calibration will carry.
    """
    trial, designs = request.trial, request.designs
    bench = Bench(request.runs, request.seed, executor, progress, sum(work[0] for work in workload(request)))
    scenarios = [with_assumptions(scenario, trial) for scenario in request.scenarios]

    # What a search finds joins the comparison, on seeds that the search never saw.
    sizing = find_size(bench, trial, scenarios, request.sizing) if request.sizing else None
    if sizing and sizing.max_participants:
        designs.append(sized(trial, sizing.max_participants))
    calibration = calibrate(bench, trial, scenarios, study) if request.calibrate else None
    if calibration and calibration.calibration:
        designs.append(calibrated(trial, calibration.calibration))
    finding = Finding(bench, trial, scenarios, request.search, recorder) if request.search else None
    if finding:
        designs, recorder = [*designs, *finding.finalists], finding.record

    bench.expected = bench.done + request.runs * len(scenarios) * len(designs)

    def tried(design: TrialDefinition, scenario: Scenario) -> ScenarioReport:
        report = bench.trial(design, scenario, "report", recorder)
        return report.model_copy(update={"lower_bound": lower_bound(design, scenario)})

    first, *others = (
        Comparison(design=_summary(design), scenarios=[tried(design, scenario) for scenario in scenarios])
        for design in designs
    )
    search = None
    if finding:
        search, listed = finding.report()
        others = [others[place] for place in listed]
    return Report(
        design=first.design,
        runs=request.runs,
        seed=request.seed,
        rules_version=trial.rules_version,
        versions={"psitrial": __version__, "python": platform.python_version()} | SOFTWARE,
        scenarios=first.scenarios,
        comparisons=others,
        sizing=sizing,
        calibration=calibration,
        search=search,
    )


def _summary(definition: TrialDefinition) -> DesignSummary:
    return DesignSummary(
        name=definition.name,
        fingerprint=fingerprint(definition),
        algorithm=algorithm_of(definition).name,
        stopping=str(definition.stopping),
        guarantee=translate(definition).rule.guarantee,
        delta=definition.delta,
        max_participants=definition.max_participants,
        guessability=guessability(definition),
    )
