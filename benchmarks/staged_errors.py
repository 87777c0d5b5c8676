"""Each goal's error in its least favourable cases, on simulated participants.

python -m benchmarks.staged_errors [--runs N] [--doubled] [--workers N]

--doubled runs every test at twice its level, and judges against the same δ. Results: docs/staged.md.
"""

import argparse
import json
from typing import Any

from psitrial.resources import EXAMPLES
from psitrial.simulations.runs.workers import open_executor
from psitrial.simulations.studies.request import parse_request
from psitrial.simulations.studies.study import simulate

Document = dict[str, Any]
THREE, RANGING = (
    json.loads((EXAMPLES / f"{name}.json").read_bytes()) for name in ("three-dose", "dose-ranging")
)
SAFETY = {
    "safety_rules": [{"endpoint": "toxicity", "at_most": 0.3, "probability": 0.9, "min_participants": 6}]
}
UTILITY = {"goal": "choose", "choose_by": {"weights": {"response": 0.6, "toxicity": -0.4}, "margin": 0.15}}
GAUSSIAN = {
    "name": "Three arms (invented)",
    "arms": [{"name": name} for name in "ABC"],
    "endpoints": [{"name": "x", "type": "normal", "better": "higher", "sd": 1, "margin": 0.5}],
    "stopping": "staged",
    "looks": [15, 30],
    "delta": 0.1,
}
CHOOSE = GAUSSIAN | {"goal": "choose", "choose_by": {"endpoint": "x", "prefer": "first"}}
NO_MARGIN = {"endpoints": [{"name": "x", "type": "normal", "better": "higher", "sd": 1}]}
ADAPTIVE = {"stopping": "mixture", "looks": None, "max_participants": 120, "cohort_size": 30}
GAPS = {"missing": {"response": 0.2, "toxicity": 0.2}}
NOISY = {"missing": {"x": 0.2}, "sd": {"x": 3}}

# The case, the design, the true means by arm, and what else the scenario has.
CASES: list[tuple[str, Document, list[list[float]], Document]] = [
    ("screen: every arm on the response limit", THREE, [[0.2, 0.02]] * 3, {}),
    ("screen: on the toxicity limit, values missing", THREE, [[0.9, 0.4]] * 3, GAPS),
    (
        "screen: one good arm passes its share; futility",
        THREE | {"futility": 0.1},
        [[0.8, 0], [0.2, 0], [0.2, 0]],
        {},
    ),
    ("screen: on the toxicity limit, safety closures", THREE | SAFETY, [[0.9, 0.4]] * 3, {}),
    (
        "screen: no dose works, SD 3 times the planned",
        RANGING,
        [[0]] * 4,
        {"sd": {"fev1": 2.6}, "missing": {"fev1": 0.2}},
    ),
    ("screen under mixture: on the response limit", THREE | ADAPTIVE, [[0.2, 0.02]] * 3, {}),
    ("choose: two arms a margin below the best", CHOOSE, [[0], [0], [0.5]], {}),
    ("choose: the same, wrong SD, values missing", CHOOSE, [[0], [0], [0.5]], NOISY),
    ("choose under mixture: a margin below", CHOOSE | ADAPTIVE, [[0], [0], [0.5]], {}),
    (
        "choose by a utility: a margin below; futility",
        THREE | UTILITY | {"futility": 0.05},
        [[0.5, 0.05], [0.5, 0.05], [0.75, 0.05]],
        {},
    ),
    (
        "choose by a utility: on a limit, safety closures",
        THREE | UTILITY | SAFETY,
        [[0.9, 0.4], [0.9, 0.4], [0.4, 0.2]],
        {},
    ),
    ("pareto: all tied, wrong SD, values missing", GAUSSIAN | NO_MARGIN, [[0]] * 3, NOISY),
    ("cover: a margin apart", GAUSSIAN | {"goal": "cover"}, [[0], [0], [0.5]], {}),
    ("shortlist: all tied", GAUSSIAN | NO_MARGIN | {"goal": "shortlist", "shortlist_size": 1}, [[0]] * 3, {}),
    ("best-per-endpoint: a margin apart", GAUSSIAN | {"goal": "best-per-endpoint"}, [[0], [0], [0.5]], {}),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20_000)
    parser.add_argument("--doubled", action="store_true")
    parser.add_argument("--workers", type=int)
    options, over = parser.parse_args(), []
    print("| Case | δ | A false status at some look |\n|---|---|---|")
    with open_executor(options.workers) as executor:
        for name, trial, rows, departures in CASES:
            endpoints, delta = [endpoint["name"] for endpoint in trial["endpoints"]], trial["delta"]
            means = {
                arm["name"]: dict(zip(endpoints, row, strict=True))
                for arm, row in zip(trial["arms"], rows, strict=True)
            }
            request = {
                "trial": trial | {"delta": 2 * delta if options.doubled else delta},
                "scenarios": [{"name": "invented", "means": means} | departures],
                "runs": options.runs,
                "seed": 1,
            }
            (found,) = simulate(parse_request(request), executor).scenarios
            rate, error = found.false_claim_ever_rate or 0.0, found.false_claim_ever_rate_error or 0.0
            print(f"| {name} | {delta:.1%} | {rate:.2%} ± {100 * error:.2f} |", flush=True)
            over += [name] * (rate - 2 * error > delta)
    if over:
        raise SystemExit(f"above δ: {'; '.join(over)}")


if __name__ == "__main__":
    main()
