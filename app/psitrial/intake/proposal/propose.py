"""The proposal itself. What the trial's mapping already says of this file's columns is kept."""

from collections.abc import Collection

from psitrial.intake.mapping import OutcomeMapping
from psitrial.intake.proposal.baseline import choose_baseline
from psitrial.intake.proposal.draft import Draft
from psitrial.intake.proposal.endpoints import choose_endpoints
from psitrial.intake.proposal.people import choose_arm, choose_ids, choose_rows
from psitrial.intake.proposal.sample import Sample


def propose(
    sample: Sample, current: OutcomeMapping, known: Collection[str]
) -> tuple[OutcomeMapping, list[str]]:
    """A mapping, and the guesses in it that someone must check. `known` are the trial's participants."""
    draft = Draft(sample, current)
    choose_ids(draft, known)
    choose_rows(draft)
    choose_arm(draft)
    choose_endpoints(draft, sample.definition.endpoints)
    choose_baseline(draft)
    return draft.mapping, draft.guesses


def refine(
    sample: Sample, mapping: OutcomeMapping, chosen: Collection[str]
) -> tuple[OutcomeMapping, list[str]]:
    """The visits and codes of those endpoints whose column someone has just chosen."""
    draft = Draft(sample, mapping.model_copy(update={"participant": mapping.participant or "participant"}))
    choose_endpoints(draft, [each for each in sample.definition.endpoints if each.name in chosen])
    return draft.mapping.model_copy(update={"participant": mapping.participant}), draft.guesses
