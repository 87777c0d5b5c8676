"""Schemathesis against a running server. Tests run it briefly, and `benchmarks.durability` at length."""

import subprocess
import sys
from pathlib import Path

from tests.api.trials import CLEAR, finished, slots
from tests.builders import document
from tests.serving import ADMIN_TOKEN, invented

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def fuzz(api, folder, examples, phases):
    """Real trials in each state stand in for `trial_id`, so that requests get past the 404."""
    running = api.create(document(max_open_cohorts=50, blinded=True))
    api.play(running, invented(CLEAR), cohorts=1)
    slots(api, running, "007", "008")
    trials = [running, finished(api), api.create(document(allocation="external"))]
    ids = ", ".join(f'"{trial.rpartition("/")[2]}"' for trial in trials)
    config = folder / "schemathesis.toml"
    config.write_text(
        f"[dictionaries.trials]\nvalues = [{ids}]\n"
        '[parameters]\n"path.trial_id" = { dictionary = "trials", probability = 0.9 }\n'
    )
    command = [Path(sys.executable).with_name("schemathesis"), "--config-file", config, "--no-color", "run"]
    command += [str(api.base_url.join("/openapi.json")), "--header", f"Authorization: Bearer {ADMIN_TOKEN}"]
    command += ["--checks", CHECKS, "--phases", phases, "--max-examples", str(examples), "--seed", "1"]
    command += ["--suppress-health-check", "all", "--generation-database", "none", "--request-timeout", "60"]
    # The service would post notices to whatever address was made up.
    command += ["--exclude-operation-id", "add_webhook"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=3_000, check=False)
