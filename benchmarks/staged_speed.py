"""CPU time for one simulated run of each example with planned looks, beside rpact's fastest setting.

python -m benchmarks.staged_speed [RSCRIPT]

It needs R with rpact, which conda-forge has as r-rpact. rpact simulates three arms and a control with two
looks: means beside dose-ranging.json, and otherwise rates. The two programs take turns, on fresh seeds.
It fails if an example is slower than its aim.
`python -m benchmarks.visits mmrm` times visits.json beside R's mmrm.
"""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial

from psitrial.resources import EXAMPLES
from psitrial.simulations.studies.request import parse_request
from psitrial.simulations.studies.study import simulate

# Each is a design and its scenario. These two are timed as they are, and again with the rest.
AS_THEY_ARE = {"three-dose": "three-dose-plateau", "dose-ranging": "dose-ranging-active"}
WITH_GAPS = AS_THEY_ARE | {
    "three-dose-keep": "three-dose-plateau",
    "dose-ranging-keep": "dose-ranging-active",
    "four-dose-choose": "four-dose-plateau",
    "dose-ranging-stratified": "dose-ranging-stratified-active",
    "exacerbations": "exacerbations-active",
    "survival": "survival-active",
    "dose-response": "dose-response-emax",
    "visits": "visits-active",
    "hospital-platform": "hospital-platform-active",
}
RUNS, TURNS = 1_000, 3  # a study's default number of runs
MOST, MOST_WITH_GAPS = 1 / 3, 8  # times rpact's time
INTERSECTION_TESTS = ("Dunnett", "Bonferroni", "Simes", "Sidak", "Hierarchical")
# Answers each line, of an endpoint's kind and an intersection test, with its milliseconds for a trial.
RPACT = r"""
suppressMessages(library(rpact))
design <- getDesignInverseNormal(kMax = 2, alpha = 0.2, typeOfDesign = "asKD", gammaA = 2)
run <- function(kind, test, runs) {
  shared <- list(design, activeArms = 3, typeOfShape = "userDefined", intersectionTest = test,
    typeOfSelection = "all", maxNumberOfIterations = runs)
  if (kind == "rates") do.call(getSimulationMultiArmRates, c(shared, list(
    effectMatrix = matrix(c(0.2, 0.4, 0.4), 1), piControl = 0.2, plannedSubjects = c(20, 40))))
  else do.call(getSimulationMultiArmMeans, c(shared, list(
    effectMatrix = matrix(c(0.24, 0.25, 0.46), 1), stDev = 0.87, plannedSubjects = c(32, 63))))
}
input <- file("stdin", "r")
while (length(asked <- scan(input, "", nlines = 1, quiet = TRUE))) {
  runs <- as.integer(asked[3])
  cat(1000 * sum(system.time(run(asked[1], asked[2], runs), gcFirst = FALSE)[1:2]) / runs, "\n")
  flush(stdout())
}
"""


def ours(name: str, runs: int, seed: int, *, gaps: bool) -> float:
    trial, scenario = (json.loads((EXAMPLES / f"{n}.json").read_bytes()) for n in (name, WITH_GAPS[name]))
    if gaps:
        # A time to an event is censored, and never missing.
        scenario["missing"] = {e["name"]: 0.1 for e in trial["endpoints"] if e["type"] != "time-to-event"}
    request = parse_request({"trial": trial, "scenarios": [scenario], "runs": runs, "seed": seed})
    start = time.process_time()
    simulate(request)
    return 1e3 * (time.process_time() - start) / runs


def theirs(r: "subprocess.Popen[str]", kind: str, test: str, runs: int) -> float:
    assert r.stdin and r.stdout
    print(kind, test, runs, file=r.stdin, flush=True)
    return float(r.stdout.readline())


def row(name: str, rpact: Callable[[int], float], *, gaps: bool) -> float:
    ours(name, 2, 0, gaps=gaps)
    times = [(ours(name, RUNS, seed + 1, gaps=gaps), rpact(RUNS)) for seed in range(TURNS)]
    own, other, ratio = map(statistics.median, zip(*((a, b, a / b) for a, b in times), strict=True))
    label = f"{name}, with gaps" if gaps else name
    print(f"{label:36}{own:7.2f} ms; rpact {other:.2f} ms; {ratio:5.2f} times its time", flush=True)
    return ratio


def main() -> None:
    command, pipe = [sys.argv[1] if len(sys.argv) > 1 else "Rscript", "-e", RPACT], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as r:
        fastest = {}
        for kind in ("rates", "means"):
            theirs(r, kind, "Bonferroni", 10)
            times = {test: theirs(r, kind, test, 200) for test in INTERSECTION_TESTS}
            fastest[kind] = partial(theirs, r, kind, min(times, key=times.__getitem__))
            print(f"rpact's {kind}, in ms: {times}", flush=True)
        rpact = {name: fastest["means" if name == "dose-ranging" else "rates"] for name in WITH_GAPS}
        slow = [name for name in AS_THEY_ARE if row(name, rpact[name], gaps=False) > MOST]
        slow += [name for name in WITH_GAPS if row(name, rpact[name], gaps=True) > MOST_WITH_GAPS]
    if slow:
        raise SystemExit(f"too slow: {', '.join(slow)}")


if __name__ == "__main__":
    main()
