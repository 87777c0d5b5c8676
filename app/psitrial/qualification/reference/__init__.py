"""What R and its packages gave, for `psitrial qualify` and the tests. Each file has its script beside it."""

import json
from pathlib import Path
from typing import Any


def values_from_r(name: str) -> Any:
    return json.loads(Path(__file__).with_name(f"{name}.json").read_bytes())
