"""The engine's state as stored text. Floats survive JSON exactly, infinities included."""

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from psitrial.engine.claims.evidence import Finding
from psitrial.engine.parts import Breach, Look, Memory, Retirement, Verdict
from psitrial.engine.statuses import Status
from psitrial.engine.tally import Tally

# By the name that each is stored under.
_ARRAYS = {name: name for name in ("status", "strength", "withdrawn", "contender")} | {"broken": "infeasible"}
_SCALARS = ("number", "cohorts", "closures", "met", "last", "held", "deferred")


def dump_memory(memory: Memory) -> str:
    return json.dumps(_packed(memory))


def load_memory(text: str) -> Memory:
    return _unpacked(json.loads(text))


def dump_look(look: Look) -> str:
    verdict = look.verdict
    return json.dumps(
        {
            "scalars": {name: getattr(look, name) for name in _SCALARS},
            "arrays": _packed({key: getattr(look, name) for key, name in _ARRAYS.items()}),
            "tally": _packed(look.tally._asdict()),
            "memory": _packed(look.memory),
            "verdict": verdict
            and _packed({name: np.asarray(part) for name, part in verdict._asdict().items()}),
            "breaches": [
                {"arm": arm, "look": breach.look, "finding": breach.finding and breach.finding._asdict()}
                for arm, breach in look.breaches.items()
            ],
            "retired": list(look.retired.items()),
            "kept": list(look.kept.items()),
        },
        default=lambda number: number.item(),
    )


def load_look(text: str) -> Look:
    stored = json.loads(text)
    verdict = _unpacked(stored["verdict"]) if stored["verdict"] else None
    return Look(
        tally=Tally(**_unpacked(stored["tally"])),
        memory=_unpacked(stored["memory"]),
        verdict=Verdict(verdict["accepted"], verdict["rejected"], bool(verdict["final"]))
        if verdict
        else None,
        breaches={
            breach["arm"]: Breach(breach["look"], breach["finding"] and Finding(**breach["finding"]))
            for breach in stored["breaches"]
        },
        retired={
            arm: Retirement(look, Status(status), tuple(Finding(*row) for row in findings), *rest)
            for arm, (look, status, findings, *rest) in stored.get("retired", [])
        },
        kept={number: tuple(arms) for number, arms in stored.get("kept", [])},
        **stored["scalars"],
        **{_ARRAYS[key]: array for key, array in _unpacked(stored["arrays"]).items()},  # type: ignore[arg-type]
    )


def _packed(arrays: Memory) -> dict[str, Any]:
    return {
        name: {"type": array.dtype.name, "shape": array.shape, "values": array.ravel().tolist()}
        for name, array in arrays.items()
    }


def _unpacked(stored: dict[str, Any]) -> dict[str, NDArray[Any]]:
    return {
        name: np.array(array["values"], array["type"]).reshape(array["shape"])
        for name, array in stored.items()
    }
