"""The sections on planned looks, for pages and PDFs alike."""

from collections.abc import Iterator

from psitrial.certificates.documents.tests import PlannedTest
from psitrial.definition.boundaries import Boundaries, Boundary, boundaries_of
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.phrases import listed, number, percent
from psitrial.definition.translate import method_words, translate
from psitrial.methods.staged.interface.words import per_arm
from psitrial.methods.staged.multiplicity import PROCEDURES, procedure_of
from psitrial.reports.blocks import Block, Entry, Folded, Picture, Section, Table, Text, WordyTable
from psitrial.reports.plots.staged import FARTHEST, arm_against_boundaries
from psitrial.reports.presenting import Standing

_MOST_PLOTS = 8
_LOOKS_ACROSS = 3
_PURPOSES = {
    "trend": "Of all the doses together",
    "meets": "Meets a requirement",
    "leads": "Compares with another arm",
    "meets-strictly": "Meets it without the tolerance",
    "breaks": "Breaks a requirement, and closes",
}


def statistics(standing: Standing | None) -> Section | None:
    tests = [test for test in standing.result.tests if test.steps] if standing else []
    if not (standing and tests):
        return None
    by_arm = {row.arm.name: [test for test in tests if test.arm == row.arm.name] for row in standing.rows}
    arms = [name for name, own in by_arm.items() if own]
    drawn = [name for name in standing.definition.arm_names if name in arms[:_MOST_PLOTS]]
    caption = (
        "A claim is shown, for good, once its statistic reaches the dashed boundary of the same "
        "colour (a filled mark). For a rate, both are the scores of counts."
    )
    if (name := standing.result.multiplicity) and not PROCEDURES[name].shares_delta:
        caption += f" {PROCEDURES[name].summary}"
    if any(abs(step.z) > FARTHEST for test in tests for step in test.steps):
        caption += f" A statistic beyond ±{FARTHEST:.0f} is drawn there."
    if len(arms) > len(drawn):
        caption += f" The first {_MOST_PLOTS} arms of the table are drawn."
    # Up to the next look: the rest would be empty, and squeeze what there is.
    joined = standing.definition.joined
    latest = max(test.steps[-1].look - joined.get(test.arm, 0) for test in tests)
    looks = (standing.definition.looks or [])[: latest + 1]
    plots = [
        arm_against_boundaries(_title(standing, name, by_arm[name]), by_arm[name], looks, joined.get(name, 0))
        for name in drawn
    ]
    return Section("Each arm against its boundaries", [Picture(plots, caption)], "statistics")


def _title(standing: Standing, arm: str, tests: list[PlannedTest]) -> str:
    """It says why the path of an arm that a selection dropped ends early."""
    last, status = tests[0].steps[-1].look, next(a.status for a in standing.result.arms if a.name == arm)
    if before := standing.definition.joined.get(arm):
        return f"{arm}, from stage {before + 1}"
    is_dropped = standing.definition.keep and status == "not-selected" and last < standing.result.look
    return f"{arm}, dropped at look {last}" if is_dropped else arm


def boundaries_section(definition: TrialDefinition) -> Section | None:
    if not definition.looks:
        return None
    found = boundaries_of(definition, translate(definition))
    first, *later = claim_tables(definition, found)
    sizes = listed([f"{look.per_arm:,} ({percent(look.spent)})" for look in found.looks], len(found.looks))
    plan = f"Each look, in participants {per_arm(definition)}, with the error spent by then: {sizes}."
    said = [plan, method_words(definition).selection(definition), found.added_arms]
    blocks: list[Block] = [Text(" ".join(filter(None, said))), first]
    if later:
        blocks.append(Folded(f"From look {_LOOKS_ACROSS + 1} on", later))
    return Section("Boundaries", [*blocks, Text(how_to_read(definition, found), "note")], "boundaries")


def claim_tables(definition: TrialDefinition, found: Boundaries) -> Iterator[Table]:
    """What shows each claim at each look, a few looks to a table."""
    candidates = sum(not arm.control for arm in definition.arms)
    for first in range(0, len(found.looks), _LOOKS_ACROSS):
        part = found.looks[first : first + _LOOKS_ACROSS]
        rows: list[list[str | Entry]] = [
            [_claim(claim, candidates), number(claim.level), *(look.claims[n].needs for look in part)]
            for n, claim in enumerate(part[0].claims)
        ]
        head = ["Claim about an arm", "Level", *(f"Look {look.look}" for look in part)]
        yield WordyTable(head, rows, (0, *range(2, len(head))))


def _claim(claim: Boundary, candidates: int) -> Entry:
    whose = "" if len(claim.arms) == candidates else f". For {listed(claim.arms)}"
    return Entry(claim.claim, _PURPOSES[claim.purpose] + whose)


def how_to_read(definition: TrialDefinition, found: Boundaries) -> str:
    claims, lines = found.looks[0].claims, ["A level is one-sided, and over all the looks."]
    if any(claim.test != "exact" for claim in claims):
        lines.append("Each z has the sign that makes it larger the more the data favour its claim.")
    if any(claim.test == "exact" for claim in claims):
        lines.append(
            "Counts are of events. If values are missing, they are found anew for the number observed."
        )
    if any(claim.events_by_other for claim in claims):
        lines.append("The other arm's counts are examples.")
    if found.multiplicity:
        lines.append(found.multiplicity)
        if procedure_of(translate(definition)).shares_delta:
            lines.append("These are the boundaries before any arm is shown acceptable.")
    return " ".join(lines)
