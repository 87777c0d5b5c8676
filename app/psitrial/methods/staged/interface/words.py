"""Planned looks in words."""

from collections.abc import Iterator, Sequence

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.method_words import Cite, MethodWords
from psitrial.definition.phrases import counted, listed, percent
from psitrial.definition.randomisation import randomisation_of
from psitrial.engine.parts import Design, Look
from psitrial.engine.sampling.simple import LIMIT_IN_SDS, MULTI_ARM_LIMIT_IN_SDS
from psitrial.engine.sampling.strata import RANDOM_ELEMENT
from psitrial.methods.registry import RULEBOOKS
from psitrial.methods.staged.interface.assumptions import (
    early_end,
    family_warnings,
    staged_assumptions,
    t_test_warnings,
)
from psitrial.methods.staged.interface.checks import planned_total
from psitrial.methods.staged.interface.platform import most_stages
from psitrial.methods.staged.interface.visits import mixed_model_assumptions, mixed_model_warnings
from psitrial.methods.staged.multiplicity import is_familywise
from psitrial.methods.staged.schedule import selecting_looks, stages_of


class StagedWords(MethodWords):
    cohort = "stage"
    closing_warning = "It can be reopened only within this stage. After that it is closed for good."

    def kind_of_trial(self, definition: TrialDefinition) -> str:
        return "fixed-size" if _has_one_look(definition) else "group-sequential"

    def size(self, definition: TrialDefinition) -> str:
        when = "Its one look comes" if _has_one_look(definition) else "Its looks come"
        most = f"at most {definition.max_participants:,} in all"
        kept = ", in the arms that are kept" if definition.keep else ""
        if definition.max_arms:
            when = (
                "Each candidate's one look comes"
                if _has_one_look(definition)
                else "Each candidate's looks come"
            )
        return f"{when} after {_look_sizes(definition)} participants {per_arm(definition)}{kept}: {most}."

    def allocation(self, definition: TrialDefinition, design: Design, cite: Cite) -> Iterator[str]:
        ratios = [arm.ratio for arm in definition.arms]
        ratio = "equally" if len(set(ratios)) == 1 else f"in the ratio {' : '.join(map(str, ratios))}"
        yield f"The open arms share them {ratio}, {_balancing(definition, design, cite)}."
        if design.restricted:
            yield "A stage ends at its planned total, so an arm that only some can have gets fewer."
        elif definition.strata or not (stages_of(design).in_blocks or design.rule.has_table_of_counts):
            yield "A stage ends at its planned total, so an arm may have a few more or fewer than planned."
        yield "Allocation does not depend on outcomes, except that an arm which has closed gets no one more."

    def allocation_in_brief(self, definition: TrialDefinition) -> str:
        if any(arm.eligible for arm in definition.locked.arms):
            how = "at random" if randomisation_of(definition) == "simple" else "in permuted blocks"
            return f"Among the open arms that a participant can have, {how}"
        if randomisation_of(definition) == "simple":
            return "Among the open arms, in a wholly random order within each stage"
        return "Among the open arms, in permuted blocks of hidden size"

    def selection(self, definition: TrialDefinition) -> str:
        keeps = selections(definition)
        if not keeps:
            return ""
        (look, most), *later = keeps
        first = f"At most {counted(most, 'candidate')} {'goes' if most == 1 else 'go'} on after look {look}"
        said = listed([first, *(f"{most} after look {look}" for look, most in later)], len(keeps))
        beside = ", beside the control" if _has_control(definition) else ""
        return f"{said}{beside}. Any that are already acceptable count among them."

    def added_arms(self, definition: TrialDefinition) -> Iterator[str]:
        controls = ", and is compared only with the controls of its own stages" * _has_control(definition)
        yield f"An added arm begins with the next stage. It has the same looks, counted from then{controls}."
        if is_familywise(definition.multiplicity):
            yield (
                "Each arm that may be added has its share of δ from the start. An acceptable arm's share does"
                " not pass to an arm that began before it."
            )
        yield (
            "While there is room for another arm, the trial does not stop for want of an open candidate. It"
            " waits until one is added or enrolment is closed."
        )

    def late_arms(self, definition: TrialDefinition) -> Iterator[str]:
        for name, before in definition.joined.items():
            yield f"{name} begins with stage {before + 1}, and its own looks are counted from there."
        if definition.joined and _has_control(definition):
            yield (
                "Each arm is compared only with the controls of its own stages. So a difference need not be"
                " that of the arms' overall figures, which are of different times."
            )

    def pause(self, definition: TrialDefinition) -> str:
        if (stages := most_stages(definition)) == 1:
            return ""
        if definition.max_open_cohorts >= stages:
            runs_on = "Enrolment runs on into the next stage while outcomes are awaited."
            overrun = "Those who are given an arm that the look then drops are follow-up."
            return f"{runs_on} {overrun}" if definition.keep else runs_on
        return super().pause(definition)

    def ending_early(self, definition: TrialDefinition) -> Iterator[str]:
        if planned_total(definition) > definition.max_participants:
            yield (
                f"A stage that would take the trial past {definition.max_participants:,} participants is not"
                " begun, and its part of the error is never spent."
            )
        if not RULEBOOKS[definition.rules_version].keeps_planned_weights:
            yield (
                "If enrolment is ended within a stage, a last look spends all the error that is left. That is"
                " valid only if the decision to end did not depend on outcomes."
            )
            return
        yield "If enrolment is ended before the first look, one last look spends all the error."
        if most_stages(definition) > 1:
            yield (
                "If it is ended within a later stage, that stage keeps its planned weight and boundary, so"
                " the decision may rest on an interim analysis."
            )
        if definition.max_arms:
            yield "An added arm that is then in its first stage has one look, which spends all its error."
        yield "The decision must not rest on outcomes that no look has analysed."

    def outlook(self, design: Design, look: Look, distance: str, places: int) -> str:
        looks = stages_of(design).stages - look.cohorts
        if design.most_arms > design.arms:
            return (
                f"The present arms have up to {counted(max(looks, 1), 'look')} to go, and more may be added"
            )
        if looks == 1:
            return "The trial stops at its next look, which is the last"
        return f"The trial has {looks} looks to go, and is {distance} stopping sooner"

    def assumptions(self, definition: TrialDefinition, design: Design) -> Iterator[str]:
        yield from staged_assumptions(definition, design)
        yield from mixed_model_assumptions(definition)

    def assumptions_of_the_end(
        self, design: Design, look: Look, readers: Sequence[str], unanalysed: int
    ) -> Iterator[str]:
        return early_end(design, look, readers, unanalysed)

    def contradictions(self, definition: TrialDefinition, design: Design, look: Look) -> Iterator[str]:
        yield from t_test_warnings(definition, design, look)
        yield from family_warnings(definition, design, look)
        yield from mixed_model_warnings(definition, design, look)

    def bounds_together(self, design: Design) -> Iterator[str]:
        yield "Each bound holds at the level of its own test. They are not promised to hold all together."


