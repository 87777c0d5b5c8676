"""False claims where people drop out or a secondary value is late: `python -m benchmarks.leavers`.

Every trial is invented, and every arm is just too poor to select. It fails if the latest rules err in
more than 1.1 δ of runs.
"""

import sys
from typing import Any

from psitrial.methods.registry import latest_rules
from psitrial.simulations.runs.workers import open_executor
from psitrial.simulations.studies.request import parse_request
from psitrial.simulations.studies.study import simulate

RUNS = {2: 2_000, latest_rules().version: 20_000}
Case = tuple[dict[str, Any], dict[str, Any]]


def _case(arms: str, trial: dict[str, Any], means: dict[str, float], **scenario: Any) -> Case:
    screen = {"name": "Invented", "arms": [{"name": arm} for arm in arms], "goal": "screen"}
    truth = {"name": "null", "means": dict.fromkeys(arms, means)}
    return screen | {"stopping": "staged"} | trial, truth | scenario


CASES = {
    "responses come early, a quarter leave, and there is no window": _case(
        "ABC",
        {
            "endpoints": [
                {"name": "response", "type": "binary", "better": "higher"},
                {"name": "toxicity", "type": "binary", "better": "lower"},
            ],
            "constraints": [
                {"endpoint": "response", "at_least": 0.3, "tolerance": 0.1},
                {"endpoint": "toxicity", "at_most": 0.3, "tolerance": 0.1},
            ],
            "looks": [20, 40],
            "delta": 0.2,
        },
        {"response": 0.2, "toxicity": 0.05},
        delay={"response": 24, "toxicity": 4},
        event_delay={"response": 8},
        recruitment_rate=2,
        dropout={"share": 0.25},
    ),
    "a time to recovery, and 30% leave with no day given": _case(
        "AB",
        {
            "endpoints": [{"name": "recovery", "type": "time-to-event", "better": "lower", "horizon": 28}],
            "constraints": [{"endpoint": "recovery", "at_most": 18}],
            "looks": [60],
            "delta": 0.05,
        },
        {"recovery": 18},
        dropout={"share": 0.3, "with_day": False},
    ),
    "a secondary titre at day 182, and an end at 180 participants without waiting": _case(
        "ABC",
        {
            "endpoints": [
                {"name": "day 28", "type": "lognormal", "better": "higher", "sd": 1},
                {"name": "day 182", "type": "lognormal", "better": "higher", "sd": 1},
            ],
            "constraints": [{"endpoint": "day 28", "at_least": 100}],
            "looks": [40, 80],
            "delta": 0.05,
        },
        {"day 28": 100, "day 182": 40},
        delay={"day 28": 28, "day 182": 182},
        recruitment_rate=1,
        early_end={"at": 180, "wait": False},
    ),
}


def main() -> None:
    failed = False
    with open_executor(1) as executor:
        for name, (trial, truth) in CASES.items():
            for version, runs in RUNS.items():
                study = {"trial": trial, "scenarios": [truth], "runs": runs, "rules_version": version}
                (found,) = simulate(parse_request(study | {"seed": 1}), executor).scenarios
                rate = max(found.wrong_rate, found.false_claim_ever_rate or 0)
                print(
                    f"{name}; version {version}, {runs:,} runs, δ = {trial['delta']:.0%}: {rate:.2%} wrong, "
                    f"{found.analysed.mean:.0f} analysed",
                    flush=True,
                )
                failed |= version == max(RUNS) and rate > 1.1 * trial["delta"]
    sys.exit(failed)


if __name__ == "__main__":
    main()
