"""The hash by which a calibration or a study is known to be of a design."""

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.pace import per_day
from psitrial.definition.stored import digest
from psitrial.methods.registry import RULEBOOKS

_RULE = ("stopping", "calibration")
_NOT_SIMULATED = (
    *("name", "id_pattern", "ids", "subgroups"),
    *("withdrawal_reasons", "criteria", "approval", "rehearsal"),
)


def fingerprint(definition: TrialDefinition) -> str:
    """Of all that bears on a simulated trial, apart from the stopping rule and its threshold."""
    ignored = [*_RULE, *_NOT_SIMULATED]
    # Under the released rules neither changed a simulation, and their calibrations must stay valid.
    if not RULEBOOKS[definition.rules_version].simple_when_open:
        ignored += ["blinded", "planned_per_week"]
    elif per_day(definition) is None:
        ignored.append("planned_per_week")
    return digest({field: value for field, value in definition.plain().items() if field not in ignored})
