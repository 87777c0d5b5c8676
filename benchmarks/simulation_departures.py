"""What drift and wrong SDs do to the false-claim rate of the proven rule, on invented trials.

python -m benchmarks.simulation_departures [--runs 500] [--workers N]
"""

import argparse
import json
from typing import Any

from psitrial.resources import EXAMPLES
from psitrial.simulations.runs.workers import open_executor
from psitrial.simulations.studies.request import parse_request
from psitrial.simulations.studies.study import simulate

FOUR_DOSE, TIE_LADDER, TIES = (
    json.loads((EXAMPLES / f"{name}.json").read_text())
    for name in ("four-dose", "tie-ladder", "tie-ladder-truth")
)
DOSES = [arm["name"] for arm in FOUR_DOSE["arms"]]
# The same question, with a continuous response: the margin is 0.4 SD, as it is on the binary scale.
SCORE = {"name": "response", "type": "normal", "better": "higher", "sd": 0.5, "margin": 0.2}
CONTINUOUS = FOUR_DOSE | {"name": "Four doses, continuous", "endpoints": [SCORE, FOUR_DOSE["endpoints"][1]]}


def on_the_edge(name: str, **departures: Any) -> dict[str, Any]:
    """Every dose has the same response, so to call any dose dominated is false."""
    toxicity = zip(DOSES, (0.02, 0.1, 0.2, 0.3), strict=True)
    means = {dose: {"response": 0.45, "toxicity": rate} for dose, rate in toxicity}
    return {"name": name, "means": means} | departures


def drifting(change: float) -> dict[str, Any]:
    return on_the_edge(f"response drifts by {change:+g}", drift={"change": {"response": change}})


def ties(name: str, **departures: Any) -> dict[str, Any]:
    return TIES | {"name": name} | departures


STUDIES = [
    (FOUR_DOSE, [on_the_edge("as designed"), *map(drifting, (0.1, 0.5))]),
    (
        CONTINUOUS,
        [
            on_the_edge("as designed"),
            on_the_edge("every SD doubled", sd={"response": 1}),
            *map(drifting, (0.25, 0.5, 1)),
        ],
    ),
    (
        TIE_LADDER,
        [
            ties("as designed"),
            ties("every SD doubled", sd={"tied": 2}),
            ties("one arm's SD doubled", sd={"tied": {"arm 1": 2}}),
            ties("one arm's SD times four", sd={"tied": {"arm 1": 4}}),
            ties("heavy tails (t, 3 df)", degrees_of_freedom=3),
            ties("drifts by 1 SD", drift={"change": {"tied": 1}}),
        ],
    ),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    with open_executor(options.workers) as executor:
        for trial, scenarios in STUDIES:
            trial = trial | {"stopping": "mixture"}
            request = {"trial": trial, "scenarios": scenarios, "runs": options.runs, "seed": 1}
            report = simulate(parse_request(request | {"equal_allocation": True}), executor)
            print(f"\n{trial['name']}, δ = {trial['delta']}: ever false | certified, adaptive then equal")
            for pair in zip(report.scenarios, report.comparisons[0].scenarios, strict=True):
                false = "  ".join(
                    f"{s.false_claim_ever_rate or 0:6.1%} ± {100 * (s.false_claim_ever_rate_error or 0):.1f}"
                    for s in pair
                )
                certified = "  ".join(f"{s.certified_rate:4.0%}" for s in pair)
                print(f"{pair[0].name:28} {false} | {certified}", flush=True)


if __name__ == "__main__":
    main()
