"""What it costs a server to refuse 3 MB of faults, at 500 arms. The baseline is parsing the same JSON."""

import json
import re
import tempfile
import time
from pathlib import Path

from benchmarks.upload import processor_seconds
from tests.builders import document
from tests.serving import Api, ServerProcess, fresh_settings

BODIES = {
    "empty rows": [{}] * 999_999,
    "misspelt arms": [{"participant": str(n), "arm": f"Amr {n}"} for n in range(75_000)],
}


def peak_megabytes(pid: int) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024 / 1e6


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        fresh_settings(Path(folder, "data")) as settings,
        ServerProcess(settings, workers=1) as server,
        Api(server.url) as api,
    ):
        pid, arms = server.process.pid, [f"Arm {number}" for number in range(500)]
        trial = api.create(document(arms, allocation="external", max_participants=100_000))
        idle = peak_megabytes(pid)
        for name, rows in BODIES.items():
            body, started = json.dumps({"outcomes": rows}, separators=(",", ":")), time.process_time()
            json.loads(body)
            baseline, before = time.process_time() - started, processor_seconds(pid)
            reply = api.post(f"{trial}/outcomes", content=body, headers={"Content-Type": "application/json"})
            assert reply.status_code == 422, reply.text
            seconds = processor_seconds(pid) - before
            print(
                f"{name}, {len(body) / 1e6:.1f} MB: {seconds:.2f} s of CPU, {seconds / baseline:.0f} ×, "
                f"peak {peak_megabytes(pid) - idle:.0f} MB above idle"
            )


if __name__ == "__main__":
    main()
