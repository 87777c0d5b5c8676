"""How long the pages of a trial of 20 arms and 3,000 simulated participants take, on a server just started.

python -m benchmarks.pages
"""

import statistics
import tempfile
import time
from pathlib import Path

from tests.serving import Api, ServerProcess, connected, fresh_settings
from tests.web.invented import COV_BOOST, COV_BOOST_MEANS, played

# With no margins it does not stop early: the burn-in of 60 and 59 cohorts of 50 are 3,010 participants.
TRIAL = COV_BOOST | {
    "endpoints": [endpoint | {"margin": None} for endpoint in COV_BOOST["endpoints"]],
    "goal": "pareto",
    "max_participants": 4_000,
}
REPEATS = 7


def _seconds(api: Api, path: str) -> float:
    started = time.perf_counter()
    api.get(path).raise_for_status()
    return time.perf_counter() - started


def _measure(api: Api, name: str, path: str, baseline: str) -> None:
    first, *later = (_seconds(api, path) for _ in range(REPEATS + 1))
    median, plain = statistics.median(later), statistics.median(_seconds(api, baseline) for _ in later)
    print(f"{name:<18} first {first:.2f} s, then {median:.2f} s: {median / plain:.0f} × its JSON")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, fresh_settings(Path(folder) / "data") as settings:
        with connected(settings) as api:
            trial = played(api, TRIAL, COV_BOOST_MEANS, cohorts=60)
            print(f"{api.ok('GET', trial)['participants']:,} participants")
        with ServerProcess(settings, workers=1) as server, Api(server.url) as api:
            _measure(api, "Trial page", f"/ui{trial}", f"{trial}/analysis")
            api.ok("POST", f"{trial}/close", json={"reason": "The benchmark wants a certificate"})
            _measure(api, "Certificate page", f"/ui{trial}/certificate", f"{trial}/certificate")
            _measure(api, "Certificate PDF", f"{trial}/certificate.pdf", f"{trial}/certificate")


if __name__ == "__main__":
    main()
