"""The rules that are valid at any time, as the rest of psitrial meets them."""

from collections.abc import Iterator

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.method import Method, Update
from psitrial.definition.pace import cohorts_to_go_on, pace_warnings
from psitrial.engine.parts import Algorithm, Design, Schedule
from psitrial.engine.sampling.simple import DEFAULT_COHORTS
from psitrial.engine.sampling.uniform import UNIFORM
from psitrial.errors import Fault, Message
from psitrial.methods.anytime.interface.baseline import baseline_faults, cohort_for_strata
from psitrial.methods.anytime.interface.checks import anytime_faults, draws_independently
from psitrial.methods.anytime.interface.warnings import anytime_warnings
from psitrial.methods.anytime.interface.words import AnytimeWords
from psitrial.methods.anytime.sampling.registry import ALGORITHMS
from psitrial.methods.anytime.simple import SimpleCohorts
from psitrial.methods.anytime.stopping.concurrent import CONCURRENT_RULE, size_objection
from psitrial.methods.registry import RULEBOOKS


class Anytime(Method):
    words = AnytimeWords()
    uses_declared_sd = True

    def faults(self, definition: TrialDefinition) -> Iterator[Fault]:
        yield from (faults := list(anytime_faults(definition)))
        if not faults:
            yield from baseline_faults(definition, self.defaults(definition)["stopping"])

    def defaults(self, definition: TrialDefinition) -> Update:
        arms, cap = len(definition.arms), definition.max_participants
        cohort_size = definition.cohort_size or min(max(2 * arms, 10), cap)
        stopping = definition.stopping or self._default_rule(definition, cohort_size)
        if stopping == CONCURRENT_RULE.name and not definition.cohort_size:
            independent = draws_independently(definition)
            for_strata = cohort_for_strata(definition, independent)
            cohort_size = max(cohort_size, cap // DEFAULT_COHORTS * independent, for_strata)
        is_given = "max_open_cohorts" in definition.model_fields_set
        enough = None if is_given else cohorts_to_go_on(definition, cohort_size)
        return {
            "max_open_cohorts": min(enough, cap) if enough else definition.max_open_cohorts,
            "stopping": stopping,
            "cohort_size": cohort_size,
            "burn_in_per_arm": definition.burn_in_per_arm or max(min(2, cap // arms), 1),
        }

    def _default_rule(self, definition: TrialDefinition, cohort_size: int) -> str:
        """The algorithm's first that can serve a trial of this size."""
        rules = RULEBOOKS[definition.rules_version].rules_for(self.algorithm(definition)).values()
        measures = len(definition.endpoints) + len(definition.sums)
        # Arms can be added only under `concurrent`, so its own objection is the one to hear.
        fits = definition.max_arms or not size_objection(cohort_size, len(definition.arms), measures)
        return next(rule.name for rule in rules if fits or not rule.within_cohorts)

    def algorithm(self, definition: TrialDefinition) -> Algorithm:
        return ALGORITHMS[definition.algorithm]

    def schedule(self, definition: TrialDefinition) -> Schedule:
        if draws_independently(definition):
            return SimpleCohorts()
        return RULEBOOKS[definition.rules_version].cohorts

    def warnings(self, definition: TrialDefinition, design: Design) -> Iterator[str]:
        yield from pace_warnings(definition, design)
        yield from anytime_warnings(definition, design)

    def most_cohorts(self, definition: TrialDefinition) -> int:
        return definition.max_participants // (definition.cohort_size or 1) + 1

    def resized(self, definition: TrialDefinition, size: int) -> Update:
        return {"max_participants": size}

    def equally_allocated(self, definition: TrialDefinition, design: Design) -> Update:
        # A calibrated threshold, like an algorithm's own rule, holds only for the sampling it was made for.
        keeps_rule = design.rule.suits(UNIFORM) and not definition.calibration
        stopping = design.rule.name if keeps_rule else "mixture"
        return {"algorithm": UNIFORM.name, "stopping": stopping, "calibration": None}

    def calibration_objection(self, design: Design) -> str | None:
        if design.most_arms > design.arms:
            return Message("a calibrated rule compares a late arm unfairly; remove {`max_arms`}")
        if "calibrated" not in design.rulebook.rules_for(design.algorithm):
            return f"{design.algorithm.name!r} has only its own stopping rules; use 'weakest-link'"
        return None

    def why_not_amendable(self, definition: TrialDefinition, field: str) -> str:
        if field == "looks":
            return "can be amended only under stopping 'staged'"
        return "can be raised only under stopping 'mixture' or 'concurrent', which hold at any size"
