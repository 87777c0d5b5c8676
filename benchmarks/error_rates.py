"""Participants and false statuses on the two standard examples: `python -m benchmarks.error_rates`."""

import json

from psitrial.resources import EXAMPLES
from psitrial.simulations.runs.workers import open_executor
from psitrial.simulations.studies.request import parse_request
from psitrial.simulations.studies.study import simulate

CASES = [
    ("cov-boost", 500, {"stopping": "mixture"}),
    ("cov-boost", 200, {"stopping": "mixture", "algorithm": "uniform", "max_participants": 100_000}),
    ("tie-ladder", 300, {"stopping": "mixture"}),
    ("tie-ladder", 300, {"algorithm": "uniform", "stopping": "mixture"}),
    ("tie-ladder", 300, {"algorithm": "uniform", "stopping": "published-heuristic"}),
    ("tie-ladder", 300, {"algorithm": "e-cape", "stopping": "published-heuristic"}),
]


def main() -> None:
    with open_executor(None) as executor:
        for name, runs, changes in CASES:
            trial, truth = (
                json.loads((EXAMPLES / f"{name}{end}.json").read_bytes()) for end in ("", "-truth")
            )
            request = parse_request({"trial": trial | changes, "scenarios": [truth], "runs": runs, "seed": 1})
            (found,) = simulate(request, executor).scenarios
            size, error = found.participants, 100 * found.false_claim_rate_error
            ever, ever_error = (
                found.false_claim_ever_rate or 0,
                100 * (found.false_claim_ever_rate_error or 0),
            )
            print(
                f"{name} {changes}, {runs} runs: {size.mean:,.0f} ± {size.mean_error:.0f} participants, "
                f"{found.certified_rate:.1%} certified, {found.false_claim_rate:.1%} ± {error:.1f} false "
                f"at the end, {ever:.1%} ± {ever_error:.1f} at any look",
                flush=True,
            )


if __name__ == "__main__":
    main()
