"""From the click on Simulate to the report in Chromium, beside the same study run alone in one process.

python -m benchmarks.workbench
"""

import os
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from psitrial.simulations.studies.request import parse_request
from psitrial.simulations.studies.study import simulate
from tests.serving import Api, ServerProcess, fresh_settings
from tests.web.browsing import press, sign_in, watched_page
from tests.web.drafting import Bench

STARTERS = ("Three doses in oncology", "Screen doses against placebo", "Pick a dose")
REPEATS = 3


def _click_to_report(page: Page, trial: str) -> float:
    page.goto(f"/ui{trial}/edit?step=simulate")
    started = time.perf_counter()
    press(page, "Simulate the design")
    page.locator("#characteristics").wait_for(timeout=300_000)
    return time.perf_counter() - started


def _measure(api: Api, page: Page, starter: str) -> None:
    page.goto("/ui/design")
    press(page, starter)
    page.locator("#step").wait_for()
    trial = Bench(page).trial
    first, *later = (_click_to_report(page, trial) for _ in range(REPEATS + 1))
    request = parse_request(api.get(f"/ui{trial}/study.json").json())
    simulate(request.model_copy(update={"runs": 100}))
    started = time.process_time()
    simulate(request)
    alone, median = time.process_time() - started, statistics.median(later)
    print(
        f"{starter}, {request.runs * len(request.scenarios):,} runs: first {first:.1f} s, then"
        f" {median:.1f} s.",
        f"The study alone takes {alone:.1f} s of one core. Load {os.getloadavg()[0]:.1f}",
    )


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        fresh_settings(Path(folder) / "data") as settings,
        ServerProcess(settings, workers=1) as server,
        Api(server.url) as api,
        sync_playwright() as playwright,
        watched_page(
            playwright.chromium.launch(executable_path=shutil.which("chromium")), server.url
        ) as page,
    ):
        sign_in(page, "/ui/design", api.headers)
        page.get_by_role("heading", name="Design a trial").wait_for()
        for starter in STARTERS:
            _measure(api, page, starter)


if __name__ == "__main__":
    main()
