"""What a definition with planned looks needs, if arms are to be added to it (docs/platforms.md)."""

from collections.abc import Iterator

from psitrial import limits
from psitrial.definition.definition import TrialDefinition
from psitrial.errors import Fault, Message
from psitrial.methods.registry import RULEBOOKS
from psitrial.methods.staged.platform import platform_round


def later_arms(definition: TrialDefinition) -> int:
    """How many may be added to those that were locked."""
    return max((definition.max_arms or 0) - len(definition.locked.arms), 0)


def most_stages(definition: TrialDefinition) -> int:
    """If no two candidates shared a stage. A simulation may hold back any of them."""
    return len(definition.looks or ()) * (definition.max_arms or 1)


def largest_round(definition: TrialDefinition) -> int:
    """Of a platform. No amendment changes it."""
    arms = definition.locked.arms
    ratios, control = (
        [arm.ratio for arm in arms if not arm.control],
        [arm.ratio for arm in arms if arm.control],
    )
    return platform_round(
        max(ratios, default=1), sum(control), len(ratios), len(ratios) + later_arms(definition)
    )


def equal_stages(looks: list[int]) -> list[int]:
    """As many looks, evenly spaced, of which the last is no larger if that can be."""
    return [max(looks[-1] // len(looks), 1) * look for look in range(1, len(looks) + 1)]


def platform_faults(definition: TrialDefinition) -> Iterator[Fault]:
    if definition.max_arms is None:
        return
    if not RULEBOOKS[definition.rules_version].adds_arms_to_stages:
        version = definition.rules_version
        yield Fault(f"rules version {version} cannot add arms to planned looks; use the latest", "max_arms")
        return
    if definition.max_arms > limits.STAGED_ARMS:
        message = Message(
            "{'staged'} takes up to {most} arms; for more use {'concurrent'}", most=limits.STAGED_ARMS
        )
        yield Fault(message, "max_arms")
    if definition.dose_response:
        yield Fault(
            Message(
                "a test for trend needs all its doses in the same stages; list them all, and remove this"
            ),
            "max_arms",
        )
    elif definition.goal != "screen":
        yield Fault(
            Message(
                "this goal compares candidates, and a late one may share no stage with another; use goal "
                "{'screen'}, or stopping {'concurrent'}"
            ),
            "max_arms",
        )
    if definition.keep:
        yield Fault(
            Message(
                "ranks arms at one look, and a late arm has its own; use {`futility`}, or remove {`max_arms`}"
            ),
            "keep",
        )
    if definition.allocation == "external":
        yield Fault(
            Message(
                "another system might begin a late arm within a stage, beside controls from before it; use "
                "stopping {'concurrent'}, or remove this"
            ),
            "max_arms",
        )
    if len({arm.ratio for arm in definition.arms if not arm.control}) > 1:
        yield Fault(
            Message("needs every candidate to have the same {`ratio`}, which later arms then take"),
            "max_arms",
        )
    if definition.looks and definition.looks != (even := equal_stages(definition.looks)):
        yield Fault(
            Message(
                "with {`max_arms`} the stages must be equal, since one arm's first is another's second; "
                "use {even}",
                even=even,
            ),
            "looks",
        )
