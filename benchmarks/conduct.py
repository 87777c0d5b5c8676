"""The error under futility, an early end and a recruiter who guesses, on invented trials.

python -m benchmarks.conduct [--runs N] [--only PATTERN] [--workers N]

Each case runs under version 2 of the rules, with a tenth of the runs, and under the latest. It fails if the
latest is above the case's limit. Results: docs/staged.md and docs/figures.md.
"""

import argparse
import re
from typing import Any, NamedTuple

from psitrial.simulations.runs.workers import open_executor
from psitrial.simulations.studies.request import parse_request
from psitrial.simulations.studies.study import simulate

Document = dict[str, Any]


class Case(NamedTuple):
    name: str
    trial: Document
    means: list[list[float]]
    departures: Document
    limit: float = 1.1  # times δ


DOSES: Document = {
    "name": "Four doses (invented)",
    "arms": [{"name": f"{dose} mg"} for dose in (10, 20, 40, 80)],
    "endpoints": [
        {"name": "response", "type": "binary", "better": "higher", "margin": 0.2},
        {"name": "toxicity", "type": "binary", "better": "neither"},
    ],
    "constraints": [{"endpoint": "toxicity", "at_most": 0.3, "tolerance": 0.1}],
    "goal": "choose",
    "choose_by": {"endpoint": "response", "prefer": "first"},
    "stopping": "staged",
    "looks": [20, 40, 60, 80, 100, 125, 150],
    "spending": 0.5,
    "futility": 0.05,
    "delta": 0.05,
}
MEANS: Document = {
    "name": "Two arms (invented)",
    "arms": [{"name": "Control", "control": True}, {"name": "Drug"}],
    "endpoints": [{"name": "x", "type": "normal", "better": "higher", "sd": 1}],
    "constraints": [{"endpoint": "x", "at_least": 0, "versus": "control"}],
    "goal": "screen",
    "stopping": "staged",
    "looks": [50, 100],
    "delta": 0.025,
}
RATES = MEANS | {"endpoints": [{"name": "x", "type": "binary", "better": "higher"}]}
# The second arm is far below the limit, so that the first has all of the error that its share allows.
ONE_RATE = RATES | {
    "arms": [{"name": "Drug", "error_share": 999}, {"name": "Other", "error_share": 1}],
    "constraints": [{"endpoint": "x", "at_least": 0.3}],
}
HIGH_RATE = ONE_RATE | {"constraints": [{"endpoint": "x", "at_least": 0.8}], "looks": [100]}
BY_SITE = MEANS | {"strata": ["site"], "endpoints": [MEANS["endpoints"][0] | {"adjust_for": ["site"]}]}
THREE_ARMS = MEANS | {"arms": [*MEANS["arms"], {"name": "Other"}], "looks": [32, 63]}
ADAPTIVE = MEANS | {"stopping": "concurrent", "max_participants": 1000}
del ADAPTIVE["looks"]
DOSES_TRUTH = [[0.2, 0.05], [0.3, 0.1], [0.6, 0.27], [0.6, 0.55]]
# An early first look, and an end soon after it if its z is above about 2.
EARLY = {"looks": [20, 100]}
SPONSOR = {"early_end": {"at": 48, "if_strength": 0.65}}
NO_WAIT = {"early_end": {"at": 160, "wait": False}, "delay": {"x": 60}, "event_delay": {"x": 1}}
RECRUITER = {"recruiter": {"prefers_by": 0.2}}

CASES = [
    Case("choose, with futility", DOSES, DOSES_TRUTH, {}),
    Case("a sponsor ends on a good interim: two means", MEANS | EARLY, [[0], [0]], SPONSOR),
    Case("the sponsor, with three looks", MEANS | {"looks": [20, 60, 100]}, [[0], [0]], SPONSOR),
    Case("the sponsor: two rates", RATES | EARLY, [[0.3], [0.3]], SPONSOR),
    Case("the sponsor: one rate", ONE_RATE | EARLY, [[0.3], [0.2]], SPONSOR),
    Case(
        "no waiting, and events come first: a rate of 30%",
        ONE_RATE | {"looks": [100]},
        [[0.3], [0.29]],
        NO_WAIT,
    ),
    Case("no waiting: a rate of 80%", HIGH_RATE, [[0.8], [0.79]], NO_WAIT),
    Case("a recruiter guesses: two means", MEANS, [[0], [0]], RECRUITER, 1.4),
    Case("the recruiter: three arms", THREE_ARMS, [[0], [0], [0]], RECRUITER, 1.4),
    Case("the recruiter: two means, in five strata", BY_SITE, [[0], [0]], RECRUITER, 2.04),
    Case("the recruiter: two rates", RATES, [[0.5], [0.5]], RECRUITER, 2.04),
    Case("the recruiter: an adaptive trial", ADAPTIVE, [[0], [0]], RECRUITER),
    Case(
        "the recruiter: adaptive, in 50 cohorts", ADAPTIVE | {"cohort_size": 20}, [[0], [0]], RECRUITER, 1.4
    ),
    Case("twice the preference: adaptive", ADAPTIVE, [[0], [0]], {"recruiter": {"prefers_by": 0.4}}, 3),
    Case(
        "the recruiter: adaptive, with `uniform`", ADAPTIVE | {"algorithm": "uniform"}, [[0], [0]], RECRUITER
    ),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20_000)
    parser.add_argument("--only", default="")
    parser.add_argument("--workers", type=int)
    options, over = parser.parse_args(), []
    print("| Case | δ | Wrong, version 2 | Wrong | Right, version 2 | Right |\n|---|---|---|---|---|---|")
    with open_executor(options.workers) as executor:
        for name, trial, rows, departures, limit in (
            case for case in CASES if re.search(options.only, case.name)
        ):
            endpoints = [endpoint["name"] for endpoint in trial["endpoints"]]
            means = {
                arm["name"]: dict(zip(endpoints, row, strict=True))
                for arm, row in zip(trial["arms"], rows, strict=True)
            }
            request = {
                "trial": trial,
                "scenarios": [{"name": "invented", "means": means} | departures],
                "seed": 1,
            }
            old, new = (
                simulate(parse_request(request | version), executor).scenarios[0]
                for version in ({"runs": options.runs // 10, "rules_version": 2}, {"runs": options.runs})
            )
            wrong = [f"{each.wrong_rate:.1%} ± {100 * each.wrong_rate_error:.1f}" for each in (old, new)]
            right = [f"{each.right_rate:.1%}" if trial["goal"] == "choose" else "" for each in (old, new)]
            print(f"| {' | '.join([name, format(trial['delta'], '.1%'), *wrong, *right])} |", flush=True)
            over += [name] if new.wrong_rate > limit * trial["delta"] else []
    if over:
        raise SystemExit(f"above the limit: {'; '.join(over)}")


if __name__ == "__main__":
    main()
