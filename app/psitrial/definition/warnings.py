"""What a statistician should know about a definition before anyone enrols."""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.directions import direction_warnings
from psitrial.definition.eligibility_warnings import eligibility_warnings
from psitrial.definition.families.registry import FAMILIES, family_of
from psitrial.definition.old_rules import old_rule_warnings
from psitrial.definition.phrases import listed
from psitrial.definition.translate import method_of
from psitrial.definition.windows import window_cautions
from psitrial.definition.wording import quantities
from psitrial.engine.parts import Design
from psitrial.engine.problem import NOBODY
from psitrial.engine.slow import before_slow_work
from psitrial.errors import Message
from psitrial.methods.anytime.interface.warnings import unprovable
from psitrial.methods.staged.interface.warnings import offer_of_stages

_kept: WeakKeyDictionary[Design, list[str]] = WeakKeyDictionary()


def design_warnings(definition: TrialDefinition, design: Design) -> list[str]:
    """They can take seconds, and every page of a trial asks for them, so they last as long as the design."""
    if design not in _kept:
        before_slow_work()
        _kept[design] = _warnings(definition, design)
    return list(_kept[design])


def _warnings(definition: TrialDefinition, design: Design) -> list[str]:
    return [
        *direction_warnings(definition),
        *method_of(definition).warnings(definition, design),
        *offer_of_stages(definition, unprovable(design)),
        *_cautions(definition, design),
        *eligibility_warnings(definition, design),
        *window_cautions(definition),
        *old_rule_warnings(definition, design),
    ]


def _cautions(definition: TrialDefinition, design: Design) -> Iterator[str]:
    problem, measures = design.problem, quantities(definition)
    exact = [measures[m].name for m in problem.compared[problem.margin == 0].tolist()]
    if exact and not problem.comparison.alone:
        yield f"There is no margin on {listed(exact)}, so arms that tie there may never be settled."
    for family in FAMILIES.values():
        yield from family.cautions([e for e in definition.endpoints if family_of(e).name == family.name])
    selects = bool(definition.constraints) or not problem.comparison.alone
    if selects and design.arms == 2 and problem.control != NOBODY and not definition.constraints:
        yield Message(
            "The only candidate will be selected at once. To test it, add a {constraint} versus the control."
        )
    elif selects and problem.control != NOBODY and not problem.versus.any():
        yield Message(
            "No {constraint} is versus the control, so an arm that is worse than {name} can be "
            "selected. To rule that out, add one.",
            name=definition.arms[problem.control].name,
        )
    if design.rule.guarantee == "none":
        yield "This stopping rule has no guarantee. It recommends, and may be wrong more often than δ."
    if design.rule.guarantee == "calibrated":
        yield "The error rate of a calibrated rule was checked by simulation, on its study's scenarios only."
    harms = {e.name for e in definition.endpoints if family_of(e).has_events and e.better != "higher"}
    limited = {c.endpoint for c in definition.constraints if c.at_most is not None}
    if unguarded := sorted(
        harms & limited - {rule.endpoint for rule in definition.safety_rules if rule.at_most}
    ):
        yield Message(
            "A {constraint} closes an arm only on proof. For harm on {unguarded}, add a safety rule.",
            unguarded=listed(unguarded),
        )
