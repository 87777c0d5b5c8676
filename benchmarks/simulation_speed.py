"""CPU time per simulated participant: beside plain NumPy, and as the arms grow from 20 to 200.

python -m benchmarks.simulation_speed [--full]

--full adds the wall time and the peak memory of 10,000 COV-BOOST runs on two processes.
"""

import argparse
import json
import resource
import subprocess
import sys
import time
from typing import Any

import numpy as np

from app.design.translate import translate
from app.resources import EXAMPLES
from app.simulations.scenarios.population import population_of
from app.simulations.studies.request import parse_request
from app.simulations.studies.study import simulate
from benchmarks import simulation_baseline

FILES = [EXAMPLES / "cov-boost.json", EXAMPLES / "cov-boost-truth.json"]
TRIAL, TRUTH = (json.loads(path.read_text()) for path in FILES)


def timed(trial: dict[str, Any], scenario: dict[str, Any], runs: int) -> tuple[float, str]:
    """Microseconds per participant, and the mean sample size."""
    request = parse_request({"trial": trial, "scenarios": [scenario], "runs": runs})
    started = time.process_time()
    size = simulate(request).scenarios[0].participants
    return 1e6 * (time.process_time() - started) / (
        runs * size.mean
    ), f"{size.mean:,.0f} ± {size.mean_error:.0f}"


def beside_numpy() -> None:
    timed(TRIAL, TRUTH, 2)
    ours, size = timed(TRIAL, TRUTH, 500)
    print(f"COV-BOOST, 500 runs:  {ours:6.2f} µs each; {size} participants")

    request = parse_request({"trial": TRIAL, "scenarios": [TRUTH]})
    design, means = translate(request.trial), population_of(request.trial, request.scenarios[0]).true_means(0)
    rng, started = np.random.default_rng(0), time.process_time()
    sizes = np.array([simulation_baseline.run(design, means, rng) for _ in range(20)])
    plain, error = (
        1e6 * (time.process_time() - started) / sizes.sum(),
        sizes.std(ddof=1) / np.sqrt(len(sizes)),
    )
    print(f"Plain NumPy, 20 runs: {plain:6.2f} µs each; {sizes.mean():,.0f} ± {error:.0f} participants")
    print(f"Ratio: {plain / ours:.1f}")


def growth() -> None:
    """Copies of COV-BOOST's arms, each moved a little. The cap and the cohorts grow in step."""
    rng = np.random.default_rng(0)
    for copies in (1, 2, 5, 10):
        means = {
            f"{arm} {copy}": {name: mean * rng.lognormal(0, 0.2) for name, mean in row.items()}
            for arm, row in TRUTH["means"].items()
            for copy in range(copies)
        }
        sizes = {field: TRIAL[field] * copies for field in ("cohort_size", "max_participants")}
        trial = TRIAL | sizes | {"arms": [{"name": arm} for arm in means]}
        cost, _ = timed(trial, {"name": "invented", "means": means}, 200 // copies**2)
        print(f"{len(means):4} arms: {cost:6.2f} µs per participant")


def ten_thousand_runs() -> None:
    command = [sys.executable, "-m", "app", "simulate", *map(str, FILES), "--workers=2", "--json"]
    subprocess.run([*command, "--runs=2"], check=True, capture_output=True)
    started = time.perf_counter()
    subprocess.run([*command, "--runs=10000"], check=True, capture_output=True)
    elapsed, peak = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    megabytes = peak / 1e6 if sys.platform == "darwin" else peak * 1024 / 1e6
    print(f"10,000 runs on two processes: {elapsed:.1f} s; largest process {megabytes:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true")
    if parser.parse_args().full:
        ten_thousand_runs()
    beside_numpy()
    growth()


if __name__ == "__main__":
    main()
