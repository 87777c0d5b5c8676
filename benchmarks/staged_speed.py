"""CPU time for one simulated run of three-dose.json, beside rpact's three arms and two looks in the same run.

python -m benchmarks.staged_speed [RSCRIPT]

It needs R with rpact, which conda-forge has as r-rpact.
"""

import json
import statistics
import subprocess
import sys
import time

from psitrial.resources import EXAMPLES
from psitrial.simulations.studies.request import parse_request
from psitrial.simulations.studies.study import simulate

RUNS, ROUNDS = 2_000, 11
RPACT = """
suppressMessages(library(rpact))
design <- getDesignInverseNormal(kMax = 2, alpha = 0.2, typeOfDesign = "asKD", gammaA = 2)
run <- function(runs) getSimulationMultiArmRates(design, activeArms = 3, typeOfShape = "userDefined",
  effectMatrix = matrix(c(0.2, 0.4, 0.4), 1), piControl = 0.2, plannedSubjects = c(20, 40),
  typeOfSelection = "all", maxNumberOfIterations = runs, seed = 1)
invisible(run(10))
cat(sum(system.time(run(%d))[1:2]))
"""


def ours(runs: int) -> float:
    trial, plateau = (
        json.loads((EXAMPLES / f"three-dose{end}.json").read_bytes()) for end in ("", "-plateau")
    )
    request, start = (
        parse_request({"trial": trial, "scenarios": [plateau], "runs": runs}),
        time.process_time(),
    )
    simulate(request)
    return (time.process_time() - start) / runs


def theirs(rscript: str, runs: int) -> float:
    return float(subprocess.run([rscript, "-e", RPACT % runs], check=True, capture_output=True).stdout) / runs


def main() -> None:
    rscript, ratios = sys.argv[1] if len(sys.argv) > 1 else "Rscript", []
    ours(10)
    for _ in range(ROUNDS):
        rpact, psitrial = theirs(rscript, RUNS // 2), ours(RUNS)
        ratios.append(rpact / psitrial)
        print(
            f"rpact {1e3 * rpact:.2f} ms a trial; psitrial {1e3 * psitrial:.3f} ms; {ratios[-1]:.1f} "
            "times as fast"
        )
    print(f"Median ratio: {statistics.median(ratios):.1f}")


if __name__ == "__main__":
    main()
