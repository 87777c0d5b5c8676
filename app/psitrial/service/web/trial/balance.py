"""The balance of arms by stratum, on a trial's page and in the board's closed report."""

from psitrial.definition.phrases import counted
from psitrial.definition.wording import randomisation_text
from psitrial.reports.blocks import Block, Section, Table, Text
from psitrial.service.access.roles import Action
from psitrial.service.trials.reading.balance import Group, balance_of
from psitrial.service.web.trial.seen import Seen

_SHOWN = 12


def balance(seen: Seen) -> Section | None:
    definition = seen.definition
    if not (definition.strata and seen.analysis and seen.trial.participants):
        return None
    found, arms = seen.read(Action.READ_ANALYSIS, balance_of), definition.arm_names
    by_level = [*map(_row, found.by_level), _row(found.overall)]
    blocks: list[Block] = [
        Text(f"Participants in each arm, allocated {randomisation_text(definition)}."),
        Table(["Level", *arms], by_level, totals=True),
    ]
    is_ours = definition.randomisation or definition.allocation != "external"
    if len(definition.strata) > 1 and is_ours and definition.randomisation != "minimisation":
        blocks.append(Text("Each combination of levels is balanced by itself:"))
        blocks.append(Table(["Stratum", *arms], [_row(group) for group in found.items], shown=_SHOWN))
    if found.corrected:
        since = f"The stratum of {counted(found.corrected, 'participant')} has since been corrected"
        blocks.append(Text(f"{since}. They are counted as they were allocated.", "note"))
    return Section("Balance by stratum", blocks, "balance")


def _row(group: Group) -> list[str]:
    levels = {factor: level or "not known" for factor, level in group.levels.items()}
    name = ", ".join(levels.values()) or "All"
    return [
        f"{next(iter(levels))}: {name}" if len(levels) == 1 else name,
        *(f"{n:,}" for n in group.arms.values()),
    ]
