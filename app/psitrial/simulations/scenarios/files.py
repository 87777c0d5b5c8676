"""A file of outcomes as the rows that a scenario resamples."""

from typing import Any

from psitrial.definition.definition import TrialDefinition
from psitrial.errors import Invalid
from psitrial.intake.files import media_type_of, read_file
from psitrial.intake.mapping import OutcomeMapping
from psitrial.intake.plausibility import doubts_about


def rows_to_resample(
    content: bytes, file_name: str, definition: TrialDefinition, mapping: OutcomeMapping
) -> list[dict[str, Any]]:
    """A scenario's `data`, from a file of outcomes that has their arms."""
    # Another system allocated these rows, so the file has their sites too.
    external = definition.model_copy(update={"allocation": "external"})
    intake = read_file(content, media_type_of(file_name), external, mapping)
    faults = [*intake.faults, *doubts_about(definition, intake.rows, lambda _: {}).faults] or [
        row.fault("has no arm; name the column of arms in the mapping") for row in intake.rows if not row.arm
    ]
    if faults:
        raise Invalid(faults)
    parts = {"values": definition.endpoint_names, "baseline": definition.baseline_names}
    return [
        {
            part: {name: row.values[name] for name in names if name in row.values}
            for part, names in parts.items()
        }
        | {"arm": row.arm}
        for row in intake.rows
    ]
