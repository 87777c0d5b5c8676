"""What a definition with planned looks must have, and how its looks may be amended."""

from collections.abc import Iterator
from itertools import pairwise

from psitrial import limits
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.phrases import counted
from psitrial.engine.goals.registry import GOALS
from psitrial.engine.problem import NOBODY
from psitrial.engine.sampling.uniform import BLOCKS
from psitrial.errors import Fault, Message, unknown
from psitrial.methods.registry import RULEBOOKS
from psitrial.methods.staged.interface.platform import largest_round, platform_faults
from psitrial.methods.staged.multiplicity import PROCEDURES
from psitrial.methods.staged.schedule import stage_ends

_NOT_STAGED = ("algorithm", "cohort_size", "burn_in_per_arm", "control_share", "equal_share")


def control_of(definition: TrialDefinition) -> int:
    return next((index for index, arm in enumerate(definition.arms) if arm.control), NOBODY)


def planned_total(definition: TrialDefinition) -> int:
    """The participants at the last look, if only `keep` closes any arm, and enrolment waits for it."""
    if definition.max_arms:
        return unselected_size(definition)
    ratios = [arm.ratio for arm in definition.arms]
    return stage_ends(definition.looks or [0], ratios, control_of(definition), definition.keep or ())[-1]


def full_size(definition: TrialDefinition) -> int:
    """The most that the looks can need. If enrolment runs on, a selection may come too late to save any."""
    return planned_total(definition) if definition.max_open_cohorts == 1 else unselected_size(definition)


def unselected_size(definition: TrialDefinition) -> int:
    """The participants at the last look, if every arm goes on to it."""
    one_round = (
        largest_round(definition) if definition.max_arms else sum(arm.ratio for arm in definition.arms)
    )
    return (definition.looks or [0])[-1] * one_round


def staged_faults(definition: TrialDefinition) -> Iterator[Fault]:
    if "staged" not in RULEBOOKS[definition.rules_version].rules_for(BLOCKS):
        yield Fault(
            Message(
                "rules version {rules_version} has no {'staged'}; use the latest",
                rules_version=definition.rules_version,
            ),
            "stopping",
        )
    yield from _meaningless(definition)
    yield from _look_faults(definition)
    yield from _keep_faults(definition)
    yield from platform_faults(definition)


def needless_fields(definition: TrialDefinition) -> list[str]:
    """Those that it has, and that have no meaning under `staged`."""
    given = [f for f in _NOT_STAGED if f in definition.model_fields_set and getattr(definition, f)]
    return given + [
        f"arms[{i}].max_participants" for i, arm in enumerate(definition.arms) if arm.max_participants
    ]


def _meaningless(definition: TrialDefinition) -> Iterator[Fault]:
    for field in needless_fields(definition):
        yield Fault(
            Message(
                "has no meaning under {'staged'}, where {`looks`} and each arm's {`ratio`} allocate; "
                "remove it"
            ),
            field,
        )
    if len(definition.arms) > limits.STAGED_ARMS:
        yield Fault(
            Message(
                "{'staged'} takes up to {staged_arms} arms; for more use {'concurrent'}",
                staged_arms=limits.STAGED_ARMS,
            ),
            "arms",
        )
    if definition.futility and not definition.constraints:
        yield Fault(Message("is about meeting the {constraints}; give one, or remove it"), "futility")
    if definition.keep and definition.dose_response and not definition.constraints:
        yield Fault(Message("ranks the doses by the {constraints}; give one, or remove it"), "keep")
    if definition.multiplicity is None:
        return
    if definition.multiplicity not in PROCEDURES:
        yield Fault(unknown("procedure", definition.multiplicity, list(PROCEDURES)), "multiplicity")
    elif definition.goal in GOALS and not GOALS[definition.goal].comparison.alone:
        yield Fault(Message("applies only to goal {'screen'}; set that goal or remove it"), "multiplicity")
    elif definition.dose_response and not definition.constraints:
        yield Fault(Message("is about meeting the {constraints}; give one, or remove it"), "multiplicity")


def _look_faults(definition: TrialDefinition) -> Iterator[Fault]:
    looks, spending = definition.looks, definition.spending
    if looks is None:
        yield Fault("required: the participants in each arm at each look, such as [20, 40]", "looks")
        return
    if any(after <= before for before, after in pairwise(looks)):
        yield Fault("must rise: each is the total in an arm by that look, such as [20, 40]", "looks")
    elif full_size(definition) > limits.PARTICIPANTS:
        yield Fault(f"come to more than {limits.PARTICIPANTS:,} participants; use fewer", "looks")
    elif 0 < definition.max_participants < (first := looks[0] * sum(arm.ratio for arm in definition.arms)):
        yield Fault(f"the first stage alone needs {first:,}; raise it, or remove it", "max_participants")
    if isinstance(spending, list):
        if len(spending) != len(looks):
            yield Fault(f"must have one share for each of the {len(looks)} looks", "spending")
        elif any(after < before for before, after in pairwise(spending)):
            yield Fault("must not fall: each is the share spent by that look, such as [0.2, 1]", "spending")
        elif spending[-1] != 1:
            yield Fault("must end at 1, so that the last look spends all that is left", "spending")


def _keep_faults(definition: TrialDefinition) -> Iterator[Fault]:
    keep, looks = definition.keep, definition.looks
    if keep is None or looks is None:
        return
    candidates = [arm for arm in definition.arms if not arm.control]
    if not RULEBOOKS[definition.rules_version].selects_arms:
        yield Fault(f"rules version {definition.rules_version} cannot select arms; use the latest", "keep")
    elif len(looks) == 1:
        yield Fault("needs an interim look at which to select; add a look, or remove it", "keep")
    elif len(keep) != len(looks) - 1:
        wanted = counted(len(looks) - 1, "number")
        yield Fault(f"must have {wanted}, one for each look but the last", "keep")
    elif any(after > before for before, after in pairwise(keep)):
        yield Fault("must not rise, since an arm that is dropped does not come back", "keep")
    elif keep[0] > len(candidates):
        have = counted(len(candidates), "candidate")
        yield Fault(f"is more than the trial's {have}; a control is always kept, and is not counted", "keep")
    elif keep[-1] == len(candidates):
        yield Fault("keeps every candidate to the end; keep fewer, or remove it", "keep")
    if definition.allocation != "external":
        return
    # Such a trial's stages are told apart by their sequence numbers alone.
    if len({arm.ratio for arm in candidates}) > 1:
        message = "where another system allocates, every candidate needs the same {`ratio`}; give them that"
        yield Fault(Message(message), "keep")
    if definition.max_open_cohorts > 1:
        message = "another system must wait to be told which arms {`keep`} leaves; set this to 1"
        yield Fault(Message(message), "max_open_cohorts")


def new_looks_objection(definition: TrialDefinition, looks: list[int], begun: int) -> str | None:
    """Why an amendment cannot have these looks, once so many stages have `begun`."""
    now, planned = definition.looks or [], definition.locked.looks or []
    if len(looks) != len(now):
        return f"must be {counted(len(now), 'look')}, as locked; only their sizes can change"
    if looks[:begun] != now[:begun]:
        if begun >= len(now):
            return "the last stage has begun, so no look can change"
        return f"stage {begun} has begun, so they must begin with {now[:begun]}"
    stages = zip(pairwise([0, *looks]), pairwise([0, *planned]), strict=True)
    for stage, ((start, end), (before, after)) in enumerate(stages, start=1):
        if end - start < after - before:
            return f"stage {stage} must add at least the {after - before:,} an arm that were planned"
    return None
