"""Arms that are added to a trial with planned looks (docs/platforms.md).

python -m benchmarks.staged_platform errors|power [--runs N]

Every participant is simulated. Each ± is a Monte Carlo standard error.
"""

import argparse
from collections.abc import Iterator

from benchmarks.platforms import example, rate
from tests.simulations.late_arms import (
    DRIFTING,
    OTHER_FAMILIES,
    errors_by_choice_of_arm,
    false_claim_rate,
    simulated,
)

ON_CONTROL, REDUCTION = 0.257, 0.2
LATER = [{"name": "Antibody"}, {"name": "Plasma", "eligible": {"site": ["North", "East", "West"]}}]
# Invented. Those who cannot have an arm differ in their risk from those who can.
PATIENTS = {
    "baseline": {
        "support": {
            "shares": {"none": 0.24, "oxygen": 0.6, "ventilation": 0.16},
            "effects": {"death": {"oxygen": 0.1, "ventilation": 0.22}},
        },
        "site": {
            "shares": {"North": 0.35, "East": 0.3, "South": 0.2, "West": 0.15},
            "effects": {"death": {"West": 0.04}},
        },
    },
    "exclude_arms": {"Antibody": {"share": 0.1, "effects": {"death": 0.05}}},
}


def errors(runs: int) -> Iterator[str]:
    for name, (trial, scenario) in (DRIFTING | OTHER_FAMILIES).items():
        yield f"{name} (δ = {trial['delta']:.0%}): {rate(false_claim_rate(trial, scenario, runs), runs)}"
    chosen = errors_by_choice_of_arm(runs, 0.3)
    yield f"The arm is chosen for the sake of its share (δ = 30%): {rate(chosen, runs)}"


def power(runs: int) -> Iterator[str]:
    """The example, with every candidate effective, beside a trial that has all five arms from the start."""
    trial = example("hospital-platform")
    trial["arms"] += LATER
    means = {
        arm["name"]: {"death": ON_CONTROL * (1 if arm.get("control") else 1 - REDUCTION)}
        for arm in trial["arms"]
    }
    truth = {"name": "all work", "means": means} | PATIENTS
    designs = {
        "platform": (trial, truth | {"added_arms": {"Antibody": 1_600, "Plasma": 3_600}}),
        "fixed arms": (trial | {"max_arms": None}, truth),
    }
    for name, (definition, scenario) in designs.items():
        found = simulated(definition, scenario, runs)
        powers = ", ".join(f"{arm.name} {rate(arm.selected_rate, runs)}" for arm in found.arms[1:])
        yield f"{name}: {powers}; {found.participants.mean:,.0f} participants"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["errors", "power"])
    parser.add_argument("--runs", type=int, default=1_000)
    asked = parser.parse_args()
    for line in {"errors": errors, "power": power}[asked.part](asked.runs):
        print(line, flush=True)


if __name__ == "__main__":
    main()
