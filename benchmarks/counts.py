"""The power of examples/exacerbations.json, against `glm.nb` with Holm on the same participants.

    python -m benchmarks.counts [--runs 1000]

It needs `Rscript` with MASS, and fails if psitrial is more than 3 points below. All data are invented.
"""

import argparse
import io
import json
import subprocess
import time
from pathlib import Path

import numpy as np

from psitrial.engine.families.count import Count
from psitrial.simulations.runs.run import run_trial, simulated_design
from psitrial.simulations.scenarios.population import population_of
from psitrial.simulations.scenarios.recruits import Recruits
from psitrial.simulations.studies.request import parse_request

EXAMPLES = Path(__file__).parents[1] / "examples"
MOST_BELOW = 0.03
IN_R = """
data <- read.table(file("stdin"), col.names = c("run", "arm", "events", "exposure"))
for (run in split(data, data$run)) {
  fit <- MASS::glm.nb(events ~ factor(arm) + offset(log(exposure)), run)
  cat(p.adjust(pnorm(coef(summary(fit))[-1, "z value"]), "holm"), "\\n")
}
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1_000)
    runs, table, shown = parser.parse_args().runs, io.StringIO(), {}
    trial, scenario = (
        json.loads((EXAMPLES / f"{name}.json").read_text("utf-8"))
        for name in ("exacerbations", "exacerbations-active")
    )
    for name, fields in (("psitrial, as it stands", {}), ("psitrial, with Holm", {"multiplicity": "holm"})):
        request = parse_request({"trial": trial | fields, "scenarios": [scenario]})
        design, population = (
            simulated_design(request.trial),
            population_of(request.trial, request.scenarios[0]),
        )
        family, start = design.problem.families[0], time.process_time()
        assert isinstance(family, Count)
        looks = [
            run_trial(design, Recruits(population, np.random.default_rng(run)), b"%d" % run).look
            for run in range(runs)
        ]
        print(f"{name}: {1000 * (time.process_time() - start) / runs:.1f} ms a trial")
        shown[name] = np.array([look.selected[1:] for look in looks])
    # With one look, the seed alone fixes the participants.
    for run, look in enumerate(looks):
        arms, values = look.memory["arm"], look.memory["values"][:, 0]
        np.savetxt(table, np.column_stack([np.full(len(arms), run), arms, *family.parts(values)]), "%.10g")
    reply = subprocess.run(
        ["Rscript", "-e", IN_R], input=table.getvalue(), capture_output=True, text=True, check=True
    )
    in_r = np.loadtxt(io.StringIO(reply.stdout)) <= trial["delta"]

    print(f"The % of {runs:,} runs that show a dose, and the standard error of the difference from R")
    print(f"| Analysis | Any dose | {' | '.join(arm['name'] for arm in trial['arms'][1:])} |")
    theirs, worst = np.column_stack([in_r.any(axis=1), in_r]) * 1.0, 0.0
    print(f"| `glm.nb` with Holm | {' | '.join(f'{100 * each:.1f}' for each in theirs.mean(axis=0))} |")
    for name, by_arm in shown.items():
        ours = np.column_stack([by_arm.any(axis=1), by_arm])
        errors = (ours - theirs).std(axis=0) / np.sqrt(runs)
        cells = (f"{100 * p:.1f} ± {100 * e:.1f}" for p, e in zip(ours.mean(axis=0), errors, strict=True))
        print(f"| {name} | {' | '.join(cells)} |")
        worst = max(worst, (theirs - ours).mean(axis=0).max())
    if worst > MOST_BELOW:
        raise SystemExit(f"psitrial is {100 * worst:.1f} points below R")


if __name__ == "__main__":
    main()
