"""One CSV row for each run."""

import csv
from typing import TextIO

from psitrial.definition.definition import TrialDefinition
from psitrial.engine.compiled import Records
from psitrial.engine.statuses import STATUS_NAMES
from psitrial.simulations.studies.request import SimulationRequest
from psitrial.spreadsheet import inert

_COLUMNS = ("design", "scenario", "run", "conclusion", "participants")
_FIGURES = ("analysed", "looks", "given_infeasible", "correct", "false_claim")
# After the arms' columns, so that none of those moves.
_LATER = ("correct_overall", "closed_good", "false_claim_ever")
_BY_ARM = ("participants", "status", "selected")


class RunWriter:
    """A `Recorder`. An arm that a design lacks has blank cells."""

    def __init__(self, file: TextIO, request: SimulationRequest) -> None:
        self._arms = request.arm_names
        self._writer = csv.writer(file)
        by_arm = [f"{what}: {arm}" for arm in self._arms for what in _BY_ARM]
        self._writer.writerow([*_COLUMNS, *_FIGURES, "duration", *by_arm, *_LATER, "paused"])

    def __call__(self, definition: TrialDefinition, scenario: str, records: Records) -> None:
        for record in records:
            concluded = "certified" if record["certified"] else "recommended"
            statuses = [STATUS_NAMES[status] for status in record["status"].tolist()]
            cells = zip(record["enrolled"].tolist(), statuses, map(int, record["guess"]), strict=True)
            by_arm = dict(zip(definition.arm_names, cells, strict=True))
            self._writer.writerow(
                [
                    inert(definition.name),
                    inert(scenario),
                    record["number"],
                    concluded if record["met"] else "inconclusive",
                    record["enrolled"].sum(),
                    *(int(record[figure]) for figure in _FIGURES),
                    f"{record['duration']:.6g}",
                    *(cell for arm in self._arms for cell in by_arm.get(arm, ("", "", ""))),
                    *(int(record[figure]) for figure in _LATER),
                    f"{record['paused']:.6g}",
                ]
            )
