"""How far a calibrated threshold moves with the seed, on an invented trial.

python -m benchmarks.calibration_seeds [--seeds 8] [--workers N]
"""

import argparse

import numpy as np

from benchmarks.rules_versions import tied, trial_of
from psitrial.simulations.runs.workers import open_executor
from psitrial.simulations.studies.request import parse_request
from psitrial.simulations.studies.study import simulate

ARMS = "ABCDEFGH"
SCORE = {"name": "x", "type": "normal", "better": "higher", "sd": 1}
TRIAL = trial_of(ARMS, [SCORE], max_participants=80, burn_in_per_arm=10, delta=0.2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    study = {"trial": TRIAL, "scenarios": [tied(ARMS, {"x": 0})], "runs": 250, "calibrate": True}
    thresholds, errors = [], []
    with open_executor(options.workers) as executor:
        for seed in range(options.seeds):
            report = simulate(parse_request(study | {"seed": seed}), executor).calibration
            if report and report.calibration:
                thresholds.append(report.calibration.threshold)
                errors.append(report.threshold_error or np.nan)
    print(f"{sorted(thresholds)}; SD {np.std(thresholds, ddof=1):.2f}, reported as {np.mean(errors):.2f}")


if __name__ == "__main__":
    main()
