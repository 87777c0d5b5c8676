"""Designs that keep only their leading arms, on simulated participants. Results: docs/keep.md.

python -m benchmarks.keep errors [--runs N] [--multiplicity NAME] [--doubled]
python -m benchmarks.keep power [--runs N] [--multiplicity NAME]
python -m benchmarks.keep estimates [--runs N] [--multiplicity NAME]

`errors` fails if a case is above δ by more than Monte Carlo error. --doubled runs every test at twice its
level, and should make it fail. --multiplicity applies to the designs with one normal endpoint.
"""

import argparse
import math
from typing import Any

import numpy as np

from psitrial.methods.staged.multiplicity import procedure_of
from psitrial.simulations.studies.request import parse_request
from psitrial.simulations.studies.study import simulate
from tests.builders import design_of, example
from tests.engine.staged import selecting
from tests.engine.staged.selecting import RANGING, THREE
from tests.engine.staged.test_keep import estimates_of

Document = dict[str, Any]
SHAPES = {
    "example": (0.24, 0.25, 0.46),
    "linear": (0.115, 0.23, 0.46),
    "plateau": (0.4, 0.44, 0.46),
    "umbrella": (0.3, 0.46, 0.2),
    "top only": (0, 0, 0.46),
    "low only": (0.46, 0, 0),
}
# Five cases that sat exactly on δ would exceed this by chance in under one benchmark in a hundred.
_STANDARD_ERRORS = 3


def errors(runs: int, procedure: Document, doubled: bool) -> None:
    over = []
    print("| Case | Procedure | δ | A useless or toxic arm is accepted |\n|---|---|---|---|")
    for name, case in (selecting.SIMULATED | selecting.ENUMERATED).items():
        fields = procedure if case.trial["endpoints"] == RANGING["endpoints"] else {}
        design, delta = case.design(doubled=doubled, **fields), case.trial["delta"]
        if name in selecting.ENUMERATED:
            rate, slack = selecting.enumerated_error(case, design), 0.0
            found = f"{rate:.2%}, by enumeration"
        else:
            rate = selecting.simulated_error(case, design, runs)
            slack = _STANDARD_ERRORS * math.sqrt(delta * (1 - delta) / runs)
            found = f"{rate:.2%} ± {100 * math.sqrt(rate * (1 - rate) / runs):.2f}"
        print(f"| {name} | `{procedure_of(design).name}` | {delta:.1%} | {found} |", flush=True)
        if rate > delta + slack:
            over.append(name)
    if over:
        raise SystemExit(f"above δ: {'; '.join(over)}")


def power(runs: int, procedure: Document) -> None:
    arms = [arm["name"] for arm in RANGING["arms"]]
    shapes = [
        {"name": name, "missing": {"fev1": 0.1}}
        | {"means": {arm: {"fev1": mean} for arm, mean in zip(arms, (0, *effects), strict=True)}}
        for name, effects in SHAPES.items()
    ]
    _table({"keep 1": RANGING | procedure}, shapes, runs)
    _table({"every dose goes on": example("dose-ranging")}, shapes[:1], runs)
    designs = {
        "every dose goes on": example("three-dose"),
        "looks 20, 80; keep 1": THREE | {"looks": [20, 80], "keep": [1]},
        "looks 20, 50; keep 2": THREE,
    }
    _table(designs, [example(f"three-dose-{s}") for s in ("plateau", "rising", "flat", "trade-off")], runs)


def _table(designs: dict[str, Document], scenarios: list[Document], runs: int) -> None:
    print("\nSome dose is shown; a right answer; the mean size; the mean number of good doses shown")
    print(f"| Design | {' | '.join(scenario['name'] for scenario in scenarios)} |")
    for name, trial in designs.items():
        found = simulate(parse_request({"trial": trial, "scenarios": scenarios, "runs": runs, "seed": 1}))
        cells = [
            f"{1 - s.inconclusive_rate:.1%}; {s.right_rate:.1%}; {s.participants.mean:.0f}; "
            f"{sum(arm.selected_rate for arm in s.arms if arm.feasible):.2f}"
            for s in found.scenarios
        ]
        first = found.scenarios[0]
        fates = [
            f"{arm.name} shown {arm.selected_rate:.1%}"
            + (f", kept {arm.kept_rate:.1%}" if arm.kept_rate else "")
            for arm in first.arms
        ]
        print(f"| {name} | {' | '.join(cells)} |\n    under {first.name}: {'; '.join(fates)}", flush=True)


def estimates(runs: int, procedure: Document) -> None:
    design, means = design_of(RANGING | procedure), np.array([0, *SHAPES["example"]])[:, None]
    found: dict[int, list[tuple[float, float]]] = {}
    for look in selecting.final_looks(design, means, runs):
        if look.last:
            (arm,) = look.still_kept
            found.setdefault(arm, []).append(estimates_of(design, look, arm))
    print("| Dose | Kept to the end | Bias, ordinary | Bias, adjusted | RMS, ordinary | RMS, adjusted |")
    for arm, pairs in sorted(found.items()):
        misses = np.array(pairs) - means[arm]
        bias = [f"{m.mean():+.3f} ± {m.std() / math.sqrt(len(m)):.3f}" for m in misses.T]
        size = [f"{math.sqrt((m**2).mean()):.3f}" for m in misses.T]
        print(f"| {RANGING['arms'][arm]['name']} | {len(pairs) / runs:.0%} | {' | '.join(bias + size)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["errors", "power", "estimates"])
    parser.add_argument("--runs", type=int, help="By default 20,000 for errors, and otherwise 4,000.")
    parser.add_argument("--multiplicity")
    parser.add_argument("--doubled", action="store_true")
    options = parser.parse_args()
    procedure = {"multiplicity": options.multiplicity} if options.multiplicity else {}
    if options.part == "errors":
        errors(options.runs or 20_000, procedure, options.doubled)
    else:
        {"power": power, "estimates": estimates}[options.part](options.runs or 4_000, procedure)


if __name__ == "__main__":
    main()
