"""The vaccine example beside equal allocation, in participants and in months, on simulated participants.

python -m benchmarks.boosters

Results: docs/vaccine.md.
"""

from benchmarks.platforms import example
from psitrial.simulations.studies.request import parse_request
from psitrial.simulations.studies.study import simulate

DAYS_IN_A_MONTH = 365.25 / 12
RUNS = {30: 200, 300: 100}  # by participants a week

if __name__ == "__main__":
    for per_week, runs in RUNS.items():
        for algorithm in ("weakest-link", "uniform"):
            trial = example("boosters") | {"planned_per_week": per_week, "algorithm": algorithm}
            study = {"trial": trial, "scenarios": [example("boosters-truth")], "runs": runs}
            found = simulate(parse_request(study)).scenarios[0]
            assert found.duration and found.paused
            print(
                f"{per_week} a week, {algorithm}, {runs} runs: {found.participants.mean:,.0f} ± "
                f"{found.participants.mean_error:.0f} participants, "
                f"{found.duration.mean / DAYS_IN_A_MONTH:.1f} "
                f"± {found.duration.mean_error / DAYS_IN_A_MONTH:.1f} months ({found.paused.mean:.0f} days "
                f"paused), {found.right_rate:.0%} right, {found.wrong_rate:.0%} wrong; selected",
                *(f"{arm.name} {arm.selected_rate:.0%}," for arm in found.arms if arm.selected_rate),
                flush=True,
            )
