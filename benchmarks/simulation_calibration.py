"""What a calibrated threshold saves on the invented four-dose example.

python -m benchmarks.simulation_calibration [--runs 1000] [--workers N]
"""

import argparse
import json
import math

from psitrial.resources import EXAMPLES
from psitrial.simulations.runs.workers import open_executor
from psitrial.simulations.studies.request import parse_request
from psitrial.simulations.studies.study import simulate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1_000)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    trial, *scenarios = (
        json.loads((EXAMPLES / f"four-dose{suffix}.json").read_text())
        for suffix in ("", "-plateau", "-rising")
    )
    request = parse_request(
        {"trial": trial, "scenarios": scenarios, "runs": options.runs, "seed": 1, "calibrate": True}
    )
    with open_executor(options.workers) as executor:
        report = simulate(request, executor)

    assert report.calibration
    found = report.calibration.calibration
    if found is None:
        raise SystemExit("no threshold was confirmed")
    confirmed = [test for test in report.calibration.confirmation if test.threshold == found.threshold]
    worst = max(confirmed, key=lambda test: test.false_claim_rate)
    moves, proof = report.calibration.threshold_error or 0, report.calibration.proven_threshold
    print(f"threshold {found.threshold} ± {moves:.2f} (proven: {proof:.2f})")
    print(f"worst of {len(confirmed)} scenarios on fresh seeds: {worst.scenario}")
    print(f"  false claims {worst.false_claim_rate:.1%}, upper bound {worst.false_claim_bound:.1%}")
    for proven, calibrated in zip(report.scenarios, report.comparisons[0].scenarios, strict=True):
        before, after = proven.participants, calibrated.participants
        ratio = after.mean / before.mean
        # As if independent, which overstates it: both designs meet the same participants.
        error = ratio * math.hypot(before.mean_error / before.mean, after.mean_error / after.mean)
        print(
            f"{proven.name}: {before.mean:.0f} ± {before.mean_error:.0f} participants, then "
            f"{after.mean:.0f} ± {after.mean_error:.0f}; saving {1 - ratio:.1%} ± {100 * error:.1f}; "
            f"concluded {1 - proven.inconclusive_rate:.1%}, then {1 - calibrated.inconclusive_rate:.1%}"
        )


if __name__ == "__main__":
    main()
