"""Reading what was frozen, and comparing today's answers with it."""

import gzip
import json
import math
from pathlib import Path

RELEASES = sorted((Path(__file__).parent.parent / "released").iterdir())


def content(path):
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


def frozen(path):
    return json.loads(content(path))


def departures(old, new, place=""):
    """Where `new` does not say what `old` said. An object may have gained fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old:
            yield from (
                departures(old[key], new[key], f"{place}.{key}") if key in new else [f"{place}.{key} is gone"]
            )
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from departures(*pair, f"{place}[{index}]")
    elif isinstance(old, float) and isinstance(new, int | float):
        # The last digits differ between machines.
        if not math.isclose(old, new, rel_tol=1e-6, abs_tol=1e-9):
            yield f"{place} was {old}, and is {new}"
    elif old != new:
        yield f"{place} was {old!r:.200}, and is {new!r:.200}"
