"""The adjusted p-values, intervals and estimates of `dose-ranging.json`, on simulated participants.

python -m benchmarks.adjusted_figures [--runs N]

Results: docs/adjusted.md.
"""

import argparse
import json
import time
from collections import defaultdict

import numpy as np

from psitrial.certificates.comparisons import compare_at
from psitrial.certificates.contrasts import contrasts_of
from psitrial.resources import EXAMPLES
from psitrial.simulations.runs.batch import Batch, run_batch
from psitrial.simulations.runs.run import run_trial, simulated_design
from psitrial.simulations.scenarios.population import population_of
from psitrial.simulations.scenarios.recruits import Recruits
from psitrial.simulations.studies.request import parse_request


def measure(name: str, runs: int) -> None:
    trial, scenario = (
        json.loads((EXAMPLES / f"dose-ranging{part}.json").read_bytes()) for part in ("", f"-{name}")
    )
    request = parse_request({"trial": trial, "scenarios": [scenario]})
    definition, population = request.trial, population_of(request.trial, request.scenarios[0])
    design, truths = simulated_design(definition), {arm: of["fev1"] for arm, of in scenario["means"].items()}
    together, disagreements, selected = 0, 0, defaultdict(list)
    for run in range(runs):
        look = run_trial(design, Recruits(population, np.random.default_rng(run)), str(run).encode()).look
        evidence = design.rule.weigh(design, look)
        found = contrasts_of(definition, design, look, evidence, compare_at(design, look, evidence), [])
        figures = np.array(
            [(c.estimate, c.low, c.high, c.adjusted_estimate, c.adjusted_low, c.adjusted_high) for c in found]
        ) - [[truths[c.arm]] for c in found]
        together += bool((figures[:, 4] < 0).all() and (figures[:, 5] > 0).all())
        for contrast, errors, is_selected in zip(found, figures, look.selected[1:], strict=True):
            assert contrast.adjusted_p_value is not None
            disagreements += (contrast.adjusted_p_value <= design.delta) != is_selected
            if is_selected:
                selected[contrast.arm].append(errors)
    print(
        f"{name}: all intervals hold in {together / runs:.1%}; p and the verdict differ {disagreements} times"
    )
    for arm, rows in sorted(selected.items()):
        for kind, (error, low, high) in zip(
            ("ordinary", "adjusted"), np.split(np.array(rows).T, 2), strict=True
        ):
            print(
                f"  {arm}, selected in {len(rows) / runs:.1%}, {kind}: bias {error.mean():+.3f}, "
                f"RMS error {np.sqrt((error**2).mean()):.3f}, coverage {((low < 0) & (high > 0)).mean():.1%}"
            )
    # Once untimed, so that both timings find the same boundaries worked out.
    run_batch(Batch(definition, population, name, range(1, 1_001), True))
    for with_contrasts in (False, True):
        start = time.process_time()
        run_batch(Batch(definition, population, name, range(1, 1_001), with_contrasts))
        print(f"  1,000 runs, contrasts {with_contrasts}: {time.process_time() - start:.2f} s of CPU")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2_000)
    for scenario_name in ("active", "null"):
        measure(scenario_name, parser.parse_args().runs)
