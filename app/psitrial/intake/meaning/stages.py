"""The columns that only the analysis of a file reads. They have the names of the service's own export."""

from collections.abc import Iterable

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.fields import folded
from psitrial.definition.translate import method_of
from psitrial.errors import unknown
from psitrial.intake.formats.table import Cell
from psitrial.intake.mapping import OutcomeMapping, Source
from psitrial.intake.meaning.cells import PENDING, Nothing, seen_text

STAGE, COHORT, STATE = "stage", "_cohort", "_state"
_STATES = ["enrolled", "withdrawn", "void"]


def reads_stages(definition: TrialDefinition) -> bool:
    return definition.allocation == "external" and method_of(definition).is_platform(definition)


def stage_sources(
    definition: TrialDefinition, mapping: OutcomeMapping, values: Iterable[str]
) -> dict[str, Source]:
    """A covariate may well be called `stage`, and then keeps that column."""
    if not mapping.is_for_analysis:
        return {}
    sources = {COHORT: mapping.stage or Source()}
    if reads_stages(definition) and not mapping.stage:
        sources[STAGE] = Source()
    taken = set(map(folded, values))
    return {name: source for name, source in (sources | {STATE: Source()}).items() if name not in taken}


def state_of(cell: Cell) -> str | Nothing:
    if (text := folded(seen_text(cell))) and text not in _STATES:
        raise ValueError(unknown("state", text, _STATES))
    return text or PENDING