def per_arm(definition: TrialDefinition) -> str:
    """To follow the size of a look."""
    return "an arm" if all(arm.ratio == 1 for arm in definition.arms) else "times each arm's ratio"


def selections(definition: TrialDefinition) -> list[tuple[int, int]]:
    """Each look that makes a selection, with the most candidates that it keeps."""
    candidates = sum(not arm.control for arm in definition.arms)
    return list(selecting_looks(candidates, definition.keep or ()).items())


def _has_control(definition: TrialDefinition) -> bool:
    return any(arm.control for arm in definition.arms)


def _has_one_look(definition: TrialDefinition) -> bool:
    return len(definition.looks or ()) == 1


def _look_sizes(definition: TrialDefinition) -> str:
    sizes = [f"{size:,}" for size in definition.looks or ()]
    return listed(sizes, len(sizes))


def _balancing(definition: TrialDefinition, design: Design, cite: Cite) -> str:
    strata = listed([*definition.strata, *["the arms that a participant can have"] * design.restricted], 21)
    if definition.randomisation == "minimisation":
        return (
            f"by minimisation on {strata} {cite('pocock')}, with {percent(RANDOM_ELEMENT)} of "
            "allocations made at random, whatever the balance"
        )
    if randomisation_of(definition) == "simple":
        if design.rule.has_table_of_counts and not strata:
            return "in a wholly random order within each stage"
        if design.arms > 2 and not strata:
            return (
                "in a wholly random order within each stage, with each arm's size drawn within about "
                f"{MULTI_ARM_LIMIT_IN_SDS:g} standard deviations of its share, or {LIMIT_IN_SDS:g} if only "
                "two arms are open"
            )
        within = f"in each stratum of {strata}" if strata else "in each stage"
        return (
            f"by simple randomisation, with each arm's size {within} kept within about "
            f"{LIMIT_IN_SDS:g} standard deviations of its share"
        )
    within = f", stratified by {strata}" if strata else ""
    return f"in permuted blocks whose sizes are random and never shown{within}"
