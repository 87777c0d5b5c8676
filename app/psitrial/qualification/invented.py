"""The invented design that the checks vary."""

from collections.abc import Sequence
from typing import Any


def versus_control(arms: Sequence[str], looks: Sequence[int], **fields: Any) -> dict[str, Any]:
    return {
        "name": "Qualification (invented)",
        "arms": [{"name": "Control", "control": True}, *({"name": name} for name in arms)],
        "endpoints": [{"name": "x", "type": "normal", "better": "higher", "sd": 1}],
        "constraints": [{"endpoint": "x", "at_least": 0, "versus": "control"}],
        "goal": "screen",
        "stopping": "staged",
        "looks": list(looks),
        "delta": 0.025,
    } | fields
