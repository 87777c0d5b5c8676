"""The papers' instances, and how a design is run on one."""

import json
import time
from typing import Any

from psitrial.resources import EXAMPLES
from psitrial.simulations.report import ScenarioReport
from psitrial.simulations.studies.request import parse_request
from psitrial.simulations.studies.study import simulate

Document = dict[str, Any]


def cov_boost(**fields: Any) -> tuple[Document, Document]:
    """The exact question: no margins, no constraint and no cap to speak of."""
    trial, truth = (json.loads((EXAMPLES / f"cov-boost{end}.json").read_text()) for end in ("", "-truth"))
    for endpoint in trial["endpoints"]:
        del endpoint["margin"]
    exact = {"goal": "pareto", "constraints": [], "max_participants": 1_000_000, "burn_in_per_arm": 1}
    del trial["stopping"]
    return trial | exact | fields, truth


def unit_noise(means: list[list[float]], **fields: Any) -> tuple[Document, Document]:
    by_arm = {f"arm {number}": {"x": x, "y": y} for number, (x, y) in enumerate(means, 1)}
    trial = {
        "name": "Benchmark",
        "arms": [{"name": name} for name in by_arm],
        "endpoints": [{"name": name, "type": "normal", "better": "higher", "sd": 1} for name in "xy"],
        "max_participants": 100_000,
    }
    return trial | fields, {"name": "published means", "means": by_arm}


def measure(trial: Document, scenario: Document, runs: int) -> tuple[ScenarioReport, float]:
    """The report, and the CPU time per participant in µs."""
    # The papers know their variances. Version 1 is nearer to that, as it takes no arm's own SD.
    request = parse_request(
        {"trial": trial, "scenarios": [scenario], "runs": runs, "seed": 1, "rules_version": 1}
    )
    start = time.process_time()
    report = simulate(request).scenarios[0]
    return report, 1e6 * (time.process_time() - start) / (runs * report.participants.mean)


def show(label: str, report: ScenarioReport, theirs: str) -> None:
    size, right = report.participants, round(report.correct_rate * report.runs)
    print(
        f"{label}: {size.mean:,.0f} ± {size.mean_error:,.0f} participants, "
        f"{right} of {report.runs} runs right ({theirs})"
    )
